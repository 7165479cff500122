package openstack

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	volumezones "github.com/gophercloud/gophercloud/v2/openstack/blockstorage/v3/availabilityzones"
	volumelimits "github.com/gophercloud/gophercloud/v2/openstack/blockstorage/v3/limits"
	"github.com/gophercloud/gophercloud/v2/openstack/blockstorage/v3/volumetypes"
	"github.com/gophercloud/gophercloud/v2/openstack/compute/v2/availabilityzones"
	"github.com/gophercloud/gophercloud/v2/openstack/compute/v2/flavors"
	"github.com/gophercloud/gophercloud/v2/openstack/compute/v2/limits"
	"github.com/gophercloud/gophercloud/v2/pagination"
	"golang.org/x/sync/errgroup"

	"github.com/kubectl-pools/kubectl-pools/pkg/api"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/provider/openstack/cloud"
)

type flavor = flavors.Flavor

// A catalog is what the cloud offers the project.
type catalog struct {
	flavors []flavor
	// zones are those that take servers now, sorted.
	zones   []string
	compute limits.Absolute

	hasVolumes  bool
	volumeZones []string
	// volumeTypes has each type's name, by its name and by its id.
	volumeTypes map[string]string
	storage     volumelimits.Absolute
}

// read fills the catalog once the group is done.
func (k *catalog) read(ctx context.Context, c *services, reads *errgroup.Group) {
	read := func(what string, call func() error) {
		reads.Go(func() error {
			if err := call(); err != nil {
				return fmt.Errorf("read the %s: %w", what, err)
			}
			return nil
		})
	}
	reads.Go(func() error { return k.readFlavors(ctx, c) })
	read("availability zones", func() error {
		zones, err := listPage(ctx, availabilityzones.List(c.nova), availabilityzones.ExtractAvailabilityZones)
		for _, zone := range zones {
			if zone.ZoneState.Available {
				k.zones = append(k.zones, zone.ZoneName)
			}
		}
		slices.Sort(k.zones)
		return err
	})
	read("compute quota", func() error {
		quota, err := limits.Get(ctx, c.nova, nil).Extract()
		if err == nil {
			k.compute = quota.Absolute
		}
		return err
	})
	k.hasVolumes = c.cinder != nil
	if !k.hasVolumes {
		return
	}
	read("volume types", func() error {
		types, err := cloud.List(ctx, volumetypes.List(c.cinder, nil), volumetypes.ExtractVolumeTypes)
		k.volumeTypes = map[string]string{}
		for _, t := range types {
			k.volumeTypes[t.ID], k.volumeTypes[t.Name] = t.Name, t.Name
		}
		return err
	})
	read("zones of volumes", func() error {
		zones, err := listPage(ctx, volumezones.List(c.cinder), volumezones.ExtractAvailabilityZones)
		for _, zone := range zones {
			if zone.ZoneState.Available {
				k.volumeZones = append(k.volumeZones, zone.ZoneName)
			}
		}
		return err
	})
	read("volume quota", func() error {
		quota, err := volumelimits.Get(ctx, c.cinder).Extract()
		if err == nil {
			k.storage = quota.Absolute
		}
		return err
	})
}

func (k *catalog) readFlavors(ctx context.Context, c *services) (err error) {
	if k.flavors, err = cloud.List(ctx, flavors.ListDetail(c.nova, nil), flavors.ExtractFlavors); err != nil {
		return fmt.Errorf("read the flavors: %w", err)
	}
	return nil
}

// flavor prefers a name to an id, as ids are often small numbers.
func (k *catalog) flavor(nameOrID string) (*flavor, bool) {
	i := slices.IndexFunc(k.flavors, func(f flavor) bool { return f.Name == nameOrID })
	if i < 0 {
		i = slices.IndexFunc(k.flavors, func(f flavor) bool { return f.ID == nameOrID })
	}
	if i < 0 {
		return nil, false
	}
	return &k.flavors[i], true
}

func (k *catalog) placement(pool *api.Pool, zone string) (p placement) {
	if f, known := k.flavor(pool.Flavor); known {
		p.flavor = *f
	}
	if slices.Contains(k.volumeZones, zone) {
		p.volumeZone = zone
	}
	return p
}

// check says why the cloud cannot make a server of the pool.
func (k *catalog) check(pool *api.Pool, zone string) (reasons []string) {
	refuse := func(format string, args ...any) {
		reasons = append(reasons, "pool "+pool.Name+": "+fmt.Sprintf(format, args...))
	}
	switch f, known := k.flavor(pool.Flavor); {
	case !known:
		var names []string
		for _, f := range k.flavors {
			names = append(names, f.Name)
		}
		refuse("the cloud has no flavor %q; %s", pool.Flavor, choices(names, "flavor"))
	case f.Disk == 0 && pool.Disk == 0:
		refuse("flavor %s has no disk of its own; set disk to boot from a volume", f.Name)
	case pool.EtcdVolume != nil && f.Ephemeral+f.Swap > 0:
		refuse("the ephemeral or swap disk of flavor %s would take the place of etcd_volume; choose a flavor with neither", f.Name)
	}
	if zone != "" && !slices.Contains(k.zones, zone) {
		refuse("availability_zone %q is unknown or unavailable; %s", zone, choices(k.zones, "availability zone"))
	}
	for _, d := range disksOf(pool) {
		switch sizeKey, kindKey := keysOf(d.role); {
		case !k.hasVolumes:
			refuse("%s needs a volume, but the cloud has no block storage; remove it", sizeKey)
		case d.kind != "" && k.volumeTypes[d.kind] == "":
			refuse("%s: the cloud has no volume type %q; %s", kindKey, d.kind, choices(slices.Collect(maps.Values(k.volumeTypes)), "volume type"))
		}
	}
	return reasons
}

func choices(names []string, kind string) string {
	names = slices.Compact(slices.Sorted(slices.Values(names)))
	if len(names) == 0 || len(names) > 12 {
		return "see openstack " + kind + " list"
	}
	return "choose one of " + strings.Join(names, ", ")
}

// listPage is for the listings that have no pages.
func listPage[T any](ctx context.Context, pager pagination.Pager, extract func(pagination.Page) ([]T, error)) ([]T, error) {
	page, err := pager.AllPages(ctx)
	if err != nil {
		return nil, err
	}
	return extract(page)
}
