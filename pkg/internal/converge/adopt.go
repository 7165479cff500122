package converge

import (
	"context"
	"fmt"
	"slices"

	"github.com/kubectl-pools/kubectl-pools/pkg/internal/cluster"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/plan"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/provider"
)

// observeAdopted returns the cluster as it would be if the named machines had its mark.
func (w *Workspace) observeAdopted(ctx context.Context, names []string) (*View, error) {
	inventory, err := w.takeInventory(ctx, nil)
	if err != nil {
		return nil, err
	}
	supposed := cluster.Observed{Inventory: cluster.Inventory{Machines: slices.Clone(inventory.Machines)}}
	var unmarked []string
	for _, name := range names {
		if supposed.Machine(name) != nil {
			continue
		}
		mark, found := plan.MarkFor(w.Cluster(), name)
		if !found {
			return nil, fmt.Errorf("%s has no place in cluster.yaml\nhint: a machine of a provider must be named as in %s; list any other under a pool's machines",
				name, cluster.NodeName(w.Cluster().Name, "POOL", 1))
		}
		supposed.Machines, unmarked = append(supposed.Machines, cluster.Machine{Ref: cluster.Ref{Name: name}, Mark: mark}), append(unmarked, name)
	}

	members := plan.NewMembership(&plan.Input{Cluster: w.Cluster(), Observed: &supposed, Snapshot: w.Snapshot, AddressBlocks: w.renderer.Platform.AddressBlocks}).Members()
	for _, name := range unmarked {
		i := slices.IndexFunc(members, func(s plan.DesiredNode) bool { return s.Name == name })
		if i < 0 {
			return nil, fmt.Errorf("%s is beyond its pool's count, so the next apply would delete it\nhint: raise the count first", name)
		}
		node := members[i]
		node.Machine = nil
		m, err := provider.Find(ctx, w.provider, w.spec(node, w.image(node.Pool), w.contract(inventory.Machines)))
		if err != nil {
			return nil, fmt.Errorf("adopt %s: %w", name, err)
		}
		inventory.Machines = append(inventory.Machines, m)
	}
	v, err := w.observeGuests(ctx, nil, inventory)
	if err == nil {
		v.unmarked = unmarked
	}
	return v, err
}
