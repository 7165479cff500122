package openstack

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/gophercloud/gophercloud/v2/openstack/blockstorage/v3/volumes"

	"github.com/kubectl-pools/kubectl-pools/pkg/api"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/cluster"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/hint"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/provider/openstack/cloud"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/provider/tagset"
)

// We make the volumes ourselves, since those that Nova makes carry no mark, and are lost when a build fails.
type volume = volumes.Volume

const (
	roleBoot = "boot"
	roleEtcd = "etcd"
	// roleData is followed by the disk's name.
	roleData = "data-"
)

// A disk is a wanted volume.
type disk struct {
	role string
	size api.GiB
	// kind is the volume type, or empty for the cloud's default.
	kind string
}

// disksOf returns a pool's volumes in the order in which the guest sees them.
func disksOf(pool *api.Pool) (disks []disk) {
	if pool.Disk > 0 {
		disks = append(disks, disk{roleBoot, pool.Disk, pool.Volume.Type})
	}
	if v := pool.EtcdVolume; v != nil {
		disks = append(disks, disk{roleEtcd, v.Size, v.Type})
	}
	for _, d := range pool.DataDisks {
		disks = append(disks, disk{roleData + d.Name, d.Size, d.Type})
	}
	return disks
}

// keysOf returns what cluster.yaml calls the size and the type of a volume.
func keysOf(role string) (size, kind string) {
	switch role {
	case roleBoot:
		return "disk", "volume.type"
	case roleEtcd:
		return "etcd_volume.size", "etcd_volume.type"
	}
	name := "data_disks " + strings.TrimPrefix(role, roleData)
	return name + " size", name + " type"
}

// listVolumes returns the cluster's. A volume restored from a backup of ours has the mark too, but is someone's rescue.
func (p *Provider) listVolumes(ctx context.Context, c *services) ([]*volume, error) {
	if c.cinder == nil {
		return nil, nil
	}
	pager := volumes.List(c.cinder, volumes.ListOpts{Metadata: map[string]string{tagset.Identity: p.owner.Identity}})
	all, err := cloud.List(ctx, pager, volumes.ExtractVolumes)
	if err != nil {
		return nil, fmt.Errorf("list the volumes: %w", err)
	}
	var ours []*volume
	for i, v := range all {
		original := v.Metadata["src_backup_id"] == "" && v.SnapshotID == "" && v.SourceVolID == ""
		if metadata(v.Metadata).IsOf(p.owner) && (original || v.Metadata[keyAdopted] == v.ID) {
			ours = append(ours, &all[i])
		}
	}
	return ours, nil
}

func (s *server) wasMadeWith(volumeID string) bool {
	for key, value := range s.Metadata {
		if value == volumeID && strings.HasPrefix(key, keyVolume) {
			return true
		}
	}
	return false
}

// volumesAmong returns, by role, the volumes that the server was made with.
func (s *server) volumesAmong(all []*volume) map[string]*volume {
	found := map[string]*volume{}
	for _, v := range all {
		if s.wasMadeWith(v.ID) {
			found[v.Metadata[keyRole]] = v
		}
	}
	return found
}

// destroys reports whether the volume is ours, and Nova would delete it with the server.
func (s *server) destroys(volumeID string) bool {
	return s.wasMadeWith(volumeID) && slices.Contains(s.Volumes, attachedVolume{ID: volumeID, DeleteOnTermination: true})
}

// dataDisks goes by the id for a volume that has lost its mark, which Nova would delete all the same.
func (s *server) dataDisks(ours []*volume) (names []string) {
	for _, a := range s.Volumes {
		switch i := slices.IndexFunc(ours, func(v *volume) bool { return v.ID == a.ID }); {
		case !s.destroys(a.ID):
		case i < 0:
			names = append(names, "volume "+a.ID)
		case ours[i].Metadata[keyRole] != roleBoot && ours[i].Metadata[keyRole] != roleEtcd:
			name := cmp.Or(strings.TrimPrefix(ours[i].Metadata[keyRole], roleData), "volume "+a.ID)
			names = append(names, cluster.DiskName(name, api.GiB(ours[i].Size)))
		}
	}
	slices.Sort(names)
	return names
}

// undeletable says why deleting the server would fail, or destroy what is not ours.
func (s *server) undeletable() error {
	if s.Locked {
		return hint.With(errors.New("its server is locked"), "run openstack server unlock %s", s.ID)
	}
	for _, a := range s.Volumes {
		if a.DeleteOnTermination && !s.wasMadeWith(a.ID) {
			return hint.With(fmt.Errorf("volume %s was not made for it, but is set to be deleted with it", a.ID),
				"detach the volume, or run openstack --os-compute-api-version 2.85 server volume set --preserve-on-termination %s %s", s.ID, a.ID)
		}
	}
	return nil
}
