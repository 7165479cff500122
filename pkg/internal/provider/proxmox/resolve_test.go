package proxmox

import (
	"fmt"
	"maps"
	"strings"
	"testing"

	"github.com/kubectl-pools/kubectl-pools/pkg/api"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/cluster"
)

// A scene is three hosts with 64 GB each, and what is on them and wanted of them.
type scene struct {
	cluster api.Cluster
	pool    api.Pool
	survey  survey
	have    []cluster.Machine
	want    []cluster.Spec
}

func newScene() *scene {
	s := &scene{
		cluster: api.Cluster{Proxmox: &api.Proxmox{Storage: "lvm", ISOStorage: "local", Network: api.ProxmoxNetwork{Bridge: "vmbr0"}}},
		pool:    api.Pool{Name: "gpu", Cores: 4, Memory: 16, Disk: 40},
		survey:  survey{hosts: map[string]*host{}, vms: map[string]*vm{}},
	}
	for _, name := range []string{"pve1", "pve2", "pve3"} {
		s.survey.hosts[name] = &host{cores: 16, memory: 64 * gib, bridges: []string{"vmbr0"}, storages: map[string]storage{
			"lvm":   {Content: "rootdir,images", Active: "1"},
			"local": {Content: "iso,import", Active: "1"},
		}}
	}
	return s
}

func (s *scene) add(pool *api.Pool, count int) {
	for range count {
		s.want = append(s.want, cluster.Spec{Name: cluster.NodeName("prod", pool.Name, len(s.want)+1), Pool: pool})
	}
}

// keep adds a wanted VM that runs on the host with the pool's first settings, but for these options.
func (s *scene) keep(host string, power cluster.Power, current, pending config) {
	v := &vm{stamp: testStamp, host: host, power: power, current: config{
		"cores": "4", "memory": "16384", "scsi0": "lvm:vm-104-disk-0,size=40G", "net0": "virtio=02:00:00:00:00:01,bridge=vmbr0",
	}}
	v.Number, v.uuid = len(s.want)+1, fmt.Sprint("uuid-", len(s.want))
	maps.Copy(v.current, current)
	v.next = maps.Clone(v.current)
	maps.Copy(v.next, pending)
	m := v.machine()
	s.survey.vms[v.uuid], s.have = v, append(s.have, m)
	s.want = append(s.want, cluster.Spec{Name: m.Name, Pool: &s.pool, Existing: &m})
}

func (s *scene) resolve(detail any) ([]cluster.Resolved, []cluster.Refusal) {
	return New(&s.cluster, "", testOwner, nil).Resolve(s.want, cluster.Inventory{Machines: s.have, Detail: detail})
}

func TestPlacement(t *testing.T) {
	everyHost := func(s *scene, change func(*host)) {
		for _, h := range s.survey.hosts {
			change(h)
		}
		s.add(&s.pool, 2)
	}
	for _, tt := range []struct {
		name           string
		arrange        func(*scene)
		hosts, refusal string
	}{
		{"a pool is spread", func(s *scene) { s.add(&s.pool, 4) }, "pve1 pve2 pve3 pve1", ""},
		{"control planes are apart even if one host has the most room", func(s *scene) {
			s.survey.hosts["pve2"].memory = 512 * gib
			s.add(&api.Pool{Name: api.ControlPlanePool, Memory: 4}, 3)
		}, "pve2 pve1 pve3", ""},
		{"machines that exist count", func(s *scene) {
			s.keep("pve1", cluster.Running, nil, nil)
			s.keep("pve3", cluster.Stopped, nil, nil)
			s.add(&s.pool, 1)
		}, "pve1 pve3 pve2", ""},
		{"only proxmox.nodes", func(s *scene) { s.cluster.Proxmox.Nodes = []string{"pve3", "pve2"}; s.add(&s.pool, 3) }, "pve2 pve3 pve2", ""},
		{"unfit hosts are passed over", func(s *scene) {
			s.survey.hosts["pve1"].problem = "host pve1 is offline"
			delete(s.survey.hosts["pve2"].storages, "lvm")
			s.add(&s.pool, 2)
		}, "pve3 pve3", ""},
		{"other guests' memory counts", func(s *scene) { s.survey.hosts["pve1"].foreignMemory = 50 * gib; s.add(&s.pool, 3) }, "pve2 pve3 pve2", ""},
		{"pinned machines get their room first", func(s *scene) {
			s.add(&s.pool, 3)
			s.add(&api.Pool{Name: "big", Memory: 64, Node: "pve1"}, 1)
		}, "pve2 pve3 pve2 pve1", ""},
		{"a replacement reuses the memory", func(s *scene) {
			s.pool.Node, s.pool.Memory = "pve1", 64
			s.keep("pve1", cluster.Running, config{"memory": "65536"}, nil)
			s.want[0].Existing = nil
		}, "pve1", ""},
		{"a machine that goes later still holds its memory", func(s *scene) {
			s.pool.Node = "pve1"
			s.keep("pve1", cluster.Running, config{"memory": "65536"}, nil)
			s.want = []cluster.Spec{{Name: "prod-gpu-02", Pool: &s.pool}}
		}, "pve1", "pve1 has only 0 of 16 GB of memory left"},
		{"capacity that the token cannot see is not checked", func(s *scene) { everyHost(s, func(h *host) { h.cores, h.memory = 0, 0 }) }, "pve1 pve2", ""},
		{"too many cores", func(s *scene) { everyHost(s, func(h *host) { h.cores = 2 }) }, "", "pve3 has only 2 of 4 cores"},
		{"unknown pin", func(s *scene) { s.pool.Node = "pve9"; s.add(&s.pool, 2) }, "pve9 pve9", "node: Proxmox has no host pve9\nhint: its hosts are pve1, pve2, pve3"},
		{"unknown host in proxmox.nodes", func(s *scene) { s.cluster.Proxmox.Nodes = []string{"pve1", "pev2"}; s.add(&s.pool, 1) }, "pve1", "no host pev2"},
		{"offline pin", func(s *scene) {
			s.pool.Node, s.survey.hosts["pve3"].problem = "pve3", "host pve3 is offline"
			s.add(&s.pool, 1)
		}, "pve3", "host pve3 is offline\nhint: bring the host back"},
		{"a pin would move a running VM", func(s *scene) { s.pool.Node = "pve3"; s.keep("pve1", cluster.Running, nil, nil) }, "pve1", "pve3 would move the running VM from pve1"},
		{"missing storage", func(s *scene) { s.cluster.Proxmox.Storage = "zfs"; s.add(&s.pool, 2) }, "", "has no storage zfs (it has local, lvm)\nhint: correct proxmox.storage"},
		{"missing content type", func(s *scene) {
			everyHost(s, func(h *host) { h.storages["local"] = storage{Content: "vztmpl,iso", Active: "1"} })
		}, "", "`pvesm set local --content import,iso,vztmpl`"},
		{"missing bridge", func(s *scene) { s.cluster.Proxmox.Network.Bridge = "vmbr1"; s.add(&s.pool, 1) }, "", "has no bridge vmbr1 (it has vmbr0)"},
	} {
		t.Run(tt.name, func(t *testing.T) {
			s := newScene()
			tt.arrange(s)
			resolved, refusals := s.resolve(&s.survey)
			var hosts []string
			for _, r := range resolved {
				hosts = append(hosts, r.Host)
			}
			if got := strings.TrimSpace(strings.Join(hosts, " ")); got != tt.hosts || len(resolved) != len(s.want) {
				t.Errorf("hosts are %q; want %q", hosts, tt.hosts)
			}
			if tt.refusal == "" && len(refusals) > 0 || tt.refusal != "" && (len(refusals) != 1 || !strings.Contains(refusals[0].Reason, tt.refusal)) {
				t.Errorf("refusals are %q; want %q", refusals, tt.refusal)
			}
		})
	}
}

func describe(changes []cluster.Change) string {
	var texts []string
	for _, c := range changes {
		cost := map[cluster.Cost]string{cluster.InPlace: "in place", cluster.Restart: "restart", cluster.Replacement: "replace"}[c.Cost]
		if c.Staged {
			cost = "staged"
		}
		texts = append(texts, cost+": "+c.Text)
	}
	return strings.Join(texts, "; ")
}

func TestChanges(t *testing.T) {
	const on, off = cluster.Running, cluster.Stopped
	disk := func(size string) config { return config{"scsi0": "lvm:vm-104-disk-0,size=" + size} }
	grown := config{"smbios1": "sku=GrownFrom20GABCD2345"}
	for _, tt := range []struct {
		name             string
		power            cluster.Power
		current, pending config
		want             string
	}{
		{"converged", on, nil, nil, ""},
		{"two sockets", on, config{"cores": "2", "sockets": "2"}, nil, ""},
		{"cores and memory", on, config{"cores": "2", "memory": "1536"}, nil, "restart: cores 2 -> 4; restart: memory 1.5 -> 16"},
		{"staged", on, config{"cores": "2"}, config{"cores": "4"}, "staged: cores 2 -> 4"},
		{"staged with another value", on, config{"cores": "2"}, config{"cores": "8"}, "restart: cores 2 -> 4"},
		{"staged, then called off", on, nil, config{"cores": "8"}, "in place: pending cores 8 -> 4"},
		{"a VM that is off needs no restart", off, config{"cores": "2"}, nil, "in place: cores 2 -> 4"},
		{"larger disk", on, disk("20G"), nil, "restart: disk 20 -> 40"},
		{"killed between marker and resize", on, disk("20G"), grown, "restart: disk 20 -> 40"},
		{"grown", on, nil, grown, "staged: disk 20 -> 40"},
		{"grown, with encoded SMBIOS fields", on, nil, config{"smbios1": "base64=1,sku=R3Jvd25Gcm9tMjBHQQ=="}, "staged: disk 20 -> 40"},
		{"grown and power-cycled", on, grown, nil, ""},
		{"a storage rounds up", on, disk("40964M"), nil, ""},
		{"smaller disk", on, disk("60G"), nil, "replace: disk 60 -> 40 (a disk cannot shrink)"},
		{"storage and network", on, config{"scsi0": "zfs:vm-104-disk-0,size=40G", "net0": "virtio=02:00:00:00:00:01,bridge=vmbr1,tag=7"}, nil,
			"replace: proxmox.storage zfs -> lvm; replace: proxmox.network.bridge vmbr1 -> vmbr0; replace: network.vlan 7 -> none"},
	} {
		s := newScene()
		s.keep("pve1", tt.power, tt.current, tt.pending)
		if resolved, refusals := s.resolve(&s.survey); describe(resolved[0].Changes) != tt.want || len(refusals) > 0 {
			t.Errorf("%s: changes are %q with refusals %q; want %q", tt.name, describe(resolved[0].Changes), refusals, tt.want)
		}
	}
}

func TestResolveFromSnapshot(t *testing.T) {
	s := newScene()
	s.keep("pve1", cluster.Stopped, nil, nil)
	s.want[0].Existing.Power = cluster.PowerUnknown
	s.pool.Cores, s.pool.Disk = 8, 30
	s.add(&s.pool, 1)
	s.add(&api.Pool{Name: "big", Cores: 16, Memory: 64, Disk: 200, Node: "pve3"}, 1)
	resolved, refusals := s.resolve(nil)
	got := fmt.Sprintf("%s | %s | %s | %v", describe(resolved[0].Changes), resolved[1].Summary, resolved[2].Summary, refusals)
	want := "restart: cores 4 -> 8; replace: disk 40 -> 30 (a disk cannot shrink) | on Proxmox (8 cores, 16 GB, 30 GB disk) | on pve3 (16 cores, 64 GB, 200 GB disk) | []"
	if got != want {
		t.Errorf("got  %s\nwant %s", got, want)
	}
}
