package qemu

import (
	"fmt"
	"strings"
	"testing"

	"github.com/kubectl-pools/kubectl-pools/test/lab/guest"
)

func TestConsole(t *testing.T) {
	address := func(verb, address string) string {
		return fmt.Sprintf(`[   61.603149] [talos] %s address {"component": "controller-runtime", "controller": "network.AddressSpecController", "address": %q, "link": "enp1s0"}`, verb, address)
	}
	var s status
	for _, step := range []struct {
		line string
		how  guest.Disruption
		want string
	}{
		{address("assigned", "198.18.50.2/16"), "", "false 0 0 198.18.50.2 [{enp1s0  [198.18.50.2/16]}]"},
		{"[  113.055370] [talos] install sequence: 8 phase(s)", "", "false 1 0"},
		{"[    0.000000] Linux version 6.18.15+deb13-cloud-amd64", "", "false 1 0 198.18.50.2 []"},
		{"[   45.029863] [talos] install sequence: 0 phase(s)", "", "false 1 0"},
		{"[   45.158184] [talos] boot sequence: 9 phase(s)", "", "true 1 0"},
		{address("assigned", "198.18.0.5/32"), "", "true 1 0 198.18.50.2 [{enp1s0  [198.18.0.5/32]}]"},
		{address("removed", "198.18.0.5/32"), "", "true 1 0 198.18.50.2 []"},
		{"[  100.000000] [talos] reboot sequence: 10 phase(s)", guest.Rebooted, "true 1 0"},
		{"[  100.000000] [talos] upgrade sequence: 14 phase(s)", guest.Rebooted, "true 1 0"},
		{"[  100.000000] [talos] shutdown sequence: 10 phase(s)", guest.Stopped, "true 1 0"},
		{"[  100.000000] [talos] reset sequence: 12 phase(s)", guest.Wiped, "false 1 1"},
		{"[  100.000000] [talos] reset sequence: done: 9s", "", "false 1 1"},
	} {
		how := s.read(step.line)
		got := fmt.Sprintln(s.configured, s.installs, s.resets, s.last, s.interfaces())
		if how != step.how || !strings.HasPrefix(got, step.want) {
			t.Errorf("after %s\ngot %q and %swant %q and %s", step.line, how, got, step.how, step.want)
		}
	}
}

func TestConsoleShowsTheWaitForTheCD(t *testing.T) {
	const asks = `[   47.365583] [talos] downloading config {"component": "controller-runtime", "controller": "config.AcquireController", "platform": "nocloud"}`
	const finds = "[   47.248704] [talos] found config disk (cidata) at /dev/sr0"
	for _, c := range []struct {
		lines []string
		waits bool
	}{
		{[]string{finds, asks}, true},
		{[]string{asks, finds}, false},
		{[]string{asks, "[   61.274884] [talos] entering maintenance service {}"}, false},
		{[]string{strings.Replace(asks, "nocloud", "metal", 1)}, false},
	} {
		var s status
		for _, line := range c.lines {
			s.read(line)
		}
		if s.awaitsCD != c.waits {
			t.Errorf("after %q, awaitsCD is %v", c.lines, s.awaitsCD)
		}
	}
}
