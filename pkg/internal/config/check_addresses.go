package config

import (
	"encoding/binary"
	"net/netip"
	"slices"

	"github.com/kubectl-pools/kubectl-pools/pkg/api"
)

// A placedRange is a range of static addresses and its key in the file.
type placedRange struct {
	api.AddressRange
	*place
}

// A segment is what a NIC is plugged into. The zero value stands for the first NIC's.
type segment struct {
	link string
	vlan int
}

// checkAddresses checks the pools' static addresses and further NICs.
func checkAddresses(r *report, c *api.Cluster, pools []placedPool, top *place) {
	n, network := c.Network, top.at("network")
	managed := slices.ContainsFunc(providers, func(p Provider) bool { return p.managedNetwork != nil && top.at(p.managedNetwork...).present })
	taken := map[segment][]placedRange{}
	for _, pool := range pools {
		if own := (placedRange{pool.Addresses, pool.at("addresses")}); own.usable() && network.at("cidr").usable() && !managed {
			if gateway := network.at("gateway"); !gateway.present && !gateway.spoiled() {
				r.fail(own.place, "nodes without DHCP need a gateway; set network.gateway")
			}
			checkClearOf(r, own, n.Gateway, "network.gateway")
			checkClearOf(r, own, n.KubeAPIVIP, "network.kubeapi_vip")
			taken[segment{}] = checkRange(r, own, n.CIDR, pool.largest(), taken[segment{}])
		}
		for i, nic := range pool.Networks[:min(len(pool.Networks), mostNetworks)] {
			at := pool.at("networks").item(i)
			r.within(at.at("vlan"), nic.VLAN, 1, highestVLAN)
			r.within(at.at("mtu"), nic.MTU, smallestMTU, largestMTU)
			cidr, addresses := at.at("cidr"), at.at("addresses")
			if !cidr.present && !addresses.present {
				continue
			}
			if r.require(cidr, "198.51.100.0/24") {
				checkCIDR(r, nic.CIDR, cidr)
				checkApart(r, nic.CIDR, cidr, c)
			}
			if r.require(addresses, "198.51.100.20-198.51.100.29") && cidr.usable() {
				on := segment{nic.Bridge + nic.VNet + nic.Network, nic.VLAN}
				taken[on] = checkRange(r, placedRange{nic.Addresses, addresses}, nic.CIDR, pool.largest(), taken[on])
			}
		}
	}
}

// checkApart keeps a further NIC from drawing the cluster's own traffic.
func checkApart(r *report, cidr netip.Prefix, at *place, c *api.Cluster) {
	for _, other := range []struct {
		key    string
		prefix netip.Prefix
	}{{"network.cidr", c.Network.CIDR}, {"kubernetes.pod_cidr", c.Kubernetes.PodCIDR}, {"kubernetes.service_cidr", c.Kubernetes.ServiceCIDR}} {
		if cidr.Overlaps(other.prefix) {
			r.fail(at, "%s overlaps %s, %s; give this NIC a network of its own", cidr, other.key, other.prefix)
		}
	}
}

func checkClearOf(r *report, own placedRange, address netip.Addr, key string) {
	if address.IsValid() && overlap(own.AddressRange, api.AddressRange{First: address, Last: address}) {
		r.fail(own.place, "the range includes %s, %s; choose one that does not", key, address)
	}
}

// checkRange returns the ranges that are taken once this one is.
func checkRange(r *report, own placedRange, cidr netip.Prefix, count int, taken []placedRange) []placedRange {
	switch length := int64(numberOf(own.Last)-numberOf(own.First)) + 1; {
	case !cidr.Contains(own.First) || !cidr.Contains(own.Last):
		r.fail(own.place, "the range leaves %s; choose one inside it", cidr)
	case own.First == cidr.Addr():
		r.fail(own.place, "%s is the network's own address; start higher", own.First)
	case !cidr.Contains(own.Last.Next()):
		r.fail(own.place, "%s is the network's broadcast address; end lower", own.Last)
	case length < int64(count):
		r.fail(own.place, "the range has room for %d of the pool's %d nodes; widen it", length, count)
	}
	for _, other := range taken {
		if overlap(own.AddressRange, other.AddressRange) {
			r.fail(own.place, "the range overlaps %s; give each its own", other.path())
		}
	}
	if own.spoiled() {
		return taken
	}
	return append(taken, own)
}

func overlap(a, b api.AddressRange) bool { return !a.Last.Less(b.First) && !b.Last.Less(a.First) }

func numberOf(ipv4 netip.Addr) uint32 { return binary.BigEndian.Uint32(ipv4.AsSlice()) }
