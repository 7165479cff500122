package plan_test

import (
	"errors"
	"flag"
	"fmt"
	"maps"
	"net/netip"
	"os"
	"slices"
	"testing"

	"pgregory.net/rapid"

	"github.com/kubectl-pools/kubectl-pools/pkg/api"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/cluster"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/plan"
)

// TestMain makes the properties repeatable. -rapid.seed and -rapid.checks on the command line still win.
// With -short, rapid makes a fifth of its checks.
func TestMain(m *testing.M) {
	if err := errors.Join(flag.Set("rapid.seed", "1"), flag.Set("rapid.checks", "20000"), flag.Set("rapid.nofailfile", "true")); err != nil {
		panic(err)
	}
	os.Exit(m.Run())
}

// The rules that the model watches over.
const (
	ruleForeign      = "touched a foreign machine or Node"
	ruleUnknown      = "acted on a machine of unknown state"
	ruleBlindDrain   = "disrupted a running machine while Kubernetes was unknown"
	ruleQuorum       = "risked quorum, or had two control planes out"
	ruleSurge        = "exceeded the surge"
	ruleAvailability = "exceeded the unavailability"
	ruleBootstrap    = "bootstrapped twice"
	ruleSkew         = "left a kubelet newer than an API server"
	ruleOnce         = "replaced a machine twice"
	ruleScope        = "changed a pool outside the scope"
)

func anyHealthyWorld(t *rapid.T) *world {
	w := healthy(rapid.SampledFrom([]int{3, 1, 5, 2}).Draw(t, "control planes"), rapid.IntRange(0, 5).Draw(t, "workers"))
	w.addPool("x", rapid.IntRange(0, 2).Draw(t, "other workers"))
	for _, pool := range w.Cluster.Pools() {
		w.budget(pool.Name, rapid.IntRange(0, 2).Draw(t, "surge"), rapid.IntRange(0, 2).Draw(t, "unavailable"))
	}
	w.record()
	return w
}

type event struct {
	name string
	// do gets a machine that exists and a small number.
	do func(w *world, m *vm, n int)
}

func (e event) GoString() string { return e.name }

func onNode(do func(*world, *cluster.Node)) func(*world, *vm, int) {
	return func(w *world, m *vm, _ int) {
		if node := w.nodes[m.Name]; node != nil {
			do(w, node)
		}
	}
}

var mishaps = []event{
	{"stopped", func(w *world, m *vm, _ int) { m.Power = cluster.Stopped }},
	{"gone", func(w *world, m *vm, _ int) { delete(w.vms, m.Name) }},
	{"host offline", func(w *world, m *vm, _ int) { w.hostOffline(shorten(m.Name)) }},
	{"not ready", func(w *world, m *vm, _ int) { m.notReady = !m.Unfinished }},
	{"silent", func(w *world, m *vm, _ int) { m.silent = !m.Unfinished }},
	{"etcd broken", func(w *world, m *vm, _ int) { m.sick = !m.Unfinished }},
	{"left cordoned", onNode(func(_ *world, node *cluster.Node) { node.OurCordon = true })},
	{"Node deleted", onNode(func(w *world, node *cluster.Node) { delete(w.nodes, node.Name) })},
	{"Kubernetes down", func(w *world, _ *vm, _ int) { w.kubeDown = w.hadEtcd }},
	{"snapshot lost", func(w *world, _ *vm, _ int) { w.loseSnapshot() }},
	{"foreign machine", func(w *world, m *vm, n int) { w.foreign = append(w.foreign, cluster.NodeName("lab", m.Mark.Pool, n+1)) }},
	{"foreign Node", func(w *world, m *vm, n int) {
		if name := cluster.NodeName("lab", m.Mark.Pool, n+1); w.hadEtcd {
			w.nodes[name] = &cluster.Node{Name: name, UUID: "theirs", Kubelet: kubeNow}
		}
	}},
}

var requests = []event{
	{"scale", func(w *world, m *vm, n int) {
		if pool := w.pool(m.Mark.Pool); pool.IsControlPlane() {
			pool.Count = max(1, n)
		} else {
			pool.Count = n
		}
	}},
	{"replace pool", func(w *world, m *vm, _ int) { w.replacePool(m.Mark.Pool) }},
	{"replace node", func(w *world, m *vm, _ int) { w.replace(shorten(m.Name)) }},
	{"remove", func(w *world, m *vm, n int) {
		if w.pool(m.Mark.Pool).Count > 1 {
			w.remove(shorten(m.Name), n > 0 && m.Power == cluster.PowerUnknown)
		}
	}},
	{"Kubernetes version", func(w *world, _ *vm, n int) {
		w.Cluster.Kubernetes.Version = []api.Version{kubeNext, kubeNext, kubeOld}[n%3]
	}},
	{"Talos version", func(w *world, _ *vm, _ int) { w.Cluster.Talos.Version = talosNext }},
	{"more memory", func(w *world, m *vm, n int) {
		w.each(m.Mark.Pool, func(m *vm) { m.changes = []cluster.Change{{Text: "memory", Cost: cluster.Restart}} })
		w.Reboot = n < 4
	}},
	{"patch", func(w *world, m *vm, n int) {
		w.each(m.Mark.Pool, func(m *vm) {
			// No plan can know the versions of a half-made machine that is off, so it must be able to take its config.
			unseen := m.Unfinished && m.Power != cluster.Running
			m.config = &plan.ConfigChange{Summary: "config", NeedsReboot: n%2 == 1 && !unseen}
		})
		w.Reboot = n < 3
	}},
	{"extension", func(w *world, m *vm, _ int) { w.pool(m.Mark.Pool).Extensions = []string{"iscsi"} }},
	{"label", func(w *world, _ *vm, n int) { w.Cluster.Tags = map[string]string{"rack": fmt.Sprint(n)} }},
	{"hold back", func(w *world, _ *vm, _ int) { w.pool("w").KubernetesVersion = kubeNow }},
	{"pause", func(w *world, m *vm, _ int) { w.pool(m.Mark.Pool).Paused = true }},
	{"scope", func(w *world, m *vm, n int) {
		w.Scope = plan.Scope{Pools: []string{m.Mark.Pool}, MembershipOnly: n%2 == 0}
	}},
}

func befall(t *rapid.T, w *world, events []event, atLeast, atMost int) {
	for range rapid.IntRange(atLeast, atMost).Draw(t, "events") {
		if len(w.vms) == 0 {
			return
		}
		name := rapid.SampledFrom(slices.Sorted(maps.Keys(w.vms))).Draw(t, "machine")
		rapid.SampledFrom(events).Draw(t, "event").do(w, w.vms[name], rapid.IntRange(0, 5).Draw(t, "n"))
	}
}

// anyWorld returns a new or a live cluster, perhaps left by a killed run, with mishaps and requests on top.
func anyWorld(t *rapid.T) *world {
	w := anyHealthyWorld(t)
	if rapid.IntRange(0, 7).Draw(t, "new cluster") == 7 {
		w = unborn(w.pool("cp").Count, w.pool("w").Count)
		if w.pool("cp").Count == 1 {
			w.Cluster.Network.KubeAPIVIP = netip.Addr{}
		}
	} else if rapid.Bool().Draw(t, "earlier run") {
		befall(t, w, requests, 1, 2)
	}
	if p, in := w.plan(); len(p.Refusals) == 0 && len(p.Waves) > 0 {
		earlier := newModel(w)
		earlier.fuel = rapid.IntRange(0, 30).Draw(t, "writes of the earlier run")
		t.Log("earlier run:", outline(p), earlier.execute(p, in))
		w.Scope = plan.Scope{}
	}
	befall(t, w, mishaps, 0, 3)
	befall(t, w, requests, 0, 3)
	if w.pool("cp").Count > 1 {
		w.Cluster.Network.KubeAPIVIP = netip.MustParseAddr("192.0.2.5")
	}
	if rapid.IntRange(0, 9).Draw(t, "drop a pool") == 9 {
		w.Cluster.Workers = w.Cluster.Workers[:1]
	}
	return w
}

// checkRuns calls run for random worlds whose plan is not refused, and fails if a rule is broken.
func checkRuns(t *testing.T, run func(t *rapid.T, m *model, p *plan.Plan, in *plan.Input) error) {
	tried, executed := 0, 0
	rapid.Check(t, func(t *rapid.T) {
		tried++
		m := newModel(anyWorld(t))
		p, in := m.plan()
		if len(p.Refusals) > 0 || len(p.Waves) == 0 {
			return
		}
		executed++
		if err := run(t, m, p, in); err != nil || len(m.violations) > 0 {
			t.Fatalf("%s\nerror: %v\nviolations: %v", outline(p), err, m.violations)
		}
	})
	if executed < tried/3 {
		t.Errorf("only %d of %d worlds had a plan to execute", executed, tried)
	}
}

func TestExecutingAPlanBreaksNoRuleAndLeavesAnEmptyOne(t *testing.T) {
	checkRuns(t, func(t *rapid.T, m *model, _ *plan.Plan, _ *plan.Input) error { return m.apply(t.Log) })
}

func TestARunKilledAnywhereIsFinishedByTheNext(t *testing.T) {
	checkRuns(t, func(t *rapid.T, m *model, p *plan.Plan, in *plan.Input) error {
		blind := m.blind()
		m.fuel = rapid.IntRange(0, 7*len(p.Steps())).Draw(t, "writes")
		err := m.execute(p, in)
		t.Log("first run:", outline(p), err)
		if errors.Is(err, errStuck) && !blind {
			return err
		}
		if rapid.Bool().Draw(t, "interrupted, not killed") {
			m.record()
		}
		m.fuel = -1
		if next, _ := m.plan(); blind && len(next.Refusals) > 0 {
			return nil
		}
		return m.apply(t.Log)
	})
}

func TestALostOrStaleSnapshotChangesNoMachineOfAConvergedCluster(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		w := anyHealthyWorld(t)
		stale := w.Snapshot
		befall(t, w, requests, 1, 3)
		if p, _ := w.plan(); len(p.Refusals) > 0 {
			return
		}
		if err := newModel(w).apply(t.Log); err != nil {
			t.Fatal(err)
		}
		befall(t, w, []event{{"left cordoned", onNode(func(_ *world, node *cluster.Node) { node.OurCordon = true })}}, 0, 1)
		for _, w.Snapshot = range []api.Snapshot{{}, stale} {
			p, _ := w.plan()
			if len(p.Refusals) > 0 || slices.ContainsFunc(p.Steps(), func(s plan.Step) bool { return s.Work != plan.Uncordon }) {
				t.Fatalf("plan %q, refusals %q", outline(p), p.Refusals)
			}
		}
	})
}
