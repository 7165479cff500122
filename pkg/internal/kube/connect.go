// Package kube reaches the right Kubernetes cluster, and drains, labels and deletes its Nodes.
package kube

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/kubectl-pools/kubectl-pools/pkg/internal/cluster"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/hint"
)

const (
	requestTimeout = 20 * time.Second
	probeTimeout   = 8 * time.Second
	mintedTTL      = 24 * time.Hour
)

// Minted is the context name of credentials that were minted from the secrets.
const Minted = "(minted)"

// A Target is the cluster to reach, and the means to know it.
type Target struct {
	cluster.Owner
	CA []byte
	// EveryCA also has those from before a rotation, which a context that is out of date trusts.
	EveryCA [][]byte
	// Rotating means that the CA is changing, which no context would outlast.
	Rotating bool
	// Person is the name in what Mint returns.
	Person string
	// Servers are URLs of the API, the endpoint first.
	Servers []string
	// Outer are those of the Servers that lead to the API from outside, and that its certificate does not name.
	Outer []string
	// UUIDs are those of the cluster's machines.
	UUIDs []string
	// Guest means that the cluster is someone else's, and so may be the context of its name.
	Guest bool
	Mint  func(ttl time.Duration) (certificate, key []byte, err error)
}

func (t Target) isOurs(trusted []byte) bool {
	return sameCA(trusted, t.CA) || slices.ContainsFunc(t.EveryCA, func(ca []byte) bool { return bytes.Contains(trusted, bytes.TrimSpace(ca)) })
}

// serverName returns the name to expect in a server's certificate, or "" for that of its URL.
func (t Target) serverName(server string) string {
	if slices.Contains(t.Outer, server) {
		return "kubernetes"
	}
	return ""
}

// A Kubeconfig is the user's choice of file and context, as kubectl reads it.
type Kubeconfig struct {
	Loader clientcmd.ClientConfig
	// Context is the value of --context.
	Context string
	// Overridden means that flags such as --as or --token change who is asking.
	Overridden bool
}

// A Client talks to a cluster that is proven to be ours.
type Client struct {
	api    kubernetes.Interface
	config *rest.Config
	// Context is the kubeconfig context in use, or Minted.
	Context string
	// Own means that the credentials are ours and not the user's.
	Own bool
	// Note says why the current context is not in use, or is empty.
	Note string
}

// errElsewhere is wrapped when a context is not shown to reach the target.
var errElsewhere = errors.New("does not reach this cluster")

// Connect returns a client for the target and its Nodes. A cluster that does not answer is no error: the client
// then holds the best guess, and the state is unknown.
func Connect(ctx context.Context, k Kubeconfig, target Target) (*Client, cluster.Kubernetes, error) {
	if target.Rotating {
		client, state, err := Mint(ctx, target, target.Servers)
		if err == nil && (k.Context != "" || k.Overridden) {
			client.Note = "no context outlasts a rotation of the identity; using short-lived credentials minted from the secrets"
		}
		return client, state, err
	}
	raw, err := k.Loader.RawConfig()
	if err != nil {
		return nil, cluster.Kubernetes{}, fmt.Errorf("read the kubeconfig: %w", err)
	}
	own := ownContext(&raw, target)
	chosen := cmp.Or(k.Context, raw.CurrentContext)
	insisted := k.Context != "" && k.Context != own || k.Overridden

	var note string
	if chosen != own || insisted {
		var client *Client
		var state cluster.Kubernetes
		if !insisted {
			err = checkLogin(ctx, raw, chosen, target.CA)
		}
		if err == nil {
			client, state, err = tryChosen(ctx, k.Loader, chosen, target)
		}
		switch {
		case err == nil:
			return client, state, nil
		case !errors.Is(err, errElsewhere):
			return nil, state, err
		case insisted:
			flags := "--context"
			if k.Overridden {
				flags = "--context and flags such as --as, --token and --server"
			}
			return nil, state, hint.With(err, "nothing was changed; choose a context of cluster %s, or leave %s out", target.Cluster, flags)
		case chosen != "":
			note = err.Error()
		}
	}

	client, state, err := tryOwn(ctx, clientcmd.NewNonInteractiveClientConfig(raw, own, &clientcmd.ConfigOverrides{}, k.Loader.ConfigAccess()), own, target)
	if err != nil {
		return client, state, err
	}
	using := "using context " + own
	if client.Context == Minted {
		using = "using short-lived credentials minted from the secrets"
	}
	switch {
	case note != "":
		client.Note = fmt.Sprintf("the current %s; %s", note, using)
	case client.Context == chosen || !state.Known:
	case raw.Contexts[chosen] != nil:
		client.Note = fmt.Sprintf("context %q does not work; %s", chosen, using)
	default:
		client.Note = using
	}
	return client, state, nil
}

// tryChosen proves the user's context. Its CA is proof enough. Behind a proxy, the cluster must show ours or our machines.
func tryChosen(ctx context.Context, loader clientcmd.ClientConfig, name string, target Target) (*Client, cluster.Kubernetes, error) {
	elsewhere := func(why any) (*Client, cluster.Kubernetes, error) {
		return nil, cluster.Kubernetes{}, fmt.Errorf("context %q %w (%v)", name, errElsewhere, why)
	}
	config, err := loader.ClientConfig()
	if err != nil {
		return elsewhere(err)
	}
	pinned := pinsCA(config, target.CA)
	if name == "" && !pinned {
		return elsewhere("there is no current context")
	}
	if !pinned && len(target.UUIDs) == 0 {
		return elsewhere("the cluster has no machines yet")
	}
	client, err := newClient(config, name)
	if err != nil {
		return elsewhere(err)
	}
	state, err := client.probe(ctx)
	denied := apierrors.IsForbidden(err) || apierrors.IsUnauthorized(err)
	if len(state.Nodes) > 0 && !hasMachine(state, target.UUIDs) {
		// Whatever its CA, which a cluster made from a copy of the secrets shares.
		return elsewhere("none of its Nodes is a machine of cluster " + target.Cluster)
	}
	ours := pinned || err == nil && hasMachine(state, target.UUIDs)
	if !ours && (err == nil || apierrors.IsForbidden(err)) {
		namespace, _, _ := loader.Namespace()
		var readable bool
		ours, readable = publishesCA(ctx, client.api, namespace, target.CA)
		if !readable && denied {
			return nil, state, hint.With(fmt.Errorf("context %q may not list Nodes, so it cannot be told whether it reaches cluster %s: %w", name, target.Cluster, err), "ask for the rights, or name another context with --context")
		}
	}
	switch {
	case ours && apierrors.IsUnauthorized(err):
		return nil, state, Explain(fmt.Errorf("context %q is denied: %w", name, err), "")
	case ours && denied:
		return nil, state, hint.With(fmt.Errorf("context %q is denied: %w", name, err), "nothing was changed; ask for the rights, or name another context with --context")
	case ours:
		return client, state, nil
	case err != nil:
		return elsewhere(err)
	}
	return elsewhere("it has another CA")
}

// tryOwn uses the context that apply added, or else mints credentials.
func tryOwn(ctx context.Context, loader clientcmd.ClientConfig, name string, target Target) (*Client, cluster.Kubernetes, error) {
	if config, err := loader.ClientConfig(); err == nil && pinsCA(config, target.CA) && len(target.UUIDs) > 0 {
		client, err := newClient(config, name)
		if err != nil {
			return nil, cluster.Kubernetes{}, err
		}
		client.Own = true
		state, err := client.probe(ctx)
		if apierrors.IsForbidden(err) {
			return nil, state, hint.With(fmt.Errorf("context %q is denied: %w", name, err), "nothing was changed; ask for the rights, or name another context with --context")
		}
		if err == nil {
			return client, state, nil
		}
		if !apierrors.IsUnauthorized(err) && len(target.Servers) > 0 && config.Host == target.Servers[0] {
			// The endpoint has had its chance.
			if direct, directState, err := Mint(ctx, target, target.Servers[1:]); err == nil && directState.Known {
				return direct, directState, nil
			}
			return client, state, nil
		}
	}
	return Mint(ctx, target, target.Servers)
}

// Mint returns a client with fresh credentials for the first of the servers that answers, or else for the first.
func Mint(ctx context.Context, target Target, servers []string) (*Client, cluster.Kubernetes, error) {
	fallback, state := &Client{Context: Minted, Own: true}, cluster.Kubernetes{Problem: "the cluster has no control plane yet"}
	certificate, key, err := target.Mint(mintedTTL)
	if err != nil {
		return nil, state, fmt.Errorf("mint Kubernetes credentials: %w", err)
	}
	for i, server := range servers {
		client, err := newClient(&rest.Config{Host: server, TLSClientConfig: rest.TLSClientConfig{
			CAData: target.CA, CertData: certificate, KeyData: key, ServerName: target.serverName(server),
		}}, Minted)
		if err != nil {
			return nil, state, err
		}
		client.Own = true
		if len(target.UUIDs) == 0 {
			return client, state, nil
		}
		found, _ := client.probe(ctx)
		if found.Known {
			return client, found, nil
		}
		if i == 0 {
			fallback, state = client, found
		}
	}
	return fallback, state, nil
}

// Usable reports whether the client has a server to talk to.
func (c *Client) Usable() bool { return c.api != nil }

// Server returns the URL that the client talks to.
func (c *Client) Server() string {
	if c.config == nil {
		return ""
	}
	return c.config.Host
}

func newClient(config *rest.Config, name string) (*Client, error) {
	config = rest.CopyConfig(config)
	config.Timeout = cmp.Or(config.Timeout, requestTimeout)
	config.QPS = -1
	config.ContentType = "application/vnd.kubernetes.protobuf"
	config.AcceptContentTypes = "application/vnd.kubernetes.protobuf,application/json"
	config.WarningHandler = rest.NoWarnings{}
	api, err := kubernetes.NewForConfig(config)
	return &Client{api: api, config: config, Context: name}, err
}

// pinsCA reports whether TLS lets the config talk to no server but one that our CA has signed.
func pinsCA(config *rest.Config, ca []byte) bool {
	config = rest.CopyConfig(config)
	return rest.LoadTLSFiles(config) == nil && !config.Insecure && !strings.HasPrefix(config.Host, "http://") && sameCA(config.CAData, ca)
}

func sameCA(a, b []byte) bool { return bytes.Equal(bytes.TrimSpace(a), bytes.TrimSpace(b)) }

func (c *Client) probe(ctx context.Context) (cluster.Kubernetes, error) {
	ctx, cancel := context.WithTimeout(ctx, probeTimeout)
	defer cancel()
	return c.Observe(ctx)
}

func hasMachine(state cluster.Kubernetes, uuids []string) bool {
	for _, node := range state.Nodes {
		if node.UUID != "" && slices.Contains(uuids, node.UUID) {
			return true
		}
	}
	return false
}

// publishesCA reads the copy of the cluster's CA that Kubernetes keeps in every namespace.
func publishesCA(ctx context.Context, client kubernetes.Interface, namespace string, ca []byte) (ours, readable bool) {
	published, err := client.CoreV1().ConfigMaps(cmp.Or(namespace, corev1.NamespaceDefault)).Get(ctx, "kube-root-ca.crt", metav1.GetOptions{})
	if err != nil {
		return false, false
	}
	return strings.Contains(published.Data["ca.crt"], string(bytes.TrimSpace(ca))), true
}
