package plan

import (
	"fmt"
	"slices"
	"strings"

	"github.com/kubectl-pools/kubectl-pools/pkg/api"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/cluster"
)

// UnnamedVolumes returns those of the volumes that the plan did not give up with the step's machine.
func (s Step) UnnamedVolumes(volumes []string) []string {
	return slices.DeleteFunc(slices.Clone(volumes), func(volume string) bool { return slices.Contains(s.LocalData, volumePrefix+volume) })
}

// GiveUpVolumes adds volumes to those that go with the step's machine.
func (s *Step) GiveUpVolumes(volumes []string) {
	s.LocalData = slices.Concat(s.LocalData, prefixed(volumePrefix, volumes))
}

const volumePrefix = "volume "

// UserDisks returns those that a machine has or has had: a partition outlives its entry in the config.
func (in *Input) UserDisks(m *cluster.Machine) []string {
	names := in.Observed.Talos[m.Name].UserVolumes
	if recorded, _ := in.Recorded(m.Name); recorded.UUID == m.UUID {
		names = slices.Concat(names, recorded.UserDisks.Split())
	}
	return slices.Compact(slices.Sorted(slices.Values(names)))
}

// disksOf goes by the machine, since cluster.yaml may no longer tell. Only for what cannot be seen does it go by the pool.
func (in *Input) disksOf(m *cluster.Machine, step *Step) []string {
	pool := in.settings(step.Pool)
	var data, user []string
	if m != nil {
		data, user = m.DataDisks, in.UserDisks(m)
	}
	if m == nil || m.Power == cluster.PowerUnknown {
		recorded, _ := in.Recorded(step.Node)
		data = recorded.DataDisks.Split()
		if len(data) == 0 {
			for _, disk := range pool.DataDisks {
				data = append(data, disk.Name)
			}
		}
	}
	if _, answers := in.Observed.Talos[step.Node]; !answers && len(user) == 0 {
		stated := pool.UserDisks
		if listed := step.Want.Listed; listed != nil && listed.UserDisks != nil {
			stated = listed.UserDisks
		}
		for _, disk := range stated {
			user = append(user, disk.Name)
		}
	}
	return slices.Concat(prefixed("data disk ", data), prefixed("user disk ", user))
}

func prefixed(prefix string, names []string) (all []string) {
	for _, name := range names {
		all = append(all, prefix+name)
	}
	return all
}

// loseDisks takes a nil machine for a temporary node that is yet to be made.
func (p *Plan) loseDisks(in *Input, step *Step, m *cluster.Machine) {
	disks := in.disksOf(m, step)
	if len(disks) == 0 {
		return
	}
	loss := fmt.Sprintf("deleting %s loses %s", step.Node, strings.Join(disks, ", "))
	if m != nil && m.IsListed() {
		loss = fmt.Sprintf("resetting %s takes %s out of the cluster", step.Node, strings.Join(disks, ", "))
	}
	operation := p.Operation.Pools[step.Pool]
	consented := step.Surge && operation.DeleteSurgeDisks
	if p.lose(in, step, disks, loss, consented) && step.Surge && in.DeleteLocalData {
		operation.DeleteSurgeDisks = true
		p.Operation.Pools[step.Pool] = operation
	}
}

func (p *Plan) loseVolumes(in *Input, step *Step, m *cluster.Machine, volumes []string) {
	loss := fmt.Sprintf("deleting %s loses its local volumes: %s", step.Node, strings.Join(volumes, ", "))
	if m == nil && !step.Surge {
		// They went with the machine.
		p.Warnings = append(p.Warnings, loss)
		return
	}
	target := p.targetOf(step)
	p.lose(in, step, prefixed(volumePrefix, volumes), loss, target != nil && target.DeleteLocalData)
}

// loseUnlistedVolumes is for a restore, which deletes control planes while Kubernetes cannot list their volumes.
// A forced one asks for the same consent, since it ends Kubernetes midway, and the same command must finish it.
func (p *Plan) loseUnlistedVolumes(in *Input, step *Step, m *cluster.Machine) {
	if !in.Scope.Restore || m == nil || m.Unfinished {
		return
	}
	loss := fmt.Sprintf("deleting %s loses any local volume on it", step.Node)
	if !in.Observed.Kubernetes.Known {
		loss += ", and Kubernetes cannot list them"
	}
	if in.settings(step.Pool).Schedulable {
		p.lose(in, step, []string{"any local volume"}, loss, false)
	} else if !in.Observed.Kubernetes.Known {
		p.Warnings = append(p.Warnings, loss)
	}
}

// lose names the data in its step, or refuses. It puts consent on record, so that a plain apply can finish the job.
// Consent on record covers only what its plan named.
func (p *Plan) lose(in *Input, step *Step, data []string, loss string, consented bool) bool {
	target := p.targetOf(step)
	var named []string
	if target != nil {
		named = target.LocalData.Split()
	} else if recorded, _ := in.Recorded(step.Node); step.Fenced {
		named = recorded.LocalData.Split()
	}
	unnamed := slices.DeleteFunc(slices.Clone(data), func(name string) bool { return slices.Contains(named, name) })
	if len(unnamed) > 0 && !consented && !in.DeleteLocalData && in.settings(step.Pool).LocalData != api.LocalDataDiscard {
		p.Refusals = append(p.Refusals, loss+"; to give that up, add --delete-local-data")
		return false
	}
	if target != nil && in.DeleteLocalData {
		target.LocalData = api.JoinNames(append(named, unnamed...))
	}
	p.Warnings = append(p.Warnings, loss)
	step.LocalData = append(step.LocalData, data...)
	step.Reason += ", giving up " + strings.Join(data, ", ")
	return true
}

// targetOf returns the operation's entry for the machine that a step deletes, or nil.
func (p *Plan) targetOf(step *Step) *api.Target {
	operation := p.Operation.Pools[step.Pool]
	for _, list := range [][]api.Target{operation.Remove, operation.Replace} {
		if i := slices.IndexFunc(list, func(t api.Target) bool { return t.Name == step.Node && t.UUID == step.UUID }); i >= 0 {
			return &list[i]
		}
	}
	return nil
}
