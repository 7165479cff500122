package openstack

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/kubectl-pools/kubectl-pools/pkg/internal/cluster"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/provider/findings"
)

// The quotas that a server counts against.
const (
	quotaInstances = iota
	quotaCores
	quotaRAM
	quotaVolumes
	quotaGigabytes
	quotaGroups
	quotaCount
)

type usage [quotaCount]int

// checkQuota adds up the worst moment of a run: capacity is added before any is taken away, and only a server
// that gives way to one of its own name is gone first. A refusal goes to each pool that needs more.
func (p *Provider) checkQuota(s *survey, want []cluster.Resolved) (refusals findings.Refusals) {
	var total usage
	var needy [quotaCount][]string
	joining, names := map[string]int{}, []string{}
	for _, m := range want {
		if m.Existing != nil {
			continue
		}
		f := placementOf(m).flavor
		need := usage{quotaInstances: 1, quotaCores: f.VCPUs, quotaRAM: f.RAM}
		for _, d := range disksOf(m.Pool) {
			need[quotaVolumes]++
			need[quotaGigabytes] += int(d.size)
		}
		if policy := p.policyOf(m.Pool); policy != "" {
			name := p.groupName(m.Pool.Name, policy)
			g := findGroup(s.groups, name)
			if !slices.Contains(names, name) {
				names = append(names, name)
				if g == nil {
					need[quotaGroups]++
				}
			}
			if g == nil || !slices.ContainsFunc(g.Members, func(id string) bool { return s.servers[id] != nil && s.servers[id].Metadata.IsFor(m.Mark) }) {
				joining[name]++
			}
			members := joining[name]
			if g != nil {
				members += len(g.Members)
			}
			if limit := s.compute.MaxServerGroupMembers; limit > 0 && joining[name] > 0 && members > limit {
				refusals.OfPool(m.Pool.Name, fmt.Sprintf("pool %s: the quota allows a server group only %d members, temporary nodes included; "+
					"split the pool, set server_group_policy to none, or ask for a higher quota of server_group_members", m.Pool.Name, limit))
			}
		}
		freed := s.usageOf(m.Mark)
		for q := range need {
			if more := need[q] - freed[q]; more > 0 {
				total[q] += more
				if !slices.Contains(needy[q], m.Pool.Name) {
					needy[q] = append(needy[q], m.Pool.Name)
				}
			}
		}
	}

	for q, quota := range [quotaCount]struct {
		name        string
		used, limit int
	}{
		quotaInstances: {"instances", s.compute.TotalInstancesUsed, s.compute.MaxTotalInstances},
		quotaCores:     {"cores", s.compute.TotalCoresUsed, zeroIsNone(s.compute.MaxTotalCores)},
		quotaRAM:       {"ram (MB)", s.compute.TotalRAMUsed, zeroIsNone(s.compute.MaxTotalRAMSize)},
		quotaVolumes:   {"volumes", s.storage.TotalVolumesUsed, s.storage.MaxTotalVolumes},
		quotaGigabytes: {"gigabytes", s.storage.TotalGigabytesUsed, s.storage.MaxTotalVolumeGigabytes},
		quotaGroups:    {"server_groups", s.compute.TotalServerGroupsUsed, zeroIsNone(s.compute.MaxServerGroups)},
	} {
		if quota.limit < 0 || quota.used+total[q] <= quota.limit || !s.hasVolumes && (q == quotaVolumes || q == quotaGigabytes) {
			continue
		}
		for _, pool := range needy[q] {
			refusals = append(refusals, cluster.Refusal{Pool: pool, Reason: fmt.Sprintf(
				"the project's quota of %s is %d, with %d in use, and this needs %d more, temporary nodes included; "+
					"free some, ask for a higher quota, or lower count or rolling_update.max_surge", quota.name, quota.limit, quota.used, total[q])})
		}
	}
	return refusals
}

// zeroIsNone is for the limits that Nova, with unified limits, shows as 0 when nobody has set them, and does not enforce.
func zeroIsNone(limit int) int { return cmp.Or(limit, -1) }

// quotaWarnings names the limits that checkQuota cannot go by.
func (k *catalog) quotaWarnings(grouped bool) []string {
	limits := map[string]int{"cores": k.compute.MaxTotalCores, "ram": k.compute.MaxTotalRAMSize}
	if grouped {
		limits["server_groups"], limits["server_group_members"] = k.compute.MaxServerGroups, k.compute.MaxServerGroupMembers
	}
	maps.DeleteFunc(limits, func(_ string, limit int) bool { return limit != 0 })
	if len(limits) == 0 {
		return nil
	}
	return []string{fmt.Sprintf("the project's quota of %s is 0, which is taken to mean no limit, as it does with Nova's unified limits; "+
		"if Nova refuses a server, ask for a higher quota", strings.Join(slices.Sorted(maps.Keys(limits)), ", "))}
}

// usageOf returns what is held now in a machine's place, by itself or by what an earlier attempt has left.
func (s *survey) usageOf(m cluster.Mark) (held usage) {
	var holders []*server
	for _, v := range s.servers {
		if v.Metadata.IsFor(m) {
			holders = append(holders, v)
			held[quotaInstances]++
			held[quotaCores] += v.Flavor.VCPUs
			held[quotaRAM] += v.Flavor.RAM
		}
	}
	for _, v := range s.volumes {
		if looseFor(m)(v) || slices.ContainsFunc(holders, func(holder *server) bool { return holder.takesAlong(v) }) {
			held[quotaVolumes]++
			held[quotaGigabytes] += v.Size
		}
	}
	return held
}
