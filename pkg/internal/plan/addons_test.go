package plan_test

import (
	"strings"
	"testing"

	"github.com/kubectl-pools/kubectl-pools/pkg/api"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/cluster"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/plan"
)

// An addonWorld wants the add-on ccm, whose version follows Kubernetes, and has it.
type addonWorld struct {
	*world
	have     cluster.Addons
	unwanted bool
	refusal  string
}

func (w *addonWorld) offer(kubernetes api.Version) []cluster.Addon {
	if w.unwanted {
		return nil
	}
	series := cluster.Series(kubernetes)
	return []cluster.Addon{{Name: "ccm", Summary: series, Hash: "hash of " + series, InitializesNodes: true, Refusal: w.refusal}}
}

func (w *addonWorld) plan() *plan.Plan {
	in := w.observe()
	in.Observed.Addons = w.have
	membership := plan.NewMembership(in)
	findings := w.answer(in, membership)
	findings.Addons = plan.WantedAddons{Now: w.offer(in.RunningKubernetes()), Upgraded: w.offer(w.Cluster.Kubernetes.Version)}
	return plan.Make(in, membership, findings)
}

func TestAddons(t *testing.T) {
	const upgrade = "kube-apiserver cp-01 > controllers cp-01 > sync cp-01 > kubelet w-01"
	missing := func(w *addonWorld) { w.have.Applied = nil }
	applied := func(w *addonWorld, summary, hash string) {
		w.have.Applied["ccm"] = cluster.AppliedAddon{Summary: summary, Hash: hash}
	}
	scale := func(w *addonWorld, count int) { w.scale("w", count); w.Scope.MembershipOnly = true }
	for _, e := range []struct {
		name                           string
		given                          func(*addonWorld)
		plan, reason, warning, refusal string
		asks                           bool
	}{
		{name: "up to date", given: func(*addonWorld) {}},
		{name: "beside the first control planes", given: func(w *addonWorld) { w.world, w.have = unborn(1, 1), cluster.Addons{} },
			plan: "join cp-01 (bootstrap), join w-01, apply addon/ccm", reason: "install v1.33"},
		{name: "before new nodes", given: func(w *addonWorld) { missing(w); w.scale("w", 2) },
			plan: "apply addon/ccm > join w-02", warning: "provider id among cp-01, w-01"},
		{name: "a setting", given: func(w *addonWorld) { applied(w, "old", "other") }, plan: "apply addon/ccm", reason: "old -> v1.33"},
		{name: "a credential", given: func(w *addonWorld) { applied(w, "v1.33", "other") }, plan: "apply addon/ccm", reason: "renew the credential"},
		{name: "a killed run", given: func(w *addonWorld) { applied(w, "v1.33", "") }, plan: "apply addon/ccm", reason: "finish"},
		{name: "after an upgrade", given: func(w *addonWorld) { w.Cluster.Kubernetes.Version = kubeNext },
			plan: upgrade + " > apply addon/ccm", reason: "v1.33 -> v1.34", asks: true},
		{name: "never ahead of Kubernetes", given: func(w *addonWorld) { missing(w); w.Cluster.Kubernetes.Version = kubeNext },
			plan: "apply addon/ccm > " + upgrade + " > apply addon/ccm", reason: "install v1.33", warning: "provider id", asks: true},
		{name: "nor of a paused control plane", given: func(w *addonWorld) { w.Cluster.Kubernetes.Version, w.pool("cp").Paused = kubeNext, true },
			warning: "paused"},
		{name: "removed last, and with consent", given: func(w *addonWorld) { w.unwanted = true; w.scale("w", 2) },
			plan: "join w-02 > delete addon/ccm", asks: true},
		{name: "a change is pending under scale", given: func(w *addonWorld) { applied(w, "old", "other"); scale(w, 2) },
			plan: "join w-02", warning: "pending until kubectl pools apply: ccm"},
		{name: "a removal is pending under --pool", given: func(w *addonWorld) { w.unwanted, w.Scope.Pools = true, []string{"w"} },
			warning: "pending until kubectl pools apply: ccm"},
		{name: "scale makes no node that nothing initializes", given: func(w *addonWorld) { missing(w); scale(w, 2) }, refusal: "not installed yet"},
		{name: "no credential", given: func(w *addonWorld) { w.refusal = "make one" }, refusal: "make one"},
		{name: "no credential for a new cluster", given: func(w *addonWorld) { w.world, w.refusal = unborn(1, 1), "make one" }, refusal: "make one"},
		{name: "no credential does not stop a scale", given: func(w *addonWorld) { w.refusal = "make one"; scale(w, 2) }, plan: "join w-02", warning: "pending"},
		{name: "unreadable is not absent", given: func(w *addonWorld) { w.have = cluster.Addons{Problem: "forbidden"}; w.scale("w", 2) },
			plan: "join w-02", warning: "cannot be read: forbidden"},
		{name: "and no news if none is wanted", given: func(w *addonWorld) { w.have, w.unwanted = cluster.Addons{Problem: "forbidden"}, true }},
	} {
		t.Run(e.name, func(t *testing.T) {
			w := &addonWorld{world: healthy(1, 1), have: cluster.Addons{Known: true, Applied: map[string]cluster.AppliedAddon{}}}
			applied(w, "v1.33", "hash of v1.33")
			e.given(w)
			p := w.plan()
			expect(t, "refusals", p.Refusals, e.refusal)
			if e.refusal != "" {
				return
			}
			if got := outline(p); got != e.plan || p.NeedsConsent() != e.asks {
				t.Errorf("plan:\n got %s (asks: %v)\nwant %s", got, p.NeedsConsent(), e.plan)
			}
			expect(t, "warnings", p.Warnings, e.warning)
			if got := strings.Join(reasons(p), "\n"); !strings.Contains(got, e.reason) {
				t.Errorf("reasons:\n got %s\nwant %s", got, e.reason)
			}
		})
	}
}
