//go:build linux

package metal

import (
	"errors"
	"fmt"
	"net/netip"
	"strings"
	"testing"

	"github.com/kubectl-pools/kubectl-pools/pkg/api"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/cluster"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/provider"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/provider/providertest"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/talos"
	"github.com/kubectl-pools/kubectl-pools/test/lab/labtest"
)

// A rack is a lab's bare machines as control planes, which answer with no cluster around them.
type rack struct {
	providertest.Infrastructure
	cluster    *api.Cluster
	identities map[cluster.Owner]*talos.Identity
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func startRack(t *testing.T) *rack {
	lab := labtest.Start(t, "--provider=metal", "--metal=5", "--repo=false", "--boot-time=100ms")
	schematic := talos.NewSchematic()
	if err := talos.Factory(lab.FactoryURL).Register(t.Context(), schematic); err != nil {
		t.Fatal(err)
	}
	pool := api.Pool{Name: api.ControlPlanePool}
	for i, address := range lab.Spares() {
		pool.Machines = append(pool.Machines, api.Machine{Name: fmt.Sprint("m", i+1), Address: netip.MustParseAddr(address), InstallDisk: "/dev/sda"})
	}
	r := &rack{identities: map[cluster.Owner]*talos.Identity{}, cluster: &api.Cluster{
		Name: "contract", Network: api.Network{CIDR: netip.MustParsePrefix(lab.CIDR)}, ControlPlane: &pool,
	}}
	r.Infrastructure = providertest.Infrastructure{
		New: func(owner cluster.Owner) provider.Provider {
			return New(r.cluster, owner, must(talos.NewClient(r.identity(owner))))
		},
		Pool: pool, Size: cluster.Size{Disk: 223},
		Image: cluster.Image{Factory: lab.FactoryURL, Version: "v1.12.6", Schematic: schematic.ID()},
		Render: func(m cluster.Resolved) []byte {
			renderer := talos.Renderer{Cluster: r.cluster, Identity: r.identity(m.Mark.Owner)}
			return must(renderer.Render(m, cluster.ComponentsAt("v1.34.3", m.Pool), cluster.APIServerURL(m.Listed.Address)))
		},
		Writes: func() int { return lab.Inspect().Requests.TalosWrites },
	}
	return r
}

func (r *rack) identity(owner cluster.Owner) *talos.Identity {
	if r.identities[owner] == nil {
		r.identities[owner] = must(talos.ParseIdentity(must(talos.GenerateIdentity())))
	}
	return r.identities[owner]
}

func TestInLab(t *testing.T) {
	r := startRack(t)
	t.Run("contract", func(t *testing.T) { providertest.Run(t, r.Infrastructure) })
	t.Run("an unmarked machine is left alone until it is adopted", r.checkAdoption)
	t.Run("a machine that was reset by hand has not joined", r.checkResetByHand)
}

func (r *rack) checkAdoption(t *testing.T) {
	ctx, c := t.Context(), providertest.NewCluster(t, r.Infrastructure, "lab")
	planned, p := c.Resolve(1)[0], c.Provider().(*Provider)
	var unmarked strings.Builder
	for line := range strings.Lines(string(c.Render(planned))) {
		if !strings.Contains(line, "kubectl-pools/") {
			unmarked.WriteString(line)
		}
	}
	c.Must(talos.Install(ctx, planned.Listed.Address, planned.Detail.(target).seen.UUID, must(talos.ForInstall([]byte(unmarked.String()), planned.Image, false))))
	for !isUnmarked(p.talos.Look(ctx, planned.Listed.Address)) {
		c.Must(pause(ctx, "not installed"))
	}

	var m cluster.Machine
	c.WithoutWrites(func() {
		c.Expect()
		if _, refusals := p.Resolve([]cluster.Spec{planned.Spec}, c.Observe()); len(refusals) != 1 || !strings.Contains(refusals[0].Reason, "kubectl pools adopt m1") {
			t.Errorf("refusals are %v", refusals)
		}
		m = must(p.Find(ctx, planned.Spec))
		if err := p.Delete(ctx, m.Ref); !errors.Is(err, provider.ErrNotOwned) {
			t.Errorf("Delete = %v; want ErrNotOwned", err)
		}
	})
	boot := must(p.talos.Node(m).BootID(ctx))
	c.Must(p.Adopt(ctx, m))
	c.Expect(m)
	c.WithoutWrites(func() { c.Must(p.Adopt(ctx, m)) })
	if must(p.talos.Node(m).BootID(ctx)) != boot {
		t.Error("it has rebooted")
	}
}

func (r *rack) checkResetByHand(t *testing.T) {
	ctx, c := t.Context(), providertest.NewCluster(t, r.Infrastructure, "lab")
	m, p := c.Apply(1)[0], c.Provider().(*Provider)
	c.Must(p.Joined(ctx, m.Ref))
	c.Must(p.talos.Node(m).Reset(ctx))
	for len(c.Observe(m.Ref).Machines) > 0 {
		c.Must(pause(ctx, "not reset"))
	}
	c.Apply(1)
	c.Expect(m)
}
