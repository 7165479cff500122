package plan_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/kubectl-pools/kubectl-pools/pkg/api"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/cluster"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/plan"
)

func (w *world) askToRestore(checksum string) {
	w.Operation = w.observe().WithRestore(api.Restore{Checksum: checksum, Kubernetes: "v1.31.0"}, false)
	w.Scope = plan.Scope{Pools: []string{api.ControlPlanePool}, MembershipOnly: true, Restore: true}
}

// killedRestore leaves a restore of the backup "a" on record, with its first control plane half made.
func (w *world) killedRestore() {
	w.each("cp", func(m *vm) { w.lose(shorten(m.Name)) })
	w.askToRestore("a")
	w.members = nil
	w.halfMake("cp", 1)
}

func TestRestore(t *testing.T) {
	const rebuild = "recover cp-01, join cp-02, join cp-03, reconnect w-01"
	recovered := func(w *world) { w.killedRestore(); w.members = []cluster.Member{{Name: full("cp-01")}} }
	for _, tt := range []struct {
		name string
		set  func(*world)
		// backup is empty for a plain apply.
		backup, steps, refusal string
	}{
		{"etcd works", func(w *world) { w.lose("cp-03") }, "a", "", "etcd is working"},
		{"all are gone", func(w *world) { w.lose("cp-01"); w.lose("cp-02"); w.lose("cp-03") }, "a", rebuild, ""},
		{"a minority is left", func(w *world) { w.lose("cp-01"); w.stop("cp-02") }, "a", "discard cp-02, discard cp-03, " + rebuild, ""},
		{"one cannot be seen", func(w *world) { w.lose("cp-01"); w.hostOffline("cp-02") }, "a", "", "add --fenced"},
		{"a worker is gone too", func(w *world) { w.killedRestore(); w.lose("w-01") }, "a", "recover cp-01, join cp-02, join cp-03, join w-01", ""},
		{"resumed", (*world).killedRestore, "a", rebuild, ""},
		{"resumed with another backup", (*world).killedRestore, "b", "discard cp-01, " + rebuild, ""},
		{"resumed with a machine that hangs", func(w *world) { w.killedRestore(); w.vm("cp-01").silent = true }, "a", "discard cp-01, " + rebuild, ""},
		{"resumed once etcd is back", recovered, "a", rebuild, ""},
		{"another backup once etcd is back", recovered, "b", "", "etcd is working"},
		{"the old etcd has come back", func(w *world) {
			w.stop("cp-01")
			w.stop("cp-02")
			w.askToRestore("a")
			w.vm("cp-01").Power = cluster.Running
		}, "a", "", "etcd is working"},
		{"apply in between, with no bootstrap on record", func(w *world) { w.killedRestore(); w.lose("w-01"); w.loseSnapshot() }, "", "", "restore of etcd is unfinished"},
	} {
		t.Run(tt.name, func(t *testing.T) {
			w := healthy(3, 1)
			tt.set(w)
			w.Scope = (plan.Scope{})
			if tt.backup != "" {
				w.askToRestore(tt.backup)
			}
			p, _ := w.plan()
			if refusals := strings.Join(p.Refusals, "\n"); !strings.Contains(refusals, tt.refusal) || (refusals == "") != (tt.refusal == "") {
				t.Fatalf("the refusals are %q, want %q", refusals, tt.refusal)
			} else if refusals != "" {
				return
			}
			var steps []string
			for _, step := range p.Steps() {
				work := map[plan.Work]string{plan.Discard: "discard", plan.Recover: "recover", plan.Join: "join", plan.Reconnect: "reconnect"}[step.Work]
				steps = append(steps, fmt.Sprint(work, " ", shorten(step.Node)))
				if step.Bootstrap || step.Work != plan.Discard && step.Kubernetes.Kubelet != kubeNow {
					t.Errorf("%s bootstraps (%t), or runs Kubernetes %s", step.Node, step.Bootstrap, step.Kubernetes.Kubelet)
				}
			}
			if got := strings.Join(steps, ", "); got != tt.steps || !p.NeedsConsent() {
				t.Errorf("the steps are %s (asking first: %t), want %s", got, p.NeedsConsent(), tt.steps)
			}
		})
	}
}
