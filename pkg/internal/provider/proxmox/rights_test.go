package proxmox

import (
	"fmt"
	"maps"
	"net/netip"
	"slices"
	"strings"
	"testing"

	"github.com/kubectl-pools/kubectl-pools/pkg/api"
	"github.com/kubectl-pools/kubectl-pools/state"
)

// The commands that init prints must grant just what the check asks of the starter's configuration.
func TestInitPrintsTheTable(t *testing.T) {
	c := &api.Cluster{
		Proxmox:      &api.Proxmox{Storage: "local-lvm", ISOStorage: "kubectl-pools", ResourcePool: "kubectl-pools", Network: api.ProxmoxNetwork{Bridge: "vmbr0"}},
		ControlPlane: &api.Pool{Name: api.ControlPlanePool},
	}
	needed := New(c, "", testOwner, nil).grantsFor("", c.Pools(), 9)
	roles := map[string]string{
		"/pool/kubectl-pools": "PoolsVM", "/nodes": "PoolsHosts", "/storage/kubectl-pools": "PoolsImages", "/storage/local-lvm": "PoolsDisks",
		"/sdn/zones/localnetwork/vmbr0": "PoolsBridge",
	}
	var adds, acls string
	for _, path := range slices.Sorted(maps.Keys(needed)) {
		role := roles[path]
		privileges := slices.DeleteFunc(needed[path], func(privilege string) bool { return privilege == agentPrivilege(9) })
		adds += fmt.Sprintf("  pveum role add %s --privs %s\n", role, strings.Join(privileges, ","))
		if role == "PoolsVM" {
			role += ",PoolsAgent"
		}
		acls += fmt.Sprintf("  pveum acl modify %s --users kubectl-pools@pve --roles %s\n", path, role)
	}
	want := "  pveum pool add kubectl-pools\n" + adds +
		fmt.Sprintf("  pveum role add PoolsAgent --privs %s || pveum role add PoolsAgent --privs %s\n", agentPrivilege(9), agentPrivilege(8)) +
		"  pveum user add kubectl-pools@pve\n" + acls + "  pveum user token add kubectl-pools@pve pools --privsep 0\n"
	var got string
	for line := range strings.Lines(state.NextSteps("proxmox")) {
		if strings.HasPrefix(line, "  pveum ") {
			got += line
		}
	}
	if got != want {
		t.Errorf("state/proxmox/next-steps.txt has\n%s\nwant\n%s", got, want)
	}
}

func TestShortfalls(t *testing.T) {
	a := &account{tokenID: "o'neil@pve!x", held: map[string]map[string]scalar{
		"/vms":              {"VM.Audit": "0", "VM.Allocate": "1"},
		"/storage/lvm":      {"Datastore.Audit": "0"},
		"/mapping/pci/a100": {"Mapping.Use": "1"},
	}}
	got := a.shortfalls(grants{"/vms": {"VM.Allocate", "VM.Audit"}, "/storage/lvm": {"Datastore.Audit"}, "/mapping/pci/a100": {"Mapping.Audit"}})
	if len(got) != 1 || !strings.Contains(got[0], "lacks VM.Audit on /vms\n") ||
		!strings.Contains(got[0], "--privs VM.Allocate,VM.Audit;") || !strings.Contains(got[0], `--tokens 'o'\''neil@pve!x'`) {
		t.Errorf("the shortfalls are %q", got)
	}
}

func TestGrants(t *testing.T) {
	static := api.AddressRange{First: netip.MustParseAddr("192.0.2.10"), Last: netip.MustParseAddr("192.0.2.19")}
	c := &api.Cluster{
		Proxmox:      &api.Proxmox{Network: api.ProxmoxNetwork{Bridge: "vmbr0"}},
		Network:      api.Network{VLAN: 7},
		ControlPlane: &api.Pool{Addresses: static, Networks: []api.PoolNetwork{{VNet: "known", VLAN: 8}, {VNet: "usable"}, {VNet: "unseen"}}},
	}
	p := New(c, "", testOwner, nil)
	p.zones.Store("known", "office")
	p.zones.Store("usable", "")
	needed := p.grantsFor("", c.Pools(), 8)
	if slices.Contains(needed["/vms"], "VM.Monitor") {
		t.Error("the agent is asked for although all addresses are static")
	}
	paths := slices.DeleteFunc(slices.Sorted(maps.Keys(needed)), func(path string) bool { return !strings.HasPrefix(path, "/sdn") })
	if want := []string{"/sdn/zones", "/sdn/zones/localnetwork/vmbr0/7", "/sdn/zones/office/known/8"}; !slices.Equal(paths, want) {
		t.Errorf("rights are asked for on %q; want %q", paths, want)
	}
}
