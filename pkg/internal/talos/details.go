package talos

import (
	"cmp"
	"context"
	"slices"

	"github.com/cosi-project/runtime/pkg/safe"
	"github.com/siderolabs/talos/pkg/machinery/client"
	"github.com/siderolabs/talos/pkg/machinery/resources/block"
	"github.com/siderolabs/talos/pkg/machinery/resources/runtime"
	"golang.org/x/sync/errgroup"

	"github.com/kubectl-pools/kubectl-pools/pkg/api"
)

// Details returns what the node says of itself. Of the versions, it has those of the extensions.
func (n Node) Details(ctx context.Context) (api.TalosDetails, error) {
	t := api.TalosDetails{Unmet: []string{}, FailingServices: []api.FailingService{}, Versions: []api.ComponentVersion{}}
	err := n.call(ctx, readTimeout, func(ctx context.Context, c *client.Client) error {
		group, ctx := errgroup.WithContext(ctx)
		group.Go(func() error {
			return readIfThere(ctx, c, runtime.MachineStatusID, func(status *runtime.MachineStatus) {
				t.Stage = status.TypedSpec().Stage.String()
				for _, condition := range status.TypedSpec().Status.UnmetConditions {
					t.Unmet = append(t.Unmet, condition.Name+": "+condition.Reason)
				}
			})
		})
		group.Go(func() error {
			services, err := servicesDown(ctx, c)
			for _, service := range services {
				t.FailingServices = append(t.FailingServices, failingService(service))
			}
			return err
		})
		group.Go(func() error {
			extensions, err := safe.StateListAll[*runtime.ExtensionStatus](ctx, c.COSI)
			for extension := range extensions.All() {
				if about := extension.TypedSpec().Metadata; about.Name != "schematic" {
					t.Versions = append(t.Versions, api.ComponentVersion{Name: about.Name, Version: about.Version})
				}
			}
			return err
		})
		group.Go(func() (err error) {
			t.Disks, err = readDisks(ctx, c)
			return err
		})
		return group.Wait()
	})
	return t, err
}

func readDisks(ctx context.Context, c *client.Client) ([]api.NodeDisk, error) {
	disks, err := safe.StateListAll[*block.Disk](ctx, c.COSI)
	if err != nil {
		return nil, err
	}
	discovered, err := safe.StateListAll[*block.DiscoveredVolume](ctx, c.COSI)
	if err != nil {
		return nil, err
	}
	var system string
	if err := readIfThere(ctx, c, block.SystemDiskID, func(d *block.SystemDisk) { system = d.TypedSpec().DevPath }); err != nil {
		return nil, err
	}
	volumes := slices.SortedFunc(discovered.All(), func(a, b *block.DiscoveredVolume) int { return cmp.Compare(a.TypedSpec().Offset, b.TypedSpec().Offset) })
	found := []api.NodeDisk{}
	for disk := range disks.All() {
		d := disk.TypedSpec()
		if d.Readonly || d.CDROM || d.Size == 0 {
			continue
		}
		one := api.NodeDisk{Path: d.DevPath, Size: int64(d.Size), Model: d.Model, System: d.DevPath == system}
		for _, volume := range volumes {
			if v := volume.TypedSpec(); v.ParentDevPath == d.DevPath {
				one.Partitions = append(one.Partitions, cmp.Or(v.PartitionLabel, volume.Metadata().ID()))
			}
		}
		found = append(found, one)
	}
	return found, nil
}
