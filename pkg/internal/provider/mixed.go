package provider

import (
	"context"
	"errors"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"

	"github.com/kubectl-pools/kubectl-pools/pkg/api"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/cluster"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/hint"
)

// ListedScheme starts the provider id of every listed machine, and of no other.
const ListedScheme = "metal://"

// Mixed serves a cluster that may have both machines that are made and machines that are listed.
type Mixed struct {
	// Made is nil if cluster.yaml has no provider section.
	Made   Provider
	Listed ListedProvider
	// Cluster has the pools' names of today. Made has been given it [AsMarked].
	Cluster *api.Cluster
}

// A ListedProvider serves the machines that pools list, which keep their user volumes when they are reset.
type ListedProvider interface {
	Provider
	// FitVolumes has a new machine drop the volumes that are in the way of its config, if mayDelete agrees, and
	// returns their labels. It does no I/O.
	FitVolumes(m *cluster.Resolved, machineConfig []byte, mayDelete func(uuid string, labels []string) bool) ([]string, error)
}

var errNoProvider = hint.With(errors.New("cluster.yaml has no provider section, and the cluster has machines that a provider made"),
	"put the section back, and scale its pools to 0 before you remove it")

// details holds both inventories for Resolve.
type details struct{ made, listed cluster.Inventory }

func isListed(m cluster.Ref) bool { return strings.HasPrefix(m.ProviderID, ListedScheme) }

func partition[T any](all []T, listed func(T) bool) (made, others []T) {
	for _, item := range all {
		if listed(item) {
			others = append(others, item)
		} else {
			made = append(made, item)
		}
	}
	return made, others
}

// Observe implements Provider.
func (p Mixed) Observe(ctx context.Context, known []cluster.Ref) (cluster.Inventory, error) {
	made, listed := partition(known, isListed)
	if p.Made == nil && len(made) > 0 {
		return cluster.Inventory{}, errNoProvider
	}
	var d details
	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() (err error) { d.listed, err = p.Listed.Observe(ctx, listed); return err })
	if p.Made != nil {
		group.Go(func() (err error) { d.made, err = p.Made.Observe(ctx, made); return err })
	}
	if err := group.Wait(); err != nil {
		return cluster.Inventory{}, err
	}
	both := d.made
	both.Machines, both.Foreign = slices.Concat(d.made.Machines, d.listed.Machines), slices.Concat(d.made.Foreign, d.listed.Foreign)
	both.Machines, both.Zones = each(both.Machines, namesOf(p).machine), map[string]string{}
	for pool, zone := range d.made.Zones {
		both.Zones[namesOf(p).pool(pool)] = zone
	}
	both.Unheard, both.Detail = d.listed.Unheard, d
	return both, nil
}

// Survey implements Surveyor.
func (p Mixed) Survey(ctx context.Context, want []cluster.Spec, have cluster.Inventory) (_ cluster.Inventory, err error) {
	if d, live := have.Detail.(details); live {
		made, _ := partition(want, func(s cluster.Spec) bool { return s.Listed != nil })
		d.made, err = Survey(ctx, p.Made, each(made, namesOf(p).markedSpec), d.made)
		have.Detail = d
	}
	return have, err
}

// Resolve implements Provider.
func (p Mixed) Resolve(want []cluster.Spec, have cluster.Inventory) ([]cluster.Resolved, []cluster.Refusal) {
	d, _ := have.Detail.(details)
	d.made.Machines, d.listed.Machines = partition(have.Machines, cluster.Machine.IsListed)
	madeSpecs, listedSpecs := partition(want, func(s cluster.Spec) bool { return s.Listed != nil })
	listed, refusals := p.Listed.Resolve(listedSpecs, d.listed)
	if p.Made == nil {
		return listed, refusals
	}
	n := namesOf(p)
	d.made.Machines = each(d.made.Machines, n.markedMachine)
	made, more := p.Made.Resolve(each(madeSpecs, n.markedSpec), d.made)
	resolved := make([]cluster.Resolved, len(want))
	for i, spec := range want {
		if spec.Listed != nil {
			resolved[i], listed = listed[0], listed[1:]
		} else {
			resolved[i], made = made[0], made[1:]
			resolved[i].Pool, resolved[i].Mark.Pool, resolved[i].Existing = spec.Pool, spec.Mark.Pool, spec.Existing
		}
	}
	return resolved, append(each(more, n.refusal), refusals...)
}

func (p Mixed) madeOnly(all []cluster.Resolved) []cluster.Resolved {
	made, _ := partition(all, func(r cluster.Resolved) bool { return r.Listed != nil })
	return each(made, namesOf(p).markedResolved)
}

// Prepare implements Provider. Listed machines share nothing.
func (p Mixed) Prepare(ctx context.Context, want []cluster.Resolved) error {
	if p.Made == nil {
		return nil
	}
	return p.Made.Prepare(ctx, p.madeOnly(want))
}

// Prune implements Provider.
func (p Mixed) Prune(ctx context.Context, keep []cluster.Resolved) error {
	if p.Made == nil {
		return nil
	}
	return p.Made.Prune(ctx, p.madeOnly(keep))
}

// of returns the provider of one kind of machine.
func (p Mixed) of(listed bool) Provider {
	if listed {
		return p.Listed
	}
	return p.Made
}

// Ensure implements Provider.
func (p Mixed) Ensure(ctx context.Context, m cluster.Resolved, machineConfig []byte) (cluster.Machine, error) {
	ensured, err := p.of(m.Listed != nil).Ensure(ctx, namesOf(p).markedResolved(m), machineConfig)
	return namesOf(p).machine(ensured), err
}

// Joined implements Provider.
func (p Mixed) Joined(ctx context.Context, m cluster.Ref) error {
	return p.of(isListed(m)).Joined(ctx, m)
}

// Stop implements Provider.
func (p Mixed) Stop(ctx context.Context, m cluster.Ref) error { return p.of(isListed(m)).Stop(ctx, m) }

// CutPower implements Provider.
func (p Mixed) CutPower(ctx context.Context, m cluster.Ref) error {
	return p.of(isListed(m)).CutPower(ctx, m)
}

// Delete implements Provider.
func (p Mixed) Delete(ctx context.Context, m cluster.Ref) error {
	return p.of(isListed(m)).Delete(ctx, m)
}
