package talos

import (
	"testing"

	"github.com/cosi-project/runtime/pkg/state/impl/inmem"
	"github.com/siderolabs/talos/pkg/machinery/resources/block"
)

func TestDedicatedVolumes(t *testing.T) {
	resources := inmem.NewState(block.NamespaceName)
	for id, spec := range map[string]block.VolumeStatusSpec{
		"ETCD":    {Type: block.VolumeTypePartition, Location: "/dev/sda5"},
		"CRI":     {Type: block.VolumeTypeDirectory},
		"KUBELET": {Type: block.VolumeTypePartition},
		"u-data":  {Type: block.VolumeTypePartition, Location: "/dev/sda6"},
	} {
		volume := block.NewVolumeStatus(block.NamespaceName, id)
		*volume.TypedSpec() = spec
		check(t, resources.Create(t.Context(), volume))
	}
	labels, err := dedicatedVolumes(t.Context(), resources)
	check(t, err)
	expectEqual(t, labels, []string{"ETCD"})
}
