package proxmox

import (
	"context"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"

	"github.com/kubectl-pools/kubectl-pools/pkg/internal/cluster"
)

// A host is what a Proxmox node offers.
type host struct {
	// problem says why nothing else is known of the host.
	problem string
	// cores and memory are 0 if the token may not see them.
	cores  int
	memory int64
	// foreignMemory is what the host and other people's guests use now. Their limits are often overcommitted.
	foreignMemory int64
	storages      map[string]storage
	bridges       []string
	// untagged are the VNets that take no VLAN tag.
	untagged []string
	// cpu is read only if a pool has cpu_type or numa, or a VM may move.
	cpu processor
	// names are the VMs' names by id, which unlike those of the cluster's listing are current.
	names map[int64]string
	// isos are the volumes in the storages that may hold seeds.
	isos []string
	// powers are the VMs', by id.
	powers map[int64]cluster.Power
	// devices are the host's in the PCI mappings that pools name, and foreignCards how many others use.
	devices      map[string][]device
	foreignCards map[string]int
}

type storage struct {
	Storage, Type, Content string
	Active, Shared         scalar
	Total, Avail           scalar
	// sparse is known for ZFS only.
	sparse bool
}

func (s storage) holds(content string) bool {
	return slices.Contains(strings.Split(s.Content, ","), content)
}

func (p *Provider) readHost(ctx context.Context, l *listing, name string) (*host, error) {
	if !l.online(name) {
		return &host{problem: "host " + name + " is offline"}, nil
	}
	row := l.hosts[name]
	h := &host{cores: int(row.MaxCPU.int()), memory: row.MaxMem.int(), storages: map[string]storage{}, names: map[int64]string{}, powers: map[int64]cluster.Power{}}
	reads, ctx := errgroup.WithContext(ctx)
	reads.Go(func() error { return p.readStorages(ctx, name, h) })
	_, moved := l.find(func(r resource) bool {
		return r.mark.Identity == p.owner.Identity && strings.Contains(string(r.Tags), fromTag)
	})
	reads.Go(func() error { return p.readProcessor(ctx, name, moved, &h.cpu) })
	reads.Go(func() error {
		var bridges []struct {
			Iface     string
			VLANAware scalar
		}
		err := p.api.get(ctx, hostPath(name)+"/network?type=any_bridge", &bridges)
		for _, bridge := range bridges {
			h.bridges = append(h.bridges, bridge.Iface)
			if bridge.VLANAware == "0" {
				h.untagged = append(h.untagged, bridge.Iface)
			}
		}
		slices.Sort(h.bridges)
		return err
	})
	reads.Go(func() error {
		var vms []struct{ VMID, Name, Status scalar }
		err := p.api.get(ctx, hostPath(name)+"/qemu", &vms)
		for _, v := range vms {
			h.names[v.VMID.int()] = string(v.Name)
			h.powers[v.VMID.int()] = powers[string(v.Status)]
		}
		return err
	})
	err := reads.Wait()
	if isUnreachable(err) {
		return &host{problem: silentHost(name)}, nil
	}
	return h, err
}

func silentHost(name string) string { return "host " + name + " does not answer" }

func (p *Provider) readStorages(ctx context.Context, name string, h *host) error {
	var storages []storage
	if err := p.api.get(ctx, hostPath(name)+"/storage?enabled=1", &storages); err != nil {
		return err
	}
	for _, s := range storages {
		h.storages[s.Storage] = s
		if s.Storage != p.settings.CIDataStorage && s.Storage != p.settings.ISOStorage || !s.Active.bool() || !s.holds("iso") {
			continue
		}
		isos, err := p.api.volumes(ctx, name, s.Storage, "iso")
		if err != nil {
			return err
		}
		h.isos = append(h.isos, isos...)
	}
	slices.Sort(h.isos)
	return nil
}
