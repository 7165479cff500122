package plan

import (
	"slices"

	"github.com/kubectl-pools/kubectl-pools/pkg/api"
)

// choices are what is on record for one pool, indexed by name.
type choices struct {
	api.PoolOperation
	remove, replace targets
	surge           map[string]bool
}

// earlierChoices returns the pool's part of the operation. A new count calls off the removals.
func (in *Input) earlierChoices(pool *api.Pool) choices {
	c := choices{PoolOperation: in.Operation.Pools[pool.Name], surge: map[string]bool{}}
	if c.Count != pool.Count {
		c.Remove = nil
	}
	c.remove, c.replace = byName(c.Remove), byName(c.Replace)
	for _, name := range c.Surge {
		c.surge[name] = true
	}
	return c
}

type targets map[string]api.Target

func byName(list []api.Target) targets {
	t := targets{}
	for _, target := range list {
		t[target.Name] = target
	}
	return t
}

// find returns the node's target, unless another machine has taken its name since. A machine on an offline
// host may show no UUID; it must still count as the chosen one, or a healthy node would go in its place.
func (t targets) find(node DesiredNode) (api.Target, bool) {
	target, found := t[node.Name]
	if !found || node.Machine != nil && node.UUID != "" && target.UUID != "" && node.UUID != target.UUID {
		return api.Target{}, false
	}
	return target, true
}

// poolOperation keeps finished removals and replacements listed, so that repeating the command does not repeat them.
func poolOperation(in *Input, r PoolMembership, before choices, from int) api.PoolOperation {
	after := api.PoolOperation{From: from, Count: r.Pool.Count}
	if _, resumed := in.Operation.Pools[r.Pool.Name]; resumed && before.Count == after.Count {
		after.From, after.Command = before.From, before.Command
	}
	present := map[string]bool{}
	for _, node := range slices.Concat(r.Members, r.Leaving) {
		present[node.Name] = true
		if node.Surge {
			after.Surge, after.DeleteSurgeDisks = append(after.Surge, node.Name), before.DeleteSurgeDisks
		}
	}
	for _, node := range r.Members {
		if target, listed := before.replace[node.Name]; listed && !node.Surge {
			after.Replace = append(after.Replace, target)
		}
	}
	for _, node := range r.Leaving {
		if target, _ := before.remove.find(node); !node.Surge && !in.fenced(node) {
			after.Remove = append(after.Remove, api.Target{
				Name: node.Name, UUID: node.UUID, Fenced: node.Fenced,
				LocalData: target.LocalData, DeleteLocalData: target.DeleteLocalData,
			})
		}
	}
	for _, target := range before.Remove {
		if !present[target.Name] {
			after.Remove = append(after.Remove, target)
		}
	}
	return after
}

func withoutConsent(targets []api.Target) []api.Target {
	targets = slices.Clone(targets)
	for i := range targets {
		if !targets[i].Fenced {
			targets[i].LocalData, targets[i].DeleteLocalData = "", false
		}
	}
	return targets
}
