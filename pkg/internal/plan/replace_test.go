package plan_test

import (
	"net/netip"
	"testing"

	"github.com/kubectl-pools/kubectl-pools/pkg/api"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/plan"
)

func TestReplacement(t *testing.T) {
	percent := func(w *world, workers, surge, unavailable int) {
		*w = *healthy(1, workers)
		w.pool("w").RollingUpdate = api.RollingUpdate{
			MaxSurge: api.Amount{Value: surge, Percent: true}, MaxUnavailable: api.Amount{Value: unavailable, Percent: true},
		}
		w.replacePool("w")
	}
	check(t, []example{
		{name: "a temporary node stands in", given: func(w *world) { w.replacePool("w") },
			plan: "join w-04 > rebuild w-01 > rebuild w-02 > rebuild w-03 > leave w-04"},
		{name: "one new node proves itself first", given: func(w *world) { w.budget("w", 3, 0); w.replacePool("w") },
			plan: "join w-04 > join w-05, join w-06 > rebuild w-01, rebuild w-02, rebuild w-03 > leave w-06, leave w-05, leave w-04"},
		{name: "there is no more surge than is needed", given: func(w *world) { w.budget("w", 3, 0); w.replace("w-02") }, plan: "join w-04 > rebuild w-02 > leave w-04"},
		{name: "without surge no spare device is needed", given: func(w *world) { w.budget("w", 0, 2); w.replacePool("w") },
			plan: "rebuild w-01 > rebuild w-02, rebuild w-03"},
		{name: "surge and unavailability add up", given: func(w *world) { w.budget("w", 1, 1); w.replacePool("w") },
			plan: "join w-04 > rebuild w-01, rebuild w-02 > rebuild w-03 > leave w-04"},
		{name: "surge rounds up and unavailability down", given: func(w *world) { percent(w, 3, 25, 25) },
			plan: "join w-04 > rebuild w-01 > rebuild w-02 > rebuild w-03 > leave w-04"},
		{name: "percentages are of the wanted count", given: func(w *world) { percent(w, 5, 25, 25) },
			plan: "join w-06 > join w-07 > rebuild w-01, rebuild w-02, rebuild w-03 > rebuild w-04, rebuild w-05 > leave w-07, leave w-06"},
		{name: "a budget that rounds to nothing allows one", given: func(w *world) { percent(w, 3, 0, 25) }, plan: "rebuild w-01 > rebuild w-02 > rebuild w-03"},
		{name: "a broken node needs no stand-in", given: func(w *world) { w.vm("w-02").notReady = true; w.replace("w-02") }, plan: "rebuild w-02"},
		{name: "a Ready node needs one even if Talos is silent", given: func(w *world) { w.vm("w-02").silent = true; w.replace("w-02") },
			plan: "join w-04 > rebuild w-02 > leave w-04"},
		{name: "broken nodes go first", given: func(w *world) { w.budget("w", 0, 1); w.stop("w-03"); w.replacePool("w") }, plan: "rebuild w-03 > rebuild w-01 > rebuild w-02"},
		{name: "a node that is down uses up the budget", given: func(w *world) { w.budget("w", 0, 1); w.vm("w-03").notReady = true; w.replace("w-01") },
			refusal: "no node to spare"},
		{name: "removals keep to the budget too", given: func(w *world) { w.budget("w", 1, 1); w.scale("w", 0) }, plan: "leave w-03, leave w-02 > leave w-01"},
	})
}

func TestResumedReplacement(t *testing.T) {
	begun := func(then func(w *world)) func(*world) {
		return func(w *world) { w.replace("w-01", "w-02"); w.standIn("w", 4); then(w) }
	}
	renew := func(w *world, numbers ...int) {
		for _, number := range numbers {
			w.add(w.pool("w"), number)
		}
	}
	check(t, []example{
		{name: "with a half-made stand-in", given: begun(func(w *world) { w.erase("w-04"); w.halfMake("w", 4) }), plan: "join w-04 > rebuild w-01 > rebuild w-02 > leave w-04"},
		{name: "with the stand-in ready", given: begun(func(*world) {}), plan: "rebuild w-01 > rebuild w-02 > leave w-04"},
		{name: "in a drain", given: begun(func(w *world) { w.cordon("w-02") }), plan: "rebuild w-02 > rebuild w-01 > leave w-04"},
		{name: "with the machine deleted", given: begun(func(w *world) { w.lose("w-01") }), plan: "join w-01 > rebuild w-02 > leave w-04"},
		{name: "with no trace of the old node", given: begun(func(w *world) { w.erase("w-01"); w.loseSnapshot() }), plan: "join w-01 > rebuild w-02 > leave w-04"},
		{name: "with the new machine half-made", given: begun(func(w *world) { w.erase("w-01"); w.halfMake("w", 1) }), plan: "join w-01 > rebuild w-02 > leave w-04"},
		{name: "with one done", given: begun(func(w *world) { renew(w, 1) }), plan: "rebuild w-02 > leave w-04"},
		{name: "with all done", given: begun(func(w *world) { renew(w, 1, 2) }), plan: "leave w-04"},
		{name: "with the stand-in gone too", given: begun(func(w *world) { renew(w, 1, 2); w.erase("w-04") })},
	})
}

func TestControlPlane(t *testing.T) {
	sized := func(count int, then func(w *world)) func(*world) {
		return func(w *world) { *w = *healthy(count, 1); then(w) }
	}
	check(t, []example{
		{name: "1 to 3, one at a time", given: sized(1, func(w *world) { w.scale("cp", 3) }), plan: "join cp-02 > join cp-03"},
		{name: "3 to 5, before the workers", given: func(w *world) { w.scale("cp", 5); w.scale("w", 4) }, plan: "join cp-04 > join cp-05 > join w-04"},
		{name: "5 to 3, one at a time whatever the budget", given: sized(5, func(w *world) { w.budget("cp", 2, 2); w.scale("cp", 3) }), plan: "leave cp-05 > leave cp-04"},
		{name: "3 to 1, after the workers", given: func(w *world) { w.scale("cp", 1); w.scale("w", 2) }, plan: "leave w-03 > leave cp-03 > leave cp-02"},
		{name: "a dead member leaves before a live one", given: sized(5, func(w *world) { w.stop("cp-04"); w.vm("cp-05").notReady = true; w.scale("cp", 3) }),
			plan: "leave cp-04 > leave cp-05"},
		{name: "no live member leaves while a dead one stays", given: func(w *world) { w.vm("cp-01").sick = true; w.scale("cp", 2) }, refusal: "cp-03 cannot leave etcd"},
		{name: "a learner is no voter", given: func(w *world) { w.members[0].Learner = true; w.scale("cp", 2) }, refusal: "cp-01 is not a healthy voter"},
		{name: "a dead member goes before a new one joins", given: func(w *world) { w.lose("cp-02") }, plan: "join cp-02 (drop cp-02)"},
		{name: "all dead members go before the first joins", given: sized(5, func(w *world) { w.lose("cp-02"); w.lose("cp-04") }), plan: "join cp-02 (drop cp-02 cp-04) > join cp-04"},
		{name: "a member with no other trace is cleared out", given: sized(5, func(w *world) { w.lose("cp-05"); delete(w.nodes, full("cp-05")); w.loseSnapshot(); w.scale("cp", 4) }),
			plan: "leave cp-05"},
		{name: "nobody joins while a voter is unreachable", given: func(w *world) { w.hostOffline("cp-02"); w.scale("cp", 5) }, refusal: "cp-04 cannot join"},
		{name: "nor does a half-made one", given: func(w *world) { w.hostOffline("cp-02"); w.halfMake("cp", 4); w.scale("cp", 4) }, refusal: "cp-04 cannot join"},
		{name: "a stopped one is started before another joins", given: func(w *world) { w.stop("cp-02"); w.scale("cp", 4) }, plan: "join cp-02 > join cp-04"},
		{name: "removal resumes after it has left etcd", given: func(w *world) { w.scale("cp", 1); w.cordon("cp-03"); w.leaveEtcd(full("cp-03")) }, plan: "leave cp-03 > leave cp-02"},
		{name: "a member with no name may be the one", given: func(w *world) { w.stop("cp-03"); w.members[2].Name = ""; w.scale("cp", 2) }, refusal: "has no name"},
		{name: "without quorum nothing joins", given: func(w *world) { w.lose("cp-02"); w.lose("cp-03") }, refusal: "no control plane can list the members"},
		{name: "with none left only a restore helps", given: sized(1, func(w *world) { w.lose("cp-01") }), refusal: "etcd restore"},
		{name: "live ones are replaced with one stand-in", given: func(w *world) { w.budget("cp", 3, 0); w.replacePool("cp") },
			plan: "join cp-04 > rebuild cp-01 > rebuild cp-02 > rebuild cp-03 > leave cp-04"},
		{name: "three are replaced without surge", given: func(w *world) { w.budget("cp", 0, 3); w.replacePool("cp") }, plan: "rebuild cp-01 > rebuild cp-02 > rebuild cp-03"},
		{name: "a dead one is replaced first", given: func(w *world) { w.vm("cp-03").sick = true; w.replace("cp-01", "cp-03") },
			plan: "rebuild cp-03 > join cp-04 > rebuild cp-01 > leave cp-04"},
		{name: "a lone one always has a stand-in", given: sized(1, func(w *world) { w.budget("cp", 0, 1); w.replace("cp-01") }), plan: "join cp-02 > rebuild cp-01 > leave cp-02"},
		{name: "a lone one with a broken kubelet can be replaced", given: sized(1, func(w *world) { w.vm("cp-01").notReady = true; w.replace("cp-01") }),
			plan: "join cp-02 > rebuild cp-01 > leave cp-02"},
		{name: "replacing a lone one needs a stable endpoint", given: sized(1, func(w *world) { w.Cluster.Network.KubeAPIVIP = netip.Addr{}; w.replace("cp-01") }),
			refusal: "set network.kubeapi_vip"},
		{name: "and that endpoint must be in use", given: sized(1, func(w *world) { w.vm("cp-01").config = &plan.ConfigChange{Endpoint: true}; w.replace("cp-01") }),
			refusal: "make that change alone first"},
		{name: "a first VIP is set before others join", given: sized(1, func(w *world) { w.vm("cp-01").config = &plan.ConfigChange{Endpoint: true}; w.scale("cp", 3) }),
			plan: "adjust cp-01 > join cp-02 > join cp-03", warning: "the endpoint of cp-01 changes"},
		{name: "neither of two may restart", given: sized(2, func(w *world) { w.Cluster.Talos.Version = talosNext }), refusal: "etcd has two members"},
	})
}

func TestBootstrap(t *testing.T) {
	fresh := func(count int, then func(w *world)) func(*world) {
		return func(w *world) { *w = *unborn(count, 1); then(w) }
	}
	check(t, []example{
		{name: "all machines are made at once", given: fresh(3, func(*world) {}), plan: "join cp-01 (bootstrap), join cp-02, join cp-03, join w-01"},
		{name: "workers wait for the address of a lone control plane", given: fresh(1, func(w *world) { w.Cluster.Network.KubeAPIVIP = netip.Addr{} }),
			plan: "join cp-01 (bootstrap) > join w-01"},
		{name: "an interrupted first run still bootstraps the same node", given: fresh(3, func(w *world) { w.halfMake("cp", 2) }),
			plan: "join cp-01 (bootstrap), join cp-02, join cp-03, join w-01"},
		{name: "nothing waits for etcd before the bootstrap", given: fresh(1, func(w *world) { w.halfMake("cp", 1).config = &plan.ConfigChange{Summary: "config"} }),
			plan: "join cp-01 (bootstrap), join w-01"},
		{name: "a half-made cluster follows a new Talos version", given: fresh(1, func(w *world) { w.halfMake("cp", 1); w.Cluster.Talos.Version = talosNext }),
			plan: "join cp-01 (bootstrap), join w-01 > restart cp-01 (install) > sync cp-01"},
		{name: "not again once etcd answers", given: fresh(3, func(w *world) { w.add(w.pool("cp"), 1); w.vm("cp-01").Unfinished = true; w.halfMake("cp", 2) }),
			plan: "join cp-01 > join cp-02 > join cp-03 > join w-01"},
		{name: "not again with everything off and the snapshot lost", given: func(w *world) {
			w.each("cp", func(m *vm) { w.stop(shorten(m.Name)) })
			w.loseSnapshot()
		}, plan: "join cp-01, join cp-02, join cp-03", warning: "Kubernetes does not answer"},
		{name: "not while a machine cannot be asked", given: fresh(1, func(w *world) { w.halfMake("cp", 1); w.halfMake("w", 1); w.hostOffline("w-01") }),
			refusal: "w-01 cannot be asked"},
		{name: "not by scaling a pool", given: fresh(1, func(w *world) { w.Scope.Pools = []string{"w"} }), refusal: "does not exist yet"},
	})
}
