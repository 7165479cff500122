package openstack

import (
	"maps"
	"slices"
	"strconv"

	"github.com/kubectl-pools/kubectl-pools/pkg/api"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/cluster"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/provider/findings"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/provider/tagset"
)

// changes prices the differences between a machine and its pool. s is nil when only a snapshot is at hand.
func (p *Provider) changes(m *cluster.Machine, pool *api.Pool, s *survey) []cluster.Change {
	var changes findings.Changes
	if zone := p.zoneOf(pool); zone != "" && m.Host != "" {
		changes.Replace("availability_zone", m.Host, zone)
	}
	if s == nil || s.servers[m.UUID] == nil {
		if m.Size.Flavor != "" {
			changes.Replace("flavor", m.Size.Flavor, pool.Flavor)
		}
		if pool.Disk > 0 && m.Size.Disk > 0 {
			changes.Replace("disk", strconv.Itoa(int(m.Size.Disk)), strconv.Itoa(int(pool.Disk)))
		}
		return changes
	}

	v := s.servers[m.UUID]
	if f, _ := s.flavor(pool.Flavor); !v.hasFlavor(pool.Flavor) && (f == nil || f.Name != v.Flavor.Name) {
		changes.Replace("flavor", v.Flavor.Name, pool.Flavor)
	}
	// A server joins a group only as it is made, and another tool's is no worse for being in none of ours.
	if v.Metadata[keyAdopted] == "" {
		changes.Replace("server_group_policy", v.Metadata[keyPolicy], p.policyOf(pool))
	}
	have := v.volumesAmong(s.volumes)
	tagged := []metadata{v.Metadata}
	for _, volume := range have {
		tagged = append(tagged, volume.Metadata)
	}
	for _, d := range disksOf(pool) {
		sizeKey, kindKey := keysOf(d.role)
		volume := have[d.role]
		delete(have, d.role)
		if volume == nil {
			changes.Replace(sizeKey, "", strconv.Itoa(int(d.size)))
			continue
		}
		changes.Replace(sizeKey, strconv.Itoa(volume.Size), strconv.Itoa(int(d.size)))
		if d.kind != "" && d.kind != volume.VolumeType && s.volumeTypes[d.kind] != volume.VolumeType {
			changes.Replace(kindKey, volume.VolumeType, d.kind)
		}
	}
	for _, role := range slices.Sorted(maps.Keys(have)) {
		sizeKey, _ := keysOf(role)
		changes.Replace(sizeKey, strconv.Itoa(have[role].Size), "")
	}
	if text := tagset.Retagged(p.cloudTags(pool), tagged...); text != "" && v.Status != statusError { // Nova would refuse
		changes.Add(cluster.InPlace, "%s", text)
	}
	return append(changes, s.network.Changes(m.Mark)...)
}
