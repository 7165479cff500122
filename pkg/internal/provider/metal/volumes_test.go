package metal

import (
	"testing"

	"github.com/kubectl-pools/kubectl-pools/pkg/internal/talos"
)

func TestOnlyTheVolumesOfThePlanAreDeleted(t *testing.T) {
	layout, err := talos.LayoutOf([]byte("version: v1alpha1\nmachine: {type: worker}\n"))
	if err != nil {
		t.Fatal(err)
	}
	data := talos.Partition{Device: "sda5", Label: "u-data", Content: "xfs", Offset: 40 << 30, Bytes: 100 << 30}
	renumbered, other := data, data
	renumbered.Device, other.Label = "sdb5", "u-other"
	s := talos.Probe{Presence: talos.Maintenance, SystemDisk: "/dev/sda", Disks: []talos.Disk{{Path: "/dev/sda", Bytes: 240e9}}, Partitions: []talos.Partition{data}}
	for name, tt := range map[string]struct {
		plan []talos.Partition
		want bool
	}{
		"none": {nil, false}, "another": {[]talos.Partition{other}, false}, "that one": {[]talos.Partition{renumbered}, true},
	} {
		if drop, named := (target{drop: tt.plan}).inTheWay(layout, s); len(drop) != 1 || named != tt.want {
			t.Errorf("with %s in the plan: %v, %t", name, drop, named)
		}
	}
}
