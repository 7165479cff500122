package autoscaler

import (
	"cmp"
	"maps"

	"github.com/siderolabs/talos/pkg/machinery/constants"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kubectl-pools/kubectl-pools/pkg/internal/cluster"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/plan"
)

const (
	// gpuLabel makes the autoscaler count a Node as starting until it offers its GPUs.
	gpuLabel    = "nvidia.com/gpu.present"
	gpuResource = "nvidia.com/gpu"

	// The kubelet's defaults.
	defaultMaxPods      = 110
	evictionMemory      = 100 << 20
	evictionDiskPercent = 10
)

// templateNode returns the Node that a new machine of the group would be.
func templateNode(g plan.Group) *corev1.Node {
	name := g.Cluster.Name + "-" + g.Pool.Name + "-template"
	wanted := cluster.WantedMetadata(g.Cluster, g.Pool, g.Zone)
	labels := map[string]string{corev1.LabelHostname: name, corev1.LabelOSStable: "linux", corev1.LabelArchStable: cmp.Or(g.Size.Arch, "amd64")}
	disk := int64(cmp.Or(g.Pool.SystemDiskSize, g.Size.Disk)) << 30
	capacity := corev1.ResourceList{
		corev1.ResourceCPU:              *resource.NewQuantity(int64(g.Size.Cores), resource.DecimalSI),
		corev1.ResourceMemory:           *resource.NewQuantity(int64(g.Size.Memory)<<30, resource.BinarySI),
		corev1.ResourceEphemeralStorage: *resource.NewQuantity(disk, resource.BinarySI),
		corev1.ResourcePods:             *resource.NewQuantity(int64(cmp.Or(g.Pool.MaxPods, defaultMaxPods)), resource.DecimalSI),
	}
	if g.Size.GPUs > 0 {
		capacity[gpuResource], labels[gpuLabel] = *resource.NewQuantity(int64(g.Size.GPUs), resource.DecimalSI), "true"
	}
	maps.Copy(labels, wanted.Labels)

	allocatable := capacity.DeepCopy()
	reserve := func(name corev1.ResourceName, forTalos string, forEviction int64) {
		left := allocatable[name]
		left.Sub(resource.MustParse(forTalos))
		left.Sub(*resource.NewQuantity(forEviction, resource.BinarySI))
		if left.Sign() < 0 {
			left.Set(0)
		}
		allocatable[name] = left
	}
	reserve(corev1.ResourceCPU, constants.KubeletSystemReservedCPU, 0)
	reserve(corev1.ResourceMemory, constants.KubeletSystemReservedMemoryWorker, evictionMemory)
	reserve(corev1.ResourceEphemeralStorage, constants.KubeletSystemReservedEphemeralStorage, disk*evictionDiskPercent/100)

	node := &corev1.Node{
		ObjectMeta: metav1.ObjectMeta{Name: name, Labels: labels, Annotations: wanted.Annotations},
		Status: corev1.NodeStatus{
			Capacity: capacity, Allocatable: allocatable,
			Conditions: []corev1.NodeCondition{{Type: corev1.NodeReady, Status: corev1.ConditionTrue}},
		},
	}
	for _, t := range wanted.Taints {
		node.Spec.Taints = append(node.Spec.Taints, corev1.Taint{Key: t.Key, Value: t.Value, Effect: corev1.TaintEffect(t.Effect)})
	}
	return node
}
