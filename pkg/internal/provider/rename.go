package provider

import (
	"slices"
	"strings"

	"github.com/kubectl-pools/kubectl-pools/pkg/api"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/cluster"
)

// A mark never changes, so a provider knows a pool by the name that it had when its machines were made.

// AsMarked returns the cluster as its provider is to see it.
func AsMarked(c *api.Cluster) *api.Cluster {
	marked := *c
	marked.Workers = slices.Clone(c.Workers)
	for i, pool := range c.Workers {
		marked.Workers[i] = markedPool(c, pool)
	}
	return &marked
}

func markedPool(c *api.Cluster, pool *api.Pool) *api.Pool {
	if pool == nil || pool.NodePrefix == "" {
		return pool
	}
	marked := *pool
	marked.Name, marked.NodePrefix = cluster.MarkedAs(c.Name, pool), ""
	return &marked
}

// names translates between cluster.yaml and the marks. Without a cluster it changes nothing.
type names struct{ cluster *api.Cluster }

func namesOf(p Provider) names {
	mixed, _ := p.(Mixed)
	return names{mixed.Cluster}
}

func (n names) markedMachine(m cluster.Machine) cluster.Machine {
	if n.cluster != nil && !m.IsListed() {
		if pool := n.cluster.Pool(m.Mark.Pool); pool != nil {
			m.Mark.Pool = cluster.MarkedAs(n.cluster.Name, pool)
		}
	}
	return m
}

func (n names) markedSpec(s cluster.Spec) cluster.Spec {
	if marked := markedPool(n.cluster, s.Pool); marked != s.Pool {
		s.Pool, s.Mark.Pool = marked, marked.Name
		if s.Existing != nil {
			s.Existing = new(n.markedMachine(*s.Existing))
		}
	}
	return s
}

func (n names) markedResolved(r cluster.Resolved) cluster.Resolved {
	r.Spec = n.markedSpec(r.Spec)
	return r
}

func (n names) pool(marked string) string {
	if n.cluster == nil {
		return marked
	}
	return cluster.PoolMarked(n.cluster, marked)
}

func (n names) machine(m cluster.Machine) cluster.Machine {
	if n.cluster != nil && m.IsListed() {
		m.Mark.Pool = cluster.PoolListing(n.cluster, m.Mark.Pool, m.Name)
	} else {
		m.Mark.Pool = n.pool(m.Mark.Pool)
	}
	return m
}

func (n names) refusal(r cluster.Refusal) cluster.Refusal {
	if pool := n.pool(r.Pool); pool != r.Pool {
		r.Pool, r.Reason = pool, strings.NewReplacer("pool "+r.Pool+":", "pool "+pool+":", "pool "+r.Pool+" ", "pool "+pool+" ", "replace "+r.Pool, "replace "+pool).Replace(r.Reason)
	}
	return r
}

func each[T any](all []T, change func(T) T) []T {
	changed := slices.Clone(all)
	for i := range changed {
		changed[i] = change(changed[i])
	}
	return changed
}
