//go:build linux

package proxmox

import (
	"net/http"
	"net/netip"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/kubectl-pools/kubectl-pools/pkg/api"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/cluster"
)

func TestFirewallInLab(t *testing.T) {
	s := startSite(t)
	var security map[string]api.SecurityRule
	c := s.configured(t, func(p *Provider) { p.security = security })
	var (
		mu    sync.Mutex
		calls []string
	)
	// apply returns the writes, each once in a row, and checks that they leave nothing to do.
	apply := func() string {
		calls = nil
		s.relay.with(func(r *http.Request) {
			mu.Lock()
			defer mu.Unlock()
			if words := strings.Split(r.URL.Path, "/"); isWrite(r) && len(words) > 7 && words[5] == "qemu" && words[7] != "resize" {
				calls = append(calls, r.Method+" "+strings.Join(words[7:min(9, len(words))], "/"))
			}
		}, nil, func() { c.Apply(1) })
		if changes := c.Resolve(1)[0].Changes; len(changes) > 0 {
			t.Fatalf("%v are left", changes)
		}
		return strings.Join(slices.Compact(calls), ", ")
	}
	expect := func(want string) {
		t.Helper()
		if got := apply(); got != want {
			t.Fatalf("the writes are %q; want %q", got, want)
		}
	}
	security = map[string]api.SecurityRule{"talos": fromHosts(50000, "198.51.100.7/32", "0.0.0.0/0")}
	expect("PUT config, POST firewall/rules, PUT firewall/options, POST status/start")
	expect("")

	m := c.Observe().Machines[0]
	byHand(t, c, http.MethodPost, pathOf(m)+"/firewall/rules", params{"type": "in", "action": "ACCEPT", "dport": "50000", "proto": "tcp", "enable": 1, "comment": "theirs"})
	security = map[string]api.SecurityRule{"talos": fromHosts(50000, "198.51.100.0/24")}
	expect("POST firewall/rules, DELETE firewall/rules")

	// A NIC that bypasses the firewall is edited only while the VM is off.
	byHand(t, c, http.MethodPut, pathOf(m)+"/config", params{"net0": "virtio=" + macAddress(c.Owner.Identity, m.Name) + ",bridge=vmbr0"})
	if changes := c.Resolve(1)[0].Changes; len(changes) != 1 || changes[0].Cost != cluster.Restart {
		t.Fatalf("the changes are %v", changes)
	}
	c.WithoutWrites(func() { c.Apply(1) })
	c.Must(c.Provider().Stop(t.Context(), m.Ref))
	expect("PUT config, POST status/start")

	s.Fault("fail-requests", "20")
	security = map[string]api.SecurityRule{"dns": fromHosts(53, "203.0.113.1/32", "203.0.113.2/32", "203.0.113.3/32")}
	apply()
	s.Fault("clear")

	security = nil
	expect("PUT firewall/options, DELETE firewall/rules, PUT config")
	var left []storedRule
	c.Must(c.Provider().(*Provider).api.get(t.Context(), pathOf(m)+"/firewall/rules", &left))
	if len(left) != 1 || left[0].Comment != "theirs" {
		t.Errorf("the rules are %v; want only the admin's", left)
	}
	s.relay.with(func(r *http.Request) {
		if strings.Contains(r.URL.Path, "/firewall") {
			t.Errorf("%s is read without security", r.URL.Path)
		}
	}, nil, func() { c.Apply(1) })

	t.Run("a static address is known while the host is offline", func(t *testing.T) {
		want := c.Resolve(2)
		want[0].Mark.Address = netip.MustParsePrefix(s.CIDR).Addr().Next().Next()
		m := c.Ensure(want...)[0]
		s.Fault("host-offline", m.Host)
		defer s.Fault("host-online", m.Host)
		if seen := c.Observe().Machines[1]; m.Address != want[0].Mark.Address || seen.Address != m.Address || seen.Problem == "" {
			t.Errorf("the machine is %+v, and then %+v", m, seen)
		}
	})
}
