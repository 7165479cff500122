package plan

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/kubectl-pools/kubectl-pools/pkg/api"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/cluster"
)

// ScenarioOf returns what a plan does to the nodes. It has no waves if there is nothing to rehearse.
func ScenarioOf(p *Plan) (scenario cluster.Scenario) {
	in := p.Input
	// Healing replaces nodes that serve nobody, and the autoscaler has run its own simulation. Neither may be held up.
	if !in.Observed.Kubernetes.Known || in.DestroysCluster() || Is[Heal](in.Request) || Is[Autoscale](in.Request) ||
		!slices.ContainsFunc(slices.Concat(p.Steps(), p.Later), Step.Disruptive) {
		return scenario
	}
	scenario.Owned = map[string]cluster.Keys{}
	for name, node := range in.Observed.Kubernetes.Nodes {
		scenario.Owned[name] = node.Owned
	}
	for _, wave := range rehearsedWaves(p) {
		var moves []cluster.Move
		for _, step := range wave {
			move := cluster.Move{Node: step.Node, Absence: step.absence()}
			move.KeepsPods = move.Absence == cluster.Rebooted && (!step.Settings.Drain.Enabled || step.Undrained)
			if step.OfNode() && step.Want.Pool != nil && (move.Absence == 0 || move.Absence.Returns()) {
				move.Becomes = shapeAfter(in, step)
			}
			if move.Absence != 0 || move.Becomes != nil {
				moves = append(moves, move)
			}
		}
		scenario.Waves = append(scenario.Waves, moves)
	}
	return scenario
}

// rehearsedWaves takes the later reboots of a rotation one at a time.
func rehearsedWaves(p *Plan) [][]Step {
	waves := slices.Clone(p.Waves)
	for _, step := range p.Later {
		if step.Disruptive() {
			waves = append(waves, []Step{step})
		}
	}
	return waves
}

func (s Step) absence() cluster.Absence {
	switch {
	case !s.Disruptive():
		return 0
	case s.Effect() == Stops:
		return cluster.Down
	case s.Effect() != Deletes:
		return cluster.Rebooted
	case s.Action == api.Remove || s.Want.Pool == nil:
		return cluster.Removed
	}
	return cluster.Rebuilt
}

func shapeAfter(in *Input, step Step) *cluster.Shape {
	want, pool := step.Want, step.Want.Pool
	shape := &cluster.Shape{
		New: want.Existing == nil || step.Effect() == Deletes, Starts: step.Disruptive() || step.Work == Join,
		OurCordon: in.Observed.Kubernetes.Nodes[step.Node].OurCordon, ControlPlane: pool.IsControlPlane(), Schedulable: pool.Schedulable, MaxPods: pool.MaxPods,
	}
	zone := ""
	if !shape.New {
		zone = want.Existing.Zone
	}
	if want.Listed != nil {
		// Only its own Node can tell a listed machine's size.
		if _, registered := in.Observed.Kubernetes.Nodes[step.Node]; registered {
			shape.Twin = step.Node
		}
	} else {
		// A host is its machines' zone.
		zone = cmp.Or(want.Host, zone, in.Observed.Zones[pool.Name])
		if step.Work == Migrate || step.MoveFirst {
			zone = want.Move.To
		}
		shape.Size = in.sizeOf(pool)
		shape.Resized = !shape.New && (step.PowerCycle || step.Boot.Hard || step.Work == Migrate && step.Disruptive() || want.Existing.Power == cluster.Stopped) && !hasSize(want.Existing, shape.Size)
		if shape.New || shape.Resized {
			shape.Twin = twinOf(in, pool.Name, shape.Size)
		}
	}
	shape.Metadata = cluster.WantedMetadata(in.Cluster, pool, zone)
	if step.Work == RebootOnly || step.Phase != cluster.NotRotating {
		// What cluster.yaml has for it is still pending afterwards.
		node := in.Observed.Kubernetes.Nodes[step.Node]
		shape.Metadata, shape.Schedulable, shape.MaxPods = node.Metadata, false, 0
		shape.Metadata.Taints = slices.DeleteFunc(slices.Clone(node.Metadata.Taints), func(t api.Taint) bool { return !slices.Contains(node.Owned.Taints, cluster.TaintKey(t)) })
	}
	return shape
}

func hasSize(m *cluster.Machine, size cluster.Size) bool {
	if size.Disk > m.Size.Disk && m.Size.Disk > 0 {
		return false
	}
	if size.Flavor != "" {
		return m.Size.Flavor == size.Flavor
	}
	return m.Size.Cores == size.Cores && m.Size.Memory == size.Memory
}

// twinOf names a running machine of the pool that has the size, and whose Node so shows how much of it is left for pods.
func twinOf(in *Input, pool string, size cluster.Size) string {
	for i := range in.Observed.Machines {
		m := &in.Observed.Machines[i]
		if m.Mark.Pool == pool && m.Power == cluster.Running && hasSize(m, size) && in.Observed.Kubernetes.Nodes[m.Name].Ready {
			return m.Name
		}
	}
	return ""
}

// avoidable returns the stranded pods that a person must agree to.
func avoidable(p *Plan) []cluster.Stranded {
	return slices.DeleteFunc(slices.Clone(p.Stranded), func(s cluster.Stranded) bool { return s.Unavoidable })
}

// unapprovedStranding passes over the waves whose drains are all on record, as those of a person, of healing and of the autoscaler are.
func unapprovedStranding(p *Plan) string {
	o, waves := p.Input.Operation, rehearsedWaves(p)
	// To hold a roll that has begun would leave a node drained, or off.
	begun := slices.ContainsFunc(p.Steps(), func(step Step) bool { return p.Input.Observed.Kubernetes.Nodes[step.Node].OurCordon })
	isNew := func(step Step) bool {
		chosen := o.Pools[step.Pool]
		switch {
		case !step.Disruptive(), step.Surge, step.Fenced:
			return false
		case step.absence() == cluster.Removed:
			return chosen.Count != step.Settings.Count || !slices.ContainsFunc(chosen.Remove, named(step.Node))
		case step.absence() == cluster.Rebuilt:
			return !slices.ContainsFunc(chosen.Replace, named(step.Node))
		}
		return !begun && !slices.Contains(o.Strands, step.Node) && !slices.Contains(o.Reboots, step.Node)
	}
	// A removal takes room from every later wave too.
	removal := slices.IndexFunc(waves, func(wave []Step) bool {
		return slices.ContainsFunc(wave, func(step Step) bool { return step.absence() == cluster.Removed && isNew(step) })
	})
	var pods []string
	for _, stranded := range avoidable(p) {
		if removal >= 0 && removal < stranded.Wave || slices.ContainsFunc(waves[stranded.Wave], isNew) {
			pods = append(pods, stranded.Namespace+"/"+stranded.Pod)
		}
	}
	if len(pods) == 0 {
		return ""
	}
	return fmt.Sprintf("it strands pods, which would fit on no node: %s", Shorten(pods))
}

// strands returns the operation's Strands once the plan is approved.
func strands(p *Plan) []string {
	nodes := slices.Clone(p.Operation.Strands)
	if len(avoidable(p)) == 0 {
		return nodes
	}
	for _, step := range p.Steps() {
		if step.Disruptive() && step.Effect() != Deletes && !slices.Contains(nodes, step.Node) {
			nodes = append(nodes, step.Node)
		}
	}
	return nodes
}

// PublicStranded returns the pods in the form of the JSON output.
func PublicStranded(pods []cluster.Stranded) []api.StrandedPod {
	public := []api.StrandedPod{}
	for _, pod := range pods {
		public = append(public, pod.StrandedPod)
	}
	return public
}
