package pve

import (
	"cmp"
	"net/netip"
	"path"
	"slices"
	"strconv"
	"strings"
)

const (
	dhcpBridge, staticBridge = "vmbr0", "vmbr1"
	// bridgeMTU is also that of the network under the overlays, whose headers take vxlanHeader.
	bridgeMTU, vxlanHeader = 9000, 50
	// firstLeaseBlock is the third byte of the first DHCP address. All below it is free for static use.
	firstLeaseBlock = 100
)

// bridgePath is where the permissions of a bridge or a vnet are.
func (s *Server) bridgePath(name string) string {
	return "/sdn/zones/" + cmp.Or(s.sdn.staged.get("vnet", name)["zone"], s.sdn.applied.get("vnet", name)["zone"], "localnetwork") + "/" + name
}

func (s *Server) seesBridge(c *call, name string, anyOf ...string) bool {
	return s.can(c, s.bridgePath(name), anyOf...)
}

// listsBridge also counts a right to one of its VLANs.
func (s *Server) listsBridge(c *call, name string) bool {
	for key := range s.accounts.acl {
		if path.Dir(key.path) == s.bridgePath(name) && s.can(c, key.path, "SDN.Audit", "SDN.Use") {
			return true
		}
	}
	return s.seesBridge(c, name, "SDN.Audit", "SDN.Use")
}

func (s *Server) networkRoutes() []route {
	kinds := enum("bridge bond eth alias vlan fabric OVSBridge OVSBond OVSPort OVSIntPort vnet any_bridge any_local_bridge include_sdn")
	return []route{
		{pattern: "GET /nodes/{node}/network", params: params{"type": kinds}, handle: s.listNetwork},
	}
}

func (s *Server) listNetwork(c *call) (any, error) {
	kind := c.params["type"]
	all := kind == "" || kind == "include_sdn"
	var rows []object
	for i, name := range []string{dhcpBridge, staticBridge} {
		port := "eno" + strconv.Itoa(i+1)
		if all || kind == "eth" {
			rows = append(rows, object{"iface": port, "type": "eth", "method": "manual", "active": 1, "exists": 1, "families": []string{"inet"}})
		}
		row := object{
			"iface": name, "type": "bridge", "method": "manual", "active": 1, "autostart": 1, "families": []string{"inet"},
			"bridge_ports": port, "bridge_stp": "off", "bridge_fd": "0", "bridge_vlan_aware": 1, "mtu": strconv.Itoa(bridgeMTU),
		}
		if bits := s.opts.Net.Bits(); name == dhcpBridge {
			row["method"], row["address"], row["netmask"], row["cidr"] = "static", c.host.address, strconv.Itoa(bits), netip.PrefixFrom(c.host.address, bits)
		}
		if (all || strings.HasSuffix(kind, "bridge")) && s.listsBridge(c, name) {
			rows = append(rows, row)
		}
	}
	for _, name := range s.sdn.applied.ids("vnet") {
		zone, vnet := s.sdn.applied.zoneOn(c.host, name), s.sdn.applied.get("vnet", name)
		if zone != nil && slices.Contains([]string{"any_bridge", "vnet", "include_sdn"}, kind) && s.listsBridge(c, name) {
			row := object{"iface": name, "type": "vnet", "active": "1", "ipam": bit(zone["ipam"] != ""), "vlanaware": bit(vnet["vlanaware"] == "1"), "comments": nil}
			if vnet["alias"] != "" {
				row["comments"] = vnet["alias"]
			}
			rows = append(rows, row)
		}
	}
	return shuffled(rows), nil
}

// plug checks a NIC against the bridges that the host has now.
func (h *host) plug(key, value string) error {
	nic := nicFormat.read(value)
	name, most := nic["bridge"], bridgeMTU
	if name != "" && name != dhcpBridge && name != staticBridge {
		zone := h.sdn.zoneOn(h, name)
		if zone == nil {
			return die("bridge '%s' does not exist", name)
		}
		if nic["tag"] != "" && h.sdn.get("vnet", name)["vlanaware"] != "1" {
			return die("vm vlans are not allowed on vnet %s", name)
		}
		own, _ := strconv.Atoi(zone["mtu"])
		most = cmp.Or(own, bridgeMTU-vxlanHeader*bit(isOverlay(zone)))
	}
	if mtu, _ := strconv.Atoi(nic["mtu"]); mtu > most {
		return die("netdev %s: MTU '%d' is bigger than the bridge MTU '%d'", key, mtu, most)
	}
	return nil
}

// lease is the DHCP server of vmbr0 and office0. A MAC keeps its address for good; when none is left the result is invalid.
func (s *Server) lease(mac string) netip.Prefix {
	n := len(s.leases)
	if _, known := s.leases[mac]; !known && firstLeaseBlock+n/254 <= 255 {
		address := s.opts.Net.Addr().As4()
		address[2], address[3] = byte(firstLeaseBlock+n/254), byte(1+n%254)
		s.leases[mac] = netip.PrefixFrom(netip.AddrFrom4(address), s.opts.Net.Bits())
	}
	return s.leases[mac]
}
