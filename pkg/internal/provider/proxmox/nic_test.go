package proxmox

import (
	"fmt"
	"net/netip"
	"strings"
	"testing"

	"github.com/kubectl-pools/kubectl-pools/pkg/api"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/cluster"
)

func TestNetworkChanges(t *testing.T) {
	const plain = "virtio=" + permanentMAC + ",bridge=vmbr0"
	second := "virtio=" + slotMAC(testOwner.Identity, "prod-gpu-03", "net1") + ",bridge=vmbr1,tag=7"
	for _, tt := range []struct {
		name     string
		have     config
		networks []api.PoolNetwork
		want     string
	}{
		{"as wanted", config{"net0": plain, "net1": second}, []api.PoolNetwork{{Bridge: "vmbr1", VLAN: 7, MTU: 9000}}, ""},
		{"another VLAN", config{"net0": plain + ",tag=5"}, nil, "network.vlan 5 -> none"},
		{"a network added", config{"net0": plain}, []api.PoolNetwork{{VNet: "ceph"}}, "networks[0].vnet none -> ceph"},
		{"a network removed", config{"net0": plain, "net1": second}, nil, "networks[0] vmbr1 -> none"},
		{"an admin's NIC", config{"net0": plain, "net1": "virtio=BC:24:11:00:00:01,bridge=vmbr1"}, nil, ""},
	} {
		var texts []string
		for _, change := range New(&newScene().cluster, "", testOwner, nil).networkChanges(&vm{stamp: testStamp, next: tt.have}, &api.Pool{Networks: tt.networks}) {
			texts = append(texts, change.Text)
			if change.Cost != cluster.Replacement {
				t.Errorf("%s: %s costs no replacement", tt.name, change.Text)
			}
		}
		if got := strings.Join(texts, "; "); got != tt.want {
			t.Errorf("%s: the changes are %q; want %q", tt.name, got, tt.want)
		}
	}
}

func TestOnlyDHCPShowsAMAC(t *testing.T) {
	address := netip.MustParseAddr("192.0.2.9")
	spec := cluster.Spec{Name: "prod-gpu-03", Mark: testStamp.Mark, Pool: &api.Pool{}}
	if got := macSummary(spec); got != ", MAC "+permanentMAC {
		t.Errorf("with DHCP the summary is %q", got)
	}
	spec.Mark.Address, spec.Pool.Networks = address, []api.PoolNetwork{{Addresses: api.AddressRange{First: address, Last: address}}, {}}
	if got, want := macSummary(spec), fmt.Sprintf(", MAC %s on net2", slotMAC(testOwner.Identity, spec.Name, "net2")); got != want {
		t.Errorf("the summary is %q; want %q", got, want)
	}
}

func TestNICObstacles(t *testing.T) {
	p := &Provider{settings: api.Proxmox{Network: api.ProxmoxNetwork{SDN: &api.SDN{Name: "prod", Nodes: []string{"pve1"}}}}}
	h, pool := &host{bridges: []string{"vmbr0"}}, &api.Pool{Networks: []api.PoolNetwork{{Bridge: "vmbr0"}}}
	if got := p.nicObstacles("pve1", h, pool); len(got) > 0 {
		t.Errorf("a VNet that is yet to be made is in the way: %v", got)
	}
	pool.Networks = []api.PoolNetwork{{VNet: "ceph"}}
	if got := fmt.Sprint(p.nicObstacles("pve2", h, pool)); !strings.Contains(got, "pve2 is outside SDN zone prod") || !strings.Contains(got, "pve2 has no VNet ceph") {
		t.Errorf("the obstacles are %s", got)
	}
}
