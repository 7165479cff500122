package talos

import (
	"context"

	"github.com/cosi-project/runtime/pkg/safe"
	"github.com/cosi-project/runtime/pkg/state"
	"github.com/siderolabs/talos/pkg/machinery/api/machine"
	"github.com/siderolabs/talos/pkg/machinery/client"
	"github.com/siderolabs/talos/pkg/machinery/constants"
	"github.com/siderolabs/talos/pkg/machinery/resources/block"
)

// Reset drops the partitions STATE and EPHEMERAL and what Talos 1.14 may keep outside the latter, and reboots it into maintenance mode.
// It returns before the node goes down, and neither drains it nor takes it out of etcd.
func (n Node) Reset(ctx context.Context) error {
	var labels []string
	if err := n.call(ctx, readTimeout, func(ctx context.Context, c *client.Client) (err error) {
		labels, err = dedicatedVolumes(ctx, c.COSI)
		return err
	}); err != nil {
		return err
	}
	request := &machine.ResetRequest{Reboot: true, Mode: machine.ResetRequest_SYSTEM_DISK}
	for _, label := range append(labels, constants.EphemeralPartitionLabel, constants.StatePartitionLabel) {
		request.SystemPartitionsToWipe = append(request.SystemPartitionsToWipe, &machine.ResetPartitionSpec{Label: label, Wipe: true})
	}
	return n.call(ctx, writeTimeout, func(ctx context.Context, c *client.Client) error { return c.ResetGeneric(ctx, request) })
}

// dedicatedVolumes returns those directories of EPHEMERAL that have a partition of their own.
// An etcd that stayed would come back as a member of its old cluster.
func dedicatedVolumes(ctx context.Context, resources state.CoreState) (labels []string, err error) {
	for _, label := range []string{"ETCD", "CRI", "KUBELET", "LOG"} {
		volume, err := safe.StateGetByID[*block.VolumeStatus](ctx, resources, label)
		if state.IsNotFoundError(err) {
			continue
		} else if err != nil {
			return nil, err
		}
		if spec := volume.TypedSpec(); spec.Type == block.VolumeTypePartition && spec.Location != "" {
			labels = append(labels, label)
		}
	}
	return labels, nil
}
