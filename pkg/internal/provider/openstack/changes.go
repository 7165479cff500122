package openstack

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strconv"

	"github.com/kubectl-pools/kubectl-pools/pkg/api"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/cluster"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/provider/tagset"
)

type changeList []cluster.Change

func (l *changeList) replace(key, have, want string) {
	if have != want {
		*l = append(*l, cluster.Change{Text: fmt.Sprintf("%s %s -> %s", key, cmp.Or(have, "none"), cmp.Or(want, "none")), Cost: cluster.Replacement})
	}
}

// changes prices the differences between a machine and its pool. s is nil when only a snapshot is at hand.
func (p *Provider) changes(m *cluster.Machine, pool *api.Pool, s *survey) []cluster.Change {
	var changes changeList
	if zone := p.zoneOf(pool); zone != "" && m.Host != "" {
		changes.replace("availability_zone", m.Host, zone)
	}
	if s == nil || s.servers[m.UUID] == nil {
		if m.Size.Flavor != "" {
			changes.replace("flavor", m.Size.Flavor, pool.Flavor)
		}
		if pool.Disk > 0 && m.Size.Disk > 0 {
			changes.replace("disk", strconv.Itoa(int(m.Size.Disk)), strconv.Itoa(int(pool.Disk)))
		}
		return changes
	}

	v := s.servers[m.UUID]
	if f, _ := s.flavor(pool.Flavor); !v.hasFlavor(pool.Flavor) && (f == nil || f.Name != v.Flavor.Name) {
		changes.replace("flavor", v.Flavor.Name, pool.Flavor)
	}
	changes.replace("server_group_policy", v.Metadata[keyPolicy], p.policyOf(pool))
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
			changes.replace(sizeKey, "", strconv.Itoa(int(d.size)))
			continue
		}
		changes.replace(sizeKey, strconv.Itoa(volume.Size), strconv.Itoa(int(d.size)))
		if d.kind != "" && s.volumeTypes[d.kind] != volume.VolumeType {
			changes.replace(kindKey, volume.VolumeType, d.kind)
		}
	}
	for _, role := range slices.Sorted(maps.Keys(have)) {
		sizeKey, _ := keysOf(role)
		changes.replace(sizeKey, strconv.Itoa(have[role].Size), "")
	}
	if text := tagset.Retagged(p.cloudTags(pool), tagged...); text != "" && v.Status != statusError { // Nova would refuse
		changes = append(changes, cluster.Change{Text: text, Cost: cluster.InPlace})
	}
	return append(changes, s.network.Changes(m.Mark)...)
}
