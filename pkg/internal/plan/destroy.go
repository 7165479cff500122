package plan

import (
	"fmt"
	"slices"

	"github.com/kubectl-pools/kubectl-pools/pkg/api"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/cluster"
)

// DestroysCluster reports whether the command leaves no cluster, as destroy does unless the control plane is external.
func (in *Input) DestroysCluster() bool { return Is[Destroy](in.Request) && !in.isExternal() }

// planDestroy returns the steps that delete every machine, with no drain and no regard for etcd. The control planes
// go last, so that until then apply can still call it off. Of the provider's refusals, those about a machine count.
func planDestroy(in *Input, refusals []cluster.Refusal) *Plan {
	if in.isExternal() {
		return withdraw(in, refusals)
	}
	p := &Plan{}
	for _, refusal := range refusals {
		if refusal.Node != "" {
			p.Refusals = append(p.Refusals, refusal.Reason)
		}
	}
	if len(in.Observed.Machines) == 0 {
		p.Refusals = append(p.Refusals, unreachableMachines(in.Observed)...)
	}
	var workers, controlPlanes []Step
	for _, m := range in.Observed.Machines {
		recorded, _ := in.Recorded(m.Name)
		// No host will come back with a listed machine that was given up.
		lost := m.Power == cluster.PowerUnknown && m.IsListed() && recorded.Fenced
		if m.Power == cluster.PowerUnknown && !lost {
			p.Refusals = append(p.Refusals, fmt.Sprintf("%s cannot be deleted now: %s; wait until it can be reached", m.Name, m.Problem))
		}
		step := Step{
			Step: api.Step{Action: api.Remove, Pool: m.Mark.Pool, Node: m.Name, UUID: m.UUID, Reason: "delete with its disks, and no drain"},
			Work: Discard, Settings: &api.Pool{Name: m.Mark.Pool},
		}
		if lost {
			step.Fenced, step.Reason = true, "forget it, since it is fenced and does not answer; its disk keeps the cluster's secrets"
		} else if m.IsListed() {
			step.Reason = disposal(&m) + ", with no drain"
		}
		if m.Mark.Pool == api.ControlPlanePool {
			controlPlanes = append(controlPlanes, step)
		} else {
			workers = append(workers, step)
		}
	}
	for _, wave := range [][]Step{workers, controlPlanes} {
		if len(wave) > 0 {
			p.Waves = append(p.Waves, wave)
		}
	}
	p.guardMachines(in)
	return p
}

// unreachableMachines keeps credentials that lead to the wrong place from recording a running cluster as destroyed.
func unreachableMachines(o *cluster.Observed) []string {
	var alive []string
	for name, node := range o.Kubernetes.Nodes {
		if node.Alive {
			alive = append(alive, name)
		}
	}
	if len(alive) == 0 {
		return nil
	}
	slices.Sort(alive)
	return []string{fmt.Sprintf("the provider lists none of the cluster's machines, and yet these run: %s; "+
		"check which server, project and region the credentials lead to", Shorten(alive))}
}
