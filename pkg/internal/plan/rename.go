package plan

import (
	"errors"
	"fmt"
	"slices"

	"github.com/kubectl-pools/kubectl-pools/pkg/api"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/cluster"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/hint"
)

func (r Rename) begin(c *chooser) error {
	c.beginChore(fmt.Sprintf("rename %s to %s", r.From, r.To))
	from, to := c.Cluster.Pool(r.From), c.Cluster.Pool(r.To)
	hadMachines := slices.ContainsFunc(c.Snapshot.Machines, func(m api.SnapshotMachine) bool { return m.Pool == r.From })
	key, marked := r.From, r.From
	switch {
	case r.From == api.ControlPlanePool || r.To == api.ControlPlanePool:
		return hint.With(errors.New("the control plane has its name for good"), "nothing was changed; only worker pools can be renamed")
	case from != nil && to != nil:
		return hint.With(fmt.Errorf("there is a pool %s already", r.To), "nothing was changed; choose a name that no pool has")
	case from != nil:
		marked = cluster.MarkedAs(c.Cluster.Name, from)
	case to != nil && hadMachines && to.NodePrefix == "":
		// The user has changed the key.
		key = r.To
	case to != nil && (c.Operation.Command == c.Line() || cluster.MarkedAs(c.Cluster.Name, to) == r.From):
		_, err := c.activePool(r.To)
		return err
	default:
		return Unknown("pool", r.From, PoolNames(c.Cluster))
	}
	if _, err := c.activePool(key); err != nil {
		return err
	}
	for _, pool := range []string{r.From, r.To} {
		if _, unfinished := c.Operation.Pools[pool]; unfinished {
			return hint.With(fmt.Errorf("a run in pool %s is unfinished", pool), "nothing was changed; kubectl pools plan shows what is left of it")
		}
	}
	if slices.ContainsFunc(c.Snapshot.Machines, func(m api.SnapshotMachine) bool { return m.Pool == r.To }) {
		return hint.With(fmt.Errorf("there are machines of a pool %s already", r.To), "nothing was changed; choose a name that no pool has")
	}
	edited, err := c.File.RenamePool(key, r.To, marked)
	if err != nil {
		return err
	}
	c.File, c.Cluster = edited, edited.Cluster
	return nil
}

func (Rename) choose(*chooser) error { return nil }

func (r Rename) concerns(_ *Input, m *cluster.Machine) bool { return m.Mark.Pool == r.To }

func (r Rename) plan(b *builder, _ []DesiredNode) {
	checkClusterWideKeys(b)
	for _, pool := range b.membership {
		if pool.Pool.Name == r.To {
			planAdjustments(b, pool)
		}
	}
	if len(b.plan.Waves) > 0 {
		b.warn("the label %s becomes %s; pods that select %s will find no node until you change them", cluster.PoolLabel, r.To, r.From)
	}
}

// warnOfRename speaks up when one pool has left cluster.yaml and another of the same kind has come.
func warnOfRename(b *builder) {
	for _, gone := range b.membership {
		if !gone.Dropped || !slices.ContainsFunc(gone.Leaving, func(node DesiredNode) bool { return node.Machine != nil && !node.Machine.IsListed() }) {
			continue
		}
		for _, come := range b.membership[1:] {
			if len(come.Members) > 0 && countMachines(come.Members)+countMachines(come.Leaving) == 0 && !come.Pool.IsListed() && come.Pool.NodePrefix == "" {
				b.warn("if pool %s is %s under a new name, run kubectl pools rename %[2]s %[1]s instead, which keeps its machines", come.Pool.Name, gone.Pool.Name)
			}
		}
	}
}
