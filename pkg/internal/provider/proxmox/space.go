package proxmox

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/kubectl-pools/kubectl-pools/pkg/api"
)

// thinReserve is the least that a thin storage must have left to take a new disk: Talos fills that much at once.
const thinReserve = 2 * gib

// isThick reports whether the storage sets a disk's whole size aside. The others can be overcommitted.
func (s storage) isThick() bool {
	return s.Type == "lvm" || (s.Type == "zfspool" || s.Type == "zfs") && !s.sparse
}

// readProvisioning finds out which ZFS storages are thin, which only their definition tells.
func (p *Provider) readProvisioning(ctx context.Context, s *survey) error {
	var definitions []struct {
		Storage string
		Sparse  scalar
	}
	for _, h := range s.hosts {
		for name, st := range h.storages {
			if !strings.HasPrefix(st.Type, "zfs") {
				continue
			}
			if definitions == nil {
				if err := p.api.get(ctx, "/storage", &definitions); err != nil {
					return err
				}
			}
			for _, definition := range definitions {
				st.sparse = st.sparse || definition.Storage == name && definition.Sparse.bool()
			}
			h.storages[name] = st
		}
	}
	return nil
}

// checkStorage says why the host's storage cannot hold that content. key is where cluster.yaml names it.
func (pl *placer) checkStorage(name, key, storage, content string) []obstacle {
	h := pl.hosts[name]
	switch s, exists := h.storages[storage]; {
	case !exists:
		add := fmt.Sprintf("`pvesm add dir %s --path /root/%[1]s --content %s`", storage, strings.Join(pl.contents[storage], ","))
		if content == "images" {
			add = "pvesm add"
		}
		return []obstacle{{
			fmt.Sprintf("%s has no storage %s (it has %s)", name, storage, listOf(slices.Sorted(maps.Keys(h.storages)))),
			fmt.Sprintf("correct %s, let the token see %s, or add the storage with %s", key, storage, add),
		}}
	case !s.Active.bool():
		return []obstacle{{name + " cannot activate storage " + storage, "see `pvesm status` on the host"}}
	case !s.holds(content):
		// One command adds all that the storage lacks, since a second would undo the first.
		contents := append(strings.FieldsFunc(s.Content, func(r rune) bool { return r == ',' }), pl.contents[storage]...)
		slices.Sort(contents)
		return []obstacle{{
			fmt.Sprintf("%s does not allow %s content on storage %s", name, content, storage),
			fmt.Sprintf("run `pvesm set %s --content %s`", storage, strings.Join(slices.Compact(contents), ",")),
		}}
	}
	return nil
}

// A demand is the bytes that a disk is about to gain.
type demand struct {
	wantedDisk
	more int64
}

// demands returns what the pool's disks take on a new machine, or beyond what v has.
func (p *Provider) demands(pool *api.Pool, v *vm) []demand {
	var demands []demand
	for i, d := range p.disksOf(pool) {
		if v == nil {
			demands = append(demands, demand{d, d.bytes()})
		} else if more := v.growth(d, i == 0); more > 0 {
			demands = append(demands, demand{d, more})
		}
	}
	return demands
}

// checkSpace says which of the disks do not fit on the host.
func (pl *placer) checkSpace(name string, demands []demand, freed load) (obstacles []obstacle) {
	storages := placement(pl.hosts[name].storages)
	taken := map[string]int64{}
	for _, d := range demands {
		unfit := pl.checkStorage(name, d.storageKey, d.storage, "images")
		s, location := storages[d.storage], storages.location(name, d.storage)
		left := s.Avail.int() - pl.allocated[location] + freed.space[location] - taken[location]
		taken[location] += d.more
		var cause string
		switch {
		case len(unfit) > 0 || s.Total.int() == 0:
		case d.bytes() > s.Total.int():
			cause = fmt.Sprintf("holds %d GB in all, and %s is %d", s.Total.int()/gib, d.key, d.size)
		case s.isThick() && d.more > left:
			cause = fmt.Sprintf("has only %d of %d GB left for %s", max(0, left/gib), d.more/gib, d.key)
		case !s.isThick() && s.Avail.int() < thinReserve && freed.space[location] == 0:
			cause = "is full"
		}
		if cause != "" {
			unfit = []obstacle{{"storage " + location + " " + cause, fmt.Sprintf("lower %s or count, make room, or change %s", d.key, d.storageKey)}}
		}
		obstacles = append(obstacles, unfit...)
	}
	return obstacles
}

// allocate counts the disks against their storages.
func (pl *placer) allocate(name string, demands []demand, freed load) {
	more := map[string]int64{}
	for _, d := range demands {
		more[placement(pl.hosts[name].storages).location(name, d.storage)] += d.more
	}
	for location, bytes := range more {
		pl.allocated[location] += max(0, bytes-freed.space[location])
	}
}
