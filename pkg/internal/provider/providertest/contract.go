package providertest

import (
	"cmp"
	"errors"
	"slices"
	"testing"

	"github.com/kubectl-pools/kubectl-pools/pkg/api"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/cluster"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/provider"
)

// Run checks the whole contract. It makes up to six machines at a time, and deletes them again.
func Run(t *testing.T, infra Infrastructure) {
	run := func(name string, check func(*testing.T, *Cluster)) {
		t.Run(name, func(t *testing.T) { check(t, NewCluster(t, infra, "contract")) })
	}
	run("the life of a machine", checkLife)
	run("concurrent creates", checkConcurrentCreates)
	if infra.Pool.IsListed() {
		run("what is not ours stays untouched", checkListedOwnership)
	} else {
		run("what is not ours stays untouched", checkOwnership)
	}
	if infra.Grown != nil {
		run("a change waits for the restart", checkStagedChange)
	}
	if infra.HasDataDisks {
		run("data disks are named as they are found", checkDataDisks)
	}
}

func sizeOf(pool api.Pool) cluster.Size {
	return cluster.Size{Cores: pool.Cores, Memory: pool.Memory, Disk: pool.Disk}
}

func checkLife(t *testing.T, c *Cluster) {
	ctx := t.Context()
	c.Expect()
	planned := c.Resolve(1)[0]
	m := c.Ensure(planned)[0]
	if m.Name != planned.Name || m.Mark != planned.Mark || m.Host != planned.Host || (m.UUID == "") != c.NoUUID || m.ProviderID == "" ||
		m.Power != cluster.Running || !m.Address.IsValid() || !m.Unfinished || m.Size != cmp.Or(c.Size, sizeOf(c.Pool)) || len(m.DataDisks) > 0 {
		t.Fatalf("Ensure(%+v) = %+v", planned, m)
	}
	c.Expect(m)

	c.WithoutWrites(func() {
		if again := c.Ensure(planned)[0]; !same(again, m) {
			t.Fatalf("the same Ensure again gave %+v; want %+v", again, m)
		}
		c.Must(c.Provider().Prune(ctx, []cluster.Resolved{planned}))
	})

	c.Must(c.Provider().Joined(ctx, m.Ref))
	m.Unfinished = false
	c.WithoutWrites(func() {
		c.Expect(m)
		converged := c.Resolve(1)
		if changes := converged[0].Changes; len(changes) > 0 {
			t.Fatalf("a new machine has the changes %+v", changes)
		}
		c.Ensure(converged...)
		c.Must(c.Provider().Joined(ctx, m.Ref))
		c.Must(c.Provider().Prune(ctx, converged))
	})

	if c.Pool.IsListed() {
		c.WithoutWrites(func() {
			if c.Provider().Stop(ctx, m.Ref) == nil {
				t.Fatal("Stop claims to have powered a listed machine off")
			}
		})
	} else {
		checkStop(t, c, m)
	}

	c.Must(c.Provider().Delete(ctx, m.Ref))
	c.WithoutWrites(func() {
		c.Must(c.Provider().Delete(ctx, m.Ref))
		if have := c.Observe(m.Ref); len(have.Machines)+len(have.Leftovers) > 0 {
			t.Fatalf("after Delete there is still %+v", have)
		}
	})
}

func checkStop(t *testing.T, c *Cluster, m cluster.Machine) {
	ctx := t.Context()
	c.Must(c.Provider().Stop(ctx, m.Ref))
	off := m
	off.Power = cluster.Stopped
	c.Expect(off)
	c.WithoutWrites(func() { c.Must(c.Provider().Stop(ctx, m.Ref)) })
	if started := c.Apply(1)[0]; !same(started, m) {
		t.Fatalf("started %+v; want %+v", started, m)
	}
}

func checkConcurrentCreates(t *testing.T, c *Cluster) {
	want := c.Resolve(1, 2, 3, 4, 5, 6)
	machines := c.Ensure(append(want, want[0])...)
	if !same(machines[6], machines[0]) {
		t.Errorf("one machine ensured twice at once became %+v and %+v", machines[0], machines[6])
	}
	machines = machines[:6]
	c.Expect(machines...)
	for i, a := range machines {
		for _, b := range machines[:i] {
			if a.UUID == b.UUID && !c.NoUUID || a.ProviderID == b.ProviderID || a.Address == b.Address {
				t.Errorf("%+v and %+v are not distinct", a, b)
			}
		}
	}
	c.Must(c.Provider().Delete(t.Context(), machines[0].Ref))
	c.Expect(machines[1:]...)
}

func checkOwnership(t *testing.T, c *Cluster) {
	ctx := t.Context()
	gone := c.Apply(1)[0]
	c.Must(c.Provider().Delete(ctx, gone.Ref))

	namesake := NewCluster(t, c.Infrastructure, c.Owner.Cluster)
	theirs := namesake.Apply(2)[0]
	successor := c.Apply(1)[0]
	ids := []string{gone.ProviderID, theirs.ProviderID, successor.ProviderID}
	if c.NoUUID {
		ids = ids[:1]
	}
	if cmp.Or(successor.UUID, successor.ProviderID) == cmp.Or(gone.UUID, gone.ProviderID) {
		t.Fatalf("a machine and its replacement share the identity %+v", gone.Ref)
	}

	have := c.Observe(gone.Ref, successor.Ref)
	if !slices.Contains(have.Foreign, theirs.Name) || slices.Contains(have.Foreign, successor.Name) {
		t.Errorf("foreign names are %q; want %s and not %s", have.Foreign, theirs.Name, successor.Name)
	}
	if len(have.NameConflicts) != 1 || have.NameConflicts[0].Mark != theirs.Mark {
		t.Errorf("namesakes are %+v; want %s", have.NameConflicts, theirs.Name)
	}

	c.WithoutWrites(func() {
		p := c.Provider()
		for _, id := range ids {
			reused := cluster.Ref{Name: gone.Name, UUID: gone.UUID, ProviderID: id}
			c.Must(p.Joined(ctx, reused))
			c.Must(p.Stop(ctx, reused))
			c.Must(p.Delete(ctx, reused))
		}
		for name, call := range map[string]func() error{
			"Joined":   func() error { return p.Joined(ctx, theirs.Ref) },
			"Stop":     func() error { return p.Stop(ctx, theirs.Ref) },
			"CutPower": func() error { return p.CutPower(ctx, theirs.Ref) },
			"Delete":   func() error { return p.Delete(ctx, theirs.Ref) },
		} {
			if err := call(); !errors.Is(err, provider.ErrNotOwned) {
				t.Errorf("%s of another cluster's machine = %v; want ErrNotOwned", name, err)
			}
		}
		c.Must(p.Prune(ctx, nil))
	})
	c.Expect(successor)
	namesake.Expect(theirs)
}

func checkListedOwnership(t *testing.T, c *Cluster) {
	ctx, stale := t.Context(), c.Resolve(2)[0]
	namesake := NewCluster(t, c.Infrastructure, c.Owner.Cluster)
	ours, theirs := c.Apply(1)[0], namesake.Apply(2)[0]
	c.WithoutWrites(func() {
		p := c.Provider()
		if _, refusals := p.Resolve([]cluster.Spec{stale.Spec}, c.Observe()); len(refusals) != 1 {
			t.Errorf("another cluster's machine is refused with %v", refusals)
		}
		if _, err := p.Ensure(ctx, stale, c.Render(stale)); err == nil {
			t.Error("Ensure has taken a machine that another cluster got after the plan")
		}
		if err := errors.Join(p.Joined(ctx, theirs.Ref), p.Delete(ctx, theirs.Ref)); !errors.Is(err, provider.ErrNotOwned) {
			t.Errorf("another cluster's machine gives %v; want ErrNotOwned", err)
		}
		// That another has its address says nothing of a listed machine.
		moved := cluster.Ref{Name: ours.Name, UUID: theirs.UUID, ProviderID: ours.ProviderID}
		if p.Joined(ctx, moved) == nil || p.Delete(ctx, moved) == nil {
			t.Error("a machine counts as dealt with, since another has its address")
		}
	})
	c.Expect(ours)
	namesake.Expect(theirs)
}

func checkStagedChange(t *testing.T, c *Cluster) {
	m := c.Apply(1)[0]
	c.Must(c.Provider().Joined(t.Context(), m.Ref))
	m.Unfinished = false
	c.Pool = *c.Grown
	expectChanges := func(staged bool) {
		t.Helper()
		changes := c.Resolve(1)[0].Changes
		if len(changes) == 0 || slices.ContainsFunc(changes, func(c cluster.Change) bool { return c.Cost != cluster.Restart || c.Staged != staged }) {
			t.Fatalf("changes are %+v; want restarts with Staged %t", changes, staged)
		}
	}
	expectChanges(false)
	if running := c.Apply(1)[0]; !same(running, m) {
		t.Fatalf("staging changed the running machine to %+v; want %+v", running, m)
	}
	expectChanges(true)
	c.WithoutWrites(func() { c.Apply(1) })

	c.Must(c.Provider().Stop(t.Context(), m.Ref))
	c.Apply(1)
	m.Size = sizeOf(c.Pool)
	c.Expect(m)
	if changes := c.Resolve(1)[0].Changes; len(changes) > 0 {
		t.Fatalf("after the restart there are still the changes %+v", changes)
	}
}

func checkDataDisks(t *testing.T, c *Cluster) {
	c.Pool.EtcdVolume, c.Pool.DataDisks = &api.EtcdVolume{Size: 1}, []api.DataDisk{{Name: "wal", Size: 1}, {Name: "osd0", Size: 2}}
	m := c.Apply(1)[0]
	if want := []string{"osd0 (2 GiB)", "wal (1 GiB)"}; !slices.Equal(m.DataDisks, want) {
		t.Fatalf("the data disks are %q; want %q", m.DataDisks, want)
	}
	c.Pool.EtcdVolume, c.Pool.DataDisks = nil, nil
	c.Apply(1)
	c.Expect(m)
	c.Must(c.Provider().Delete(t.Context(), m.Ref))
	c.Expect()
}
