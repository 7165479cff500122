//go:build linux

package proxmox

import (
	"crypto/tls"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/netip"
	"net/url"
	"os"
	"os/exec"
	"regexp"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/kubectl-pools/kubectl-pools/pkg/api"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/cluster"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/provider"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/provider/providertest"
	"github.com/kubectl-pools/kubectl-pools/state"
	"github.com/kubectl-pools/kubectl-pools/test/lab/labtest"
)

// with returns a cluster whose file has been edited, and which acts with a token.
func (s *site) with(t *testing.T, id, secret string, edit func(*api.Cluster)) *providertest.Cluster {
	c := providertest.NewCluster(t, s.relayed, "lab")
	c.New = func(owner cluster.Owner) provider.Provider {
		file := &api.Cluster{
			Proxmox: &api.Proxmox{URL: s.relay.url, Insecure: true, Storage: "local-lvm", ISOStorage: "local", Network: api.ProxmoxNetwork{Bridge: "vmbr0"}},
			Network: api.Network{CIDR: netip.MustParsePrefix(s.CIDR), KubeAPIVIP: netip.MustParseAddr(s.VIP)},
			Workers: api.Workers{&c.Pool},
		}
		edit(file)
		return New(file, "", owner, credentialsOf(id, secret))
	}
	return c
}

func (s *site) onHost(t *testing.T, script string) string {
	t.Helper()
	cmd := exec.CommandContext(t.Context(), "sh", "-ec", script)
	cmd.Env = append(os.Environ(), s.Env()...)
	output, err := cmd.CombinedOutput()
	if err != nil {
		t.Fatalf("%v: %s", err, output)
	}
	return string(output)
}

func (s *site) vm(t *testing.T, m cluster.Machine) labtest.Machine {
	t.Helper()
	all := s.Inspect().Machines
	i := slices.IndexFunc(all, func(seen labtest.Machine) bool { return seen.ID == m.ProviderID })
	if i < 0 {
		t.Fatalf("the lab has no VM %s", m.ProviderID)
	}
	return all[i]
}

func TestTokenWithRightsOnAResourcePoolOnly(t *testing.T) {
	t.Parallel()
	s := startSite(t)
	steps := strings.Join(regexp.MustCompile(`(?m)^  pve.*$`).FindAllString(state.NextSteps("proxmox"), -1), "\n")
	secret := regexp.MustCompile(`[0-9a-f]{8}(-[0-9a-f]+){4}`).FindString(s.onHost(t, steps))
	pooled := func(t *testing.T) *providertest.Cluster {
		return s.with(t, "kubectl-pools@pve!pools", secret, func(c *api.Cluster) {
			c.Proxmox.ResourcePool, c.Proxmox.ISOStorage = "kubectl-pools", "kubectl-pools"
		})
	}
	t.Run("killed after each write", func(t *testing.T) { s.killEachWrite(t, pooled(t), 5) })
	t.Run("the answer to each write is lost", func(t *testing.T) { s.checkLostAnswers(t, pooled(t)) })
	t.Run("only a VM with its tags starts with its host", func(t *testing.T) {
		c := pooled(t)
		want, p := c.Resolve(1), c.Provider().(*Provider)
		c.Must(p.Prepare(t.Context(), want))
		_, err := p.create(t.Context(), want[0], c.MachineConfig(want[0].Name))
		c.Must(err)
		before := s.vm(t, c.Observe().Machines[0]).Config["onboot"]
		if after := s.vm(t, c.Apply(1)[0]).Config["onboot"]; before == "1" || after != "1" {
			t.Errorf("onboot is %q before the tags, and %q after", before, after)
		}
	})
	t.Run("a lost answer and a silent host make no second VM", func(t *testing.T) {
		target, _ := url.Parse(s.relay.url)
		proxy := httputil.NewSingleHostReverseProxy(target)
		proxy.Transport, proxy.ErrorLog = &http.Transport{TLSClientConfig: &tls.Config{InsecureSkipVerify: true}}, log.New(io.Discard, "", 0) //nolint:gosec // the lab's
		var creates atomic.Int32
		var silent atomic.Bool
		front := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			switch {
			case r.Method == http.MethodPost && strings.HasSuffix(r.URL.Path, "/qemu") && creates.Add(1) == 1:
				proxy.ServeHTTP(httptest.NewRecorder(), r)
				silent.Store(true)
				w.WriteHeader(596)
			case silent.Load() && strings.HasSuffix(r.URL.Path, "/pending"):
				w.WriteHeader(595)
			default:
				proxy.ServeHTTP(w, r)
			}
		}))
		t.Cleanup(front.Close)
		c := s.with(t, "kubectl-pools@pve!pools", secret, func(c *api.Cluster) {
			c.Proxmox.URL, c.Proxmox.ResourcePool, c.Proxmox.ISOStorage = front.URL, "kubectl-pools", "kubectl-pools"
		})
		want, p := c.Resolve(1), c.Provider()
		c.Must(p.Prepare(t.Context(), want))
		_, err := p.Ensure(t.Context(), want[0], c.MachineConfig(want[0].Name))
		silent.Store(false)
		if c.Apply(1); err == nil || creates.Load() != 1 {
			t.Errorf("%d creates, and the error %v", creates.Load(), err)
		}
	})
	t.Run("a VM under high availability leaves a host in maintenance, once the token may move it", func(t *testing.T) {
		var maintenance []string
		c := s.with(t, "kubectl-pools@pve!pools", secret, func(c *api.Cluster) {
			c.Proxmox.Maintenance, c.Proxmox.ResourcePool, c.Proxmox.ISOStorage = maintenance, "kubectl-pools", "kubectl-pools"
		})
		m := c.Apply(1)[0]
		c.Must(c.Provider().Joined(t.Context(), m.Ref))
		s.Fault("ha", m.Name)
		maintenance = []string{m.Host}
		_, commands, found := strings.Cut(c.Resolve(1)[0].Move.Refusal, "`")
		if !found {
			t.Fatal("the starter's token may migrate")
		}
		s.onHost(t, strings.TrimSuffix(strings.TrimPrefix(commands, "pveum pool add kubectl-pools; "), "`"))
		for _, from := range []string{m.Host, ""} {
			want := c.Resolve(1)[0]
			c.Must(c.Provider().(provider.Mover).Move(t.Context(), want))
			if now := c.Observe().Machines[0]; want.Move.Refusal != "" || now.UUID != m.UUID || now.Host != want.Move.To || now.MovedFrom != from {
				t.Fatalf("%+v has led to %+v", want.Move, now)
			}
			maintenance = nil
		}
	})
	t.Run("a hidden VM is not taken for gone", func(t *testing.T) {
		c := pooled(t)
		m := c.Apply(1)[0]
		s.onHost(t, "pveum pool modify kubectl-pools --delete --vms "+m.ProviderID)
		_, err := c.Provider().Observe(t.Context(), []cluster.Ref{m.Ref})
		expectError(t, err, "pveum pool modify kubectl-pools --vms "+m.ProviderID)
		expectError(t, c.Provider().Delete(t.Context(), m.Ref), "may not see it")
		s.onHost(t, "pveum pool modify kubectl-pools --vms "+m.ProviderID)
		c.Expect(m)

		// One that has booted and lost its tags is someone else's, whatever its notes say.
		c.Must(c.Provider().Joined(t.Context(), m.Ref))
		c.Must(c.Provider().Stop(t.Context(), m.Ref))
		tags := s.vm(t, m).Config["tags"]
		byHand(t, c, http.MethodPut, pathOf(m)+"/config", params{"delete": "tags"})
		c.Expect()
		byHand(t, c, http.MethodPut, pathOf(m)+"/config", params{"tags": tags})
	})
	t.Run("a stranger takes the id of a deleted VM", func(t *testing.T) {
		c := pooled(t)
		m := c.Apply(1)[0]
		// The tasks' times are in seconds.
		for made := time.Now().Unix(); time.Now().Unix() == made; {
			c.Observe()
		}
		c.Must(c.Provider().Delete(t.Context(), m.Ref))
		s.Fault("foreign-vm", "stranger")
		if name := s.vm(t, m).Name; name != "stranger" {
			t.Fatalf("the id went to %s", name)
		}
		c.Observe(m.Ref)
		c.Must(c.Provider().Delete(t.Context(), m.Ref))
	})
}

func TestProductionOptions(t *testing.T) {
	t.Parallel()
	s := startSite(t)
	admin := func(t *testing.T, edit func(*api.Cluster)) *providertest.Cluster {
		return s.with(t, s.TokenID, s.TokenSecret, edit)
	}
	asItIs := func(*api.Cluster) {}
	t.Run("a VM under high availability", func(t *testing.T) {
		c := admin(t, asItIs)
		m := c.Apply(1)[0]
		s.Fault("ha", m.Name)
		c.Must(c.Provider().CutPower(t.Context(), m.Ref))
		c.Apply(1)
		c.Must(c.Provider().Delete(t.Context(), m.Ref))
		c.Expect()
	})
	t.Run("one agent call at a time, and none to observe", func(t *testing.T) {
		c := admin(t, asItIs)
		c.Pool.Node = "pve1"
		var calls, open, overlaps atomic.Int32
		isAgent := func(r *http.Request) bool { return strings.Contains(r.URL.Path, "/agent/") }
		s.relay.with(func(r *http.Request) {
			if isAgent(r) && calls.Add(1) > 0 && open.Add(1) > 1 {
				overlaps.Add(1)
			}
		}, func(r *http.Request) bool {
			if isAgent(r) {
				open.Add(-1)
			}
			return false
		}, func() {
			machines := c.Apply(1, 2, 3, 4, 5, 6)
			booting := calls.Load()
			if c.Observe(); calls.Load() != booting || overlaps.Load() > 0 {
				t.Errorf("%d calls to observe, and %d beside another", calls.Load()-booting, overlaps.Load())
			}
			if address := provider.Locate(t.Context(), c.Provider(), c.Observe().Machines[0]); address != machines[0].Address {
				t.Errorf("located at %s; want %s", address, machines[0].Address)
			}
		})
	})
	t.Run("cpu_type, numa and firmware", func(t *testing.T) {
		c := admin(t, asItIs)
		m := c.Apply(1)[0]
		c.Must(c.Provider().Joined(t.Context(), m.Ref))
		expectChanges := func(want string) {
			t.Helper()
			if got := fmt.Sprint(c.Resolve(1)[0].Changes); got != want {
				t.Fatalf("the changes are %s; want %s", got, want)
			}
		}
		restart := func() map[string]string {
			c.Apply(1)
			c.Must(c.Provider().Stop(t.Context(), m.Ref))
			c.Apply(1)
			expectChanges("[]")
			return s.vm(t, m).Config
		}
		byHand(t, c, http.MethodPut, pathOf(m)+"/config", params{"cpu": "EPYC,flags=+aes"})
		if have := restart(); have["cpu"] != "EPYC,flags=+aes" {
			t.Errorf("an admin's type became %s", have["cpu"])
		}
		c.Pool.CPUType, c.Pool.NUMA = "x86-64-v3", true
		expectChanges("[{cpu_type EPYC -> x86-64-v3 1 false} {numa false -> true 1 false}]")
		if have := restart(); have["cpu"] != "x86-64-v3,flags=+aes" || have["numa"] != "1" {
			t.Errorf("the VM has %v", have)
		}
		c.Pool.CPUType, c.Pool.NUMA = "", false
		expectChanges("[{cpu_type x86-64-v3 -> x86-64-v2-AES 1 false} {numa true -> false 1 false}]")
		restart()
		c.Pool.Firmware = api.FirmwareUEFI
		expectChanges("[{firmware bios -> uefi 2 false}]")
	})
	t.Run("ids come from the range", func(t *testing.T) {
		c := admin(t, func(c *api.Cluster) { c.Proxmox.VMIDRange = api.IDRange{First: 5000, Last: 5002} })
		first := c.Apply(1, 2)
		c.Must(c.Provider().Delete(t.Context(), first[0].Ref))
		var ids []string
		for _, m := range c.Apply(2, 3, 4) {
			ids = append(ids, m.ProviderID)
		}
		if slices.Sort(ids); !slices.Equal(ids, []string{"5000", "5001", "5002"}) {
			t.Errorf("the ids are %v", ids)
		}
	})
	t.Run("the host that takes the requests dies", func(t *testing.T) {
		relays := []*relay{startRelay(t, s.ProxmoxURL), startRelay(t, s.ProxmoxURL)}
		c := admin(t, func(c *api.Cluster) {
			c.Proxmox.URL, c.Proxmox.FurtherURLs = "https://127.0.0.1:1", []string{relays[0].url, relays[1].url}
		})
		var dead atomic.Pointer[relay]
		for _, r := range relays {
			// The first to be sent a create carries it out, and never answers again.
			r.after = func(request *http.Request) bool {
				if isWrite(request) && strings.HasSuffix(request.URL.Path, "/qemu") {
					dead.CompareAndSwap(nil, r)
				}
				return dead.Load() == r
			}
		}
		c.Expect(c.Apply(1)...)
		if dead.Load() == nil {
			t.Error("no host died")
		}
	})
}
