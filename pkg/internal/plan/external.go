package plan

import (
	"slices"

	"github.com/kubectl-pools/kubectl-pools/pkg/api"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/cluster"
)

func (in *Input) isExternal() bool { return in.Cluster.ControlPlane.External }

// handover returns why the control plane cannot change hands as cluster.yaml would have it, or "".
func (in *Input) handover() string {
	ours := len(cluster.ControlPlanes(in.Observed.Machines)) > 0 || in.Operation.Restore != nil ||
		slices.ContainsFunc(in.Snapshot.Machines, func(m api.SnapshotMachine) bool { return m.Pool == api.ControlPlanePool })
	switch {
	case in.isExternal() && ours:
		return "controlplane.external: this cluster has control planes of its own, which that would delete; set it back"
	case !in.isExternal() && in.Snapshot.External != nil:
		return "controlplane: it has been external, and one of our own would be a second cluster with the same identity; " +
			"set external back, or make a new cluster with kubectl pools init"
	}
	return ""
}

// externalVersion returns the version of the external API server, or "".
func (in *Input) externalVersion() api.Version {
	if live := in.Observed.External.Cluster; live != nil {
		return live.Kubernetes
	}
	return ""
}

// checkExternal comes after the steps, since what must answer depends on them.
func (b *builder) checkExternal() {
	if !b.isExternal() {
		return
	}
	for _, r := range b.membership[1:] {
		if r.Dropped || !b.covered[r.Pool.Name] || b.liveAPI == "" {
			continue
		}
		switch wanted := KubernetesVersion(b.Cluster, r.Pool); {
		case cluster.Older(b.liveAPI, wanted):
			b.refuse("Kubernetes %s is newer than the external control plane's %s; upgrade that first, or set the version to at most %[2]s", wanted, b.liveAPI)
		case len(r.Members) > 0 && !b.Scope.MembershipOnly:
			b.checkSkew(r.Members[0], wanted, b.liveAPI)
		}
	}

	steps, problem := b.plan.Steps(), b.Observed.External.Problem
	switch {
	case problem == "":
	case slices.ContainsFunc(steps, func(s Step) bool { return s.Work != Leave && s.Work != Uncordon }):
		b.refuse("nodes can only be removed while the external control plane does not answer: %s", problem)
	default:
		b.warn("the external control plane does not answer: %s", problem)
	}
	if !b.Observed.Kubernetes.Known && problem == "" && slices.ContainsFunc(steps, func(s Step) bool { return s.Action == api.Create }) {
		b.refuse("a new node could take the name of one of the cluster's own, since Kubernetes does not answer: %s", b.Observed.Kubernetes.Problem)
	}
}

// withdraw is Destroy for a cluster that lives on: every worker of ours leaves in the usual way.
func withdraw(wanted *Input, refusals []cluster.Refusal) *Plan {
	in, emptied := *wanted, *wanted.Cluster
	in.Cluster, emptied.Workers = &emptied, nil
	for _, pool := range wanted.Cluster.Workers {
		emptied.Workers = append(emptied.Workers, &api.Pool{Name: pool.Name, Drain: pool.Drain, RollingUpdate: pool.RollingUpdate, LocalData: pool.LocalData})
	}
	refusals = slices.DeleteFunc(slices.Clone(refusals), func(r cluster.Refusal) bool { return r.Node == "" })
	b := newBuilder(&in, NewMembership(&in), Findings{Refusals: refusals})
	b.checkOwnership()
	for _, pool := range slices.Backward(b.membership[1:]) {
		b.shrink(pool)
	}
	b.plan.guardMachines(wanted)
	return &b.plan
}
