package provider

import (
	"context"

	"github.com/kubectl-pools/kubectl-pools/pkg/internal/cluster"
)

func balancer(p Provider, m cluster.Machine) (Balancer, bool) {
	if mixed, is := p.(Mixed); is {
		p = mixed.of(m.IsListed())
	}
	b, can := p.(Balancer)
	return b, can
}

// Register is Balancer.Register for any provider.
func Register(ctx context.Context, p Provider, m cluster.Machine) error {
	if b, can := balancer(p, m); can {
		return b.Register(ctx, m)
	}
	return nil
}

// Deregister is Balancer.Deregister for any provider.
func Deregister(ctx context.Context, p Provider, m cluster.Machine, progress func(string)) error {
	if b, can := balancer(p, m); can {
		return b.Deregister(ctx, m, progress)
	}
	return nil
}
