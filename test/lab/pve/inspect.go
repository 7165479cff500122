package pve

import (
	"maps"
	"slices"
)

// A VM is what an observer with no API in the way sees of one.
type VM struct {
	ID int
	// Name is empty while the VM is being created.
	Name    string
	Host    string
	Running bool
	// Config holds the options in effect, without those that are pending.
	Config   map[string]string
	Firewall Firewall
	Pool     string
}

// VMs lists all VMs by id, foreign ones too.
func (s *Server) VMs() []VM {
	s.mu.Lock()
	defer s.mu.Unlock()
	var list []VM
	for _, id := range slices.Sorted(maps.Keys(s.vms)) {
		if v := s.vms[id]; v != nil {
			seen := VM{ID: id, Name: v.config["name"], Host: v.host.name, Pool: s.accounts.poolOf[v.path()], Running: s.running(v), Firewall: Firewall{config{}, []map[string]string{}}}
			seen.Config = maps.Clone(v.config)
			if f := s.firewalls[id]; f != nil {
				seen.Firewall = Firewall{f.Options, append(seen.Firewall.Rules, f.Rules...)}
			}
			list = append(list, seen)
		}
	}
	return list
}

// Files lists the volume ids of images and ISOs, each once however many hosts have it. VM disks are not files.
func (s *Server) Files() []string { return s.volumeIDs(false) }

// Disks lists the volume ids of VM disks, attached or not.
func (s *Server) Disks() []string { return s.volumeIDs(true) }

func (s *Server) volumeIDs(disks bool) []string {
	s.mu.Lock()
	defer s.mu.Unlock()
	ids := []string{}
	for key := range s.volumes {
		if (key.content() == "images") == disks {
			ids = append(ids, key.volid())
		}
	}
	slices.Sort(ids)
	return slices.Compact(ids)
}

// Downloads counts, by volume id, how often a file was downloaded, on all hosts together.
func (s *Server) Downloads() map[string]int {
	s.mu.Lock()
	defer s.mu.Unlock()
	return maps.Clone(s.downloads)
}

// SDN lists the ids of the applied and of the staged config, under controllers, zones, vnets and subnets.
func (s *Server) SDN() (applied, staged map[string][]string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	applied, staged = map[string][]string{}, map[string][]string{}
	for _, k := range s.sdnKinds() {
		applied[k.name+"s"], staged[k.name+"s"] = s.sdn.applied.ids(k.name), s.sdn.staged.ids(k.name)
	}
	return applied, staged
}

// Requests counts the authenticated requests that were served, with success or not.
func (s *Server) Requests() (reads, writes int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, n := range s.writes {
		writes += n
	}
	return s.reads, writes
}

// WritesByToken splits the count of writes by token id.
func (s *Server) WritesByToken() map[string]int {
	s.mu.Lock()
	defer s.mu.Unlock()
	return maps.Clone(s.writes)
}
