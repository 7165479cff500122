package proxmox

import (
	"crypto/sha256"
	"fmt"
	"net"
	"path"
	"slices"
	"strconv"
	"strings"

	"github.com/kubectl-pools/kubectl-pools/pkg/api"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/cluster"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/provider/findings"
)

// maxNICs is how many a VM can have.
const maxNICs = 32

// A nic is a wanted network card.
type nic struct {
	// slot is its option in the VM's config, such as "net1".
	slot string
	// bridge is a Linux bridge or a VNet, which a VM names alike.
	bridge string
	vlan   int
	// bridgeKey and vlanKey are where cluster.yaml sets the two.
	bridgeKey, vlanKey string
	vnet, managed      bool
}

func nicSlot(index int) string { return "net" + strconv.Itoa(index) }

func clusterNIC(network api.ProxmoxNetwork) nic {
	n := nic{slot: firstNIC, bridge: network.Bridge, bridgeKey: "proxmox.network.bridge", vlanKey: "network.vlan"}
	switch {
	case network.SDN != nil:
		n.bridge, n.bridgeKey, n.vnet, n.managed = network.SDN.Name, "proxmox.network.sdn.name", true, true
	case network.VNet != "":
		n.bridge, n.bridgeKey, n.vnet = network.VNet, "proxmox.network.vnet", true
	}
	return n
}

func furtherNICs(pool *api.Pool) []nic {
	var nics []nic
	for i, network := range pool.Networks {
		key := fmt.Sprintf("networks[%d]", i)
		n := nic{slot: nicSlot(i + 1), bridge: network.Bridge, vlan: network.VLAN, bridgeKey: key + ".bridge", vlanKey: key + ".vlan"}
		if network.VNet != "" {
			n.bridge, n.bridgeKey, n.vnet = network.VNet, key+".vnet", true
		}
		nics = append(nics, n)
	}
	return nics
}

func (p *Provider) nics(pool *api.Pool) []nic {
	first := clusterNIC(p.settings.Network)
	first.vlan = p.network.VLAN
	return append([]nic{first}, furtherNICs(pool)...)
}

// macAddress is the same for a machine and its replacement, so that DHCP reservations hold.
func macAddress(identity, name string) string {
	sum := sha256.Sum256([]byte(identity + "/" + name))
	sum[0] = 0x02 // locally administered, unicast
	return strings.ToUpper(net.HardwareAddr(sum[:6]).String())
}

func slotMAC(identity, name, slot string) string {
	if slot != firstNIC {
		name += "/" + slot
	}
	return macAddress(identity, name)
}

// hasOurNIC tells a NIC that we made from one that an admin added.
func (v *vm) hasOurNIC(slot string) bool {
	return strings.Contains(strings.ToUpper(v.next[slot]), slotMAC(v.Identity, v.Name(), slot))
}

// withNICs adds the machine's NICs to the options of a new VM. They get no mtu, whose values mean different
// things on Proxmox 8 and 9: the guest sets its own. They all get firewall=1, which does nothing until the
// VM's firewall is on, because setting it later interrupts the link.
func (p *Provider) withNICs(m cluster.Resolved, options params) params {
	for _, n := range p.nics(m.Pool) {
		option := fmt.Sprintf("virtio=%s,bridge=%s,firewall=1", slotMAC(m.Mark.Identity, m.Name, n.slot), n.bridge)
		if n.vlan != 0 {
			option += ",tag=" + strconv.Itoa(n.vlan)
		}
		options[n.slot] = option
	}
	return options
}

// macSummary shows the addresses that a DHCP server will see.
func macSummary(spec cluster.Spec) (summary string) {
	if spec.Mark.Identity == "" {
		return ""
	}
	if !spec.Mark.Address.IsValid() {
		summary = ", MAC " + slotMAC(spec.Mark.Identity, spec.Name, firstNIC)
	}
	for i, network := range spec.Pool.Networks {
		if slot := nicSlot(i + 1); !network.Addresses.IsValid() {
			summary += fmt.Sprintf(", MAC %s on %s", slotMAC(spec.Mark.Identity, spec.Name, slot), slot)
		}
	}
	return summary
}

func (p *Provider) networkChanges(v *vm, pool *api.Pool) []cluster.Change {
	var changes findings.Changes
	nics := p.nics(pool)
	for _, n := range nics {
		have := parseProperties(v.next[n.slot], "model")
		changes.Replace(n.bridgeKey, have["bridge"], n.bridge)
		changes.Replace(n.vlanKey, have["tag"], findings.Number(n.vlan))
	}
	for i := len(nics); i < maxNICs; i++ {
		if slot := nicSlot(i); v.next[slot] != "" && v.hasOurNIC(slot) {
			changes.Replace(fmt.Sprintf("networks[%d]", i-1), parseProperties(v.next[slot], "model")["bridge"], "")
		}
	}
	return append(changes, p.firewallChanges(v, pool)...)
}

// nicObstacles says why the pool's NICs cannot be plugged in on a host.
func (p *Provider) nicObstacles(name string, h *host, pool *api.Pool) []obstacle {
	var obstacles []obstacle
	if sdn := p.settings.Network.SDN; sdn != nil && !inZone(sdn, name) {
		obstacles = append(obstacles, obstacle{name + " is outside SDN zone " + sdn.Name, "add the host to proxmox.network.sdn.nodes"})
	}
	for _, n := range p.nics(pool) {
		switch {
		case n.vlan != 0 && slices.Contains(h.untagged, n.bridge):
			obstacles = append(obstacles, obstacle{
				fmt.Sprintf("VNet %s on %s is not VLAN aware", n.bridge, name),
				fmt.Sprintf("remove %s, or run `pvesh set /cluster/sdn/vnets/%s --vlanaware 1` and `pvesh set /cluster/sdn`", n.vlanKey, n.bridge),
			})
		case n.managed || slices.Contains(h.bridges, n.bridge):
		case n.vnet:
			obstacles = append(obstacles, obstacle{
				fmt.Sprintf("%s has no VNet %s (it has %s)", name, n.bridge, listOf(h.bridges)),
				fmt.Sprintf("correct %s, add the host to the VNet's zone and run `pvesh set /cluster/sdn`, or grant the token SDN.Use on that zone", n.bridgeKey),
			})
		default:
			obstacles = append(obstacles, obstacle{
				fmt.Sprintf("%s has no bridge %s (it has %s)", name, n.bridge, listOf(h.bridges)),
				fmt.Sprintf("correct %s, or grant the token SDN.Use on /sdn/zones/localnetwork/%s", n.bridgeKey, n.bridge),
			})
		}
	}
	return obstacles
}

func inZone(sdn *api.SDN, host string) bool {
	return len(sdn.Nodes) == 0 || slices.Contains(sdn.Nodes, host)
}

// allNICs returns those that the pools' machines have between them.
func (p *Provider) allNICs(pools []*api.Pool) []nic {
	nics := p.nics(&api.Pool{})
	for _, pool := range pools {
		nics = append(nics, furtherNICs(pool)...)
	}
	return nics
}

// pathOf returns where a token needs the right to plug a NIC in, or "" if it has that in a zone which it cannot see.
func (p *Provider) pathOf(n nic) string {
	zone := any("localnetwork")
	if n.managed {
		return "/sdn/zones/" + n.bridge
	} else if n.vnet {
		zone, _ = p.zones.Load(n.bridge)
	}
	switch zone {
	case nil:
		return "/sdn/zones" // cluster.yaml does not name the VNet's zone
	case "":
		return ""
	}
	return path.Join("/sdn/zones", fmt.Sprint(zone), n.bridge, findings.Number(n.vlan))
}

// addNetworkGrants adds what the cluster's token needs for the SDN and the firewall.
func (p *Provider) addNetworkGrants(g grants) {
	if len(p.security) > 0 {
		g.add("/", "Sys.Audit") // whether the datacenter's firewall is on
	}
	if p.settings.Network.SDN == nil {
		return
	}
	g.add("/", "Sys.Audit")   // the hosts' addresses, for the controller
	g.add("/vms", "VM.Audit") // whether someone else is plugged into a VNet that is to go
	// Applying is cluster-wide, and so is the search for other people's staged edits. An ACL entry hides the
	// inherited ones, so each path below repeats these.
	g.add("/sdn")
	for path := range g {
		if strings.HasPrefix(path, "/sdn") && !strings.HasPrefix(path, "/sdn/zones/localnetwork/") {
			g.add(path, "SDN.Allocate", "SDN.Audit")
		}
	}
}
