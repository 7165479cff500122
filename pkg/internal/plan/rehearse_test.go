package plan_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/kubectl-pools/kubectl-pools/pkg/api"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/cluster"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/plan"
)

func TestScenario(t *testing.T) {
	upgrade := func(w *world) { w.Cluster.Talos.Version = talosNext }
	for name, tt := range map[string]struct {
		edit func(*world)
		want string
	}{
		"nothing":     {func(*world) {}, ""},
		"only growth": {func(w *world) { w.scale("w", 3) }, ""},
		"a removal":   {func(w *world) { w.scale("w", 1) }, "w-02 removed"},
		"a roll":      {func(w *world) { w.budget("w", 1, 0); w.replace("w-01") }, "w-03 new, w-01 rebuilt new, w-03 removed"},
		"an upgrade":  {upgrade, "cp-01 rebooted, w-01 rebooted, w-02 rebooted"},
		"no drain":    {func(w *world) { upgrade(w); w.pool("w").Drain.Enabled = false }, "cp-01 rebooted, w-01 rebooted undrained, w-02 rebooted undrained"},
		"healing":     {func(w *world) { w.replace("w-01"); w.Request = plan.Heal{} }, ""},
		"autoscaling": {func(w *world) { w.scale("w", 1); w.Request = plan.Autoscale{} }, ""},
	} {
		t.Run(name, func(t *testing.T) {
			w := healthy(1, 2)
			tt.edit(w)
			p, _ := w.plan()
			var got []string
			for _, move := range slices.Concat(plan.ScenarioOf(p).Waves...) {
				text := shorten(move.Node) + map[cluster.Absence]string{cluster.Rebooted: " rebooted", cluster.Rebuilt: " rebuilt", cluster.Removed: " removed"}[move.Absence]
				if move.KeepsPods {
					text += " undrained"
				}
				if move.Becomes != nil && move.Becomes.New {
					text += " new"
				}
				if text != shorten(move.Node) {
					got = append(got, text)
				}
			}
			if strings.Join(got, ", ") != tt.want {
				t.Errorf("got %q for %s, want %q", got, outline(p), tt.want)
			}
		})
	}
}

func TestStrandingWaitsForAPersonOnce(t *testing.T) {
	for name, edit := range map[string]func(*world){
		"a removal":  func(w *world) { w.scale("w", 3) },
		"an upgrade": func(w *world) { w.Cluster.Talos.Version = talosNext },
	} {
		t.Run(name, func(t *testing.T) {
			w := healthy(1, 4)
			edit(w)
			stranding := func(unavoidable bool) *plan.Plan {
				p, _ := w.plan()
				wave := slices.IndexFunc(p.Waves, func(wave []plan.Step) bool { return wave[0].Node == full("w-04") })
				p.Stranded = []cluster.Stranded{{StrandedPod: api.StrandedPod{Namespace: "shop", Pod: "db"}, Wave: wave, Unavoidable: unavoidable}}
				return p
			}
			if why := stranding(true).NeedsPerson(false); why != "" {
				t.Errorf("a pod that only waits for its node holds the plan: %s", why)
			}
			p := stranding(false)
			for _, allowRemovals := range []bool{false, true} {
				if why := p.NeedsPerson(allowRemovals); !strings.Contains(why, "shop/db") || !p.NeedsConsent() {
					t.Errorf("with --allow-removals=%t it is held for %q", allowRemovals, why)
				}
			}
			w.Operation = plan.Unfinished(p.Intent(), nil, false)
			if why := stranding(false).NeedsPerson(false); why != "" {
				t.Errorf("what was approved is held again: %s", why)
			}
			if left := p.Finished(w.Operation); plan.HasWork(left) {
				t.Errorf("the approval outlasts the run: %+v", left)
			}
		})
	}
}

func TestARollThatHasBegunIsNotHeld(t *testing.T) {
	w := healthy(1, 2)
	w.Cluster.Talos.Version = talosNext
	w.cordon("w-01")
	p, _ := w.plan()
	p.Stranded = []cluster.Stranded{{Wave: len(p.Waves) - 1}}
	if why := p.NeedsPerson(false); why != "" {
		t.Errorf("%s is held for %q", outline(p), why)
	}
}

func TestARebootIsRehearsedWithTheNodeAsItIs(t *testing.T) {
	w := healthy(1, 2)
	w.pool("w").Taints = []api.Taint{{Key: "pending", Effect: "NoSchedule"}}
	w.Operation.Boots = []api.Boot{{Name: full("w-01"), UUID: w.vm("w-01").UUID, ID: "first"}}
	w.node("w-01").BootID, w.Request, w.Scope = "first", plan.Reboot{}, plan.Scope{Chore: true, MembershipOnly: true, Nodes: []string{full("w-01")}}
	p, _ := w.plan()
	if moves := slices.Concat(plan.ScenarioOf(p).Waves...); len(moves) != 1 || len(moves[0].Becomes.Metadata.Taints) > 0 {
		t.Errorf("%s gives %+v", outline(p), moves)
	}
}

func TestAnApprovedRemovalCoversNoOther(t *testing.T) {
	w := healthy(1, 4)
	w.addPool("x", 4)
	w.remove("w-04", false)
	w.scale("x", 3)
	p, _ := w.plan()
	p.Stranded = []cluster.Stranded{{Wave: slices.IndexFunc(p.Waves, func(wave []plan.Step) bool { return wave[0].Node == full("w-04") })}}
	if why := p.NeedsPerson(true); !strings.Contains(why, "strands") {
		t.Errorf("%s is held for %q", outline(p), why)
	}
}

func TestOutageOfAnEmptyHost(t *testing.T) {
	in := healthy(1, 1).observe()
	in.Observed.Hosts = []string{"empty"}
	if outage, err := plan.NewOutage(in, "empty", ""); err != nil || len(outage.Nodes) > 0 {
		t.Errorf("got %+v and %v", outage, err)
	}
}

func TestOutage(t *testing.T) {
	w := healthy(3, 1)
	for node, host := range map[string]string{"cp-01": "pve1", "cp-02": "pve1", "cp-03": "pve2", "w-01": "pve2"} {
		w.vm(node).Host, w.vm(node).Zone = host, "zone-"+host
	}
	for _, tt := range []struct{ host, zone, want string }{
		{"pve1", "", "[cp-01 cp-02] {3 1 false}"},
		{"", "zone-pve2", "[cp-03 w-01] {3 2 true}"},
		{"pve9", "", `unknown host "pve9"`},
		{"", "pve1", `unknown zone "pve1"`},
	} {
		outage, err := plan.NewOutage(w.observe(), tt.host, tt.zone)
		got := fmt.Sprint(err)
		if err == nil {
			got = shorten(fmt.Sprint(outage.Nodes, *outage.Etcd))
		}
		if !strings.HasPrefix(got, tt.want) {
			t.Errorf("without %s%s: got %s, want %s", tt.host, tt.zone, got, tt.want)
		}
	}
}
