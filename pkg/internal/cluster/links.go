package cluster

import (
	"fmt"
	"slices"

	"github.com/kubectl-pools/kubectl-pools/pkg/api"
)

// A Link is an interface of a listed machine or a VLAN on one, with the name that its config gives it.
type Link struct {
	api.Interface
	// Parent and Tag are set for a VLAN.
	Parent string
	Tag    int
}

// LongestLinkName is the kernel's limit.
const LongestLinkName = 15

// Links returns each interface, followed by its VLANs. The names that are made up are those of talhelper,
// so that a machine that it has configured keeps its config.
func Links(m *api.Machine) (all []Link) {
	unnamed := 0
	for _, link := range m.Interfaces {
		for link.Name == "" {
			name := fmt.Sprint("ethSel", unnamed)
			if unnamed++; !slices.ContainsFunc(m.Interfaces, func(other api.Interface) bool { return other.Name == name }) {
				link.Name = name
			}
		}
		all = append(all, Link{Interface: link})
		for _, v := range link.VLANs {
			tag := fmt.Sprint(".", v.ID)
			// The end of a long name, such as enx001122334455, is what tells it from the others.
			name := link.Name[max(0, len(link.Name)+len(tag)-LongestLinkName):] + tag
			all = append(all, Link{api.Interface{Name: name, DHCP: v.DHCP, Addresses: v.Addresses, Routes: v.Routes, DHCPMetric: v.DHCPMetric, MTU: v.MTU}, link.Name, v.ID})
		}
	}
	return all
}

// A Port is a link that the machine must have. With a Selector, Name is the alias that it gets.
type Port struct {
	Name     string
	Selector *api.LinkSelector
}

// Ports returns the link itself, a bond's members, or nothing for a VLAN.
func (l Link) Ports() (all []Port) {
	if l.Parent != "" {
		return nil
	}
	if l.Bond == nil {
		return []Port{{l.Name, l.Selector}}
	}
	for _, name := range l.Bond.Links {
		all = append(all, Port{Name: name})
	}
	for i := range l.Bond.Selectors {
		all = append(all, Port{fmt.Sprintf("%s-m%d", l.Name, i), &l.Bond.Selectors[i]})
	}
	return all
}
