//go:build linux

package proxmox

import (
	"context"
	"net/http"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/kubectl-pools/kubectl-pools/pkg/api"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/cluster"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/provider"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/provider/providertest"
)

// configured returns a cluster whose providers go through the relay, each changed by configure.
func (s *site) configured(t *testing.T, configure func(*Provider)) *providertest.Cluster {
	infra := s.relayed
	infra.New = func(owner cluster.Owner) provider.Provider {
		p := s.relayed.New(owner).(*Provider)
		configure(p)
		return p
	}
	return providertest.NewCluster(t, infra, "lab")
}

func onSDN(p *Provider) {
	p.settings.Network = api.ProxmoxNetwork{SDN: &api.SDN{Name: "lab", Controller: "evpnctl", ASN: 65000, VRFTag: 7000, Tag: 7001}}
}

func sdnOf(t *testing.T, c *providertest.Cluster) *sdnState {
	t.Helper()
	p := c.Provider().(*Provider)
	l, err := p.list(t.Context())
	c.Must(err)
	state, err := p.readSDN(t.Context(), l)
	c.Must(err)
	return state
}

// expectSDN checks how many objects are ours, and that nothing is staged or locked.
func expectSDN(t *testing.T, c *providertest.Cluster, count int) {
	t.Helper()
	state := sdnOf(t, c)
	if len(state.leftovers()) != count || slices.ContainsFunc(state.objects, func(o *sdnObject) bool { return o.edited }) {
		t.Fatalf("the SDN has %v; want %d of ours and nothing staged", state.objects, count)
	}
	p := c.Provider().(*Provider)
	major, err := p.majorVersion(t.Context())
	c.Must(err)
	if major >= 9 {
		c.Must(p.unlockSDN(t.Context(), nil))
	}
}

func makeSDN(ctx context.Context, p provider.Provider) error {
	return p.(*Provider).prepareSDN(ctx, []cluster.Resolved{{Host: "pve2"}})
}

func removeSDN(ctx context.Context, p provider.Provider) error {
	return p.(*Provider).pruneSDN(ctx, nil)
}

func cycleSDN(t *testing.T, c *providertest.Cluster) {
	t.Helper()
	c.Must(makeSDN(t.Context(), c.Provider()))
	expectSDN(t, c, 3)
	c.Must(removeSDN(t.Context(), c.Provider()))
	expectSDN(t, c, 0)
}

func TestSDNInLab(t *testing.T) {
	for _, version := range []string{"8", "9"} {
		t.Run("Proxmox "+version, func(t *testing.T) {
			s := startSite(t, "--network=sdn", "--proxmox-version="+version)
			c := s.configured(t, onSDN)
			s.checkSDNInterrupts(t, c)
			s.checkSDNLostAnswers(t, c)
			s.Fault("fail-requests", "20")
			for range 3 {
				cycleSDN(t, c)
			}
			s.Fault("clear")
			s.checkSDNLateEdit(t, c)
			s.checkSDNGuest(t, c)
			if version == "9" {
				s.checkSDNLock(t, c)
			}
		})
	}
}

// checkSDNInterrupts stops making and removing after each write, and then goes either way.
func (s *site) checkSDNInterrupts(t *testing.T, c *providertest.Cluster) {
	interruptAt := func(n int, operation func(context.Context, provider.Provider) error) bool {
		ctx, interrupt := context.WithCancel(t.Context())
		defer interrupt()
		var mu sync.Mutex
		s.relay.with(nil, func(r *http.Request) (drop bool) {
			mu.Lock()
			defer mu.Unlock()
			if !isWrite(r) {
				return false
			}
			n--
			if n == 0 {
				interrupt()
			}
			return n == 0
		}, func() {
			if err := operation(ctx, c.Provider()); ctx.Err() == nil {
				c.Must(err)
			}
		})
		return ctx.Err() != nil
	}
	for n, more := 1, true; more; n++ {
		more = interruptAt(n, makeSDN)
		c.Must(makeSDN(t.Context(), c.Provider()))
		expectSDN(t, c, 3)
		interruptAt(n, removeSDN)
		cycleSDN(t, c)

		interruptAt(n, makeSDN)
		c.Must(removeSDN(t.Context(), c.Provider()))
		expectSDN(t, c, 0)
		c.Must(makeSDN(t.Context(), c.Provider()))
		interruptAt(n, removeSDN)
		c.Must(removeSDN(t.Context(), c.Provider()))
		expectSDN(t, c, 0)
		if !more && n < 5 {
			t.Fatalf("making the network took only %d writes", n-1)
		}
	}
}

func (s *site) checkSDNLostAnswers(t *testing.T, c *providertest.Cluster) {
	var seen sync.Map
	s.relay.with(nil, func(r *http.Request) bool {
		_, repeated := seen.LoadOrStore(r.Method+r.URL.RequestURI(), true)
		return isWrite(r) && !repeated
	}, func() { cycleSDN(t, c) })
}

// checkSDNLateEdit has an admin stage a zone while we stage ours.
func (s *site) checkSDNLateEdit(t *testing.T, c *providertest.Cluster) {
	admin := s.direct.New(c.Owner).(*Provider).api
	s.relay.with(func(r *http.Request) {
		if r.Method == http.MethodPost && strings.HasSuffix(r.URL.Path, "/subnets") {
			if err := admin.run(t.Context(), http.MethodPost, sdnPath+"/zones", params{"zone": "theirs", "type": "simple"}); err != nil {
				t.Error(err)
			}
		}
	}, nil, func() { expectError(t, makeSDN(t.Context(), c.Provider()), "zone theirs") })
	if zone := sdnOf(t, c).find(kindZone, "theirs"); zone.applied != nil {
		t.Fatal("the admin's zone was applied")
	}
	byHand(t, c, http.MethodDelete, sdnPath+"/zones/theirs", nil)
	cycleSDN(t, c)
}

func (s *site) checkSDNGuest(t *testing.T, c *providertest.Cluster) {
	c.Must(makeSDN(t.Context(), c.Provider()))
	c.WithoutWrites(func() { c.Must(makeSDN(t.Context(), c.Provider())) })
	byHand(t, c, http.MethodPost, "/nodes/pve1/qemu", params{"vmid": 900, "net3": "virtio,bridge=lab"})
	c.WithoutWrites(func() { expectError(t, removeSDN(t.Context(), c.Provider()), "VM 900, which is not the cluster's") })
	byHand(t, c, http.MethodDelete, "/nodes/pve1/qemu/900", nil)
	cycleSDN(t, c)
}

func (s *site) checkSDNLock(t *testing.T, c *providertest.Cluster) {
	admin := c.Provider().(*Provider)
	token, err := admin.lockSDN(t.Context())
	c.Must(err)
	expectError(t, makeSDN(t.Context(), c.Provider()), "pvesh delete /cluster/sdn/lock")
	_, err = admin.lockSDN(t.Context())
	expectError(t, err, "the SDN is locked")
	expectError(t, admin.unlockSDN(t.Context(), nil), "the SDN is locked")
	byHand(t, c, http.MethodDelete, sdnLockPath+"?lock-token="+token, nil)
	cycleSDN(t, c)
}
