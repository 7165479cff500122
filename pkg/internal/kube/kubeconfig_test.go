package kube

import (
	"cmp"
	"os"
	"path/filepath"
	"testing"
	"time"

	"k8s.io/client-go/tools/clientcmd"

	"github.com/kubectl-pools/kubectl-pools/pkg/internal/cluster"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/talos"
)

func TestOwnContext(t *testing.T) {
	text, err := talos.GenerateIdentity()
	if err != nil {
		t.Fatal(err)
	}
	id, err := talos.ParseIdentity(text)
	if err != nil {
		t.Fatal(err)
	}
	target := Target{Owner: cluster.Owner{Cluster: "prod", Identity: id.Hash()}, CA: id.KubernetesCA(), Servers: []string{"https://127.0.0.1:1"}, Mint: id.KubernetesAdmin, Person: id.Person}
	path := filepath.Join(t.TempDir(), "config")
	if err := os.WriteFile(path, []byte("current-context: mine\ncontexts: [{name: mine, context: {cluster: prod}}]\n"), 0o644); err != nil {
		t.Fatal(err)
	}
	open := func() Kubeconfig {
		return Kubeconfig{Loader: clientcmd.NewNonInteractiveDeferredLoadingClientConfig(&clientcmd.ClientConfigLoadingRules{ExplicitPath: path}, nil)}
	}

	for _, step := range []struct {
		name, server, person string
		ttl                  time.Duration
		minted               bool
	}{
		{name: "it is added", minted: true},
		{name: "a fresh certificate is kept"},
		{name: "a ttl always mints", ttl: time.Minute, minted: true},
		{name: "one that is about to expire is renewed", minted: true},
		{name: "it follows the endpoint", server: "https://127.0.0.2:1", minted: true},
		{name: "it follows the person", person: "Operator <operator@example.com>", minted: true},
		{name: "and then is kept"},
	} {
		id.Person = cmp.Or(step.person, id.Person)
		target.Person = id.Person
		if step.server != "" {
			target.Servers[0] = step.server
		}
		if name, minted, err := open().Merge(target, "/clusters/prod", step.ttl); err != nil || name != "admin@prod" || minted != step.minted {
			t.Fatalf("%s: Merge() = %q, %v, %v", step.name, name, minted, err)
		}
	}

	config, err := clientcmd.LoadFromFile(path)
	if err != nil || config.CurrentContext != "mine" {
		t.Errorf("the current context is %q (%v), want the user's", config.CurrentContext, err)
	}
	if info, err := os.Stat(path); err != nil || info.Mode().Perm() != 0o600 {
		t.Errorf("the file is %v (%v), want mode 0600", info, err)
	}
	if dir := open().Directory(); dir != "/clusters/prod" {
		t.Errorf("the user's context of the same cluster leads to %q", dir)
	}
}
