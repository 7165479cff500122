package lifecycle

import (
	"context"
	"errors"
	"time"

	"github.com/kubectl-pools/kubectl-pools/pkg/internal/cluster"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/hint"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/ports"
)

// unattendedFinalizing is short because watch tries again by itself, and has other nodes to look after.
const unattendedFinalizing = 15 * time.Second

// deleteNode returns once the Node is gone. A new kubelet would take over one that is only being deleted, and lose it later.
func (l *Lifecycle) deleteNode(ctx context.Context, client ports.Kubernetes, m cluster.Ref) error {
	if err := client.DeleteNode(ctx, m); err != nil {
		return err
	}
	waiting, cancel := l.withReadyTimeout(ctx)
	defer cancel()
	if l.Healing {
		waiting, cancel = context.WithTimeoutCause(waiting, unattendedFinalizing, timeout("timed out after "+unattendedFinalizing.String()))
		defer cancel()
	}
	var held string
	err := poll(waiting, func() error {
		node, err := client.Node(waiting, m.Name)
		if err != nil || node == nil || node.UUID != m.UUID || node.Deletion() == "" {
			return err
		}
		if node.Deletion() != held {
			held = node.Deletion()
			l.Progress(m.Name, held)
		}
		return errors.New(held)
	})
	if err == nil || held == "" || ctx.Err() != nil {
		return err
	}
	return hint.With(err, "repair the controller that owns it, or if there is none, run %s; then run the same command again", client.Kubectl(`patch node `+m.Name+` --type merge -p '{"metadata":{"finalizers":null}}'`))
}
