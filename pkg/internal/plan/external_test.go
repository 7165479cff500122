package plan_test

import (
	"slices"
	"testing"

	"github.com/kubectl-pools/kubectl-pools/pkg/api"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/cluster"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/config"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/plan"
)

func TestExternalControlPlane(t *testing.T) {
	type state struct {
		*plan.Input
		workers *api.Pool
		live    *api.ExternalCluster
	}
	silence := func(s state) { s.Observed.External.Problem = "timed out" }
	kubeDown := func(s state) { s.Observed.Kubernetes = cluster.Kubernetes{Problem: "refused"} }
	ownControlPlane := func(s state) {
		s.Observed.Machines = append(s.Observed.Machines, healthy(1, 0).vm("cp-01").Machine)
	}
	switchBack := func(s state) { s.Cluster.ControlPlane = newPool(api.ControlPlanePool, 1) }
	for _, e := range []struct {
		name                   string
		given                  func(s state)
		destroy                bool
		plan, refusal, warning string
	}{
		{name: "its own Nodes are no concern", given: func(state) {}},
		{name: "nothing is bootstrapped for the first worker", given: func(s state) {
			s.Observed.Machines, s.Snapshot, s.Observed.Kubernetes.Nodes = nil, api.Snapshot{}, nil
		}, plan: "join w-01, join w-02"},
		{name: "workers shrink as usual", given: func(s state) { s.workers.Count = 1 }, plan: "leave w-02"},
		{name: "a name that one of its Nodes has", given: func(s state) {
			s.workers.Count, s.Observed.Kubernetes.Nodes["lab-w-03"] = 3, cluster.Node{Name: "lab-w-03", UUID: "theirs"}
		}, refusal: "held by a Node that is not ours"},

		{name: "workers may lag", given: func(s state) { s.live.Kubernetes, s.workers.Count = kubeNext, 3 }, plan: "join w-03"},
		{name: "workers follow an upgrade", given: func(s state) { s.live.Kubernetes, s.Cluster.Kubernetes.Version = kubeNext, kubeNext },
			plan: "kubelet w-01 > kubelet w-02"},
		{name: "workers never lead", given: func(s state) { s.Cluster.Kubernetes.Version = kubeNext }, refusal: "newer than the external control plane's v1.33.4"},
		{name: "workers may not stay beyond the skew", given: func(s state) { s.live.Kubernetes = "v1.37.0" }, refusal: "more than 3 minor versions"},
		{name: "workers beyond the skew may catch up", given: func(s state) { s.live.Kubernetes, s.Cluster.Kubernetes.Version = "v1.37.0", "v1.37.0" },
			plan: "kubelet w-01 > kubelet w-02"},

		{name: "silent endpoints create nothing", given: func(s state) { silence(s); s.workers.Count = 3 }, refusal: "can only be removed"},
		{name: "silent endpoints let workers leave", given: func(s state) { silence(s); s.workers.Count = 1 }, plan: "leave w-02", warning: "does not answer: timed out"},
		{name: "no Kubernetes, no new name", given: func(s state) { kubeDown(s); s.workers.Count = 3 }, refusal: "could take the name"},

		{name: "our control planes are not given up", given: ownControlPlane, refusal: "control planes of its own"},
		{name: "nor by destroy", given: ownControlPlane, destroy: true, refusal: "control planes of its own"},
		{name: "theirs is not replaced", given: switchBack, refusal: "it has been external"},
		{name: "nor is a drain skipped that way", given: switchBack, destroy: true, refusal: "it has been external"},

		{name: "destroy drains, paused pools too", given: func(s state) { s.workers.Paused = true }, destroy: true, plan: "leave w-02 > leave w-01"},
		{name: "destroy needs Kubernetes", given: kubeDown, destroy: true, refusal: "cannot be drained"},
	} {
		t.Run(e.name, func(t *testing.T) {
			w := healthy(1, 2)
			in, live := w.observe(), &api.ExternalCluster{Kubernetes: kubeNow}
			in.Cluster.ControlPlane = &api.Pool{Name: api.ControlPlanePool, External: true}
			in.Observed.Machines, in.Snapshot.Machines = slices.Delete(in.Observed.Machines, 0, 1), slices.Delete(in.Snapshot.Machines, 0, 1)
			in.Observed.Etcd, in.Observed.External.Cluster, in.Snapshot.External = cluster.Etcd{}, live, live
			clear(w.node("cp-01").Metadata.Labels)
			e.given(state{in, w.pool("w"), live})

			in.File = &config.File{Cluster: in.Cluster}
			if e.destroy {
				in.Request = plan.Destroy{}
			}
			membership := plan.NewMembership(in)
			p := plan.Make(in, membership, w.answer(in, membership))
			expect(t, "refusals", p.Refusals, e.refusal)
			if e.refusal != "" {
				return
			}
			if got := outline(p); got != e.plan {
				t.Errorf("plan:\n got %s\nwant %s", got, e.plan)
			}
			expect(t, "warnings", p.Warnings, e.warning)
		})
	}
}
