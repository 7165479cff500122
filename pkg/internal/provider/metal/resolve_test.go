package metal

import (
	"net/netip"
	"slices"
	"strings"
	"testing"

	"github.com/kubectl-pools/kubectl-pools/pkg/api"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/cluster"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/talos"
)

var owner = cluster.Owner{Cluster: "prod", Identity: "0123456789abcdef"}

// A scene has the machines a and b in pool gpu. A test changes b, and what its address shows.
type scene struct {
	*api.Machine
	shows *talos.Probe
	known []cluster.Ref
}

func (s *scene) install(name, pool string) {
	s.shows.Presence, s.shows.SystemDisk, s.shows.InstallDisk = talos.Configured, "/dev/sda", "/dev/sda"
	s.shows.Name, s.shows.Mark = name, cluster.Mark{Owner: owner, Pool: pool}
}

func (s *scene) reset(disk string) {
	s.shows.SystemDisk, s.shows.Installed, s.shows.Boots = disk, true, true
}

func (s *scene) know() {
	s.known = []cluster.Ref{{Name: "b", UUID: "b-uuid", ProviderID: "metal://192.0.2.12"}}
}

func resolveScene(change func(*scene)) (cluster.Inventory, cluster.Resolved, []cluster.Refusal) {
	pool, seen := &api.Pool{Name: "gpu"}, survey{}
	for i, name := range []string{"a", "b"} {
		m := api.Machine{Name: name, Address: netip.AddrFrom4([4]byte{192, 0, 2, byte(11 + i)}), InstallDisk: "/dev/sda"}
		pool.Machines = append(pool.Machines, m)
		seen[m.Name] = probes{{
			Address: m.Address, Presence: talos.Maintenance, UUID: m.Name + "-uuid", Version: "v1.12.6", Links: []string{"lo", "eno1"}, NICs: []talos.NIC{{Name: "eno1"}},
			Disks: []talos.Disk{{Path: "/dev/sda", Model: "SSD", Bytes: 240e9, Symlinks: []string{"/dev/disk/by-id/ssd"}}, {Path: "/dev/sdb", Bytes: 2e12}},
		}}
	}
	s := &scene{Machine: &pool.Machines[1], shows: &seen["b"][0]}
	change(s)
	p := New(&api.Cluster{ControlPlane: &api.Pool{}, Workers: api.Workers{pool}}, owner, nil)
	have := p.inventory(p.subjects(s.known), seen)
	var want []cluster.Spec
	for i, m := range pool.Machines {
		want = append(want, cluster.Spec{Name: m.Name, Pool: pool, Listed: &pool.Machines[i], Mark: cluster.Mark{Owner: owner, Pool: "gpu"}, Image: cluster.Image{Version: "v1.12.6"}})
		if at := slices.IndexFunc(have.Machines, func(got cluster.Machine) bool { return got.Name == m.Name && got.Mark.Pool == "gpu" }); at >= 0 {
			want[i].Existing = &have.Machines[at]
		}
	}
	resolved, refusals := p.Resolve(want, have)
	return have, resolved[1], refusals
}

func TestRefusals(t *testing.T) {
	for name, tt := range map[string]struct {
		change func(*scene)
		want   string
	}{
		"a disk by id":     {func(s *scene) { s.InstallDisk = "/dev/disk/by-id/ssd" }, ""},
		"no such disk":     {func(s *scene) { s.InstallDisk = "/dev/vda" }, "/dev/sda (240 GB, SSD), /dev/sdb (2000 GB)"},
		"no such link":     {func(s *scene) { s.Interfaces = []api.Interface{{Name: "eth0", DHCP: true}} }, "no interface eth0; name one that it has: eno1"},
		"too much to hold": {func(s *scene) { s.SystemDiskSize, s.UserDisks = 200, []api.UserDisk{{Size: 50}} }, "take 250 GiB"},
		"one machine":      {func(s *scene) { s.shows.UUID = "a-uuid" }, "as a does"},
		"no UUID":          {func(s *scene) { s.shows.UUID = noUUID }, "no SMBIOS UUID"},
		"a UUID of ones":   {func(s *scene) { s.shows.UUID = unsetUUID }, "no SMBIOS UUID"},
		"a UUID from META": {func(s *scene) { s.shows.UUIDOverride = true }, "META key 0x0f"},
		"a reset machine":  {func(s *scene) { s.reset("/dev/sda") }, ""},
		"half an install":  {func(s *scene) { s.shows.SystemDisk = "/dev/sda" }, "talosctl wipe disk sda"},
		"a wiped install":  {func(s *scene) { s.shows.Installed = true }, "reboot it"},
		"silent":           {func(s *scene) { *s.shows = talos.Probe{Address: s.Address} }, "no answer at 192.0.2.12"},
		"an old ISO":       {func(s *scene) { s.shows.Version = "v1.11.5" }, "older than v1.12"},
		"a newer ISO":      {func(s *scene) { s.shows.Version = "v1.13.9" }, ""},
		"a newer install":  {func(s *scene) { s.reset("/dev/sda"); s.shows.Version = "v1.13.9" }, "newer than v1.12.6"},
		"Talos elsewhere":  {func(s *scene) { s.reset("/dev/sdb") }, "Talos is installed on /dev/sdb"},
		"another name":     {func(s *scene) { s.install("c", "gpu") }, "is c of this cluster"},
		"another pool":     {func(s *scene) { s.install("b", "cpu") }, "b is in pool cpu"},
		"another identity": {func(s *scene) { s.install("b", "gpu"); s.shows.Mark.Identity = "other" }, "belongs to another cluster"},
		"a changed disk":   {func(s *scene) { s.install("b", "gpu"); s.InstallDisk = "/dev/sdb" }, "take it off the list"},
		"a respelt disk":   {func(s *scene) { s.install("b", "gpu"); s.InstallDisk = "/dev/disk/by-id/ssd" }, ""},
		"swapped letters":  {func(s *scene) { s.install("b", "gpu"); s.shows.SystemDisk = "/dev/sdb" }, ""},
	} {
		t.Run(name, func(t *testing.T) {
			_, _, refusals := resolveScene(tt.change)
			if tt.want == "" && len(refusals) > 0 || tt.want != "" && (len(refusals) != 1 || !strings.Contains(refusals[0].Reason, tt.want)) {
				t.Errorf("refusals are %v; want %q", refusals, tt.want)
			}
		})
	}
}

func TestOnlyAKnownMachineItselfShowsThatItIsGone(t *testing.T) {
	for name, change := range map[string]func(*scene){
		"silent":          func(s *scene) { *s.shows = talos.Probe{} },
		"another cluster": func(s *scene) { *s.shows = talos.Probe{Presence: talos.Foreign} },
		"another UUID":    func(s *scene) { s.shows.UUID = "c-uuid" },
	} {
		have, r, _ := resolveScene(func(s *scene) { s.know(); change(s) })
		if len(have.Machines) != 1 || have.Machines[0].Power != cluster.PowerUnknown || !slices.Equal(have.Unheard, []string{"b"}) || r.Erases {
			t.Errorf("%s: machines are %+v, and %q unheard", name, have.Machines, have.Unheard)
		}
	}
	if have, r, _ := resolveScene((*scene).know); len(have.Machines)+len(have.Unheard) > 0 || !r.Erases {
		t.Errorf("after a reset there is still %+v", have)
	}
}

func TestANewAddressTakesAReplacement(t *testing.T) {
	_, r, _ := resolveScene(func(s *scene) {
		s.install("b", "gpu")
		s.Interfaces = []api.Interface{{Name: "eno1", Addresses: []api.LinkAddress{{Prefix: netip.MustParsePrefix("192.0.2.50/24")}}}}
	})
	if want := (cluster.Change{Text: "address 192.0.2.12 -> 192.0.2.50", Cost: cluster.Replacement}); !slices.Equal(r.Changes, []cluster.Change{want}) {
		t.Errorf("changes are %+v", r.Changes)
	}
}
