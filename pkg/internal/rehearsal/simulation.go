package rehearsal

import (
	"encoding/json"
	"maps"
	"math"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
	resourcehelper "k8s.io/component-helpers/resource"
	scheduling "k8s.io/component-helpers/scheduling/corev1"

	"github.com/kubectl-pools/kubectl-pools/pkg/internal/cluster"
)

// unlimited stands for an amount that is not known.
const unlimited = math.MaxInt64 / 2

// The first resources. Those that pods ask for besides follow.
const (
	cpu = iota
	memory
	podSlots
)

// A simulation is a cluster whose pods and nodes can be moved.
type simulation struct {
	nodes []*node
	pods  []*pod
	// original has the Nodes as they were read, which new ones are modelled on.
	original   []corev1.Node
	owned      map[string]cluster.Keys
	daemons    []*class
	resources  []corev1.ResourceName
	classes    map[string]*class
	groups     map[string]*group
	namespaces map[string]labels.Set
	// lowest is the lowest priority of any pod.
	lowest int32
	// versions counts the shapes that nodes have had, and effort the looks at a node.
	versions, effort int
}

type node struct {
	*corev1.Node
	// version changes with the labels, the taints and the size.
	version int
	// unknown has the keys of labels that a new node may or may not get.
	unknown        map[string]bool
	down, wasReady bool
	total, free    []int64
	pods           []*pod
	// members counts the pods of each group.
	members []int32
}

// A kind says what becomes of a pod when its node goes.
type kind int

const (
	// replicated pods are made again by their controller.
	replicated kind = iota
	// resident pods, of a DaemonSet or a kubelet, belong to their node.
	resident
	bare
)

type pod struct {
	*class
	name     string
	kind     kind
	home, on *node
	// foreign means that another scheduler places it, by rules that are not known.
	foreign bool
	// evicted means that a drain has moved it, and homeless that its node does not return.
	evicted, homeless bool
	// hopeless means that it has no node, wherever the other pods that move go.
	hopeless bool
	// waitsSince is the wave since which it has had no node, or -1.
	waitsSince int
}

// A class is all that the scheduler reads of a pod. Replicas share one, and with it the answers.
type class struct {
	id        int
	namespace string
	labels    labels.Set
	spec      corev1.PodSpec
	volumes   []*corev1.PersistentVolume
	needs     []need
	ports     []corev1.ContainerPort
	priority  int32
	preempts  bool
	// weight is its largest share of the largest node.
	weight float64

	groups        []*group
	seeks, avoids []*term
	spreads       []spread
	// verdicts are by the node's version.
	verdicts []verdict
}

type need struct {
	resource int
	amount   int64
}

func isPlaced(p *corev1.Pod) bool {
	return p.Spec.NodeName != "" && p.DeletionTimestamp == nil && p.Status.Phase != corev1.PodSucceeded && p.Status.Phase != corev1.PodFailed
}

func newSimulation(w Workloads, owned map[string]cluster.Keys) *simulation {
	s := &simulation{
		original: w.Nodes, owned: owned, resources: []corev1.ResourceName{corev1.ResourceCPU, corev1.ResourceMemory, corev1.ResourcePods},
		classes: map[string]*class{}, groups: map[string]*group{}, namespaces: map[string]labels.Set{}, lowest: math.MaxInt32,
	}
	for _, namespace := range w.Namespaces {
		s.namespaces[namespace.Name] = namespace.Labels
	}
	nodes := map[string]*node{}
	for i := range w.Nodes {
		n := &node{Node: &w.Nodes[i], wasReady: slices.ContainsFunc(w.Nodes[i].Status.Conditions, func(c corev1.NodeCondition) bool {
			return c.Type == corev1.NodeReady && c.Status == corev1.ConditionTrue
		})}
		nodes[n.Name], s.nodes = n, append(s.nodes, n)
	}
	s.readPods(w, nodes)
	s.joinGroups()

	largest := make([]int64, len(s.resources))
	for _, n := range s.nodes {
		s.reshape(n, n.Node, s.amounts(n.Status.Allocatable))
		for i, amount := range n.total {
			largest[i] = max(largest[i], amount)
		}
	}
	for _, c := range s.classes {
		for _, need := range c.needs {
			if need.resource != podSlots {
				c.weight = max(c.weight, float64(need.amount)/float64(max(1, largest[need.resource])))
			}
		}
	}
	for _, p := range s.pods {
		p.move(p.home)
	}
	return s
}

// readPods leaves out those that are Pending already: they are no news, and may never get any room.
func (s *simulation) readPods(w Workloads, nodes map[string]*node) {
	claimed := map[types.NamespacedName]*corev1.PersistentVolume{}
	for i := range w.Volumes {
		// A released volume keeps the name of a claim that may have been made again.
		if v := &w.Volumes[i]; v.Spec.ClaimRef != nil && v.Status.Phase == corev1.VolumeBound {
			claimed[types.NamespacedName{Namespace: v.Spec.ClaimRef.Namespace, Name: v.Spec.ClaimRef.Name}] = v
		}
	}
	priorities := map[types.UID]*int32{}
	for i := range w.Pods {
		object := &w.Pods[i]
		home := nodes[object.Spec.NodeName]
		if home == nil || !isPlaced(object) {
			continue
		}
		p := &pod{name: object.Name, home: home, waitsSince: -1}
		p.foreign = object.Spec.SchedulerName != "" && object.Spec.SchedulerName != corev1.DefaultSchedulerName
		switch owner := metav1.GetControllerOfNoCopy(object); {
		case metav1.HasAnnotation(object.ObjectMeta, corev1.MirrorPodAnnotationKey):
			p.kind = resident
		case owner == nil:
			p.kind = bare
		case owner.Kind == "DaemonSet":
			p.kind, priorities[owner.UID] = resident, object.Spec.Priority
		}
		var volumes []*corev1.PersistentVolume
		for _, source := range object.Spec.Volumes {
			if claim := source.PersistentVolumeClaim; claim != nil {
				if v := claimed[types.NamespacedName{Namespace: object.Namespace, Name: claim.ClaimName}]; v != nil {
					volumes = append(volumes, v)
				}
			}
		}
		p.class = s.classOf(object, volumes, home.Node)
		s.pods = append(s.pods, p)
	}
	for _, set := range w.DaemonSets {
		template := corev1.Pod{ObjectMeta: set.Spec.Template.ObjectMeta, Spec: set.Spec.Template.Spec}
		template.Namespace, template.Spec.Priority = set.Namespace, priorities[set.UID]
		s.daemons = append(s.daemons, s.classOf(&template, nil, nil))
	}
}

func (s *simulation) classOf(p *corev1.Pod, volumes []*corev1.PersistentVolume, home *corev1.Node) *class {
	c := &class{
		id: len(s.classes), namespace: p.Namespace, labels: p.Labels, volumes: volumes, needs: s.needsOf(p, home), ports: hostPorts(p),
		priority: scheduling.PodPriority(p), preempts: p.Spec.PreemptionPolicy == nil || *p.Spec.PreemptionPolicy != corev1.PreemptNever,
		spec: corev1.PodSpec{
			NodeSelector: p.Spec.NodeSelector, Affinity: p.Spec.Affinity, Tolerations: p.Spec.Tolerations,
			TopologySpreadConstraints: p.Spec.TopologySpreadConstraints,
		},
	}
	parts := []any{c.namespace, c.labels, &c.spec, c.ports, c.priority, c.preempts}
	for _, need := range c.needs {
		parts = append(parts, need.resource, need.amount)
	}
	for _, v := range volumes {
		parts = append(parts, v.Name)
	}
	key := keyOf(parts)
	if same := s.classes[key]; same != nil {
		return same
	}
	s.classes[key], s.lowest = c, min(s.lowest, c.priority)
	s.readRelations(c)
	return c
}

func keyOf(value any) string {
	text, _ := json.Marshal(value) // It came from the API as JSON or protobuf.
	return string(text)
}

func (s *simulation) needsOf(p *corev1.Pod, home *corev1.Node) []need {
	needs, requests := []need{{podSlots, 1}}, resourcehelper.PodRequests(p, resourcehelper.PodResourcesOptions{})
	for _, name := range slices.Sorted(maps.Keys(requests)) {
		amount := amountOf(name, requests[name])
		if amount == 0 {
			continue
		}
		// What its own Node does not offer comes from elsewhere, such as a resource claim.
		if home != nil {
			if _, offered := home.Status.Allocatable[name]; !offered {
				continue
			}
		}
		if !slices.Contains(s.resources, name) {
			s.resources = append(s.resources, name)
		}
		needs = append(needs, need{slices.Index(s.resources, name), amount})
	}
	return needs
}

func amountOf(name corev1.ResourceName, quantity resource.Quantity) int64 {
	if name == corev1.ResourceCPU {
		return quantity.MilliValue()
	}
	return quantity.Value()
}

func (s *simulation) amounts(list corev1.ResourceList) []int64 {
	amounts := make([]int64, len(s.resources))
	for i, name := range s.resources {
		amounts[i] = amountOf(name, list[name])
	}
	return amounts
}

func hostPorts(p *corev1.Pod) (ports []corev1.ContainerPort) {
	add := func(c *corev1.Container) {
		for _, port := range c.Ports {
			if port.HostPort > 0 {
				ports = append(ports, port)
			}
		}
	}
	for i := range p.Spec.Containers {
		add(&p.Spec.Containers[i])
	}
	for i := range p.Spec.InitContainers {
		if c := &p.Spec.InitContainers[i]; c.RestartPolicy != nil && *c.RestartPolicy == corev1.ContainerRestartPolicyAlways {
			add(c)
		}
	}
	return ports
}

// move puts a pod on a node, or with nil on none.
func (p *pod) move(to *node) {
	if p.on == to {
		return
	}
	if from := p.on; from != nil {
		i := slices.Index(from.pods, p)
		from.pods = slices.Delete(from.pods, i, i+1)
		from.count(p.class, -1)
	}
	if p.on = to; to != nil {
		to.pods = append(to.pods, p)
		to.count(p.class, 1)
	}
}

func (n *node) count(c *class, sign int32) {
	for _, need := range c.needs {
		n.free[need.resource] -= int64(sign) * need.amount
	}
	for _, g := range c.groups {
		n.members[g.id] += sign
		for _, t := range g.terms {
			if domain, has := n.Labels[t.key]; has {
				t.members[domain] += sign
				t.total += sign
			}
		}
	}
	for _, t := range c.avoids {
		if domain, has := n.Labels[t.key]; has {
			t.avoiders[domain] += sign
		}
	}
}

// reshape gives a node other labels, taints and resources, and keeps its pods.
func (s *simulation) reshape(n *node, object *corev1.Node, total []int64) {
	for _, p := range n.pods {
		n.count(p.class, -1)
	}
	n.Node, n.total, n.free, n.members, n.version = object, total, slices.Clone(total), make([]int32, len(s.groups)), s.versions
	s.versions++
	for _, p := range n.pods {
		n.count(p.class, 1)
	}
}
