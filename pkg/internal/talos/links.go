package talos

import (
	"cmp"
	"fmt"
	"net/netip"
	"slices"
	"strings"

	networkpb "github.com/siderolabs/talos/pkg/machinery/api/resource/definitions/network"
	"github.com/siderolabs/talos/pkg/machinery/cel"
	"github.com/siderolabs/talos/pkg/machinery/cel/celenv"
	documents "github.com/siderolabs/talos/pkg/machinery/config/config"
	"github.com/siderolabs/talos/pkg/machinery/config/types/network"
	"github.com/siderolabs/talos/pkg/machinery/nethelpers"

	"github.com/kubectl-pools/kubectl-pools/pkg/api"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/cluster"
)

// ethernetMTU is that of a link whose config states none.
const ethernetMTU = 1500

// mainLink returns the name of a listed machine's link on the cluster's network, or "" if it names no link.
func mainLink(cidr netip.Prefix, m *api.Machine) string {
	links := cluster.Links(m)
	inside := func(address api.LinkAddress) bool { return cidr.Contains(address.Addr()) }
	for _, fits := range []func(cluster.Link) bool{
		func(link cluster.Link) bool { return slices.ContainsFunc(link.Addresses, inside) },
		func(link cluster.Link) bool { return link.DHCP },
		func(link cluster.Link) bool { return len(link.Addresses) > 0 },
	} {
		if i := slices.IndexFunc(links, fits); i >= 0 {
			return links[i].Name
		}
	}
	return ""
}

func hasDefaultRoute(link cluster.Link) bool {
	return slices.ContainsFunc(link.Routes, func(route api.Route) bool { return route.Network.Bits() == 0 && route.Gateway.Is4() })
}

// rankRoutes gives a metric to each route and lease that has none, since the kernel takes only one route to a network
// for each metric: those of the main link first, and then in the order of the file. Talos's default is left out.
func rankRoutes(links []cluster.Link, main string) {
	type slot struct {
		network netip.Prefix
		metric  int
	}
	taken := map[slot]bool{}
	for i, link := range links {
		links[i].Routes = slices.Clone(link.Routes)
		taken[slot{anyIPv4, link.DHCPMetric}] = true
		for _, route := range link.Routes {
			taken[slot{route.Network, route.Metric}] = true
		}
	}
	rank := func(metric *int, network netip.Prefix, from int) {
		if *metric > 0 {
			return
		}
		for taken[slot{network, from}] {
			from++
		}
		if taken[slot{network, from}] = true; from != defaultMetric {
			*metric = from
		}
	}
	for _, onMain := range []bool{true, false} {
		for _, link := range links {
			for i, route := range link.Routes {
				if (link.Name == main) == onMain {
					rank(&link.Routes[i].Metric, route.Network, defaultMetric)
				}
			}
		}
	}
	// A default route in the file ranks above any that DHCP gives.
	staticDefault := slices.ContainsFunc(links, hasDefaultRoute)
	for i, link := range links {
		if link.DHCP && link.Name == main && !staticDefault {
			rank(&links[i].DHCPMetric, anyIPv4, defaultMetric)
		} else if link.DHCP {
			rank(&links[i].DHCPMetric, anyIPv4, furtherMetric+i)
		}
	}
}

// completeLinks returns a machine's links with what the cluster's network adds to them.
func completeLinks(settings api.Network, m *api.Machine) []cluster.Link {
	links, main := cluster.Links(m), mainLink(settings.CIDR, m)
	routed := slices.ContainsFunc(links, func(link cluster.Link) bool { return link.DHCP || hasDefaultRoute(link) })
	inside := slices.ContainsFunc(cluster.LiveAddresses(settings.CIDR, m), settings.CIDR.Contains)
	rankRoutes(links, main)
	var parent *cluster.Link
	var statedMTU int
	for i := range links {
		link := &links[i]
		if link.Parent == "" {
			parent, statedMTU = link, link.MTU
		}
		if link.Name == main && inside {
			link.MTU = cmp.Or(link.MTU, settings.MTU)
			if !routed && settings.Gateway.IsValid() {
				link.Routes = append(link.Routes, api.Route{Network: anyIPv4, Gateway: settings.Gateway})
			}
		}
		// The kernel refuses a VLAN whose MTU is over its parent's.
		if statedMTU > 0 {
			link.MTU = min(link.MTU, statedMTU)
		} else if link.MTU > cmp.Or(parent.MTU, ethernetMTU) {
			parent.MTU = link.MTU
		}
	}
	return links
}

// listedLinks returns no document for a machine without interfaces, which leaves Talos's DHCP on all links.
func listedLinks(settings api.Network, m *api.Machine) (all []documents.Document, _ error) {
	for _, link := range completeLinks(settings, m) {
		for _, port := range link.Ports() {
			if port.Selector == nil {
				continue
			}
			match, err := linkExpression(port.Selector)
			if err != nil {
				return nil, err
			}
			alias := network.NewLinkAliasConfigV1Alpha1(port.Name)
			alias.Selector.Match = match
			all = append(all, alias)
		}
		own, err := linkDocuments(link)
		if err != nil {
			return nil, err
		}
		all = append(all, own...)
		if link.DHCP {
			dhcp := network.NewDHCPv4ConfigV1Alpha1(link.Name)
			dhcp.ConfigRouteMetric = uint32(link.DHCPMetric)
			all = append(all, dhcp)
		}
	}
	return all, nil
}

func linkDocuments(link cluster.Link) ([]documents.Document, error) {
	common := network.CommonLinkConfig{LinkMTU: uint32(link.MTU)}
	for _, address := range link.Addresses {
		common.LinkAddresses = append(common.LinkAddresses, network.AddressConfig{AddressAddress: address.Prefix})
	}
	for _, route := range link.Routes {
		entry := network.RouteConfig{RouteGateway: network.Addr{Addr: route.Gateway}, RouteMetric: uint32(route.Metric)}
		// Talos spells the default route without a destination.
		if route.Network.Bits() > 0 {
			entry.RouteDestination = network.Prefix{Prefix: route.Network}
		}
		common.LinkRoutes = append(common.LinkRoutes, entry)
	}
	switch {
	case link.Parent != "":
		vlan := network.NewVLANConfigV1Alpha1(link.Name)
		vlan.ParentLinkConfig, vlan.VLANIDConfig, vlan.CommonLinkConfig = link.Parent, uint16(link.Tag), common
		return []documents.Document{vlan}, nil
	case link.Bond != nil:
		bond, err := bondDocument(link, common)
		return []documents.Document{bond}, err
	case link.Selector == nil:
		// It is Talos's default too, but running machines have it in their configs.
		common.LinkUp = new(true)
	case link.DHCP && link.MTU+len(link.Addresses)+len(link.Routes) == 0:
		// DHCP brings the link up.
		return nil, nil
	}
	physical := network.NewLinkConfigV1Alpha1(link.Name)
	physical.CommonLinkConfig = common
	return []documents.Document{physical}, nil
}

func bondDocument(link cluster.Link, common network.CommonLinkConfig) (*network.BondConfigV1Alpha1, error) {
	bond, wanted := network.NewBondConfigV1Alpha1(link.Name), link.Bond
	bond.CommonLinkConfig = common
	for _, port := range link.Ports() {
		bond.BondLinks = append(bond.BondLinks, port.Name)
	}
	unlessZero := func(n int) *uint32 {
		if n == 0 {
			return nil
		}
		return new(uint32(n))
	}
	bond.BondMIIMon, bond.BondUpDelay, bond.BondDownDelay = unlessZero(wanted.MIIMon), unlessZero(wanted.UpDelay), unlessZero(wanted.DownDelay)
	var errs [3]error
	bond.BondMode, errs[0] = byName(wanted.Mode, nethelpers.BondModeByName)
	bond.BondLACPRate, errs[1] = byName(wanted.LACPRate, nethelpers.LACPRateByName)
	bond.BondXmitHashPolicy, errs[2] = byName(wanted.XmitHashPolicy, nethelpers.BondXmitHashPolicyByName)
	return bond, cmp.Or(errs[:]...)
}

func byName[T any](name string, read func(string) (T, error)) (*T, error) {
	if name == "" {
		return nil, nil
	}
	value, err := read(name)
	return &value, err
}

func linkExpression(s *api.LinkSelector) (cel.Expression, error) {
	var terms []string
	for _, term := range [][2]string{
		{s.CurrentMAC, "mac(link.hardware_addr)"}, {s.MAC, "mac(link.permanent_addr)"}, {s.BusPath, "link.bus_path"}, {s.Driver, "link.driver"},
	} {
		if term[0] != "" {
			terms = append(terms, fmt.Sprintf("glob(%q, %s)", term[0], term[1]))
		}
	}
	return cel.ParseBooleanExpression(strings.Join(terms, " && "), celenv.LinkLocator())
}

// SelectNICs returns the physical links that match, by Talos's own rules. Talos configures none unless it is one.
func (s Probe) SelectNICs(selector *api.LinkSelector) (matches []NIC, _ error) {
	expression, err := linkExpression(selector)
	if err != nil {
		return nil, err
	}
	for _, nic := range s.NICs {
		spec := &networkpb.LinkStatusSpec{PermanentAddr: nic.MAC, HardwareAddr: nic.CurrentMAC, BusPath: nic.BusPath, Driver: nic.Driver}
		fits, err := expression.EvalBool(celenv.LinkLocator(), map[string]any{"link": spec})
		if err != nil {
			return nil, err
		}
		if fits {
			matches = append(matches, nic)
		}
	}
	return matches, nil
}

// madeLinksIn returns the names of the aliases, bonds and VLANs in the leaves of a config.
func madeLinksIn(leaves map[string]any) (names []string) {
	for path := range leaves {
		if kind, name, _ := strings.Cut(path, "/"); kind == network.LinkAliasKind || kind == network.BondKind || kind == network.VLANKind {
			names = append(names, name)
		}
	}
	return names
}
