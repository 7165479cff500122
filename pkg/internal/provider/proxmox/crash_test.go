//go:build linux

package proxmox

import (
	"context"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/kubectl-pools/kubectl-pools/pkg/internal/cluster"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/provider"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/provider/providertest"
)

// killAt runs the operation until its nth write has reached the lab, and reports whether it got that far.
func (s *site) killAt(t *testing.T, c *providertest.Cluster, n int32, operation func(context.Context, provider.Provider) error) bool {
	ctx, kill := context.WithCancel(t.Context())
	defer kill()
	var writes atomic.Int32
	s.relay.with(nil, func(r *http.Request) bool {
		if isWrite(r) && writes.Add(1) == n {
			kill()
		}
		return ctx.Err() != nil
	}, func() {
		if err := operation(ctx, c.Provider()); ctx.Err() == nil {
			c.Must(err)
		}
	})
	return ctx.Err() != nil
}

// checkKills kills at upload, create, resize and start.
func (s *site) checkKills(t *testing.T, c *providertest.Cluster) { s.killEachWrite(t, c, 4) }

func (s *site) killEachWrite(t *testing.T, c *providertest.Cluster, writes int) {
	ctx, kills := t.Context(), 0
	for _, observeAgain := range []bool{false, true} {
		for n, killed := int32(1), true; killed; n++ {
			planned := c.Resolve(1)
			c.Must(c.Provider().Prepare(ctx, planned))
			killed = s.killAt(t, c, n, func(ctx context.Context, p provider.Provider) error {
				_, err := p.Ensure(ctx, planned[0], c.MachineConfig(""))
				return err
			})
			if observeAgain {
				planned = c.Resolve(1)
			}
			m := c.Ensure(planned...)[0]
			c.Must(c.Provider().Prune(ctx, planned))
			c.Expect(m)
			if m.Size.Disk != c.Pool.Disk || !m.Unfinished {
				t.Fatalf("killed at write %d, the machine became %+v", n, m)
			}

			if observeAgain && s.killAt(t, c, n, func(ctx context.Context, p provider.Provider) error { return p.Joined(ctx, m.Ref) }) {
				if have := c.Observe(); n == 1 && (len(have.Leftovers) != 1 || have.Machines[0].Unfinished) {
					t.Fatalf("killed between eject and delete, the inventory is %+v", have)
				}
				c.Must(c.Provider().Prune(ctx, nil))
				m.Unfinished = false
				c.Expect(m)
			}
			s.killAt(t, c, n, func(ctx context.Context, p provider.Provider) error { return p.Delete(ctx, m.Ref) })
			c.Must(c.Provider().Delete(ctx, m.Ref))
			c.Expect()
			if killed {
				kills++
			}
		}
	}
	if kills != 2*writes {
		t.Errorf("killed %d times; want twice at each of %d writes", kills, writes)
	}
}

func (s *site) checkLostAnswers(t *testing.T, c *providertest.Cluster) {
	c.Image.Version = "v1.12.5" // not yet downloaded
	var seen sync.Map
	var creates, downloads atomic.Int32
	s.relay.with(nil, func(r *http.Request) bool {
		switch {
		case !isWrite(r):
			return false
		case strings.HasSuffix(r.URL.Path, "/qemu"):
			creates.Add(1)
		case strings.HasSuffix(r.URL.Path, "/download-url"):
			downloads.Add(1)
		}
		_, repeated := seen.LoadOrStore(r.Method+r.URL.Path, true)
		return !repeated
	}, func() {
		c.Pool.Node = "pve2"
		machines := c.Apply(1, 2)
		c.Expect(machines...)
		c.Must(c.Provider().Joined(t.Context(), machines[0].Ref))
		c.Must(c.Provider().Stop(t.Context(), machines[0].Ref))
		for _, m := range machines {
			c.Must(c.Provider().Delete(t.Context(), m.Ref))
		}
		c.Expect()
	})
	if creates.Load() != 2 || downloads.Load() != 1 {
		t.Errorf("%d creates and %d downloads; want 2 and 1", creates.Load(), downloads.Load())
	}
}

func (s *site) checkIDCollision(t *testing.T, c *providertest.Cluster) {
	rival := providertest.NewCluster(t, s.direct, "rival")
	var (
		theirs cluster.Machine
		once   sync.Once
	)
	planned := rival.Resolve(1)
	c.Must(rival.Provider().Prepare(t.Context(), planned))
	s.relay.with(func(r *http.Request) {
		if isWrite(r) && strings.HasSuffix(r.URL.Path, "/qemu") {
			once.Do(func() { theirs, _ = rival.Provider().Ensure(t.Context(), planned[0], rival.MachineConfig("")) })
		}
	}, nil, func() { c.Expect(c.Apply(1)...) })
	rival.Expect(theirs)
}

func (s *site) checkLostDestroy(t *testing.T, c *providertest.Cluster) {
	m := c.Apply(1)[0]
	rival := providertest.NewCluster(t, s.direct, "rival")
	planned := rival.Resolve(1)
	planned[0].Host = m.Host
	c.Must(rival.Provider().Prepare(t.Context(), planned))
	var theirs cluster.Machine
	s.relay.with(nil, func(r *http.Request) bool {
		if r.Method != http.MethodDelete || !strings.HasSuffix(r.URL.Path, pathOf(m)) || theirs.UUID != "" {
			return false
		}
		// The destroy ends, and a stopped VM takes the id, before the provider learns that it went unanswered.
		p := rival.Provider().(*Provider)
		if err := p.api.awaitStrays(t.Context(), m.Host, m.ProviderID, "qmdestroy"); err != nil {
			t.Error(err)
		}
		theirs, _ = p.Ensure(t.Context(), planned[0], rival.MachineConfig(""))
		theirs.Power = cluster.Stopped
		if err := p.Stop(t.Context(), theirs.Ref); err != nil {
			t.Error(err)
		}
		return true
	}, func() { c.Must(c.Provider().Delete(t.Context(), m.Ref)) })
	if theirs.ProviderID != m.ProviderID {
		t.Fatalf("the rival got id %s and not %s", theirs.ProviderID, m.ProviderID)
	}
	rival.Expect(theirs)
	c.Expect()
}

func (s *site) checkFreshSeed(t *testing.T, c *providertest.Cluster) {
	m := c.Apply(1)[0]
	c.Must(c.Provider().Stop(t.Context(), m.Ref))
	c.Must(c.Provider().(*Provider).deleteSeed(t.Context(), seed{host: m.Host, volume: seedVolume("local", stampOf(m))}))
	c.Apply(1)
	if volumes := strings.Join(s.Inspect().Volumes, " "); !strings.Contains(volumes, m.UUID) {
		t.Errorf("no seed among %s", volumes)
	}
}
