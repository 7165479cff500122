package metal

import (
	"context"
	"fmt"
	"maps"
	"net/netip"
	"slices"
	"strings"
	"sync"

	"golang.org/x/sync/errgroup"

	"github.com/kubectl-pools/kubectl-pools/pkg/internal/cluster"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/talos"
)

// fanOut bounds the machines that are asked at once.
const fanOut = 64

// probes are what one machine's addresses show, in their order.
type probes []talos.Probe

// A survey is the Detail of an inventory, by node name.
type survey map[string]probes

func (all probes) find(fits func(talos.Probe) bool) (talos.Probe, bool) {
	if i := slices.IndexFunc(all, fits); i >= 0 {
		return all[i], true
	}
	return talos.Probe{}, false
}

func (all probes) of(uuid string) (talos.Probe, bool) {
	return all.find(func(s talos.Probe) bool { return s.UUID == uuid && uuid != "" })
}

// absence says why none of them is the machine that was looked for.
func (all probes) absence() string {
	var reasons []string
	for _, s := range all {
		if s.Presence == talos.Silent {
			reasons = append(reasons, fmt.Sprintf("no answer at %s (%s)", s.Address, s.Problem))
		} else {
			reasons = append(reasons, fmt.Sprintf("another machine answers at %s", s.Address))
		}
	}
	return strings.Join(reasons, ", and ")
}

// look asks all addresses at once, and waits for no later one than the first that is enough.
func (p *Provider) look(ctx context.Context, addresses []netip.Addr, enough func(talos.Probe) bool) probes {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	answers := make([]chan talos.Probe, len(addresses))
	for i, address := range addresses {
		answers[i] = make(chan talos.Probe, 1)
		go func() { answers[i] <- p.talos.Look(ctx, address) }()
	}
	var all probes
	for _, answer := range answers {
		all = append(all, <-answer)
		if enough(all[len(all)-1]) {
			break
		}
	}
	return all
}

// lookFor returns the machine with a UUID, and all that was seen on the way.
func (p *Provider) lookFor(ctx context.Context, addresses []netip.Addr, uuid string) (talos.Probe, probes, bool) {
	all := p.look(ctx, addresses, func(s talos.Probe) bool { return s.UUID == uuid })
	s, found := all.of(uuid)
	return s, all, found
}

// A subject is a name to look for: a listed one, a known one or both.
type subject struct {
	pool      string
	home      netip.Addr
	addresses []netip.Addr
	known     *cluster.Ref
}

func (p *Provider) subjects(known []cluster.Ref) map[string]subject {
	subjects := map[string]subject{}
	for _, pool := range p.cluster.Pools() {
		for i := range pool.Machines {
			m := &pool.Machines[i]
			subjects[m.NodeName()] = subject{pool: pool.Name, home: m.Address, addresses: p.addressesOf(m)}
		}
	}
	for _, ref := range known {
		s, addresses := subjects[ref.Name], addressesIn(ref.ProviderID)
		s.addresses = union(s.addresses, addresses...)
		if s.known == nil {
			s.known = &ref
		}
		if !s.home.IsValid() && len(addresses) > 1 {
			s.home = addresses[1]
		}
		subjects[ref.Name] = s
	}
	return subjects
}

// Observe implements provider.Provider. A known machine that is off its list and unheard of has no pool in its mark.
func (p *Provider) Observe(ctx context.Context, known []cluster.Ref) (cluster.Inventory, error) {
	subjects, seen := p.subjects(known), survey{}
	var mu sync.Mutex
	var group errgroup.Group
	group.SetLimit(fanOut)
	for name, subject := range subjects {
		group.Go(func() error {
			all := p.look(ctx, subject.addresses, func(s talos.Probe) bool { return p.isOurs(s) && s.Name == name })
			mu.Lock()
			defer mu.Unlock()
			seen[name] = all
			return nil
		})
	}
	_ = group.Wait()
	if ctx.Err() != nil {
		return cluster.Inventory{}, context.Cause(ctx)
	}
	return p.inventory(subjects, seen), nil
}

func (p *Provider) inventory(subjects map[string]subject, seen survey) cluster.Inventory {
	have, names := cluster.Inventory{Detail: seen}, slices.Sorted(maps.Keys(subjects))
	ours := map[string]talos.Probe{}
	for _, name := range names {
		for _, s := range seen[name] {
			// What is at a machine's own addresses counts over what is at another's.
			if _, twice := ours[s.Name]; p.isOurs(s) && (!twice || s.Name == name) {
				ours[s.Name] = s
			}
		}
	}
	for _, name := range slices.Sorted(maps.Keys(ours)) {
		have.Machines = append(have.Machines, machineOf(ours[name], subjects[name].home))
	}
	for _, name := range names {
		subject, all := subjects[name], seen[name]
		if _, found := ours[name]; found {
			continue
		}
		if subject.known == nil {
			if !slices.ContainsFunc(all, func(s talos.Probe) bool { return s.Presence != talos.Silent }) {
				have.Unheard = append(have.Unheard, name)
			}
			continue
		}
		// Only the machine itself can show that it is no longer ours.
		if _, found := all.of(subject.known.UUID); !found {
			have.Unheard = append(have.Unheard, name)
			have.Machines = append(have.Machines, cluster.Machine{
				Ref: *subject.known, Mark: cluster.Mark{Owner: p.owner, Pool: subject.pool}, Problem: all.absence(),
			})
		}
	}
	return have
}
