package openstack

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/gophercloud/gophercloud/v2/openstack/blockstorage/v3/volumes"

	"github.com/kubectl-pools/kubectl-pools/pkg/api"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/cluster"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/hint"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/provider/tagset"
)

// An adoption is a server and its volumes as they will be, and the metadata that makes them so, by id.
type adoption struct {
	server  *server
	volumes []*volume
	marks   map[string]metadata
}

// Find implements provider.Adopter.
func (p *Provider) Find(ctx context.Context, spec cluster.Spec) (none cluster.Machine, _ error) {
	c, err := p.connect(ctx)
	if err != nil {
		return none, err
	}
	all, err := c.servers.Fresh(ctx)
	if err != nil {
		return none, err
	}
	named := slices.DeleteFunc(slices.Clone(all), func(s *server) bool { return s.Name != spec.Name })
	if len(named) != 1 {
		return none, hint.With(fmt.Errorf("%d servers in the project have that name", len(named)), "give it to just the one that is this node, with openstack server set --name")
	}
	a, err := c.planAdoption(ctx, *named[0], spec.Mark, spec.Pool)
	if err != nil {
		return none, err
	}
	at, err := c.network.Find(ctx, spec.Mark, a.server.ID)
	if err != nil {
		return none, err
	}
	return p.machine(a.server, a.volumes, at), nil
}

// Adopt implements provider.Adopter. It only writes marks, and so never changes whether a volume outlives its server.
func (p *Provider) Adopt(ctx context.Context, m cluster.Machine) error {
	c, err := p.connect(ctx)
	if err != nil {
		return err
	}
	s, err := c.server(ctx, m.UUID)
	if err != nil || s.Metadata.IsFor(m.Mark) {
		return err
	}
	a, err := c.planAdoption(ctx, *s, m.Mark, p.cluster.Pool(m.Mark.Pool))
	if err != nil {
		return err
	}
	if err := c.network.Adopt(ctx, m.Mark, s.ID); err != nil {
		return err
	}
	for _, v := range a.volumes {
		if err := addMetadata(ctx, c.cinder, "volumes", v.ID, a.marks[v.ID]); err != nil {
			return fmt.Errorf("mark the volume %s: %w", v.ID, err)
		}
	}
	// The server goes last, in one call: it is ours only once its parts are, and until then nothing deletes them.
	if err := addMetadata(ctx, c.nova, "servers", s.ID, a.marks[s.ID]); err != nil {
		return fmt.Errorf("mark the server %s: %w", s.ID, err)
	}
	return nil
}

func (c *services) planAdoption(ctx context.Context, s server, mark cluster.Mark, pool *api.Pool) (*adoption, error) {
	switch {
	case s.Metadata[tagset.Identity] != "":
		return nil, hint.With(fmt.Errorf("server %s carries the mark of the cluster %s already", s.ID, s.Metadata[tagset.Cluster]),
			"if no cluster has it any more, remove its metadata that begin with %s", tagset.Prefix)
	case slices.ContainsFunc(slices.Collect(maps.Keys(s.Metadata)), func(key string) bool { return strings.HasPrefix(key, tagset.Prefix) }):
		// Such a key could pass a stranger's volume off as ours, or a node as one that never joined.
		return nil, hint.With(fmt.Errorf("server %s has a part of a mark", s.ID), "remove its metadata that begin with %s", tagset.Prefix)
	case s.Locked:
		return nil, hint.With(errors.New("its server is locked, and so takes no mark"), "run openstack server unlock %s", s.ID)
	}
	var attached []*volume
	for _, a := range s.Volumes {
		if c.cinder == nil {
			return nil, hint.With(errors.New("its server has volumes, and the catalog has no Cinder"), "compare `openstack catalog list` with openstack.region")
		}
		v, err := volumes.Get(ctx, c.cinder, a.ID).Extract()
		if err != nil {
			return nil, fmt.Errorf("read its volume %s: %w", a.ID, err)
		}
		attached = append(attached, v)
	}
	roles, err := s.matchVolumes(attached, mark, pool)
	if err != nil {
		return nil, err
	}

	own := tagset.Merge(tagset.OfMark(mark), metadata{keyAdopted: s.ID})
	if pool.Flavor != s.Flavor.Name {
		var k catalog
		if err := k.readFlavors(ctx, c); err != nil {
			return nil, err
		}
		if f, known := k.flavor(pool.Flavor); known && f.Name == s.Flavor.Name {
			own[keyFlavorID], own[keyFlavorName] = f.ID, f.Name
		}
	}
	a := &adoption{server: &s, marks: map[string]metadata{s.ID: own}}
	for i, role := range slices.Sorted(maps.Keys(roles)) {
		v := roles[role]
		own[keyVolume+strconv.Itoa(i)] = v.ID
		a.marks[v.ID] = tagset.Merge(tagset.OfMark(mark), metadata{keyRole: role, keyAdopted: v.ID})
		v.Metadata = tagset.Merge(v.Metadata, a.marks[v.ID])
		a.volumes = append(a.volumes, v)
	}
	s.Metadata = tagset.Merge(s.Metadata, own)
	return a, nil
}

// matchVolumes returns, by role, the volume that the server boots from and those that its pool describes. Any other stays a stranger's.
func (s *server) matchVolumes(attached []*volume, mark cluster.Mark, pool *api.Pool) (map[string]*volume, error) {
	free := slices.DeleteFunc(slices.Clone(attached), func(v *volume) bool { return isTaken(v, mark) })
	slices.SortFunc(free, func(a, b *volume) int { return cmp.Compare(s.deviceOf(a), s.deviceOf(b)) })
	roles := map[string]*volume{}
	take := func(role string, fits func(*volume) bool) bool {
		i := slices.IndexFunc(free, fits)
		if i >= 0 {
			roles[role] = free[i]
			free = slices.Delete(free, i, i+1)
		}
		return i >= 0
	}
	// The bus may make a device vda, sda or xvda.
	if _, onImage := s.Image.(map[string]any); !onImage && !take(roleBoot, func(v *volume) bool { return strings.HasSuffix(s.deviceOf(v), "da") }) {
		return nil, hint.With(errors.New("the volume that it boots from cannot be told, or is someone else's"), "look at openstack server volume list %s", s.ID)
	}

	var unnamed []disk
	for _, d := range disksOf(pool) {
		switch d.role {
		case roleBoot:
		case roleEtcd:
			// That one is deleted without a question, so it must be the disk that Talos mounts for etcd.
			fits := func(v *volume) bool {
				return strings.HasSuffix(s.deviceOf(v), "db") && v.Size == int(d.size) && !strings.HasPrefix(v.Name, s.Name+"-data-")
			}
			if !take(d.role, fits) {
				return nil, hint.With(fmt.Errorf("its second disk is not a volume of %d GiB for etcd", d.size), "correct etcd_volume, or remove it")
			}
		default:
			if !take(d.role, func(v *volume) bool { return v.Name == s.Name+"-"+d.role }) {
				unnamed = append(unnamed, d)
			}
		}
	}
	for i, d := range unnamed {
		fits := func(v *volume) bool { return v.Size == int(d.size) }
		have, want := count(free, fits), count(unnamed[i:], func(other disk) bool { return other.size == d.size })
		if have != want {
			return nil, hint.With(fmt.Errorf("it has %d further volumes of %d GiB, and data_disks has %d", have, d.size, want),
				"correct data_disks, or name the volume that is meant %s-%s with openstack volume set --name", s.Name, d.role)
		}
		take(d.role, fits)
	}
	return roles, nil
}

// isTaken reports whether a volume is a persistent volume's, is shared, or has a mark that adopting this machine did not give it.
func isTaken(v *volume, mark cluster.Mark) bool {
	data := metadata(v.Metadata)
	return data["cinder.csi.openstack.org/cluster"] != "" || strings.HasPrefix(v.Name, "pvc-") || len(v.Attachments) > 1 ||
		isUnused(v) || data[tagset.Identity] != "" && !data.IsFor(mark)
}

func (s *server) deviceOf(v *volume) string {
	for _, a := range v.Attachments {
		if a.ServerID == s.ID {
			return a.Device
		}
	}
	return ""
}

func count[T any](all []T, test func(T) bool) (n int) {
	for _, item := range all {
		if test(item) {
			n++
		}
	}
	return n
}
