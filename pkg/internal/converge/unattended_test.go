package converge

import (
	"fmt"
	"testing"

	"github.com/kubectl-pools/kubectl-pools/pkg/api"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/cluster"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/plan"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/repo"
)

// threePools has a control plane, and the pools a, b and c of 4, 4 and 1 machines, with these counts.
func threePools(counts [3]int) (*Workspace, *View) {
	c := &api.Cluster{Name: "lab", ControlPlane: &api.Pool{Name: api.ControlPlanePool, Count: 1}}
	for i, name := range []string{"a", "b", "c"} {
		c.Workers = append(c.Workers, &api.Pool{Name: name, Count: counts[i]})
	}
	v := &View{}
	for i, machines := range []int{1, 4, 4, 1} {
		for n := range machines {
			mark := cluster.Mark{Pool: c.Pools()[i].Name, Number: n + 1}
			name := fmt.Sprintf("lab-%s-%02d", mark.Pool, mark.Number)
			v.Machines = append(v.Machines, cluster.Machine{Ref: cluster.Ref{Name: name, UUID: name}, Mark: mark, Power: cluster.Running})
		}
	}
	return &Workspace{wanted: c}, v
}

func draftOf(w *Workspace, v *View, pools ...string) *Draft {
	w.settleCounts(v)
	in := &plan.Input{Cluster: w.Cluster(), Observed: &v.Observed, Snapshot: w.Snapshot, Operation: w.Operation, Scope: plan.Scope{Pools: pools}}
	return &Draft{Plan: &plan.Plan{}, View: v, input: in, membership: plan.NewMembership(in)}
}

func TestWhatWaitsForAPerson(t *testing.T) {
	const most, gone = "it removes 6 of the 9 workers", "the cluster has been destroyed, or is being"
	lastRun := func(trailers map[string]string) func(*Workspace, *View) {
		return func(w *Workspace, v *View) {
			v.Machines, w.Snapshot.Format = nil, api.Format
			if trailers != nil {
				w.latest = repo.Commit{Hash: "1234567", Trailers: trailers}
			}
		}
	}
	for _, tt := range []struct {
		name   string
		counts [3]int
		scope  []string
		edit   func(*Workspace, *View)
		want   string
	}{
		{"under half", [3]int{2, 2, 1}, nil, nil, ""},
		{"over half", [3]int{1, 1, 1}, nil, nil, most},
		{"a whole pool", [3]int{4, 4, 0}, nil, nil, "it removes all of pool c"},
		{"a pool that left the file", [3]int{4, 4, 1}, nil, func(w *Workspace, _ *View) { w.wanted.Workers = w.wanted.Workers[:2] }, "it removes all of pool c"},
		{"a run in one pool would do its share", [3]int{1, 1, 1}, []string{"a"}, nil, most},
		{"a run in a pool that loses nothing", [3]int{1, 1, 1}, []string{"c"}, nil, ""},
		{"a paused pool loses nothing", [3]int{1, 1, 1}, nil, func(w *Workspace, _ *View) { w.wanted.Pool("b").Paused = true }, ""},
		{"a removal on record", [3]int{4, 4, 0}, nil, func(w *Workspace, _ *View) {
			w.Operation.Pools = map[string]api.PoolOperation{"c": {From: 1, Remove: []api.Target{{Name: "lab-c-01"}}}}
		}, ""},
		{"an unfinished restore", [3]int{4, 4, 1}, nil, func(w *Workspace, _ *View) { w.Operation.Restore = &api.Restore{} }, "a restore of etcd is unfinished"},
		{"an unfinished destroy", [3]int{4, 4, 1}, nil, func(w *Workspace, _ *View) { w.Operation.Command = "destroy" }, gone},
		{"destroyed", [3]int{4, 4, 1}, nil, lastRun(map[string]string{trailerCommand: "destroy", trailerResult: "converged"}), gone},
		{"destroyed, then paused", [3]int{4, 4, 1}, nil, lastRun(map[string]string{trailerCommand: "pause a"}), gone},
		{"destroyed before a shallow clone's history", [3]int{4, 4, 1}, nil, lastRun(nil), gone},
		{"a first apply that failed", [3]int{4, 4, 1}, nil, lastRun(map[string]string{trailerCommand: "apply", trailerResult: "failed"}), ""},
		{"never applied", [3]int{4, 4, 1}, nil, func(_ *Workspace, v *View) { v.Machines = nil }, ""},
	} {
		t.Run(tt.name, func(t *testing.T) {
			w, v := threePools(tt.counts)
			if tt.edit != nil {
				tt.edit(w, v)
			}
			if got := w.NeedsPerson(draftOf(w, v, tt.scope...), false); got != tt.want {
				t.Errorf("got %q, want %q", got, tt.want)
			}
		})
	}
}

func TestGrowingRevivesNoRemovalThatWasCalledOff(t *testing.T) {
	for least, leaving := range map[int]int{3: 1, 4: 0} {
		w, v := threePools([3]int{4, 4, 1})
		w.wanted.Pool("a").Autoscaling = &api.Autoscaling{Min: least, Max: 9}
		w.Operation.Pools = map[string]api.PoolOperation{"a": {From: 4, Count: 3, Remove: []api.Target{{Name: "lab-a-02", UUID: "lab-a-02"}}}}
		w.settleCounts(v)
		if err := (Autoscale{Pool: "a", Grow: 1}).choose(t.Context(), w, &jobState{}, v); err != nil {
			t.Fatal(err)
		}
		if got := len(draftOf(w, v).membership[1].Leaving); got != leaving {
			t.Errorf("with a min of %d, %d nodes leave, want %d", least, got, leaving)
		}
	}
}

func TestWhatCannotBeTakenBackWaitsForAPerson(t *testing.T) {
	controlPlane, worker := &api.Pool{Name: api.ControlPlanePool}, &api.Pool{Name: "a"}
	cache := &api.Pool{Name: "a", LocalData: api.LocalDataDiscard}
	for _, tt := range []struct {
		name                string
		step                plan.Step
		held, heldIfAllowed bool
	}{
		{"a worker leaves", plan.Step{Work: plan.Leave, Settings: worker}, false, false},
		{"with data that it keeps", plan.Step{Work: plan.Leave, Settings: worker, LocalData: []string{"data disk osd"}}, true, true},
		{"with data that it discards", plan.Step{Work: plan.Leave, Settings: cache, LocalData: []string{"data disk osd"}}, true, false},
		{"a control plane leaves", plan.Step{Work: plan.Leave, Settings: controlPlane}, true, true},
		{"a disk is erased", plan.Step{Work: plan.Join, Settings: worker, Want: cluster.Resolved{Erases: true}}, true, true},
	} {
		t.Run(tt.name, func(t *testing.T) {
			w, v := threePools([3]int{4, 4, 1})
			d := draftOf(w, v)
			d.Waves = [][]plan.Step{{tt.step}}
			for allowed, want := range map[bool]bool{false: tt.held, true: tt.heldIfAllowed} {
				if why := w.NeedsPerson(d, allowed); (why != "") != want {
					t.Errorf("with --allow-removals=%t it says %q", allowed, why)
				}
			}
		})
	}
}
