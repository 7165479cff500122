package watch

import (
	"context"
	"errors"
	"sync/atomic"
	"time"

	coordinationv1 "k8s.io/client-go/kubernetes/typed/coordination/v1"

	"github.com/kubectl-pools/kubectl-pools/pkg/internal/converge"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/kube"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/panics"
)

// redialAfter is how long a connection is used: minted credentials expire, and control planes come and go.
const redialAfter = 5 * time.Minute

var errNoCluster = errors.New("the cluster has no control plane yet\nhint: run kubectl pools apply first")

// A connection is the way to the proven cluster for what belongs to no run: the Lease and Events.
type connection struct {
	env    converge.Env
	client atomic.Pointer[kube.Client]
}

// dial keeps the client that it has if it fails. With sync it fetches first.
func (c *connection) dial(ctx context.Context, sync bool) error {
	err := panics.Catch(func() error { return c.dialAt(ctx, converge.Source{}, sync) })
	if err != nil && panics.Catch(func() error { return c.dialAt(ctx, converge.Source{LastGood: true}, false) }) == nil {
		return nil
	}
	return err
}

func (c *connection) dialAt(ctx context.Context, source converge.Source, sync bool) error {
	env := c.env
	env.Report = quiet{env.Report}
	w, err := converge.LoadCommitted(ctx, env, source, sync)
	if err != nil {
		return err
	}
	if err := w.Decrypt(); err != nil {
		return err
	}
	target, err := w.KubernetesTarget()
	if err != nil {
		return err
	}
	if len(target.UUIDs) == 0 && !target.Guest {
		return errNoCluster
	}
	client, _, err := kube.Connect(ctx, env.Kubeconfig, target)
	if err != nil {
		return err
	}
	if !client.Usable() {
		return errNoCluster
	}
	c.client.Store(client)
	return nil
}

// Leases may be called once a dial has succeeded.
func (c *connection) Leases(namespace string) coordinationv1.LeaseInterface {
	return c.client.Load().Leases(namespace)
}
