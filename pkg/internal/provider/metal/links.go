package metal

import (
	"fmt"
	"slices"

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
