package plan_test

import (
	"fmt"
	"testing"

	"github.com/kubectl-pools/kubectl-pools/pkg/api"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/cluster"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/plan"
)

func TestNumbering(t *testing.T) {
	check(t, []example{
		{name: "a converged cluster needs nothing", given: func(*world) {}},
		{name: "new workers are made at once", given: func(w *world) { w.scale("w", 5) }, plan: "join w-04, join w-05"},
		{name: "a gap is legal", given: func(w *world) { w.erase("w-02"); w.record(); w.scale("w", 2) }},
		{name: "growing fills gaps first", given: func(w *world) { w.erase("w-02"); w.record(); w.scale("w", 4) }, plan: "join w-02, join w-04"},
		{name: "shrinking takes the highest numbers", given: func(w *world) { w.scale("w", 1) }, plan: "leave w-03 > leave w-02"},
		{name: "numbers are not compared as text", given: func(w *world) { w.add(w.pool("w"), 99); w.add(w.pool("w"), 100); w.scale("w", 4) },
			plan: "leave w-100"},
		{name: "shrinking takes a node whose machine is gone first", given: func(w *world) { w.lose("w-01"); w.scale("w", 2) },
			plan: "leave w-01", reason: "its machine is gone"},
		{name: "shrinking takes the node that was being drained", given: func(w *world) { w.cordon("w-01"); w.scale("w", 2) }, plan: "leave w-01"},
		{name: "shrinking warns when it keeps an unhealthy node", given: func(w *world) { w.vm("w-01").notReady = true; w.scale("w", 2) },
			plan: "leave w-03", warning: "kubectl pools remove w-01"},
		{name: "capacity is added before any is taken away", given: func(w *world) { w.addPool("x", 1); w.scale("x", 2); w.scale("w", 2) },
			plan: "join x-02 > leave w-03"},
		{name: "a pool that has left the file is deleted", given: func(w *world) { w.Cluster.Workers = nil },
			plan: "leave w-03 > leave w-02 > leave w-01", reason: "no longer in cluster.yaml"},
		{name: "a stale snapshot costs no machine", given: func(w *world) { w.erase("w-02"); w.scale("w", 2); w.cordon("w-01") }, plan: "uncordon w-01"},
		{name: "offline, a machine that this clone has not heard of stays", given: func(w *world) { w.add(w.pool("w"), 4); w.Offline = true },
			refusal: "w-04 is not in this clone's snapshot"},
	})
}

func TestZonesStayEven(t *testing.T) {
	in := func(w *world, zones string, count int) {
		w.pool("w").SubnetIDs = []string{"subnet-a", "subnet-b", "subnet-c"}
		for i, zone := range zones {
			if i >= 3 {
				w.add(w.pool("w"), i+1)
			}
			w.vm(fmt.Sprintf("w-%02d", i+1)).Host = string(zone)
		}
		w.scale("w", count)
	}
	check(t, []example{
		{name: "the fullest zone loses its highest numbers", given: func(w *world) { in(w, "aaabc", 3) }, plan: "leave w-03 > leave w-02"},
		{name: "even zones lose in turn", given: func(w *world) { in(w, "aabbcc", 3) }, plan: "leave w-06 > leave w-04 > leave w-02"},
		{name: "a node that was being drained counts as gone", given: func(w *world) { in(w, "bbaa", 2); w.cordon("w-03") }, plan: "leave w-03 > leave w-02"},
		{name: "so does one whose machine is", given: func(w *world) { in(w, "bbaa", 2); w.lose("w-03") }, plan: "leave w-03 > leave w-02"},
		{name: "other pools go by numbers alone", given: func(w *world) { in(w, "aab", 2); w.pool("w").SubnetIDs = nil }, plan: "leave w-03"},
	})
}

func TestRemoval(t *testing.T) {
	check(t, []example{
		{name: "the named node goes and no other", given: func(w *world) { w.remove("w-01", false) }, plan: "leave w-01"},
		{name: "the named node goes during a rollout", given: func(w *world) { w.replace("w-01", "w-02"); w.standIn("w", 4); w.remove("w-02", false) },
			plan: "rebuild w-01 > leave w-04 > leave w-02"},
		{name: "it resumes with the Node alone", given: func(w *world) { w.remove("w-01", false); w.lose("w-01") }, plan: "leave w-01"},
		{name: "it resumes with the machine alone", given: func(w *world) { w.remove("w-01", false); delete(w.nodes, full("w-01")) }, plan: "leave w-01"},
		{name: "a finished removal takes no second node", given: func(w *world) { w.remove("w-01", false); w.erase("w-01") }},
		{name: "a new count calls it off and lifts the cordon", given: func(w *world) { w.remove("w-01", false); w.cordon("w-01"); w.scale("w", 3) },
			plan: "uncordon w-01"},
		{name: "a cordon of someone else stays", given: func(w *world) { w.node("w-01").Cordoned = true }},
		{name: "a node chosen while unreachable is still the one when its host returns", given: func(w *world) {
			w.loseSnapshot()
			w.hostOffline("w-01")
			w.remove("w-01", true)
			w.vm("w-01").Power = cluster.Running
		}, plan: "leave w-01 (fenced)"},
		{name: "no other node goes when the chosen one becomes unreachable", given: func(w *world) { w.remove("w-01", false); w.loseSnapshot(); w.hostOffline("w-01") },
			refusal: "remove --fenced w-01"},
		{name: "the plan shows that a drain is skipped", given: func(w *world) { w.pool("w").Drain.Enabled = false; w.scale("w", 2) },
			plan: "leave w-03", reason: "drain.enabled is false"},
		{name: "the plan shows that a drain may be cut short", given: func(w *world) { w.pool("w").Drain.OnTimeout = api.OnTimeoutDelete; w.scale("w", 2) },
			plan: "leave w-03", reason: "at most 10m0s"},
	})
}

func TestAFinishedRemovalStaysOnRecordUntilTheRunIsDone(t *testing.T) {
	w := healthy(1, 3)
	w.remove("w-01", false)
	w.remove("w-02", false)
	w.erase("w-01")
	w.record()
	if p, _ := w.plan(); len(p.Operation.Pools["w"].Remove) != 2 {
		t.Errorf("on record: %+v", p.Operation.Pools["w"])
	}
}

func TestMachinesWithProblems(t *testing.T) {
	check(t, []example{
		{name: "one that is gone is made again", given: func(w *world) { w.lose("w-02") }, plan: "join w-02", reason: "its machine is gone"},
		{name: "one that is off is started", given: func(w *world) { w.stop("w-02") }, plan: "join w-02", reason: "start the machine"},
		{name: "one that is off needs no drain", given: func(w *world) { w.stop("w-03"); w.scale("w", 2) }, plan: "leave w-03", reason: "it is off"},
		{name: "a half-made one is finished", given: func(w *world) { w.halfMake("w", 4); w.scale("w", 4) }, plan: "join w-04", reason: "half-made"},
		{name: "one that never joined is removed", given: func(w *world) { w.halfMake("w", 4) }, plan: "leave w-04"},
		{name: "an unreachable one is not made again", given: func(w *world) { w.hostOffline("w-02") }, warning: "w-02 is out of service: host pve2"},
		{name: "an unreachable one is not removed", given: func(w *world) { w.hostOffline("w-03"); w.scale("w", 2) }, refusal: "remove --fenced w-03"},
		{name: "an unreachable one is not replaced", given: func(w *world) { w.hostOffline("w-03"); w.replace("w-03") }, refusal: "state is unknown"},
		{name: "a fenced one is given up", given: func(w *world) { w.hostOffline("w-01"); w.remove("w-01", true) }, plan: "leave w-01 (fenced)"},
		{name: "a fenced one keeps its number while its host is away", given: func(w *world) { fence(w, "w-01"); w.scale("w", 3) },
			plan: "join w-04", warning: "w-01 is fenced"},
		{name: "one fenced with no UUID is known again", given: func(w *world) { w.loseSnapshot(); fence(w, "w-01"); w.stop("w-01") }, plan: "leave w-01 (fenced)"},
		{name: "a fenced one is deleted when its host returns", given: func(w *world) { fence(w, "w-01"); w.stop("w-01") }, plan: "leave w-01 (fenced)"},
	})
}

// fence leaves the state after remove --fenced.
func fence(w *world, short string) {
	w.hostOffline(short)
	w.remove(short, true)
	delete(w.nodes, full(short))
	w.record()
	clear(w.Operation.Pools)
}

func TestFencingAReadyNodeWarns(t *testing.T) {
	w := healthy(1, 3)
	w.remove("w-01", true)
	in := w.observe()
	in.Observed.Machine(full("w-01")).Power = cluster.PowerUnknown
	membership := plan.NewMembership(in)
	expect(t, "warnings", plan.Make(in, membership, w.answer(in, membership)).Warnings, "w-01 is said to be off, but its Node is Ready")
}

func TestOwnership(t *testing.T) {
	theirs := func(w *world, short string) { w.nodes[full(short)] = &cluster.Node{Name: full(short), UUID: "theirs"} }
	check(t, []example{
		{name: "a wanted name on a foreign machine", given: func(w *world) { w.foreign = []string{full("w-04")}; w.scale("w", 4) }, refusal: "w-04 is held by a machine"},
		{name: "a foreign machine that shares the name of ours", given: func(w *world) { w.foreign = []string{full("w-01")} }, refusal: "w-01 is held by a machine"},
		{name: "other foreign machines are no matter", given: func(w *world) { w.foreign = []string{full("w-04"), "db", "db"} }},
		{name: "a wanted name on a foreign Node", given: func(w *world) { theirs(w, "w-04"); w.scale("w", 4) }, refusal: "a Node that is not ours"},
		{name: "other foreign Nodes are no matter", given: func(w *world) { theirs(w, "w-04") }},
		{name: "a foreign Node is not deleted with a fenced machine", given: func(w *world) {
			w.loseSnapshot()
			w.hostOffline("w-01")
			w.remove("w-01", true)
			theirs(w, "w-01")
		}, refusal: "a Node that is not ours"},
		{name: "the Node of another machine", given: func(w *world) { w.node("w-01").UUID = "other" }, refusal: "belongs to machine other"},
		{name: "a running machine that the provider hides", given: func(w *world) { w.lose("w-01"); w.node("w-01").Alive = true }, refusal: "does not list it"},
		{name: "a rename", given: func(w *world) { w.Cluster.Name = "prod" }, refusal: "renamed from lab to prod"},
		{name: "a namesake with another identity", given: func(w *world) { w.nameConflicts = []cluster.Machine{w.vm("w-01").Machine} }, refusal: "another identity"},
		{name: "a clone with our mark", given: func(w *world) { w.vms["clone"] = w.vm("w-01") }, refusal: "both marked as w-01"},
		{name: "what the provider refuses", given: func(w *world) { w.refusals = []cluster.Refusal{{Pool: "w", Reason: "no GPU is free"}} }, refusal: "no GPU"},
	})
}

func TestAllRefusalsComeAtOnce(t *testing.T) {
	w := healthy(3, 3)
	w.foreign = []string{full("w-01")}
	w.hostOffline("w-03")
	w.scale("w", 2)
	w.pool("w").TalosVersion = talosOld
	p, _ := w.plan()
	if len(p.Refusals) != 3 {
		t.Errorf("got %q, want the foreign name, the downgrade and the unknown state", p.Refusals)
	}
}

func TestKubernetesDown(t *testing.T) {
	const down = "Kubernetes does not answer"
	check(t, []example{
		{name: "it is not taken for a new cluster", given: func(w *world) { w.kubeDown = true; w.loseSnapshot() }, warning: down},
		{name: "machines are still made", given: func(w *world) { w.kubeDown = true; w.scale("w", 4) }, plan: "join w-04", warning: down},
		{name: "a control plane is put back behind its load balancer", given: func(w *world) {
			w.kubeDown, w.vm("cp-01").changes = true, []cluster.Change{{Text: "register it"}}
		}, plan: "adjust cp-01", warning: down},
		{name: "none is removed", given: func(w *world) { w.kubeDown = true; w.scale("w", 2) }, refusal: "w-03 cannot be drained"},
		{name: "none is replaced", given: func(w *world) { w.kubeDown = true; w.replace("w-01") }, refusal: "w-01 cannot be drained"},
		{name: "none is rebooted", given: func(w *world) { w.kubeDown = true; w.Cluster.Talos.Version = talosNext }, refusal: "cannot be drained"},
		{name: "the control plane is started, and removals wait", given: func(w *world) { w.stop("cp-01"); w.stop("cp-02"); w.scale("w", 2) },
			plan: "join cp-01, join cp-02", warning: "drain w-03"},
		{name: "the control plane is started, and upgrades wait", given: func(w *world) { w.stop("cp-01"); w.stop("cp-02"); w.Cluster.Kubernetes.Version = kubeNext },
			plan: "join cp-01, join cp-02", warning: "upgrade cp-01"},
	})
}

func TestScope(t *testing.T) {
	check(t, []example{
		{name: "other pools are pending", given: func(w *world) { w.scale("w", 4); w.scale("cp", 5); w.Scope.Pools = []string{"w"} },
			plan: "join w-04", warning: "pending in pool controlplane (see kubectl pools plan): create cp-04, create cp-05"},
		{name: "scale leaves the nodes that stay alone", given: func(w *world) {
			w.scale("w", 4)
			w.Cluster.Tags = map[string]string{"a": "b"}
			w.Scope = plan.Scope{Pools: []string{"w"}, MembershipOnly: true}
		}, plan: "join w-04", warning: "update w-01"},
		{name: "a paused pool is left alone", given: func(w *world) { w.stop("w-01"); w.scale("w", 2); w.pool("w").Paused = true }, warning: "pool w is paused"},
		{name: "trouble outside does not refuse", given: func(w *world) {
			w.refusals, w.foreign = []cluster.Refusal{{Pool: "w", Reason: "no GPU is free"}}, []string{full("w-01")}
			w.Scope.Pools = []string{api.ControlPlanePool}
		}},
	})
}

func TestTheOperationOfAPausedPoolIsKept(t *testing.T) {
	w := healthy(1, 2)
	w.replacePool("w")
	w.pool("w").Paused = true
	if p, _ := w.plan(); len(p.Waves) > 0 || len(p.Operation.Pools["w"].Replace) != 2 || len(p.Operation.Pools["w"].Surge) > 0 {
		t.Errorf("plan %q, on record %+v", outline(p), p.Operation.Pools["w"])
	}
}
