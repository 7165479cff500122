package talos

import (
	"flag"
	"fmt"
	"net/netip"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/siderolabs/talos/pkg/machinery/config"
	"github.com/siderolabs/talos/pkg/machinery/config/configloader"

	"github.com/kubectl-pools/kubectl-pools/pkg/api"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/cluster"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/provider"
)

var update = flag.Bool("update", false, "rewrite the golden files")

// A fixture is one node of a small cluster. Change it before the first render, since a Renderer remembers.
type fixture struct {
	*Renderer
	node     cluster.Resolved
	endpoint string
}

func newFixture(pool string) *fixture {
	c := &api.Cluster{
		Name:         "prod",
		Kubernetes:   api.Kubernetes{Version: "v1.34.3"},
		Network:      api.Network{CIDR: netip.MustParsePrefix("192.0.2.0/24"), KubeAPIVIP: netip.MustParseAddr("192.0.2.5")},
		ControlPlane: &api.Pool{Name: api.ControlPlanePool},
		Workers:      api.Workers{{Name: "gpu"}},
	}
	platform := provider.Platform{Name: "nocloud", InstallDisk: "/dev/sda", Link: "eth0"}
	return &fixture{
		Renderer: &Renderer{Cluster: c, Platform: platform, Identity: RedactedIdentity()},
		endpoint: "https://192.0.2.5:6443",
		node: cluster.Resolved{Spec: cluster.Spec{
			Name:  cluster.NodeName(c.Name, pool, 1),
			Mark:  cluster.Mark{Contract: "v1.12"},
			Pool:  c.Pool(pool),
			Image: cluster.Image{Factory: "https://factory.example", Version: "v1.12.6", Schematic: guestAgentID},
		}},
	}
}

// patches gives the N-th text the origin "cluster.yaml:N:1".
func patches(texts ...string) []api.Patch {
	var all []api.Patch
	for i, text := range texts {
		all = append(all, api.Patch{Text: text, Origin: fmt.Sprintf("cluster.yaml:%d:1", i+1)})
	}
	return all
}

func (f *fixture) try() ([]byte, error) {
	return f.Render(f.node, cluster.ComponentsAt(f.Cluster.Kubernetes.Version, f.node.Pool), f.endpoint)
}

func (f *fixture) text(t *testing.T) []byte {
	t.Helper()
	text, err := f.try()
	check(t, err)
	return text
}

func (f *fixture) config(t *testing.T) config.Provider {
	t.Helper()
	cfg, err := configloader.NewFromBytes(f.text(t))
	check(t, err)
	return cfg
}

var generatedIdentity = sync.OnceValues(GenerateIdentity)

func realIdentity(t *testing.T) *Identity {
	t.Helper()
	data, err := generatedIdentity()
	check(t, err)
	id, err := ParseIdentity(data)
	check(t, err)
	return id
}

func talosctl(t *testing.T, args ...string) {
	t.Helper()
	if testing.Short() {
		t.Skip("it needs talosctl; make test-lab runs it")
	}
	program, err := exec.LookPath("../../../bin/tools/talosctl")
	if err != nil {
		if program, err = exec.LookPath("talosctl"); err != nil {
			t.Fatalf("%v\nhint: run make tools", err)
		}
	}
	cmd := exec.CommandContext(t.Context(), program, args...)
	cmd.Env = append(os.Environ(), "HOME="+t.TempDir())
	if output, err := cmd.CombinedOutput(); err != nil {
		t.Fatalf("%s: %v\n%s", cmd, err, output)
	}
}

func tempFile(t *testing.T, content []byte) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "file.yaml")
	check(t, os.WriteFile(path, content, 0o600))
	return path
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func expectEqual[T any](t *testing.T, got, want T) {
	t.Helper()
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
}

func expectError(t *testing.T, err error, parts ...string) {
	t.Helper()
	if err == nil {
		t.Fatalf("no error, want one with %q", parts)
	}
	for _, part := range parts {
		if !strings.Contains(err.Error(), part) {
			t.Errorf("the error lacks %q:\n%v", part, err)
		}
	}
}
