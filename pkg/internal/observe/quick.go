package observe

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/kubectl-pools/kubectl-pools/pkg/internal/cluster"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/load"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/ports"
)

// How long the commands that only look wait, first for the provider and then for Talos and Kubernetes.
const (
	providerTimeout = 8 * time.Second
	guestTimeout    = 12 * time.Second
)

// Inventory returns the provider's machines, or with a warning the snapshot's, all taken to run so that they are asked.
func Inventory(ctx context.Context, d load.Directory) (cluster.Inventory, error) {
	inventory, live, err := promptInventory(ctx, d)
	if live {
		brief, cancel := context.WithTimeout(ctx, providerTimeout)
		defer cancel()
		locate(brief, d, inventory.Machines, false)
	}
	return inventory, err
}

func promptInventory(ctx context.Context, d load.Directory) (inventory cluster.Inventory, live bool, err error) {
	brief, cancel := context.WithTimeout(ctx, providerTimeout)
	defer cancel()
	if inventory, err = takeInventory(brief, d, nil); err == nil {
		return inventory, true, nil
	}
	if ctx.Err() != nil {
		return inventory, false, context.Cause(ctx)
	}
	why, _, _ := strings.Cut(err.Error(), "\n")
	if brief.Err() != nil {
		why = fmt.Sprintf("no answer within %s", providerTimeout)
	}
	d.Report.Warn(fmt.Sprintf("the provider cannot be read (%s), so the machines are those in %s", why, cluster.SnapshotFile))
	return cluster.Inventory{Machines: cluster.MachinesOf(d.Snapshot), PublicAPI: d.Snapshot.PublicAPI}, false, nil
}

// Quickly is Cluster for commands that change nothing: it is prompt, and does without the provider.
func Quickly(ctx context.Context, d load.Directory) (v *View, live bool, err error) {
	inventory, live, err := promptInventory(ctx, d)
	if err != nil {
		return nil, false, err
	}
	brief, cancel := context.WithTimeout(ctx, guestTimeout)
	defer cancel()
	if v, err = observeGuests(brief, d, ports.Connection{}, inventory); err != nil && (v == nil || !errors.Is(err, context.DeadlineExceeded)) {
		return nil, false, err
	}
	if live {
		return v, true, nil
	}
	for i := range v.Machines {
		m := &v.Machines[i]
		m.Zone = v.Kubernetes.Nodes[m.Name].Metadata.Labels[cluster.ZoneLabel]
		if _, answers := v.Talos[m.Name]; !answers {
			m.Power, m.Problem = cluster.PowerUnknown, "neither the provider nor its Talos API answers"
		}
	}
	return v, false, nil
}
