package config

import (
	"fmt"

	"github.com/kubectl-pools/kubectl-pools/pkg/api"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/cluster"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/hint"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/yamledit"
)

const nodePrefixKey = "node_prefix"

// RenamePool returns the file with a worker pool under another name, parsed and checked again; f is unchanged.
// Its nodes are named after marked. The two names may be the same, if the user has changed the key already.
func (f *File) RenamePool(from, to, marked string) (*File, error) {
	if !isDNSLabel(to) {
		return nil, hint.With(fmt.Errorf("%s cannot be part of a hostname", quote(to)), "%s", nameRemedy)
	}
	prefixOf := func(pool *api.Pool) string { return f.Cluster.Name + "-" + cluster.MarkedAs(f.Cluster.Name, pool) }
	wanted := withPool(f.Cluster, from, func(p *api.Pool) {
		p.Name, p.NodePrefix = to, ""
		if marked != to && !p.IsListed() {
			p.NodePrefix = f.Cluster.Name + "-" + marked
		}
	})
	refusal := hint.With(fmt.Errorf("%s: pool %s cannot be renamed without changing something else", f.Position(PoolPath(from)...), from),
		"name it %s by hand, give it `%s: %s`, then run `kubectl pools apply`", to, nodePrefixKey, prefixOf(wanted.Pool(to)))
	return f.edit(wanted, refusal, func(e *yamledit.Editor, sections []section) {
		if from != to {
			e.RenameKey(yamledit.Lookup(e.Document, "workers", from).Key, to)
		}
		// A pool that inherits from this one must not take its prefix along.
		for _, s := range sections {
			written := f.Cluster.Name + "-" + s.Name
			if value := yamledit.ValueOf(s.node, nodePrefixKey); value != nil && !yamledit.IsNull(value) {
				written = value.Value
			}
			if written != prefixOf(s.Pool) {
				e.Set(s.node, nodePrefixKey, prefixOf(s.Pool))
			} else if s.Name == to && s.NodePrefix == "" {
				e.Unset(s.node, nodePrefixKey, written)
			}
		}
	})
}
