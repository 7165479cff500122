package cluster

import (
	"slices"
	"strings"

	"github.com/kubectl-pools/kubectl-pools/pkg/api"
)

// MarkedAs returns the pool's name in the marks and names of its machines, which outlast a change of its own.
func MarkedAs(cluster string, pool *api.Pool) string {
	if name, renamed := strings.CutPrefix(pool.NodePrefix, cluster+"-"); renamed {
		return name
	}
	return pool.Name
}

// PoolMarked returns today's name of the pool whose machines carry that one.
func PoolMarked(c *api.Cluster, marked string) string {
	for _, pool := range c.Workers {
		if pool.NodePrefix != "" && MarkedAs(c.Name, pool) == marked {
			return pool.Name
		}
	}
	return marked
}

// PoolListing is PoolMarked for a listed machine. A worker whose pool is gone follows the list that has it now.
func PoolListing(c *api.Cluster, marked, node string) string {
	if c.Pool(marked) != nil {
		return marked
	}
	for _, pool := range c.Workers {
		if slices.ContainsFunc(pool.Machines, func(m api.Machine) bool { return m.NodeName() == node }) {
			return pool.Name
		}
	}
	return marked
}
