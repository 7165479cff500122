package rehearsal

import (
	"maps"
	"slices"
	"strings"

	"github.com/siderolabs/talos/pkg/machinery/constants"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kubectl-pools/kubectl-pools/pkg/api"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/cluster"
)

func (s *simulation) node(name string) *node {
	if i := slices.IndexFunc(s.nodes, func(n *node) bool { return n.Name == name }); i >= 0 {
		return s.nodes[i]
	}
	return nil
}

// depart takes a node out of service.
func (s *simulation) depart(move cluster.Move) {
	n := s.node(move.Node)
	if n == nil {
		return
	}
	n.down = true
	deleted := move.Absence == cluster.Rebuilt || move.Absence == cluster.Removed
	for _, p := range slices.Clone(n.pods) {
		if deleted || p.kind != resident && !move.KeepsPods {
			p.evicted, p.homeless = true, !move.Absence.Returns()
			p.move(nil)
		}
	}
	if deleted {
		s.nodes = slices.DeleteFunc(s.nodes, func(other *node) bool { return other == n })
	}
}

// arrive makes a node, changes it or returns it to service.
func (s *simulation) arrive(move cluster.Move) {
	n, shape := s.node(move.Node), move.Becomes
	switch {
	case shape == nil:
		if n != nil && move.Absence.Returns() {
			n.down = false
		}
	case shape.New || n == nil && shape.Starts:
		// A machine that is gone may have left its Node.
		s.depart(cluster.Move{Node: move.Node, Absence: cluster.Rebuilt})
		s.create(move.Node, shape)
	case n != nil:
		s.change(n, shape)
	}
}

// passingTaints go when a node comes into service.
var passingTaints = []string{corev1.TaintNodeNotReady, corev1.TaintNodeUnreachable, corev1.TaintNodeOutOfService, cluster.StartupTaint.Key, "node.cloudprovider.kubernetes.io/shutdown"}

func (s *simulation) change(n *node, shape *cluster.Shape) {
	object := &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: n.Name, Labels: map[string]string{}}}
	owned, wanted := s.owned[n.Name], shape.Metadata.Keys()
	for key, value := range n.Labels {
		if !slices.Contains(owned.Labels, key) {
			object.Labels[key] = value
		}
	}
	maps.Copy(object.Labels, shape.Metadata.Labels)
	object.Spec.Unschedulable = n.Spec.Unschedulable && !shape.OurCordon
	object.Spec.Taints = append(taintsOf(shape), slices.DeleteFunc(slices.Clone(n.Spec.Taints), func(t corev1.Taint) bool {
		key := cluster.TaintKey(api.Taint{Key: t.Key, Effect: string(t.Effect)})
		return slices.Contains(owned.Taints, key) || slices.Contains(wanted.Taints, key) || shape.Starts && slices.Contains(passingTaints, t.Key) ||
			shape.OurCordon && t.Key == cordon.Key || shape.Schedulable && t.Key == constants.LabelNodeRoleControlPlane
	})...)
	total := n.total
	if shape.Resized {
		total = slices.Clone(total)
		copy(total[:podSlots], s.sizeOf(shape, s.siblings(shape)))
	}
	if shape.MaxPods > 0 {
		total = slices.Clone(total)
		total[podSlots] = int64(shape.MaxPods)
	}
	n.down = n.down && !shape.Starts
	s.reshape(n, object, total)
}

func taintsOf(shape *cluster.Shape) (taints []corev1.Taint) {
	for _, t := range shape.Metadata.Taints {
		taints = append(taints, corev1.Taint{Key: t.Key, Value: t.Value, Effect: corev1.TaintEffect(t.Effect)})
	}
	return taints
}

func (s *simulation) create(name string, shape *cluster.Shape) {
	siblings := s.siblings(shape)
	object := &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: name}, Spec: corev1.NodeSpec{Taints: taintsOf(shape)}}
	n := &node{}
	object.Labels, n.unknown = s.labelsOf(name, shape, siblings)
	if shape.ControlPlane && !shape.Schedulable {
		object.Spec.Taints = append(object.Spec.Taints, corev1.Taint{Key: constants.LabelNodeRoleControlPlane, Effect: corev1.TaintEffectNoSchedule})
	}
	s.reshape(n, object, s.sizeOf(shape, siblings))
	s.nodes = append(s.nodes, n)
	for _, c := range s.daemons {
		if c.selects(object, nil) && c.tolerates(object.Spec.Taints...) && c.lacking(n.free) < 0 {
			p := &pod{class: c, kind: resident, home: n}
			p.move(n)
			s.pods = append(s.pods, p)
		}
	}
}

// siblings returns the Nodes that the shape's pool had at the start.
func (s *simulation) siblings(shape *cluster.Shape) (siblings []*corev1.Node) {
	for i := range s.original {
		if n := &s.original[i]; n.Labels[cluster.PoolLabel] == shape.Metadata.Labels[cluster.PoolLabel] {
			siblings = append(siblings, n)
		}
	}
	return siblings
}

// labelsOf returns a new node's labels, and the keys of those that it may get from a driver, a patch or a person.
// It gets for certain what all the Nodes of its pool have.
func (s *simulation) labelsOf(name string, shape *cluster.Shape, siblings []*corev1.Node) (known map[string]string, unknown map[string]bool) {
	known, unknown = map[string]string{}, map[string]bool{}
	zone, agreeing, models := shape.Metadata.Labels[cluster.ZoneLabel], map[string]int{}, siblings
	if len(siblings) == 0 {
		for i := range s.original {
			models = append(models, &s.original[i])
		}
	}
	for _, model := range models {
		for key, value := range model.Labels {
			if slices.Contains(s.owned[model.Name].Labels, key) {
				continue
			}
			// Drivers repeat a node's name and zone under keys of their own.
			switch {
			case value == model.Name:
				value = name
			case value != "" && value == model.Labels[cluster.ZoneLabel]:
				if value = zone; zone == "" {
					unknown[key] = true
				}
			}
			if agreeing[key] == 0 || known[key] == value {
				known[key] = value
				agreeing[key]++
			}
		}
	}
	for key, count := range agreeing {
		// Some labels follow from the size.
		if count < len(siblings) || shape.Twin == "" || unknown[key] {
			delete(known, key)
			unknown[key] = true
		}
	}
	unknown[cluster.ZoneLabel] = true
	known[corev1.LabelHostname], known[corev1.LabelOSStable] = name, "linux"
	delete(unknown, constants.LabelNodeRoleControlPlane)
	if shape.ControlPlane {
		known[constants.LabelNodeRoleControlPlane] = ""
	}
	maps.Copy(known, shape.Metadata.Labels)
	for key := range known {
		delete(unknown, key)
	}
	return known, unknown
}

// sizeOf returns what a node of that shape offers: as much as its twin, or else the most that it could.
func (s *simulation) sizeOf(shape *cluster.Shape, siblings []*corev1.Node) []int64 {
	total, size := make([]int64, len(s.resources)), shape.Size
	for _, sibling := range siblings {
		for i, amount := range s.amounts(sibling.Status.Allocatable) {
			total[i] = max(total[i], amount)
		}
	}
	twin := slices.IndexFunc(siblings, func(n *corev1.Node) bool { return n.Name == shape.Twin })
	for i, name := range s.resources {
		// A device's driver decides how many it offers.
		isGPU := strings.Contains(string(name), "gpu") || strings.HasPrefix(string(name), "nvidia.com/")
		switch {
		case i == podSlots && shape.MaxPods > 0:
			total[i] = int64(shape.MaxPods)
		case twin >= 0 && (i == cpu || i == memory):
			total[i] = amountOf(name, siblings[twin].Status.Allocatable[name])
		case i == cpu && size.Cores > 0:
			total[i] = int64(size.Cores) * 1000
		case i == memory && size.Memory > 0:
			total[i] = int64(size.Memory) << 30
		case isGPU && size.GPUs > 0 && total[i] == 0:
			total[i] = unlimited
		case isGPU && size.GPUs == 0 && size.Cores > 0:
		case twin < 0:
			total[i] = unlimited
		}
	}
	return total
}
