package qemu

import (
	"net/netip"
	"regexp"
	"slices"
	"strings"

	"github.com/kubectl-pools/kubectl-pools/test/lab/guest"
)

// A status is what a machine's console has told of it. The lab has no key to ask Talos with.
type status struct {
	configured       bool
	installs, resets int
	// awaitsCD means that Talos has asked for its config ISO, and has not got it yet.
	awaitsCD bool
	// addresses are those of this boot, and last is the latest of any.
	addresses []linkAddress
	last      netip.Addr
}

type linkAddress struct {
	link    string
	address netip.Prefix
}

var (
	sequenceLine = regexp.MustCompile(`\[talos\] (\w+) sequence: [1-9]\d* phase`)
	addressLine  = regexp.MustCompile(`\[talos\] (assigned|removed) address .*"address": "([^"]+)", "link": "([^"]+)"`)

	// These sequences run only when somebody has asked for them.
	disruptions = map[string]guest.Disruption{
		"reboot": guest.Rebooted, "upgrade": guest.Rebooted, "stageUpgrade": guest.Rebooted, "shutdown": guest.Stopped, "reset": guest.Wiped,
	}
)

// read takes in a line of the console, and returns the disruption that begins with it, if any.
func (s *status) read(line string) guest.Disruption {
	if match := addressLine.FindStringSubmatch(line); match != nil {
		if address, err := netip.ParsePrefix(match[2]); err == nil {
			s.setAddress(linkAddress{match[3], address}, match[1] == "assigned")
		}
	}
	switch {
	case strings.Contains(line, "] Linux version "):
		s.forgetBoot()
	case strings.Contains(line, "[talos] entering maintenance service"):
		s.configured, s.awaitsCD = false, false
	case strings.Contains(line, "[talos] downloading config"):
		s.awaitsCD = strings.Contains(line, `"platform": "nocloud"`)
	case strings.Contains(line, "[talos] found config disk"):
		s.awaitsCD = false
	}
	match := sequenceLine.FindStringSubmatch(line)
	if match == nil {
		return ""
	}
	switch match[1] {
	case "install":
		s.installs++
	case "boot":
		s.configured = true
	case "reset":
		s.resets++
		s.configured = false
	}
	return disruptions[match[1]]
}

func (s *status) forgetBoot() { s.addresses, s.awaitsCD = nil, false }

func (s *status) setAddress(a linkAddress, held bool) {
	s.addresses = slices.DeleteFunc(s.addresses, func(other linkAddress) bool { return other == a })
	if !held {
		return
	}
	s.addresses = append(s.addresses, a)
	// A VIP has no subnet.
	if guest.IsolatedNet.Contains(a.address.Addr()) && !a.address.IsSingleIP() {
		s.last = a.address.Addr()
	}
}

func (s *status) interfaces() []guest.Interface {
	var links []guest.Interface
	for _, a := range s.addresses {
		i := slices.IndexFunc(links, func(l guest.Interface) bool { return l.Name == a.link })
		if i < 0 {
			i, links = len(links), append(links, guest.Interface{Name: a.link})
		}
		links[i].Addresses = append(links[i].Addresses, a.address)
	}
	return links
}
