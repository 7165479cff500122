package watch

import (
	"context"
	"errors"
	"sync/atomic"
	"time"

	coordinationv1 "k8s.io/client-go/kubernetes/typed/coordination/v1"

	"github.com/kubectl-pools/kubectl-pools/pkg/internal/access"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/hint"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/load"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/panics"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/ports"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/store"
)

// redialAfter is how long a connection is used: minted credentials expire, and control planes come and go.
const redialAfter = 5 * time.Minute

var errNoCluster = hint.With(errors.New("the cluster has no control plane yet"), "run kubectl pools apply first")

// A connection is the way to the proven cluster for what belongs to no run: the Lease and Events.
type connection struct {
	env    store.Store
	client atomic.Pointer[ports.Connection]
}

// dial keeps the client that it has if it fails. With sync it fetches first.
func (c *connection) dial(ctx context.Context, sync bool) error {
	err := panics.Catch(func() error { return c.dialAt(ctx, load.Source{}, sync) })
	if err != nil && panics.Catch(func() error { return c.dialAt(ctx, load.Source{LastGood: true}, false) }) == nil {
		return nil
	}
	return err
}

func (c *connection) dialAt(ctx context.Context, source load.Source, sync bool) error {
	d, err := loadCommitted(ctx, c.env, source, sync)
	if err == nil {
		d, err = d.Decrypt()
	}
	if err != nil {
		return err
	}
	target, err := access.KubernetesTarget(d)
	if err != nil {
		return err
	}
	if len(target.UUIDs) == 0 && !target.Guest {
		return errNoCluster
	}
	client, _, err := d.Ports.Kubeconfig.Connect(ctx, target)
	if err != nil {
		return err
	}
	if client.Kubernetes == nil {
		return errNoCluster
	}
	c.client.Store(&client)
	return nil
}

// Leases may be called once a dial has succeeded.
func (c *connection) Leases(namespace string) coordinationv1.LeaseInterface {
	return c.client.Load().Leases(namespace)
}
