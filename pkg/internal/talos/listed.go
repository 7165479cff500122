package talos

import (
	"net/netip"
	"slices"

	documents "github.com/siderolabs/talos/pkg/machinery/config/config"
	"github.com/siderolabs/talos/pkg/machinery/config/types/network"

	"github.com/kubectl-pools/kubectl-pools/pkg/api"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/cluster"
)

// subnetsOf selects the address of a node's kubelet and etcd.
func (r *Renderer) subnetsOf(t template) []string {
	if cidr := r.Cluster.Network.CIDR; t.listed != nil {
		if live := cluster.LiveAddresses(cidr, t.listed); len(live) > 0 && !cidr.Contains(live[0]) {
			return []string{netip.PrefixFrom(live[0], live[0].BitLen()).String()}
		}
	}
	return r.subnets()
}

// mainLink returns the name of a listed machine's link on the cluster's network, or "" if it names no link.
func mainLink(cidr netip.Prefix, m *api.Machine) string {
	inside := func(address api.LinkAddress) bool { return cidr.Contains(address.Addr()) }
	for _, fits := range []func(api.Interface) bool{
		func(link api.Interface) bool { return slices.ContainsFunc(link.Addresses, inside) },
		func(link api.Interface) bool { return link.DHCP },
		func(api.Interface) bool { return true },
	} {
		if i := slices.IndexFunc(m.Interfaces, fits); i >= 0 {
			return m.Interfaces[i].Name
		}
	}
	return ""
}

func hasDefaultRoute(link api.Interface) bool {
	return slices.ContainsFunc(link.Routes, func(route api.Route) bool { return route.Network.Bits() == 0 && route.Gateway.Is4() })
}

// routeMetrics ranks the routes to one network, since the kernel takes only one for each metric: those of the main
// link first, and then in the order of the file. The first keeps Talos's default, and so is left out.
func routeMetrics(m *api.Machine, main string) map[*api.Route]uint32 {
	metrics, seen := map[*api.Route]uint32{}, map[netip.Prefix]uint32{}
	for _, onMain := range []bool{true, false} {
		for _, link := range m.Interfaces {
			if (link.Name == main) != onMain {
				continue
			}
			for i, route := range link.Routes {
				if rank := seen[route.Network]; rank > 0 {
					metrics[&link.Routes[i]] = defaultMetric + rank
				}
				seen[route.Network]++
			}
		}
	}
	return metrics
}

// listedLinks returns no document for a machine without interfaces, which leaves Talos's DHCP on all links.
func listedLinks(settings api.Network, m *api.Machine) []documents.Document {
	staticDefault := slices.ContainsFunc(m.Interfaces, hasDefaultRoute)
	routed := staticDefault || slices.ContainsFunc(m.Interfaces, func(link api.Interface) bool { return link.DHCP })
	main, inside := mainLink(settings.CIDR, m), slices.ContainsFunc(cluster.LiveAddresses(settings.CIDR, m), settings.CIDR.Contains)
	metrics := routeMetrics(m, main)
	var all []documents.Document
	for i, wanted := range m.Interfaces {
		link := network.NewLinkConfigV1Alpha1(wanted.Name)
		link.LinkUp = new(true)
		for _, address := range wanted.Addresses {
			link.LinkAddresses = append(link.LinkAddresses, network.AddressConfig{AddressAddress: address.Prefix})
		}
		for j, route := range wanted.Routes {
			entry := network.RouteConfig{RouteGateway: network.Addr{Addr: route.Gateway}, RouteMetric: metrics[&wanted.Routes[j]]}
			// Talos spells the default route without a destination.
			if route.Network.Bits() > 0 {
				entry.RouteDestination = network.Prefix{Prefix: route.Network}
			}
			link.LinkRoutes = append(link.LinkRoutes, entry)
		}
		if wanted.Name == main && inside {
			link.LinkMTU = uint32(settings.MTU)
			if !routed && settings.Gateway.IsValid() {
				link.LinkRoutes = append(link.LinkRoutes, network.RouteConfig{RouteGateway: network.Addr{Addr: settings.Gateway}})
			}
		}
		all = append(all, link)
		if wanted.DHCP {
			dhcp := network.NewDHCPv4ConfigV1Alpha1(wanted.Name)
			// A default route in the file ranks above any that DHCP gives.
			if wanted.Name != main || staticDefault {
				dhcp.ConfigRouteMetric = uint32(furtherMetric + i)
			}
			all = append(all, dhcp)
		}
	}
	return all
}

// Partitions returns how a machine's system disk is divided. Listed is nil for one that a provider makes.
func Partitions(pool *api.Pool, listed *api.Machine) (system api.GiB, user []api.UserDisk) {
	system, user = pool.SystemDiskSize, pool.UserDisks
	if listed != nil && listed.SystemDiskSize > 0 {
		system = listed.SystemDiskSize
	}
	if listed != nil && listed.UserDisks != nil {
		user = listed.UserDisks
	}
	return system, user
}
