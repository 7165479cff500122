package metal

import (
	"fmt"
	"slices"
	"strings"

	"github.com/kubectl-pools/kubectl-pools/pkg/api"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/cluster"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/talos"
)

// linkFaults finds what Talos would pass over in silence, and so leave the machine without its address.
func linkFaults(spec cluster.Spec, s talos.Probe) (faults []string) {
	users := map[string]string{}
	for _, link := range cluster.Links(spec.Listed) {
		if _, physical := nicNamed(s, link.Name); physical && link.Bond != nil {
			faults = append(faults, fmt.Sprintf("its physical link %s cannot be a bond; give the bond a name such as bond0", link.Name))
		}
		for _, port := range link.Ports() {
			nic, fault := nicOf(port, s)
			if first, twice := users[nic]; fault == "" && twice {
				fault = fmt.Sprintf("%s and %s are both its link %s; list each link once", first, portName(port), nic)
			}
			if users[nic] = portName(port); fault != "" {
				faults = append(faults, fault)
			}
		}
	}
	return faults
}

// patchesLinks reports whether a patch may set up links, so that a machine's interfaces do not tell all.
func patchesLinks(patches []api.Patch) bool {
	words := []string{"interfaces", "LinkConfig", "LinkAliasConfig", "BondConfig", "BridgeConfig", "VLANConfig", "DHCPv4Config"}
	return slices.ContainsFunc(patches, func(p api.Patch) bool {
		return slices.ContainsFunc(words, func(word string) bool { return strings.Contains(p.Text, word) })
	})
}

// cutOffFaults finds the edits that take a running machine's address away. No later run could reach it to take them back.
func cutOffFaults(m *api.Machine, s talos.Probe, readdressed bool) (faults []string) {
	links := cluster.Links(m)
	for _, link := range links {
		for _, port := range link.Ports() {
			if _, physical := nicNamed(s, port.Name); port.Selector == nil && !physical && slices.Contains(s.MadeLinks, port.Name) {
				faults = append(faults, fmt.Sprintf("its link %s would be gone, since only its present config makes it; keep its selector or bond, or name one of: %s",
					port.Name, list(s.NICs, func(n talos.NIC) string { return n.Name })))
			}
		}
	}
	carrier, physical := nicNamed(s, s.Carrier)
	if len(faults) > 0 || readdressed || !physical || len(links) == 0 {
		return faults
	}
	heirs := slices.DeleteFunc(slices.Clone(links), func(link cluster.Link) bool {
		return !slices.ContainsFunc(link.Addresses, func(a api.LinkAddress) bool { return a.Addr() == s.Address })
	})
	if len(heirs) == 0 {
		heirs = slices.DeleteFunc(links, func(link cluster.Link) bool { return !link.DHCP })
	}
	for _, link := range heirs {
		for _, port := range link.Ports() {
			if nic, _ := nicOf(port, s); nic == carrier {
				return nil
			}
		}
	}
	return []string{fmt.Sprintf("it answers at %s on its link %s, and moving that address to %s could cut it off; keep it on %s or a bond with it, or take the machine off the list and apply, then list it again",
		s.Address, carrier, list(heirs, func(link cluster.Link) string { return link.Name }), carrier)}
}

func nicNamed(s talos.Probe, name string) (string, bool) {
	i := slices.IndexFunc(s.NICs, func(n talos.NIC) bool { return n.Name == name || slices.Contains(n.AltNames, name) })
	if i < 0 {
		return name, false
	}
	return s.NICs[i].Name, true
}

// nicOf returns the kernel's name of a port, or why there is none.
func nicOf(port cluster.Port, s talos.Probe) (name, fault string) {
	name, physical := nicNamed(s, port.Name)
	if port.Selector == nil {
		if !slices.Contains(s.Links, port.Name) {
			fault = fmt.Sprintf("it has no interface %s; name one that it has: %s", port.Name, list(s.NICs, func(n talos.NIC) string { return n.Name }))
		}
		return name, fault
	}
	switch matches, err := s.SelectNICs(port.Selector); {
	case err != nil:
		return "", err.Error()
	case len(matches) == 0:
		return "", fmt.Sprintf("no link matches %s; choose one that it has: %s", portName(port), list(s.NICs, describeNIC))
	case len(matches) > 1:
		return "", fmt.Sprintf("%d links match %s; narrow it to one of them: %s", len(matches), portName(port), list(matches, describeNIC))
	case physical && name != matches[0].Name:
		return "", fmt.Sprintf("%s matches %s, and %s is the name of another link; give the interface a name that is free", portName(port), matches[0].Name, port.Name)
	default:
		return matches[0].Name, ""
	}
}

func portName(port cluster.Port) string {
	if port.Selector == nil {
		return port.Name
	}
	return spellLink(*port.Selector)
}

func spellLink(s api.LinkSelector) string {
	return mapping("mac", s.MAC, "current_mac", s.CurrentMAC, "bus_path", s.BusPath, "driver", s.Driver)
}

func describeNIC(n talos.NIC) string {
	return n.Name + " " + spellLink(api.LinkSelector{MAC: n.MAC.String(), BusPath: n.BusPath, Driver: n.Driver})
}
