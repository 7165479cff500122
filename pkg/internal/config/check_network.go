package config

import (
	"net/netip"
	"strings"

	"github.com/siderolabs/talos/pkg/machinery/constants"

	"github.com/kubectl-pools/kubectl-pools/pkg/api"
)

// nodeRangeBits is the prefix length of each node's share of the pod range.
const nodeRangeBits = 24

const (
	highestVLAN = 4094
	smallestMTU = 1280
	standardMTU = 1500
	largestMTU  = 65520
)

func checkNetwork(r *report, n *api.Network, network *place) {
	cidr, gateway, vip := network.at("cidr"), network.at("gateway"), network.at("kubeapi_vip")
	if r.require(cidr, "192.0.2.0/24") {
		checkCIDR(r, n.CIDR, cidr)
	}
	if cidr.usable() {
		checkHostAddress(r, n.Gateway, n.CIDR, gateway)
		checkHostAddress(r, n.KubeAPIVIP, n.CIDR, vip)
	}
	if gateway.usable() && vip.usable() && n.Gateway == n.KubeAPIVIP {
		r.fail(vip, "%s is the gateway; choose an address that nothing else uses", n.KubeAPIVIP)
	}
	r.within(network.at("vlan"), n.VLAN, 1, highestVLAN)
	r.within(network.at("mtu"), n.MTU, smallestMTU, largestMTU)
	for i, server := range n.NTP {
		if !isHost(server) && !strings.HasPrefix(server, "/dev/ptp") {
			r.fail(network.at("ntp").item(i), "%s is not a time server; write a hostname or an IP address", quote(server))
		}
	}
}

func checkCIDR(r *report, cidr netip.Prefix, at *place) {
	switch {
	case !cidr.Addr().Is4():
		r.fail(at, "%s is not IPv4; give the machines' IPv4 network", cidr)
	case cidr.Bits() > 30:
		r.fail(at, "%s has no room for machines; give the whole network, as in 192.0.2.0/24", cidr)
	}
}

func checkHostAddress(r *report, address netip.Addr, cidr netip.Prefix, at *place) {
	switch {
	case !at.usable():
	case !cidr.Contains(address):
		r.fail(at, "%s is outside network.cidr; choose an address in %s", address, cidr)
	case address == cidr.Addr():
		r.fail(at, "%s is the network's own address; choose a higher one", address)
	case !cidr.Contains(address.Next()):
		r.fail(at, "%s is the network's broadcast address; choose a lower one", address)
	}
}

// checkRanges fills in and checks the networks of pods and services.
func checkRanges(r *report, c *api.Cluster, top *place) {
	k, machines := &c.Kubernetes, top.at("network", "cidr")
	pods, services := top.at("kubernetes", "pod_cidr"), top.at("kubernetes", "service_cidr")
	for _, inner := range []struct {
		use, standard string
		prefix        *netip.Prefix
		at            *place
		// Kubernetes does not start with a range outside these prefix lengths.
		widest, narrowest int
	}{
		{"pod", constants.DefaultIPv4PodNet, &k.PodCIDR, pods, 8, nodeRangeBits},
		{"service", constants.DefaultIPv4ServiceNet, &k.ServiceCIDR, services, 12, 28},
	} {
		if !inner.at.present {
			*inner.prefix = netip.MustParsePrefix(inner.standard)
		}
		overlaps := machines.usable() && inner.prefix.Overlaps(c.Network.CIDR)
		switch prefix := *inner.prefix; {
		case !inner.at.present:
			if overlaps { // no error, since a patch may give another range
				r.warn(machines, "%s overlaps the default %s range %s; use another network, or set kubernetes.%s", c.Network.CIDR, inner.use, prefix, inner.at.name)
			}
		case !prefix.Addr().Is4() || prefix.Bits() < inner.widest || prefix.Bits() > inner.narrowest:
			r.fail(inner.at, "%s cannot be the %s range; use an IPv4 network from /%d to /%d", prefix, inner.use, inner.widest, inner.narrowest)
		case overlaps:
			r.fail(inner.at, "%s overlaps network.cidr, %s; choose a range that nothing else uses", prefix, c.Network.CIDR)
		}
	}
	if pods.spoiled() || services.spoiled() {
		return
	}
	if k.PodCIDR.Overlaps(k.ServiceCIDR) {
		at := services
		if !at.present {
			at = pods
		}
		r.fail(at, "the pod range %s overlaps the service range %s; move one of the two", k.PodCIDR, k.ServiceCIDR)
	}
	nodes := 0
	for _, pool := range placedPools(c, top) {
		nodes += pool.largest()
	}
	if room := 1 << (nodeRangeBits - k.PodCIDR.Bits()); nodes > room && k.CNI.Name == api.CNIFlannel {
		r.warn(pods, "each node takes a /%d, so %s has room for %d of the %d nodes; use a larger range", nodeRangeBits, k.PodCIDR, room, nodes)
	}
}
