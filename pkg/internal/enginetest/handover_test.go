package enginetest_test

import (
	"bytes"
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	pki "github.com/siderolabs/crypto/x509"
	"github.com/siderolabs/talos/pkg/machinery/client"
	"github.com/siderolabs/talos/pkg/machinery/config/configloader"
	"k8s.io/cli-runtime/pkg/genericiooptions"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/kubectl-pools/kubectl-pools/pkg/api"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/cluster"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/engine"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/kube"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/load"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/plan"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/ports"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/ports/live"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/provider"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/store"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/ui"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/wait"
	"github.com/kubectl-pools/kubectl-pools/test/lab/labtest"
)

// Real nodes run only under the lab's Proxmox, which here is taken for a provider that keeps user data.
func TestHandOver(t *testing.T) {
	if dir := os.Getenv("HANDOVER_LAB"); dir != "" {
		handOverIn(checker{t}, dir)
		return
	}
	nodes := "simulated"
	if os.Getenv("POOLS_TALOS") == "real" {
		nodes = "real-workers"
	}
	lab := labtest.Start(t, "--nodes", nodes, "--workers", "0", "--kubernetes", "v1.33.4")
	// Real nodes are in a network namespace, which only a new process can enter.
	inside := exec.Command("pools-lab", "exec", lab.Dir, "--", os.Args[0], "-test.run=^TestHandOver$", "-test.v")
	inside.Env = slices.Concat(os.Environ(), lab.Env(), []string{"HANDOVER_LAB=" + lab.Dir})
	out, err := inside.CombinedOutput()
	if t.Log(string(out)); err != nil {
		t.Fatal(err)
	}
}

// keeping is a provider that notes what a machine boots with.
type keeping struct {
	provider.Provider
	booted func(cluster.Machine, []byte) error
}

func (k keeping) Ensure(ctx context.Context, want cluster.Resolved, userData []byte) (cluster.Machine, error) {
	m, err := k.Provider.Ensure(ctx, want, userData)
	if err != nil {
		return m, err
	}
	return m, k.booted(m, userData)
}

func handOverIn(c checker, dir string) {
	k := kube.Kubeconfig{Loader: clientcmd.NewNonInteractiveDeferredLoadingClientConfig(clientcmd.NewDefaultClientConfigLoadingRules(), nil)}
	s := store.Store{Dir: filepath.Join(dir, "repo"), Ports: live.Ports(k), Report: ui.NewConsole(genericiooptions.IOStreams{Out: os.Stdout, ErrOut: os.Stdout}), LockTimeout: time.Minute}
	run := func(request plan.Request) error {
		return engine.Run(c.Context(), s, plan.Command{Request: request, Words: []string{"apply"}}, engine.Options{ReadyTimeout: 15 * time.Minute})
	}
	c.must(run(plan.Apply{}))

	var worker cluster.Machine
	var userData []byte
	usual, stopped := s.Ports.Provider, errors.New("the run ends here")
	s.Ports.Provider = func(wanted *api.Cluster, dir string, owner cluster.Owner, credentials provider.Credentials, client ports.Talos) (provider.Mixed, provider.Platform) {
		mixed, platform := usual(wanted, dir, owner, credentials, client)
		mixed.Made = keeping{mixed.Made, func(m cluster.Machine, text []byte) error {
			if userData != nil {
				return nil
			}
			worker, userData = m, text
			return stopped
		}}
		platform.KeepsUserData = true
		return mixed, platform
	}
	c.must(run(plan.Apply{}))
	grow := plan.Scale{Resizes: []plan.Resize{{Pool: "worker", Count: 1}}}
	c.holds(errors.Is(run(grow), stopped), "the run ends before the hand-over")
	c.checkShutOut(worker, userData)

	c.must(run(grow))
	command := plan.Command{Request: plan.Apply{}}
	d, err := load.Open(c.Context(), s, command)
	c.must(err)
	p, err := engine.Plan(c.Context(), d, command)
	c.must(err)
	c.holds(len(p.Steps()) == 0 && p.View.Kubernetes.Nodes[worker.Name].Ready && p.View.Kubernetes.Nodes[worker.Name].UUID == worker.UUID, "the same machine has joined, with its real config")
	c.holds(!slices.ContainsFunc(p.Directory.Identity.SecretValues(), func(secret string) bool { return secret != "" && bytes.Contains(userData, []byte(secret)) }), "the user data has no key")
}

// checkShutOut asks a machine in its first boot: with no certificate, and with one from the CA in its user data.
func (c checker) checkShutOut(m cluster.Machine, userData []byte) {
	cfg, err := configloader.NewFromBytes(userData)
	c.must(err)
	ca, err := pki.NewCertificateAuthorityFromCertificateAndKey(cfg.Machine().Security().IssuingCA())
	c.must(err)
	forged, err := pki.NewKeyPair(ca, pki.Organization("os:admin"), pki.NotBefore(time.Now().Add(-time.Hour)), pki.ExtKeyUsage([]x509.ExtKeyUsage{x509.ExtKeyUsageClientAuth}))
	c.must(err)
	roots := x509.NewCertPool()
	roots.AddCert(ca.Crt)
	for _, certificate := range []*tls.Certificate{{}, forged.Certificate} {
		c.must(wait.Pace{First: time.Second, Longest: time.Second}.Poll(c.Context(), 10*time.Minute, errors.New("its API never refuses the client"), func() (bool, error) {
			settings := &tls.Config{RootCAs: roots, GetClientCertificate: func(*tls.CertificateRequestInfo) (*tls.Certificate, error) { return certificate, nil }}
			talos, err := client.New(c.Context(), client.WithEndpoints(m.Address.String()), client.WithTLSConfig(settings))
			c.must(err)
			defer func() { _ = talos.Close() }()
			_, err = talos.Version(c.Context())
			c.holds(err != nil, "its API lets no stranger in")
			return strings.Contains(err.Error(), "remote error: tls:"), nil
		}))
	}
}
