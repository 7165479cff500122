package provider

import (
	"context"
	"errors"

	"github.com/kubectl-pools/kubectl-pools/pkg/internal/cluster"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/hint"
)

func adopter(p Provider, listed bool) (Adopter, error) {
	if a, can := as[Adopter](p, listed); can {
		return a, nil
	}
	return nil, hint.With(errors.New("machines of this provider cannot be adopted"),
		"add worker pools to the cluster with `controlplane: {external: true}`, and retire its own workers by hand")
}

// Find is Adopter.Find for any provider.
func Find(ctx context.Context, p Provider, m cluster.Spec) (cluster.Machine, error) {
	a, err := adopter(p, m.Listed != nil)
	if err != nil {
		return cluster.Machine{}, err
	}
	found, err := a.Find(ctx, namesOf(p).markedSpec(m))
	return namesOf(p).machine(found), err
}

// Adopt is Adopter.Adopt for any provider.
func Adopt(ctx context.Context, p Provider, m cluster.Machine) error {
	a, err := adopter(p, m.IsListed())
	if err != nil {
		return err
	}
	return a.Adopt(ctx, namesOf(p).markedMachine(m))
}
