package config

import (
	"cmp"
	"crypto/sha256"
	"math"
	"math/big"
	"regexp"
	"slices"

	"github.com/kubectl-pools/kubectl-pools/pkg/api"
)

const vxlanOverhead = 50

const (
	highestVXLAN = 1<<24 - 1
	// On a managed SDN, node NN is NN past the start of its pool's block, which is an offset in network.cidr.
	controlPlaneBlock = 10
	blockSize         = 50
)

var (
	sdnName        = regexp.MustCompile(`^[A-Za-z][A-Za-z0-9]{1,7}$`)
	controllerName = regexp.MustCompile(`^[A-Za-z][\w-]*[A-Za-z0-9]$`)
)

func checkSDN(r *report, c *api.Cluster, sdn, top *place) {
	const remedy = "2 to 8 letters and digits, a letter first"
	s := c.Proxmox.Network.SDN
	if at := sdn.at("name"); !at.present {
		s.Name = c.Name
		if top.at("name").usable() && !sdnName.MatchString(s.Name) {
			r.fail(at, "the cluster's name, %s, cannot name a zone and a VNet; set this key to %s", quote(s.Name), remedy)
		}
	} else if !sdnName.MatchString(s.Name) {
		r.fail(at, "%s cannot name a zone and a VNet; use %s", quote(s.Name), remedy)
	}
	s.Zone = oneOf(r, sdn.at("zone"), cmp.Or(s.Zone, "evpn"), "evpn")
	s.Controller = cmp.Or(s.Controller, "evpnctl")
	if !controllerName.MatchString(s.Controller) {
		r.fail(sdn.at("controller"), "%s cannot name a controller; use a letter, then letters, digits and inner - _", quote(s.Controller))
	}
	if at := sdn.at("asn"); !at.present {
		s.ASN = 65000
	} else if s.ASN < 0 || s.ASN > math.MaxUint32 {
		r.fail(at, "%d is out of range; use 0 to %d", s.ASN, uint32(math.MaxUint32))
	}
	checkSDNTags(r, s, c.Name, sdn)

	r.within(sdn.at("mtu"), s.MTU, smallestMTU, largestMTU)
	if at, nodes := sdn.at("mtu"), cmp.Or(c.Network.MTU, standardMTU); at.usable() && s.MTU < nodes {
		r.fail(at, "%d is below the nodes' MTU of %d; raise it, or set network.mtu to %d", s.MTU, nodes, s.MTU)
	}
	if s.MTU == 0 && c.Network.MTU == 0 {
		// The zone then leaves room for VXLAN, and Proxmox 8 does not tell the guest.
		c.Network.MTU = standardMTU - vxlanOverhead
	}
	checkSDNHosts(r, c.Proxmox, sdn, top.at("proxmox", "nodes"))
}

func checkSDNTags(r *report, s *api.SDN, cluster string, sdn *place) {
	vrf, tag := sdn.at("vrf_tag"), sdn.at("tag")
	if !vrf.present {
		// Even, so that no cluster's tag is another's vrf_tag.
		sum := sha256.Sum256([]byte(cluster))
		hash := new(big.Int).SetBytes(sum[:])
		s.VRFTag = 10000 + 2*int(hash.Mod(hash, big.NewInt(8_000_000)).Int64())
	}
	r.within(vrf, s.VRFTag, 1, highestVXLAN)
	r.within(tag, s.Tag, 1, highestVXLAN)
	if !tag.present {
		s.Tag = s.VRFTag + 1
	}
	if !vrf.spoiled() && (s.Tag == s.VRFTag || s.Tag > highestVXLAN) {
		r.fail(tag, "it cannot be %d; set it to a number from 1 to %d other than vrf_tag", s.Tag, highestVXLAN)
	}
}

func checkSDNHosts(r *report, p *api.Proxmox, sdn, proxmoxNodes *place) {
	s := p.Network.SDN
	checkHosts(r, s.Nodes, sdn.at("nodes"))
	checkHosts(r, s.ExitNodes, sdn.at("exit_nodes"))
	inZone := func(hosts []string, list *place) {
		for i, host := range hosts {
			if len(s.Nodes) > 0 && !slices.Contains(s.Nodes, host) {
				r.fail(list.item(i), "%s is not in sdn.nodes; add it on line %d", quote(host), sdn.at("nodes").position.line)
			}
		}
	}
	inZone(p.Nodes, proxmoxNodes)
	inZone(s.ExitNodes, sdn.at("exit_nodes"))

	primary := sdn.at("primary_exit_node")
	checkProxmoxName(r, s.PrimaryExitNode, primary)
	for _, exits := range [][]string{s.ExitNodes, s.Nodes, p.Nodes} {
		if len(exits) > 0 {
			if primary.usable() && !slices.Contains(exits, s.PrimaryExitNode) {
				r.fail(primary, "%s is not an exit node; list it in exit_nodes", quote(s.PrimaryExitNode))
			}
			return
		}
	}
}

// checkSDNAddresses knows the blocks in file order only. Those that a live cluster has pinned are for the planner.
func checkSDNAddresses(r *report, c *api.Cluster, pools []placedPool, top *place) {
	n, network, zone := &c.Network, top.at("network"), c.Proxmox.Network.SDN.Nodes
	r.forbid(network.at("vlan"), "a managed SDN has no VLAN; remove the key")
	if len(n.DNS) == 0 {
		r.warn(network.at("dns"), "a managed SDN has no DHCP, so nodes ask Talos's default public resolvers; list your name servers")
	}
	for _, pool := range pools {
		r.forbid(pool.at("addresses"), "a managed SDN gives each pool its own block of addresses; remove the key")
		if at := pool.sizeKey(); pool.largest() >= blockSize {
			r.fail(at, "a pool on a managed SDN has at most %d nodes; add a second pool", blockSize-1)
		}
		if at := pool.at("node"); at.usable() && len(zone) > 0 && !slices.Contains(zone, pool.Node) {
			r.fail(at, "%s is not in sdn.nodes; add it there, or choose another host", quote(pool.Node))
		}
	}
	if !network.at("cidr").usable() {
		return
	}
	gateway := n.CIDR.Addr().Next()
	if at := network.at("gateway"); at.usable() && n.Gateway != gateway {
		r.fail(at, "the gateway of a managed SDN is %s; remove the key", gateway)
	}
	n.Gateway = gateway

	vip := network.at("kubeapi_vip")
	if !vip.usable() {
		return
	}
	remedy := "choose one of the nine addresses after " + gateway.String()
	offset := int(numberOf(n.KubeAPIVIP) - numberOf(n.CIDR.Addr()))
	block, inBlock := (offset-controlPlaneBlock)/blockSize, (offset-controlPlaneBlock)%blockSize > 0
	switch {
	case n.KubeAPIVIP == gateway:
		r.fail(vip, "%s is the gateway; %s", gateway, remedy)
	case inBlock && block == 0:
		r.fail(vip, "%s is in the control plane's block of addresses; %s", n.KubeAPIVIP, remedy)
	case inBlock && block <= len(c.Workers):
		r.fail(vip, "%s is in the block of addresses of pool %s; %s", n.KubeAPIVIP, quote(c.Workers[block-1].Name), remedy)
	}
}
