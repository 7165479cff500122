// Package providertest checks a provider against the contract that the provider package states.
package providertest

import (
	"context"
	"crypto/rand"
	"encoding/hex"
	"fmt"
	"reflect"
	"slices"
	"testing"

	"golang.org/x/sync/errgroup"

	"github.com/kubectl-pools/kubectl-pools/pkg/api"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/cluster"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/provider"
)

// An Infrastructure is a provider and the servers behind it.
type Infrastructure struct {
	// New returns a provider that knows nothing of earlier ones, like that of a new run.
	New  func(cluster.Owner) provider.Provider
	Pool api.Pool
	// Grown is Pool with changes that cost a restart, or nil if the provider has none.
	Grown *api.Pool
	// Size is that of Pool's machines, if a flavor says it and not the pool.
	Size  cluster.Size
	Image cluster.Image
	// MachineConfig returns a config with which a machine comes up.
	MachineConfig func(name string) []byte
	// HasDataDisks means that a pool may have data_disks.
	HasDataDisks bool
	// NoUUID means that the provider cannot tell a UUID, and never reuses a provider id.
	NoUUID bool
	// Render takes its place if Pool lists its machines, whose mark is in their config. They are then numbered by
	// their place on the list. They cannot be stopped, keep their UUID for good, and show nothing to another cluster.
	Render func(cluster.Resolved) []byte
	// Writes counts the changing requests served so far. It is nil where nobody counts them.
	Writes func() int
}

// A Cluster drives one owner's machines, and fails the test on an error.
type Cluster struct {
	Infrastructure
	Owner cluster.Owner
	t     testing.TB
}

// NewCluster returns a cluster with a new identity, whose machines are deleted when the test ends.
func NewCluster(t testing.TB, infra Infrastructure, name string) *Cluster {
	identity := make([]byte, 8)
	_, _ = rand.Read(identity) // it never fails
	c := &Cluster{Infrastructure: infra, Owner: cluster.Owner{Cluster: name, Identity: hex.EncodeToString(identity)}, t: t}
	t.Cleanup(func() {
		ctx, p := context.Background(), c.Provider()
		have, err := p.Observe(ctx, nil)
		c.Must(err)
		var deletes errgroup.Group
		for _, m := range have.Machines {
			deletes.Go(func() error { return p.Delete(ctx, m.Ref) })
		}
		c.Must(deletes.Wait())
		c.Must(p.Prune(ctx, nil))
	})
	return c
}

// Provider returns the provider of a new run.
func (c *Cluster) Provider() provider.Provider { return c.New(c.Owner) }

// Must ends the test on an error.
func (c *Cluster) Must(err error) {
	c.t.Helper()
	if err != nil {
		c.t.Fatal(err)
	}
}

// Observe returns the inventory.
func (c *Cluster) Observe(known ...cluster.Ref) cluster.Inventory {
	c.t.Helper()
	have, err := c.Provider().Observe(c.t.Context(), known)
	c.Must(err)
	return have
}

// Survey completes an inventory for those machines.
func (c *Cluster) Survey(want []cluster.Spec, have cluster.Inventory) cluster.Inventory {
	c.t.Helper()
	have, err := provider.Survey(c.t.Context(), c.Provider(), want, have)
	c.Must(err)
	return have
}

// Resolve observes, and resolves the pool's machines with those numbers.
func (c *Cluster) Resolve(numbers ...int) []cluster.Resolved {
	c.t.Helper()
	have, pool := c.Observe(), c.Pool
	var want []cluster.Spec
	for _, number := range numbers {
		spec := cluster.Spec{
			Name: cluster.NodeName(c.Owner.Cluster, pool.Name, number), Pool: &pool, Image: c.Image,
			Mark: cluster.Mark{Owner: c.Owner, Pool: pool.Name, Number: number, Contract: "v1.12"},
		}
		if pool.IsListed() {
			spec.Listed = &pool.Machines[number-1]
			spec.Name, spec.Mark.Number = spec.Listed.NodeName(), 0
		}
		if i := slices.IndexFunc(have.Machines, func(m cluster.Machine) bool { return m.Name == spec.Name }); i >= 0 {
			spec.Existing = &have.Machines[i]
		}
		want = append(want, spec)
	}
	resolved, refusals := c.Provider().Resolve(want, c.Survey(want, have))
	if len(refusals) > 0 || len(resolved) != len(want) {
		c.t.Fatalf("Resolve gave %d of %d machines and refused %v", len(resolved), len(want), refusals)
	}
	return resolved
}

// Ensure prepares the machines and ensures them all at once.
func (c *Cluster) Ensure(want ...cluster.Resolved) []cluster.Machine {
	c.t.Helper()
	p := c.Provider()
	c.Must(p.Prepare(c.t.Context(), want))
	machines := make([]cluster.Machine, len(want))
	var ensures errgroup.Group
	for i, m := range want {
		var machineConfig []byte
		if m.Listed != nil {
			machineConfig = c.Render(m)
		} else {
			machineConfig = c.MachineConfig(m.Name)
		}
		ensures.Go(func() (err error) {
			if machines[i], err = p.Ensure(c.t.Context(), m, machineConfig); err != nil {
				return fmt.Errorf("ensure %s: %w", m.Name, err)
			}
			return nil
		})
	}
	c.Must(ensures.Wait())
	return machines
}

// Apply resolves and ensures the pool's machines with those numbers.
func (c *Cluster) Apply(numbers ...int) []cluster.Machine {
	c.t.Helper()
	return c.Ensure(c.Resolve(numbers...)...)
}

func same(a, b cluster.Machine) bool { return reflect.DeepEqual(a, b) }

// Expect fails the test unless the cluster has exactly these machines, and no leftovers.
func (c *Cluster) Expect(want ...cluster.Machine) {
	c.t.Helper()
	have := c.Observe()
	equal := len(have.Machines) == len(want) && !slices.ContainsFunc(have.Machines, func(got cluster.Machine) bool {
		return !slices.ContainsFunc(want, func(m cluster.Machine) bool {
			if !got.Address.IsValid() { // Observe does not wait for a guest
				m.Address = got.Address
			}
			return same(m, got)
		})
	})
	if !equal || len(have.Leftovers) > 0 {
		c.t.Fatalf("machines are\n%+v\nwith leftovers %q; want\n%+v\nwith none", have.Machines, have.Leftovers, want)
	}
}

// WithoutWrites fails the test if the calls write anything.
func (c *Cluster) WithoutWrites(calls func()) {
	c.t.Helper()
	if c.Writes == nil {
		c.t.Log("writes are not counted here")
		calls()
		return
	}
	before := c.Writes()
	calls()
	if n := c.Writes() - before; n != 0 {
		c.t.Fatalf("%d writes; want none", n)
	}
}
