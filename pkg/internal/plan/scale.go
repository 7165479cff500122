package plan

import (
	"fmt"
	"strings"

	"github.com/kubectl-pools/kubectl-pools/pkg/api"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/hint"
)

func (s Scale) begin(c *chooser) error {
	return s.resize(c, false)
}

// choose resizes the pools with autoscaling, whose counts are known only after a look at the cluster.
func (s Scale) choose(c *chooser) error {
	return s.resize(c, true)
}

func (s Scale) resize(c *chooser, autoscaled bool) error {
	for _, resize := range s.Resizes {
		pool, err := c.activePool(resize.Pool)
		if err != nil {
			return err
		}
		if (pool.Autoscaling != nil) != autoscaled {
			continue
		}
		if pool.IsListed() {
			return hint.With(fmt.Errorf("pool %s lists its machines, and has no count", pool.Name), "add a machine to the list or take one off, and run kubectl pools apply")
		}
		from, count := pool.Count, resize.Count
		if resize.Relative {
			count += from
		}
		if earlier := c.Operation.Pools[pool.Name]; c.resumes(pool.Name) && (from == earlier.Count || from == earlier.From) {
			from, count = earlier.From, earlier.Count
		}
		if count < 0 {
			return hint.With(fmt.Errorf("pool %s has a count of %d, so %+d would make it negative", pool.Name, from, resize.Count), "nothing was changed; the lowest is %s=0", pool.Name)
		}
		if err := c.setCount(pool.Name, count); err != nil {
			return err
		}
		c.Scope = Scope{Pools: append(c.Scope.Pools, pool.Name), MembershipOnly: true}
		c.editOperation(pool.Name, func(o *api.PoolOperation) {
			if o.Count != count {
				o.Remove = nil
			}
			if len(o.Replace) > 0 {
				c.warn("this calls off the unfinished replacement in pool " + pool.Name)
			}
			o.From, o.Count, o.Replace = from, count, nil
		})
		c.resized = append(c.resized, fmt.Sprintf("%s %d -> %d", pool.Name, from, count))
		c.Subject = "scale " + strings.Join(c.resized, ", ")
	}
	return nil
}
