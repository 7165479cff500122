package openstack

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/kubectl-pools/kubectl-pools/pkg/api"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/cluster"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/provider/findings"
)

// A placement is the Detail of a Resolved that is to be created.
type placement struct {
	flavor flavor
	// volumeZone is the server's zone if Cinder has one of that name: some clouds attach only within a zone.
	volumeZone string
}

func placementOf(m cluster.Resolved) placement {
	p, _ := m.Detail.(placement)
	return p
}

// Resolve implements provider.Provider.
func (p *Provider) Resolve(want []cluster.Spec, have cluster.Inventory) ([]cluster.Resolved, []cluster.Refusal) {
	var refusals findings.Refusals
	s, live := have.Detail.(*survey)
	resolved := make([]cluster.Resolved, len(want))
	for i, zone := range p.place(want, have.Machines, s) {
		spec, r := want[i], &resolved[i]
		r.Spec, r.Host = spec, zone
		if spec.Existing != nil {
			r.Changes = p.changes(spec.Existing, spec.Pool, s)
		}
		refusals.OfPool(spec.Pool.Name, p.checkCloudTags(spec.Pool)...)
		// A flavor that the cloud has retired is no obstacle to the servers that have it.
		if live && findings.NeedsNew(*r) {
			refusals.OfPool(spec.Pool.Name, s.check(spec.Pool, p.zoneOf(spec.Pool))...)
		}
		if live && s.surveyed {
			r.Detail = s.placement(spec.Pool, zone)
		}
		if live && spec.Existing == nil {
			r.Warnings = append(s.network.Warnings(), s.quotaWarnings(p.policyOf(spec.Pool) != "")...)
		}
		r.Summary = summary(*r)
	}
	if live {
		refusals = slices.Concat(refusals, s.checkDeletions(want, have.Machines), p.checkQuota(s, resolved),
			s.network.Refusals(marksOf(have.Machines), wantedMarks(resolved)))
	}
	return resolved, refusals
}

// zoneOf returns the zone that the pool's servers must be in, or "" if any will do.
func (p *Provider) zoneOf(pool *api.Pool) string {
	if p.settings.SpreadZones {
		return pool.AvailabilityZone
	}
	return cmp.Or(pool.AvailabilityZone, p.settings.AvailabilityZone)
}

// place returns each spec's zone, which is "" where Nova chooses. With spread_zones a new server goes where its
// pool has the fewest, and a replacement stays with the volumes of its pods unless that would be uneven.
func (p *Provider) place(want []cluster.Spec, have []cluster.Machine, s *survey) []string {
	type spot struct{ pool, zone string }
	zones, taken, before := make([]string, len(want)), map[spot]int{}, map[string]string{}
	for _, m := range have {
		before[m.Name] = m.Host
	}
	var replacements, additions []int
	for i, spec := range want {
		zones[i] = p.zoneOf(spec.Pool)
		switch {
		case spec.Existing != nil:
			zones[i] = spec.Existing.Host
			taken[spot{spec.Pool.Name, zones[i]}]++
		case zones[i] != "" || !p.settings.SpreadZones || s == nil || len(s.zones) == 0:
		case before[spec.Name] != "":
			replacements = append(replacements, i)
		default:
			additions = append(additions, i)
		}
	}
	for _, i := range replacements {
		pool, zone := want[i].Pool.Name, before[want[i].Name]
		if share := (want[i].Pool.Count + len(s.zones) - 1) / len(s.zones); slices.Contains(s.zones, zone) && taken[spot{pool, zone}] < share {
			zones[i] = zone
			taken[spot{pool, zone}]++
		}
	}
	for _, i := range append(replacements, additions...) {
		if pool := want[i].Pool.Name; zones[i] == "" {
			zones[i] = slices.MinFunc(s.zones, func(a, b string) int { return cmp.Compare(taken[spot{pool, a}], taken[spot{pool, b}]) })
			taken[spot{pool, zones[i]}]++
		}
	}
	return zones
}

// checkDeletions refuses servers that would be drained only to find that they cannot be deleted.
func (s *survey) checkDeletions(want []cluster.Spec, have []cluster.Machine) (refusals []cluster.Refusal) {
	kept := map[string]bool{}
	for _, spec := range want {
		if spec.Existing != nil {
			kept[spec.Existing.UUID] = true
		}
	}
	for _, m := range have {
		if v := s.servers[m.UUID]; v != nil && !kept[m.UUID] {
			if err := v.undeletable(); err != nil {
				refusals = append(refusals, cluster.Refusal{Pool: m.Mark.Pool, Node: m.Name, Reason: m.Name + " cannot be deleted: " + err.Error()})
			}
		}
	}
	return refusals
}

func summary(r cluster.Resolved) string {
	where, size := "on OpenStack", "flavor "+r.Pool.Flavor
	if r.Host != "" {
		where = "in " + r.Host
	}
	if r.Pool.Disk > 0 {
		size += fmt.Sprintf(", %d GB disk", r.Pool.Disk)
	}
	return fmt.Sprintf("%s (%s)", where, size)
}

func marksOf(machines []cluster.Machine) (marks []cluster.Mark) {
	for _, m := range machines {
		marks = append(marks, m.Mark)
	}
	return marks
}

func wantedMarks(want []cluster.Resolved) (marks []cluster.Mark) {
	for _, m := range want {
		marks = append(marks, m.Mark)
	}
	return marks
}
