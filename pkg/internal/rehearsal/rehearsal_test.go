package rehearsal_test

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kubectl-pools/kubectl-pools/pkg/api"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/cluster"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/rehearsal"
)

const (
	gpu      = "nvidia.com/gpu"
	hostname = corev1.LabelHostname
	zone     = corev1.LabelTopologyZone
)

type world struct {
	rehearsal.Workloads
	cluster.Scenario
}

// addNode adds a Ready Node of pool w. Labels are keys and values in turn. The result holds until the next one is added.
func (w *world) addNode(name string, cores int64, labels ...string) *corev1.Node {
	n := corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: name, Labels: map[string]string{hostname: name, cluster.PoolLabel: "w"}}}
	for pair := range slices.Chunk(labels, 2) {
		n.Labels[pair[0]] = pair[1]
	}
	n.Status.Allocatable = corev1.ResourceList{"cpu": *resource.NewQuantity(cores, resource.DecimalSI), "memory": resource.MustParse("32Gi"), "pods": resource.MustParse("110")}
	n.Status.Conditions = []corev1.NodeCondition{{Type: corev1.NodeReady, Status: corev1.ConditionTrue}}
	w.Nodes = append(w.Nodes, n)
	return &w.Nodes[len(w.Nodes)-1]
}

func appOf(pod string) string {
	app, _, _ := strings.Cut(pod, "-")
	return app
}

// addPod adds a replica of the app that its name begins with.
func (w *world) addPod(name, node string, cores float64, edits ...func(*corev1.Pod)) {
	p := corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{
			Namespace: "shop", Name: name, Labels: map[string]string{"app": appOf(name)},
			OwnerReferences: []metav1.OwnerReference{{Kind: "ReplicaSet", Controller: new(true)}},
		},
		Spec: corev1.PodSpec{NodeName: node, Containers: []corev1.Container{{Name: "app", Image: "app", Resources: corev1.ResourceRequirements{
			Requests: corev1.ResourceList{"cpu": *resource.NewMilliQuantity(int64(cores*1000), resource.DecimalSI)},
		}}}},
	}
	for _, edit := range edits {
		edit(&p)
	}
	w.Pods = append(w.Pods, p)
}

func (w *world) wave(absence cluster.Absence, nodes ...string) {
	var moves []cluster.Move
	for _, node := range nodes {
		moves = append(moves, cluster.Move{Node: node, Absence: absence})
	}
	w.Waves = append(w.Waves, moves)
}

func (w *world) join(name, pool string, cores int) *cluster.Shape {
	shape := &cluster.Shape{New: true, Size: cluster.Size{Cores: cores}, Metadata: cluster.Metadata{Labels: map[string]string{cluster.PoolLabel: pool}}}
	w.Waves = append(w.Waves, []cluster.Move{{Node: name, Becomes: shape}})
	return shape
}

func (w *world) addVolume(claim, key, value string) func(*corev1.Pod) {
	w.Volumes = append(w.Volumes, corev1.PersistentVolume{
		ObjectMeta: metav1.ObjectMeta{Name: claim}, Status: corev1.PersistentVolumeStatus{Phase: corev1.VolumeBound},
		Spec: corev1.PersistentVolumeSpec{
			ClaimRef: &corev1.ObjectReference{Namespace: "shop", Name: claim}, NodeAffinity: &corev1.VolumeNodeAffinity{Required: requirement(key, corev1.NodeSelectorOpIn, value)},
		},
	})
	return func(p *corev1.Pod) {
		p.Spec.Volumes = []corev1.Volume{{Name: "data", VolumeSource: corev1.VolumeSource{PersistentVolumeClaim: &corev1.PersistentVolumeClaimVolumeSource{ClaimName: claim}}}}
	}
}

func requirement(key string, operator corev1.NodeSelectorOperator, value string) *corev1.NodeSelector {
	return &corev1.NodeSelector{NodeSelectorTerms: []corev1.NodeSelectorTerm{{MatchExpressions: []corev1.NodeSelectorRequirement{{Key: key, Operator: operator, Values: []string{value}}}}}}
}

func selectApp(app string) *metav1.LabelSelector {
	return &metav1.LabelSelector{MatchLabels: map[string]string{"app": app}}
}

func affinity(p *corev1.Pod) *corev1.Affinity {
	if p.Spec.Affinity == nil {
		p.Spec.Affinity = &corev1.Affinity{}
	}
	return p.Spec.Affinity
}

func avoids(app, key string) func(*corev1.Pod) {
	return func(p *corev1.Pod) {
		affinity(p).PodAntiAffinity = &corev1.PodAntiAffinity{RequiredDuringSchedulingIgnoredDuringExecution: []corev1.PodAffinityTerm{{LabelSelector: selectApp(app), TopologyKey: key}}}
	}
}

func seeks(app, key string) func(*corev1.Pod) {
	return func(p *corev1.Pod) {
		affinity(p).PodAffinity = &corev1.PodAffinity{RequiredDuringSchedulingIgnoredDuringExecution: []corev1.PodAffinityTerm{{LabelSelector: selectApp(app), TopologyKey: key}}}
	}
}

func spreads(key string) func(*corev1.Pod) {
	return func(p *corev1.Pod) {
		p.Spec.TopologySpreadConstraints = []corev1.TopologySpreadConstraint{{MaxSkew: 1, TopologyKey: key, WhenUnsatisfiable: corev1.DoNotSchedule, LabelSelector: selectApp(p.Labels["app"])}}
	}
}

func selects(key, value string) func(*corev1.Pod) {
	return func(p *corev1.Pod) {
		all := map[string]string{key: value}
		maps.Copy(all, p.Spec.NodeSelector)
		p.Spec.NodeSelector = all
	}
}

func priority(value int32) func(*corev1.Pod) {
	return func(p *corev1.Pod) { p.Spec.Priority = &value }
}

func ownedBy(kind string) func(*corev1.Pod) {
	return func(p *corev1.Pod) { p.OwnerReferences[0].Kind = kind }
}

func needsGPU(p *corev1.Pod) {
	r := &p.Spec.Containers[0].Resources
	r.Requests[gpu], r.Limits = resource.MustParse("1"), corev1.ResourceList{gpu: resource.MustParse("1")}
}

func hostPort(p *corev1.Pod) {
	p.Spec.Containers[0].Ports = []corev1.ContainerPort{{ContainerPort: 80, HostPort: 80}}
}

func tolerates(key string) func(*corev1.Pod) {
	return func(p *corev1.Pod) {
		p.Spec.Tolerations = append(p.Spec.Tolerations, corev1.Toleration{Key: key, Operator: corev1.TolerationOpExists})
	}
}

func TestStranded(t *testing.T) {
	const removed, rebooted = cluster.Removed, cluster.Rebooted
	// Each case begins with the nodes a and b, of 8 cores, in the zones x and y. A pod that only waits has a ~.
	for name, tt := range map[string]struct {
		build        func(w *world)
		pods, reason string
	}{
		"the large pod, and no small one": {func(w *world) {
			w.addPod("big-1", "a", 5)
			w.addPod("small-1", "b", 1)
			w.addPod("big-2", "b", 5)
			w.wave(removed, "b")
		}, "big-2", "fits on no node: too little free cpu (1 node)"},
		"one large pod in place of several small ones": {func(w *world) {
			w.addPod("big-1", "a", 3)
			w.addPod("big-2", "b", 5)
			w.addPod("small-1", "b", 1)
			w.addPod("small-2", "b", 1)
			w.wave(removed, "b")
		}, "big-2", "may leave out another pod"},
		"an arrangement that no greedy order finds": {func(w *world) {
			w.addNode("c", 16)
			for i, cores := range []float64{3.5, 3, 2.6, 2.5, 2.4, 2} {
				w.addPod(fmt.Sprint("p-", i), "c", cores)
			}
			w.wave(removed, "c")
		}, "", ""},
		"pods that do not move, or have no node now": {func(w *world) {
			w.addPod("full-1", "a", 8)
			w.addPod("daemon-1", "b", 1, ownedBy("DaemonSet"))
			w.addPod("static-1", "b", 1, func(p *corev1.Pod) { p.Annotations = map[string]string{corev1.MirrorPodAnnotationKey: "1"} })
			w.addPod("pending-1", "", 9)
			w.addPod("done-1", "b", 1, func(p *corev1.Pod) { p.Status.Phase = corev1.PodSucceeded })
			w.addPod("ending-1", "b", 1, func(p *corev1.Pod) { p.DeletionTimestamp = &metav1.Time{} })
			w.addPod("foreign-1", "b", 1, func(p *corev1.Pod) { p.Spec.SchedulerName = "volcano" })
			w.wave(removed, "b")
		}, "", ""},
		"a pod with no controller takes nobody's room": {func(w *world) {
			w.addPod("full-1", "a", 5)
			w.addPod("bare-1", "b", 3, func(p *corev1.Pod) { p.OwnerReferences = nil })
			w.addPod("web-1", "b", 2)
			w.wave(removed, "b")
		}, "bare-1", "has no controller"},
		"preemption strands the victim": {func(w *world) {
			w.addPod("batch-1", "a", 5)
			w.addPod("small-1", "a", 1)
			w.addPod("db-1", "b", 5, priority(10))
			w.wave(removed, "b")
		}, "batch-1", "gives way to a pod of higher priority"},
		"a victim may free a port for another pod": {func(w *world) {
			w.addPod("old-1", "a", 3, hostPort)
			w.addPod("batch-1", "a", 2.5)
			w.addPod("edge-1", "b", 1, hostPort)
			w.addPod("db-1", "b", 3, priority(10))
			w.wave(removed, "b")
		}, "old-1", "gives way"},
		"a pod that never preempts": {func(w *world) {
			w.addPod("batch-1", "a", 5)
			w.addPod("db-1", "b", 5, priority(10), func(p *corev1.Pod) { p.Spec.PreemptionPolicy = new(corev1.PreemptNever) })
			w.wave(removed, "b")
		}, "db-1", "too little free cpu"},
		"a taint": {func(w *world) {
			w.Nodes[0].Spec.Taints = []corev1.Taint{{Key: "db", Effect: "NoSchedule"}, {Key: "soft", Effect: "PreferNoSchedule"}}
			w.addPod("web-1", "b", 1)
			w.addPod("db-1", "b", 1, tolerates("db"))
			w.wave(removed, "b")
		}, "web-1", "taint"},
		"a cordon": {func(w *world) {
			w.Nodes[0].Spec.Unschedulable = true
			w.addPod("web-1", "b", 1)
			w.wave(removed, "b")
		}, "web-1", "cordoned"},
		"a cordon that the run lifts": {func(w *world) {
			w.Nodes[0].Spec = corev1.NodeSpec{Unschedulable: true, Taints: []corev1.Taint{{Key: corev1.TaintNodeUnschedulable, Effect: "NoSchedule"}}}
			w.addPod("web-1", "b", 1)
			w.Waves = [][]cluster.Move{{{Node: "a", Becomes: &cluster.Shape{OurCordon: true}}}}
			w.wave(removed, "b")
		}, "", ""},
		"a GPU": {func(w *world) {
			w.Nodes[1].Status.Allocatable[gpu] = resource.MustParse("1")
			w.addPod("train-1", "b", 1, needsGPU)
			w.join("c", "cpu", 8)
			w.wave(removed, "b")
		}, "train-1", "too little nvidia.com/gpu (2 nodes)"},
		"a new pool with GPUs": {func(w *world) {
			w.Nodes[1].Status.Allocatable[gpu] = resource.MustParse("1")
			w.addPod("train-1", "b", 1, needsGPU)
			w.join("c", "gpu", 8).Size.GPUs = 1
			w.wave(removed, "b")
		}, "", ""},
		"a host port": {func(w *world) {
			w.addPod("edge-1", "a", 1, hostPort)
			w.addPod("edge-2", "b", 1, hostPort)
			w.wave(removed, "b")
		}, "edge-2", "host port"},
		"a volume's zone": {func(w *world) {
			w.addPod("db-1", "b", 1, w.addVolume("data", zone, "y"))
			w.wave(removed, "b")
		}, "db-1", "its volume is elsewhere"},
		"a driver's own key for the zone of a new node": {func(w *world) {
			w.Nodes[0].Labels["csi/zone"], w.Nodes[1].Labels["csi/zone"] = "x", "y"
			w.addPod("db-1", "b", 1, w.addVolume("one", "csi/zone", "y"))
			w.addPod("db-2", "a", 1, w.addVolume("two", "csi/zone", "x"))
			shape := w.join("c", "w", 8)
			shape.Twin, shape.Metadata.Labels[zone] = "a", "y"
			w.wave(removed, "a", "b")
		}, "db-2", "its volume is elsewhere"},
		"a new pool may get others' labels, but not ours": {func(w *world) {
			w.Nodes[1].Labels["feature"], w.Nodes[1].Labels["tag"] = "avx", "db"
			w.Owned = map[string]cluster.Keys{"b": {Labels: []string{"tag"}}}
			w.addPod("fast-1", "b", 1, selects("feature", "avx"))
			w.addPod("db-1", "b", 1, selects("tag", "db"))
			w.join("c", "new", 8)
			w.wave(removed, "b")
		}, "db-1", "node selector"},
		"another pod's anti-affinity": {func(w *world) {
			w.addPod("db-1", "a", 1, avoids("web", hostname))
			w.addPod("web-1", "b", 1)
			w.wave(removed, "b")
		}, "web-1", "another pod's anti-affinity"},
		"a pod follows the one that it seeks": {func(w *world) {
			w.addNode("c", 8)
			w.addPod("full-1", "c", 6)
			w.addPod("full-2", "a", 3)
			w.addPod("web-1", "b", 4, seeks("cache", hostname))
			w.addPod("cache-1", "b", 1, seeks("cache", hostname))
			w.wave(removed, "b")
		}, "", ""},
		"a removed zone is no domain": {func(w *world) {
			w.addPod("web-1", "a", 1, spreads(zone))
			w.addPod("web-2", "b", 1, spreads(zone))
			w.wave(removed, "b")
		}, "", ""},
		"a dead zone is one": {func(w *world) {
			w.addPod("web-1", "a", 1, spreads(zone))
			w.addPod("web-2", "b", 1, spreads(zone))
			w.wave(cluster.Down, "b")
		}, "web-2", "topology spread"},
		"a new node": {func(w *world) {
			w.addPod("big-1", "a", 5)
			w.addPod("big-2", "b", 5)
			w.join("c", "new", 5)
			w.wave(removed, "b")
		}, "", ""},
		"the DaemonSets' share of it": {func(w *world) {
			w.addPod("agent-1", "", 1)
			w.DaemonSets = []appsv1.DaemonSet{{Spec: appsv1.DaemonSetSpec{Template: corev1.PodTemplateSpec{Spec: w.Pods[0].Spec}}}}
			w.addPod("big-1", "a", 5)
			w.addPod("big-2", "b", 5)
			w.join("c", "new", 5)
			w.wave(removed, "b")
		}, "big-2", "too little free cpu (2 nodes)"},
		"a new node of unknown size": {func(w *world) {
			w.addPod("big-1", "a", 8)
			w.addPod("big-2", "b", 8)
			w.join("c", "w", 0)
			w.wave(removed, "a", "b")
		}, "", ""},
		"the worst moment of a roll": {func(w *world) {
			w.addPod("big-1", "a", 5)
			w.addPod("big-2", "b", 5)
			w.wave(rebooted, "a")
			w.wave(rebooted, "b")
		}, "big-1 big-2", "has no room until a can take pods again"},
		"a reboot with no drain": {func(w *world) {
			w.addPod("big-1", "a", 5)
			w.addPod("big-2", "b", 5)
			w.wave(rebooted, "a")
			w.Waves[0][0].KeepsPods = true
		}, "", ""},
		"a reboot that shrinks the node": {func(w *world) {
			w.addPod("big-1", "a", 5)
			w.addPod("big-2", "b", 5)
			w.wave(rebooted, "a")
			w.Waves[0][0].Becomes = &cluster.Shape{Starts: true, Resized: true, Size: cluster.Size{Cores: 4}}
		}, "big-1", "fits on no node"},
		"the repair of a dead node": {func(w *world) {
			w.Nodes[0].Status.Conditions = nil
			w.addPod("big-1", "a", 5)
			w.addPod("big-2", "b", 5)
			w.wave(rebooted, "a")
		}, "", ""},
		"a local volume during a reboot": {func(w *world) {
			w.addPod("db-1", "a", 1, w.addVolume("data", hostname, "a"))
			w.wave(rebooted, "a")
		}, "~db-1", "only waits for a to come back: its volume is elsewhere"},
		"a replica on every node": {func(w *world) {
			w.addPod("db-1", "a", 1, avoids("db", hostname))
			w.addPod("db-2", "b", 1, avoids("db", hostname))
			w.wave(rebooted, "a")
		}, "~db-1", "anti-affinity"},
		"the only worker": {func(w *world) {
			w.Nodes = w.Nodes[:1]
			w.addPod("web-1", "a", 1)
			w.wave(rebooted, "a")
		}, "~web-1", "no other node is in service"},
	} {
		t.Run(name, func(t *testing.T) {
			w := &world{}
			w.addNode("a", 8, zone, "x")
			w.addNode("b", 8, zone, "y")
			tt.build(w)
			before := fmt.Sprint(w.Workloads)
			stranded := rehearsal.Run(w.Workloads, w.Scenario)
			var pods []string
			for _, s := range stranded {
				if s.Unavoidable {
					s.Pod = "~" + s.Pod
				}
				pods = append(pods, s.Pod)
			}
			if strings.Join(pods, " ") != tt.pods || len(pods) > 0 && !strings.Contains(stranded[0].Reason, tt.reason) {
				t.Errorf("got %+v\nwant %q, for %q", stranded, tt.pods, tt.reason)
			}
			if fmt.Sprint(w.Workloads) != before {
				t.Error("the workloads have changed")
			}
		})
	}
}

func TestBrokenBudgets(t *testing.T) {
	w := &world{}
	ready := func(p *corev1.Pod) {
		p.Status.Conditions = []corev1.PodCondition{{Type: corev1.PodReady, Status: corev1.ConditionTrue}}
	}
	w.addPod("db-1", "a", 1, ready)
	w.addPod("web-1", "a", 1, ready)
	w.addPod("web-2", "a", 1)
	w.addPod("sick-1", "b", 1, ready)
	for app, healthy := range map[string]int32{"db": 2, "web": 3, "sick": 1} {
		w.Budgets = append(w.Budgets, policyv1.PodDisruptionBudget{
			ObjectMeta: metav1.ObjectMeta{Namespace: "shop", Name: app}, Spec: policyv1.PodDisruptionBudgetSpec{Selector: selectApp(app)},
			Status: policyv1.PodDisruptionBudgetStatus{CurrentHealthy: healthy, DesiredHealthy: 2},
		})
	}
	want := []api.BrokenBudget{{Namespace: "shop", Name: "db", Healthy: 1, Needed: 2}}
	if got := rehearsal.BrokenBudgets(w.Workloads, []string{"a"}); !slices.Equal(got, want) {
		t.Errorf("got %+v, want %+v", got, want)
	}
}
