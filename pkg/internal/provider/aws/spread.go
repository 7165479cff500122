package aws

import (
	"cmp"
	"slices"

	"github.com/aws/aws-sdk-go-v2/aws"

	"github.com/kubectl-pools/kubectl-pools/pkg/api"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/cluster"
)

func subnetsOf(pool *api.Pool) []string {
	if pool.SubnetID != "" {
		return []string{pool.SubnetID}
	}
	return pool.SubnetIDs
}

func (s *survey) zoneOf(subnet string) string {
	return aws.ToString(s.subnets[subnet].AvailabilityZone)
}

// vpcOf returns "" if none of the pool's subnets exists.
func (s *survey) vpcOf(pool *api.Pool) (vpc string) {
	for _, id := range subnetsOf(pool) {
		vpc = cmp.Or(vpc, aws.ToString(s.subnets[id].VpcId))
	}
	return vpc
}

// spread returns the subnet of each new machine by name. Temporary machines are spread among themselves, so that
// those that stay are even without them.
func (s *survey) spread(want []cluster.Spec) map[string]string {
	type batch struct {
		pool      string
		temporary bool
	}
	batches := map[batch][]cluster.Spec{}
	for _, m := range want {
		key := batch{m.Pool.Name, m.Temporary}
		batches[key] = append(batches[key], m)
	}
	placed := map[string]string{}
	for _, machines := range batches {
		if subnets := subnetsOf(machines[0].Pool); len(subnets) > 0 {
			s.spreadOver(subnets, machines, placed)
		}
	}
	return placed
}

// spreadOver fills the emptiest zones. Where that allows, a name keeps its last zone, in which its pods' volumes are.
//
// A client token holds only within a zone. So a run that sees only some of what a killed run has launched must put
// the others where that one did, and the result here does not depend on which unfinished machines are listed.
func (s *survey) spreadOver(subnets []string, machines []cluster.Spec, placed map[string]string) {
	// These are by the position in subnets. Claimed counts the machines that are in a zone or were last.
	total, claimed, seen := make([]int, len(subnets)), make([]int, len(subnets)), make([]int, len(subnets))
	lastOf := func(m cluster.Spec) int {
		var zone string
		if m.Existing != nil {
			zone = m.Existing.Host
		} else if last := s.latest[m.Name]; last != nil {
			zone = last.zone
		}
		return slices.IndexFunc(subnets, func(id string) bool { return zone != "" && s.zoneOf(id) == zone })
	}
	var fresh []cluster.Spec
	for _, m := range machines {
		at := lastOf(m)
		if at >= 0 {
			claimed[at]++
		}
		if m.Existing == nil {
			fresh = append(fresh, m)
		} else if at >= 0 {
			total[at]++
			if !m.Existing.Unfinished {
				seen[at]++
			}
		}
	}

	room := make([]int, len(subnets))
	for range fresh {
		best := 0
		for at := range subnets {
			if total[at] < total[best] || total[at] == total[best] && total[at] < claimed[at] && total[best] >= claimed[best] {
				best = at
			}
		}
		total[best]++
		room[best]++
	}
	for _, m := range fresh {
		if at := lastOf(m); at >= 0 && room[at] > 0 {
			placed[m.Name] = subnets[at]
			room[at]--
		}
	}
	for _, m := range machines {
		at := lastOf(m)
		if m.Existing == nil && placed[m.Name] == "" {
			at = -1
			for other := range subnets {
				if room[other] > 0 && (at < 0 || seen[other] < seen[at]) {
					at = other
				}
			}
			placed[m.Name] = subnets[at]
			room[at]--
		}
		if at >= 0 && (m.Existing == nil || m.Existing.Unfinished) {
			seen[at]++
		}
	}
}
