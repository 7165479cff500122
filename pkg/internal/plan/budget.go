package plan

import "github.com/kubectl-pools/kubectl-pools/pkg/api"

// A budget is a pool's rolling_update in numbers of nodes.
type budget struct{ surge, unavailable int }

// budgetOf rounds surge up and unavailability down, and always allows some progress.
func budgetOf(pool *api.Pool) budget {
	b := budget{surge: pool.RollingUpdate.MaxSurge.Value, unavailable: pool.RollingUpdate.MaxUnavailable.Value}
	if pool.RollingUpdate.MaxSurge.Percent {
		b.surge = (b.surge*pool.Count + 99) / 100
	}
	if pool.RollingUpdate.MaxUnavailable.Percent {
		b.unavailable = b.unavailable * pool.Count / 100
	}
	switch {
	case pool.IsControlPlane() && (b.surge > 0 || pool.Count < 3):
		return budget{surge: 1}
	case pool.IsControlPlane(), b == budget{}:
		return budget{unavailable: 1}
	}
	return b
}

// inPlace is how many nodes may restart at once.
func (b budget) inPlace() int { return max(1, b.unavailable) }

// leaving is how many surplus nodes are drained at once.
func (b budget) leaving() int { return b.surge + b.unavailable }

// roll takes those of a pool's nodes that get a step out of service, within its budget.
func roll(b *builder, r PoolMembership, stepFor func(DesiredNode) (Step, bool)) {
	var steps []Step
	for _, node := range b.weakestFirst(staying(r)) {
		switch step, ok := stepFor(node); {
		case ok && b.inService(node):
			steps = append(steps, step)
			b.joined[node.Name] = true
		case ok:
			// It is out of service anyway, so it costs no budget.
			b.wave(step)
			b.joined[node.Name] = true
		}
	}
	if len(steps) > 0 {
		if spare := spareNodes(b, r, r.Members); spare > 0 {
			b.provenBatches(steps, spare)
		}
	}
}

// spareNodes returns how many more of the nodes may be out of service, and refuses if that is none.
func spareNodes(b *builder, r PoolMembership, nodes []DesiredNode) int {
	var down []string
	remedy := "replace or remove it first"
	for _, node := range nodes {
		if node.Surge || b.inService(node) {
			continue
		}
		if down = append(down, node.Name); node.Machine.SitsOut() {
			remedy = "first run kubectl pools evacuate " + node.Machine.Host + " --undo, or raise max_unavailable"
		}
	}
	spare := budgetOf(r.Pool).inPlace() - len(down)
	if spare < 1 {
		b.refuse("pool %s has no node to spare within its rolling_update while %s is out of service; %s", r.Pool.Name, Shorten(down), remedy)
	}
	return spare
}
