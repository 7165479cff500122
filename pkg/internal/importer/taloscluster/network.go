package taloscluster

import (
	"encoding/binary"
	"net/netip"
	"slices"
)

// A nic is an item of a pool's networks.
type nic struct {
	Bridge    string `yaml:"bridge"`
	VLAN      *int   `yaml:"vlan,omitempty"`
	MTU       *int   `yaml:"mtu,omitempty"`
	CIDR      string `yaml:"cidr"`
	Addresses string `yaml:"addresses"`
	anchors   netip.Prefix
}

// prefix returns an IPv4 network, or none.
func prefix(s setting) netip.Prefix {
	network, err := netip.ParsePrefix(s.text())
	if err == nil && network.Addr().Is4() {
		return network
	}
	if s.exists() {
		s.first().Fail("expected an IPv4 network, such as 192.0.2.0/24")
	}
	return netip.Prefix{}
}

// span returns the addresses between two offsets in a network, short of its broadcast address, or "".
func span(network netip.Prefix, first, last int64) string {
	last = min(last, size(network)-2)
	if !network.IsValid() || first > last {
		return ""
	}
	at := func(offset int64) string {
		var address [4]byte
		binary.BigEndian.PutUint32(address[:], binary.BigEndian.Uint32(network.Masked().Addr().AsSlice())+uint32(offset))
		return netip.AddrFrom4(address).String()
	}
	return at(first) + "-" + at(last)
}

func size(network netip.Prefix) int64 { return 1 << (32 - network.Bits()) }

// either returns a key of network.cluster or network.external, which the old dialect has under proxmox.
func (im *importer) either(link, key string) setting {
	return slices.Concat(im.top.get("network", link, key), im.top.get("proxmox", "network", link, key))
}

func (im *importer) network() {
	network := im.top.get("network")
	im.managed = im.top.get("proxmox", "network", "cluster", "sdn").stated()
	im.cidr = prefix(slices.Concat(network.get("cluster", "cidr"), network.get("cidr")))
	if im.cidr.IsValid() {
		im.Set(im.cidr.String(), "network", "cidr")
	}
	gateway := network.get("cluster", "gateway")
	im.gateway = gateway.text()
	if im.managed && im.cidr.IsValid() {
		first := im.cidr.Addr().Next().String()
		if im.gateway != "" && im.gateway != first {
			gateway.drop("the gateway of the SDN is " + first)
		}
		im.gateway = first
	}
	im.Set(im.gateway, "network", "gateway")
	im.Set(im.either("cluster", "kubeapi_vip").text(), "network", "kubeapi_vip")
	im.Set(im.either("cluster", "vlan").number(), "network", "vlan")
	im.Set(network.get("cluster", "mtu").number(), "network", "mtu")
	if dns := network.get("dns"); len(dns.texts()) > 0 && im.top.get("proxmox").exists() && !im.managed {
		dns.drop("taloscluster does not use it on a bridge or VNet, where DHCP names the servers; set network.dns to override those")
	} else {
		im.Set(dns.texts(), "network", "dns")
	}
	im.Set(network.get("ntp").texts(), "network", "ntp")
	im.externalNetwork()
}

// externalNetwork keeps the second NIC. Without addresses it would ask DHCP, and the firewall would admit all that arrives on it.
func (im *importer) externalNetwork() {
	bridge, anchor := im.top.get("proxmox", "network", "external", "bridge"), im.either("external", "anchor_cidr")
	if !bridge.exists() {
		return
	}
	anchors := prefix(anchor)
	if !anchor.exists() {
		bridge.first().Fail("it needs network.external.anchor_cidr")
	}
	im.external = &nic{
		Bridge: bridge.text(), VLAN: im.either("external", "vlan").number(), MTU: im.either("external", "mtu").number(),
		CIDR: anchors.Masked().String(), anchors: anchors,
	}
	anchor.first().Note("the second NIC stays, but nodes get other addresses in this network: each pool has a range, under networks")
	for _, key := range []string{"cidr", "gateway", "ingress_pool"} {
		im.either("external", key).drop("no routes are set up for the external network, so ingress through it stops on adopted nodes unless you keep them in config_patches")
	}
	if vip := im.either("external", "kubeapi_vip"); vip.exists() {
		vip.drop("the API's address must be in network.cidr; before you adopt, move it to network.cluster.kubeapi_vip with taloscluster")
		im.Require("a free address in network.cidr", "network", "kubeapi_vip")
	}
}
