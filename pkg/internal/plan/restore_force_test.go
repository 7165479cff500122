package plan_test

import (
	"strings"
	"testing"

	"github.com/kubectl-pools/kubectl-pools/pkg/api"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/cluster"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/config"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/plan"
)

func TestForcedRestore(t *testing.T) {
	recovered := func(w *world) { w.killedRestore(); w.members = []cluster.Member{{Name: full("cp-01")}} }
	for _, tt := range []struct {
		name string
		set  func(*world)
		// discards are those of an etcd that works.
		discards, refusal string
	}{
		{"a healthy cluster", func(*world) {}, "cp-01 cp-02 cp-03", ""},
		{"resumed after one deletion", func(w *world) { w.askToRestore("a"); w.lose("cp-01") }, "cp-02 cp-03", ""},
		{"resumed after two", func(w *world) { w.askToRestore("a"); w.lose("cp-01"); w.lose("cp-02") }, "", ""},
		{"resumed once etcd is back", recovered, "", ""},
		{"one cannot be seen", func(w *world) { w.hostOffline("cp-02") }, "", "add --fenced"},
		{"one does not answer", func(w *world) { w.vm("cp-02").silent = true }, "", "power it off first"},
		{"a member runs on no machine of ours", func(w *world) { w.lose("cp-03"); w.node("cp-03").Alive = true }, "", "seems to run"},
		{"protected", func(w *world) { w.pool("cp").Protect = true }, "", "apply that alone first"},
		{"protected until now", func(w *world) { w.Snapshot.Pools = map[string]api.SnapshotPool{api.ControlPlanePool: {Protect: true}} }, "", "first apply the removal of protect"},
		{"schedulable", func(w *world) { w.pool("cp").Schedulable = true }, "", "add --delete-local-data"},
		{"a data disk", func(w *world) { w.vm("cp-02").DataDisks = []string{"data"} }, "", "add --delete-local-data"},
	} {
		t.Run(tt.name, func(t *testing.T) {
			w := healthy(3, 1)
			tt.set(w)
			w.Request = plan.Restore{Force: true}
			w.askToRestore("a")
			p, _ := w.plan()
			if expect(t, "refusals", p.Refusals, tt.refusal); tt.refusal != "" {
				return
			}
			var discards []string
			for _, step := range p.Steps() {
				if step.BackUp {
					discards = append(discards, shorten(step.Node))
				}
			}
			if got := strings.Join(discards, " "); got != tt.discards || !p.NeedsConsent() {
				t.Errorf("it discards %q (asking first: %t), want %q", got, p.NeedsConsent(), tt.discards)
			}
		})
	}
}

// A listed machine has the same UUID after its reset.
func TestForcedRestoreOfListedMachinesIsNotRepeated(t *testing.T) {
	for _, tt := range []struct {
		name, before, now  string
		recovered, refused bool
	}{
		{"the old etcd", "abc", "abc", false, false},
		{"the restored one", "abc", "x", true, false},
		{"whose first member has its old id", "abc", "axy", true, false},
		{"a lone one with a new id", "a", "x", true, false},
		{"a lone one with the same", "a", "a", false, true},
	} {
		t.Run(tt.name, func(t *testing.T) {
			w := healthy(len(tt.before), 0)
			w.each("cp", func(m *vm) { m.Mark.Number = 0 })
			w.File, w.Request = &config.File{Cluster: w.Cluster}, plan.Restore{Force: true}
			choose := func(ids string) (plan.Input, error) {
				w.members = w.members[:len(ids)]
				for i := range ids {
					w.members[i].ID = uint64(ids[i])
				}
				return plan.Choose(w.Input, w.observe().Observed)
			}
			first, _ := choose(tt.before)
			w.Operation = first.Operation
			again, err := choose(tt.now)
			left := len(again.Operation.Restore.Lost) + len(again.Operation.Pools[api.ControlPlanePool].Replace)
			if (err != nil) != tt.refused || (left == 0) != tt.recovered {
				t.Errorf("the error is %v, and the record %+v", err, again.Operation)
			}
		})
	}
}
