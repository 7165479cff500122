package openstack

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"golang.org/x/sync/errgroup"

	"github.com/kubectl-pools/kubectl-pools/pkg/api"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/cluster"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/provider/findings"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/provider/openstack/network"
)

// A survey is the Detail of an inventory.
type survey struct {
	// catalog and groups are empty unless surveyed.
	catalog
	groups   []group
	surveyed bool
	// servers are the cluster's by id, the stillborn included.
	servers map[string]*server
	volumes []*volume
	network networkState
}

// networkState is what Resolve asks of the network's survey.
type networkState interface {
	Changes(cluster.Mark) []cluster.Change
	Refusals(existing, want []cluster.Mark) []cluster.Refusal
	Warnings() []string
}

// Observe implements provider.Provider.
func (p *Provider) Observe(ctx context.Context, known []cluster.Ref) (cluster.Inventory, error) {
	c, err := p.connect(ctx)
	if err != nil {
		return cluster.Inventory{}, err
	}
	s := &survey{servers: map[string]*server{}}
	var all []*server
	var state *network.State
	reads, reading := errgroup.WithContext(ctx)
	reads.Go(func() (err error) { all, err = c.listWith(reading, known); return err })
	reads.Go(func() (err error) { s.volumes, err = c.volumes.Fresh(reading); return err })
	reads.Go(func() (err error) { state, err = c.network.Survey(reading); return err })
	// The autoscaler must know the size of a node that does not exist yet.
	if slices.ContainsFunc(p.cluster.Pools(), func(pool *api.Pool) bool { return pool.Autoscaling != nil }) {
		reads.Go(func() error { return s.readFlavors(reading, c) })
	}
	if err := reads.Wait(); err != nil {
		return cluster.Inventory{}, err
	}
	s.network = state

	have := cluster.Inventory{Detail: s, PublicAPI: state.PublicAPI(), Flavors: s.sizes(p.cluster.Pools()), Zones: map[string]string{}}
	for _, pool := range p.cluster.Pools() {
		have.Zones[pool.Name] = p.zoneOf(pool)
	}
	for _, v := range all {
		mark, marked := v.Metadata.Mark()
		if !v.Metadata.IsOf(p.owner) {
			have.Foreign = append(have.Foreign, v.Name)
			if marked && mark.Cluster == p.owner.Cluster {
				have.NameConflicts = append(have.NameConflicts, p.machine(v, nil, network.Attachment{}))
			}
			continue
		}
		s.servers[v.ID] = v
		if v.isStillborn() {
			// A listing lacks the fault of a server that reached no host.
			if alone, err := c.server(ctx, v.ID); err == nil {
				v = alone
			}
			have.Leftovers = append(have.Leftovers, fmt.Sprintf("server %s, which failed to build (%s)", v.Name, v.fault()))
		} else {
			have.Machines = append(have.Machines, p.machine(v, s.volumes, state.Attachment(mark.Name())))
		}
	}
	slices.SortFunc(have.Machines, func(a, b cluster.Machine) int { return cmp.Compare(a.Name, b.Name) })
	for _, v := range s.volumes {
		if isSpare(v, all) && v.Status != "deleting" {
			have.Leftovers = append(have.Leftovers, "volume "+v.Name)
		}
	}
	marks := marksOf(have.Machines)
	have.Drift = state.Drift(marks)
	have.Leftovers = append(have.Leftovers, state.Leftovers(p.withNetwork(marks))...)
	return have, nil
}

// Survey implements provider.Surveyor. A plan that makes nothing is spared half of the calls.
func (p *Provider) Survey(ctx context.Context, want []cluster.Spec, have cluster.Inventory) (cluster.Inventory, error) {
	observed, live := have.Detail.(*survey)
	if !live {
		return have, nil
	}
	// A flavor or a volume type that is given by its id looks like a change until the catalog is read.
	makes := slices.ContainsFunc(want, func(m cluster.Spec) bool {
		return m.Existing == nil || findings.NeedsNew(cluster.Resolved{Spec: m, Changes: p.changes(m.Existing, m.Pool, observed)})
	})
	if !makes && len(have.Drift) == 0 {
		return have, nil
	}
	c, err := p.connect(ctx)
	if err != nil {
		return have, err
	}
	s := *observed
	reads, reading := errgroup.WithContext(ctx)
	if state, is := s.network.(*network.State); is {
		reads.Go(func() (err error) { s.network, err = c.network.WithQuota(reading, state); return err })
	}
	if makes {
		s.catalog, s.surveyed = catalog{}, true
		s.read(reading, c, reads)
		reads.Go(func() (err error) { s.groups, err = p.listGroups(reading, c); return err })
	}
	have.Detail = &s
	return have, reads.Wait()
}

// withNetwork adds a mark that no machine has, for which the network keeps what machines share even if there is none.
func (p *Provider) withNetwork(marks []cluster.Mark) []cluster.Mark {
	if len(marks) > 0 {
		return marks
	}
	return []cluster.Mark{{Owner: p.owner, Pool: api.ControlPlanePool}}
}

// listWith asks for each known server that the listing lacks: Nova leaves out those of a cell that is down.
func (c *services) listWith(ctx context.Context, known []cluster.Ref) ([]*server, error) {
	all, err := c.servers.Fresh(ctx)
	if err != nil {
		return nil, err
	}
	all, listed := slices.Clone(all), map[string]bool{"": true}
	for _, s := range all {
		listed[s.ID] = true
	}
	for _, ref := range known {
		if listed[ref.UUID] {
			continue
		}
		listed[ref.UUID] = true
		switch s, err := c.server(ctx, ref.UUID); {
		case errors.Is(err, errGone):
		case err != nil:
			return nil, fmt.Errorf("confirm that %s is gone: %w", ref.Name, err)
		case s.Status != statusSoftDeleted:
			all = append(all, s)
		}
	}
	return all, nil
}
