package plan

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/kubectl-pools/kubectl-pools/pkg/api"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/cluster"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/hint"
)

// An Autoscale is the autoscaler's request for one pool. It is relative, since what the autoscaler knows may be out of date.
type Autoscale struct {
	Pool string
	// Grow is added to the count. Below zero it gives up only nodes that have no machine yet.
	Grow int
	// Remove names members. One that is gone, is leaving already or has another UUID is passed over.
	// With no UUID it stands only for a member that has not joined.
	Remove []api.Target
}

// A Group is a pool with autoscaling, as a plan has found it.
type Group struct {
	Cluster *api.Cluster
	// Pool's Count is the wanted one.
	Pool      *api.Pool
	Instances []Instance
	// Size is that of a new machine, as far as the pool, the provider or the other machines tell.
	Size cluster.Size
	// Zone is that of a new machine, or empty if it may go to any of several.
	Zone string
}

// An Instance is a member of a Group, or a machine that is leaving it.
type Instance struct {
	Name string
	// UUID and ProviderID are empty while there is no machine. ProviderID is the one that its Node has or will get.
	UUID, ProviderID string
	Joined, Leaving  bool
}

// WantedCount returns how many nodes a pool should have. With autoscaling that is what an unfinished run wants,
// or else what the pool has, held within the range. Its count only starts it.
func WantedCount(in *Input, pool *api.Pool) int {
	if pool.Autoscaling == nil {
		return pool.Count
	}
	live := 0
	for _, m := range in.Observed.Machines {
		if m.Mark.Pool == pool.Name && !in.fenced(DesiredNode{Name: m.Name, UUID: m.UUID}) {
			live++
		}
	}
	count := pool.Count
	if operation, unfinished := in.Operation.Pools[pool.Name]; unfinished {
		count = operation.Count
	} else if live > 0 || slices.Contains(in.Snapshot.Autoscaled, pool.Name) {
		count = live
	}
	return min(max(count, pool.Autoscaling.Min), pool.Autoscaling.Max)
}

// Groups returns the pools that the autoscaler may size.
func (p *Plan) Groups() (groups []Group) {
	for _, r := range p.Membership {
		if r.Pool.Autoscaling == nil || r.Pool.Paused {
			continue
		}
		g := Group{Cluster: p.Input.Cluster, Pool: r.Pool, Size: p.Input.sizeOf(r.Pool), Zone: p.Input.Observed.Zones[r.Pool.Name]}
		for i, desired := range slices.Concat(r.Members, r.Leaving) {
			instance := Instance{Name: desired.Name, Leaving: i >= len(r.Members)}
			if m := desired.Machine; m != nil {
				instance.UUID, instance.ProviderID, instance.Joined = m.UUID, m.NodeProviderID(), !m.Unfinished
				if node := p.Input.Observed.Kubernetes.Nodes[m.Name]; node.UUID == m.UUID {
					instance.ProviderID = cmp.Or(node.ProviderID, instance.ProviderID)
				}
			}
			if !desired.Surge && (desired.Machine != nil || !instance.Leaving) {
				g.Instances = append(g.Instances, instance)
			}
		}
		groups = append(groups, g)
	}
	return groups
}

func (in *Input) sizeOf(pool *api.Pool) cluster.Size {
	size := cluster.SizeOf(pool)
	if named, known := in.Observed.Flavors[size.Flavor]; known {
		size.Cores, size.Memory, size.Disk, size.GPUs = named.Cores, named.Memory, cmp.Or(size.Disk, named.Disk), named.GPUs
		size.Arch = named.Arch
	}
	size.GPUs += len(pool.PCIDevices)
	return size
}

func checkRange(pool *api.Pool, count int) error {
	if r := pool.Autoscaling; count < r.Min || count > r.Max {
		return hint.With(fmt.Errorf("pool %s cannot have %d nodes, since its autoscaling is from %d to %d", pool.Name, count, r.Min, r.Max), "nothing was changed; change that range in cluster.yaml")
	}
	return nil
}

func (a Autoscale) choose(c *chooser) error {
	pool, err := c.activePool(a.Pool)
	if err != nil {
		return err
	}
	if pool.Autoscaling == nil {
		return fmt.Errorf("pool %s has no autoscaling", pool.Name)
	}
	_, membership := c.occupied()
	from, count, filled := pool.Count, pool.Count, 0
	var removals []api.Target
	for _, node := range membership.Members() {
		if node.Pool.Name != pool.Name || node.Surge {
			continue
		}
		i := slices.IndexFunc(a.Remove, named(node.Name))
		switch m := node.Machine; {
		case m == nil && i >= 0 && a.Remove[i].UUID == "":
			count--
		case m == nil:
		case i >= 0 && (a.Remove[i].UUID == m.UUID && m.UUID != "" || a.Remove[i].UUID == "" && m.Unfinished):
			count, removals = count-1, append(removals, api.Target{Name: m.Name, UUID: m.UUID})
		default:
			filled++
		}
	}
	count = max(count+a.Grow, min(count, filled))
	if err := checkRange(pool, count); err != nil {
		return &RefusedError{Refusals: []string{err.Error()}}
	}
	c.editOperation(pool.Name, func(o *api.PoolOperation) {
		// Earlier removals stand, unless a new range has changed the count and so called them off.
		if o.Count != from {
			o.Remove = nil
		}
		o.From, o.Count, o.Remove = from, count, append(o.Remove, removals...)
	})
	c.Scope = Scope{Pools: []string{pool.Name}, MembershipOnly: true}
	c.Subject = fmt.Sprintf("autoscale %s %d -> %d", pool.Name, from, count)
	return nil
}
