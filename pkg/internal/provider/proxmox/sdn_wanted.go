package proxmox

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/kubectl-pools/kubectl-pools/pkg/internal/provider/findings"
)

// The VNet's alias and the MAC address of the zone's gateway say whose they are, from the call that creates
// them on. Both formats are permanent.
const aliasPrefix = "kubectl pools cluster "

func (s *sdnState) alias() string { return aliasPrefix + s.owner.Cluster + " " + s.owner.Identity }

func (s *sdnState) gatewayMAC(zone string) string { return macAddress(s.owner.Identity, "zone/"+zone) }

func (s *sdnState) owns(o *sdnObject) bool {
	switch o.kind {
	case kindVNet:
		alias := o.value("alias")
		return strings.HasPrefix(alias, aliasPrefix) && strings.HasSuffix(alias, " "+s.owner.Identity)
	case kindSubnet:
		return s.owns(s.find(kindVNet, o.vnet))
	case kindZone:
		vnet := s.find(kindVNet, o.id)
		return o.value("mac") == s.gatewayMAC(o.id) || vnet != nil && vnet.value("zone") == o.id && s.owns(vnet)
	}
	return false
}

// wanted returns the controller, zone, VNet and subnet. Their staged values are all the keys that we
// manage, with "" for one that is to be unset.
func (s *sdnState) wanted() []*sdnObject {
	sdn, cidr := s.settings.Network.SDN, s.network.CIDR.Masked()
	exits := s.hosts
	for _, named := range [][]string{s.settings.Nodes, sdn.Nodes, sdn.ExitNodes} {
		if len(named) > 0 {
			exits = named
		}
	}
	return []*sdnObject{
		{kind: kindController, id: sdn.Controller, staged: config{
			"type": "evpn", "asn": strconv.FormatInt(sdn.ASN, 10), "peers": sortedList(s.peers),
		}},
		{kind: kindZone, id: sdn.Name, staged: config{
			"type": "evpn", "controller": sdn.Controller, "vrf-vxlan": strconv.Itoa(sdn.VRFTag), "mac": s.gatewayMAC(sdn.Name),
			"nodes": sortedList(sdn.Nodes), "mtu": findings.Number(sdn.MTU),
			"exitnodes": sortedList(exits), "exitnodes-primary": cmp.Or(sdn.PrimaryExitNode, exits[0]),
			// With ARP suppressed, the hosts would go on answering for the VIP's last holder.
			"advertise-subnets": "1", "disable-arp-nd-suppression": "1",
		}},
		{kind: kindVNet, id: sdn.Name, staged: config{"zone": sdn.Name, "tag": strconv.Itoa(sdn.Tag), "alias": s.alias()}},
		{kind: kindSubnet, id: fmt.Sprintf("%s-%s-%d", sdn.Name, cidr.Addr(), cidr.Bits()), vnet: sdn.Name, staged: config{
			"type": "subnet", "gateway": cmp.Or(s.network.Gateway, cidr.Addr().Next()).String(), "snat": "1",
		}},
	}
}

// fixedKeys are the settings that running nodes depend on, by the key in Proxmox.
var fixedKeys = map[string]string{
	"vrf-vxlan": "proxmox.network.sdn.vrf_tag", "tag": "proxmox.network.sdn.tag", "gateway": "network.gateway",
}

func cutsOff(change string) string {
	return change + " would cut off the running nodes\nhint: put the old value back; it can change once the cluster is destroyed"
}

// conflicts returns the reasons why the wanted network cannot exist beside what is there.
func (s *sdnState) conflicts() []string {
	var reasons []string
	refuse := func(format string, args ...any) { reasons = append(reasons, fmt.Sprintf(format, args...)) }
	sdn := s.settings.Network.SDN
	for _, name := range slices.Compact(slices.Sorted(slices.Values(slices.Concat(sdn.Nodes, sdn.ExitNodes, []string{sdn.PrimaryExitNode})))) {
		if name != "" && !slices.Contains(s.hosts, name) {
			refuse("proxmox.network.sdn: Proxmox has no host %s\nhint: its hosts are %s", name, listOf(s.hosts))
		}
	}
	for _, name := range s.occupied {
		if !inZone(sdn, name) {
			refuse("proxmox.network.sdn.nodes: host %s has machines of the cluster, but would be outside the zone\n"+
				"hint: add the host, or migrate its VMs in Proxmox first", name)
		}
	}
	controller := s.find(kindController, sdn.Controller)
	for _, o := range s.objects {
		switch {
		case s.owns(o), o.kind == kindSubnet:
		case o == controller && o.value("type") != "evpn":
			refuse("proxmox.network.sdn.controller: %s is of type %s and not evpn\nhint: name another", o.id, o.value("type"))
		case o.kind == kindController:
			if controller == nil && o.value("type") == "evpn" {
				refuse("proxmox.network.sdn.controller: Proxmox allows one EVPN controller, and has %s\nhint: set controller to %[1]s", o.id)
			}
		case o.id == sdn.Name:
			refuse("proxmox.network.sdn.name: %s exists and is not this cluster's\nhint: choose another name, or use an existing VNet with proxmox.network.vnet", o)
		default:
			for _, id := range s.vxlanIDs(o) {
				if id == strconv.Itoa(sdn.VRFTag) || id == strconv.Itoa(sdn.Tag) {
					refuse("proxmox.network.sdn: VXLAN id %s is in use by %s\nhint: set vrf_tag and tag to ids that are free", id, o)
				}
			}
		}
	}
	return reasons
}

// vxlanIDs returns the ids that a zone or VNet has or is about to have. In other kinds of zone a tag is a VLAN.
func (s *sdnState) vxlanIDs(o *sdnObject) []string {
	key := "vrf-vxlan"
	if o.kind == kindVNet {
		if zone := s.find(kindZone, o.value("zone")); zone == nil || zone.value("type") != "evpn" && zone.value("type") != "vxlan" {
			return nil
		}
		key = "tag"
	}
	return slices.Compact([]string{o.applied[key], o.staged[key]})
}
