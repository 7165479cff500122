package provider

import (
	"context"

	"github.com/kubectl-pools/kubectl-pools/pkg/internal/cluster"
)

// Register is Balancer.Register for any provider.
func Register(ctx context.Context, p Provider, m cluster.Machine) error {
	if b, can := as[Balancer](p, m.IsListed()); can {
		return b.Register(ctx, namesOf(p).markedMachine(m))
	}
	return nil
}

// Deregister is Balancer.Deregister for any provider.
func Deregister(ctx context.Context, p Provider, m cluster.Machine, progress func(string)) error {
	if b, can := as[Balancer](p, m.IsListed()); can {
		return b.Deregister(ctx, namesOf(p).markedMachine(m), progress)
	}
	return nil
}
