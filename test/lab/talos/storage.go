package talos

import (
	"context"
	"path"
	"slices"

	"github.com/cosi-project/runtime/pkg/safe"
	storageapi "github.com/siderolabs/talos/pkg/machinery/api/storage"
	"github.com/siderolabs/talos/pkg/machinery/resources/block"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/kubectl-pools/kubectl-pools/test/lab/guest"
)

type storageService struct {
	storageapi.UnimplementedStorageServiceServer
}

// BlockDeviceWipe leaves the statuses of volumes as they are, so a machine whose META is wiped takes itself for
// installed until it reboots.
func (storageService) BlockDeviceWipe(ctx context.Context, in *storageapi.BlockDeviceWipeRequest) (*storageapi.BlockDeviceWipeResponse, error) {
	n := target(ctx)
	for _, device := range in.Devices {
		if err := n.checkWipe(ctx, device); err != nil {
			return nil, err
		}
	}
	n.m.reportLoss(func() []string {
		return n.m.userVolumes(func(t *gpt, p *partition) bool {
			return slices.ContainsFunc(in.Devices, func(d *storageapi.BlockDeviceWipeDescriptor) bool {
				return d.Device == path.Base(t.device(p)) || d.Device == path.Base(t.disk)
			})
		})
	})
	n.w.locked(func() {
		for _, device := range in.Devices {
			n.m.wipeDevice(device.Device, device.DropPartition)
		}
	})
	n.publishPartitions()
	return &storageapi.BlockDeviceWipeResponse{Messages: []*storageapi.BlockDeviceWipe{{}}}, nil
}

func (n *node) checkWipe(ctx context.Context, in *storageapi.BlockDeviceWipeDescriptor) error {
	var p *partition
	n.w.locked(func() { _, p = n.m.partitionNamed(in.Device) })
	disks := n.disks()
	switch i := slices.IndexFunc(disks, func(d guest.Disk) bool { return path.Base(d.Path) == in.Device }); {
	case i < 0 && p == nil:
		return status.Errorf(codes.NotFound, "blockdevice %q not found", in.Device)
	case i >= 0 && disks[i].ReadOnly:
		return status.Errorf(codes.FailedPrecondition, "blockdevice %q is read-only", in.Device)
	case in.SkipVolumeCheck:
		return nil
	}
	volumes, err := safe.StateListAll[*block.VolumeStatus](ctx, n.resources)
	for volume := range volumes.All() {
		if v := volume.TypedSpec(); path.Base(v.Location) == in.Device || path.Base(v.ParentLocation) == in.Device {
			return status.Errorf(codes.FailedPrecondition, "blockdevice %q is in use by volume %q", in.Device, volume.Metadata().ID())
		}
	}
	return err
}

// wipeDevice needs the lock.
func (m *machine) wipeDevice(name string, drop bool) {
	switch t, p := m.partitionNamed(name); {
	case p != nil:
		m.wiped, p.content = append(m.wiped, p.label), ""
		if drop {
			t.drop(p)
		}
	case "/dev/"+name == m.systemDisk:
		m.wipeSystemDisk()
	default:
		m.wipeUserDisks([]string{"/dev/" + name})
	}
}
