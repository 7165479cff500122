// Package rehearsal tells which pods would fit on no node while nodes go and come. It does no I/O.
//
// It has the filters of Kubernetes's scheduler and its preemption, but not its scores. Whatever is unknown counts in
// the pod's favour, and so does the choice among nodes: pods are named only if no arrangement is found that has room for them.
package rehearsal

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"

	"github.com/kubectl-pools/kubectl-pools/pkg/api"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/cluster"
)

// Workloads are the objects that a rehearsal reads. It changes none of them.
type Workloads struct {
	Nodes      []corev1.Node
	Pods       []corev1.Pod
	Volumes    []corev1.PersistentVolume
	DaemonSets []appsv1.DaemonSet
	Namespaces []corev1.Namespace
	Budgets    []policyv1.PodDisruptionBudget
	// Denied names the resources that could not be listed, and that a rehearsal can do without.
	Denied []string
}

// Run returns the pods that have a node now, and none at some moment of the scenario, by namespace and name.
func Run(w Workloads, scenario cluster.Scenario) []cluster.Stranded {
	s := newSimulation(w, scenario.Owned)
	found := map[*pod]cluster.Stranded{}
	// latest is the last wave that has taken a node out of service.
	latest := 0
	for i, wave := range scenario.Waves {
		if len(wave) == 0 {
			continue
		}
		var away []string
		for _, move := range wave {
			if move.Absence == 0 {
				s.arrive(move)
				continue
			}
			s.depart(move)
			latest = i
			if move.Absence.Returns() {
				away = append(away, move.Node)
			}
		}
		s.settle(latest)
		if len(away) == 0 {
			continue
		}
		s.noteWaiting(found, i, away)
		for _, move := range wave {
			if move.Absence.Returns() {
				s.arrive(move)
			}
		}
		s.settle(i)
	}
	s.noteLeft(found)
	return slices.SortedFunc(maps.Values(found), func(a, b cluster.Stranded) int {
		return cmp.Or(strings.Compare(a.Namespace, b.Namespace), strings.Compare(a.Pod, b.Pod))
	})
}

// noteWaiting records the pods that have no node while some are away.
func (s *simulation) noteWaiting(found map[*pod]cluster.Stranded, wave int, away []string) {
	explain, nodes := s.explainer(), away[0]
	if len(away) > 1 {
		nodes += fmt.Sprintf(" and %d more", len(away)-1)
	}
	for _, p := range s.waiting() {
		// A pod on a dead node is no worse off for the repair.
		if earlier, named := found[p]; p.foreign || !p.home.wasReady || named && !earlier.Unavoidable {
			continue
		}
		switch why := explain(p.class); {
		case why.lacksRoom || !p.evicted:
			found[p] = p.stranded(wave, "has no room until "+nodes+" can take pods again", why)
		case found[p].Pod == "":
			stranded := p.stranded(wave, "only waits for "+nodes+" to come back", why)
			stranded.Unavoidable = true
			found[p] = stranded
		}
	}
}

// noteLeft records the pods that have no node in the end.
func (s *simulation) noteLeft(found map[*pod]cluster.Stranded) {
	explain := s.explainer()
	for _, p := range s.pods {
		switch {
		case p.on != nil || p.foreign:
		case p.kind == replicated:
			found[p] = p.stranded(p.waitsSince, "fits on no node", explain(p.class))
		case p.kind == bare && p.homeless && !s.canPlace(s.filterFor(p.class, nil)):
			p.hopeless = true
			found[p] = p.stranded(p.waitsSince, "has no controller, and fits on no node", explain(p.class))
		}
	}
}

func (p *pod) stranded(wave int, what string, why explanation) cluster.Stranded {
	reason := what + ": " + why.text
	switch {
	case !p.evicted:
		reason = "gives way to a pod of higher priority, and " + reason
	case !p.hopeless:
		reason += "; the scheduler may leave out another pod instead"
	}
	return cluster.Stranded{
		StrandedPod: api.StrandedPod{Namespace: p.namespace, Pod: p.name, Node: p.home.Name, Reason: reason},
		Wave:        wave, Contested: !p.hopeless,
	}
}

// An explanation says why no node takes a pod.
type explanation struct {
	text string
	// lacksRoom means that some node would, if other pods did not fill it.
	lacksRoom bool
}

// explainer returns a function that holds until the next pod or node changes.
func (s *simulation) explainer() func(*class) explanation {
	known := map[*class]explanation{}
	return func(c *class) explanation {
		if e, is := known[c]; is {
			return e
		}
		var e explanation
		f, counts := s.filterFor(c, nil), map[string]int{}
		for _, n := range s.nodes {
			if n.down {
				continue
			}
			why := cmp.Or(s.unsuited(c, n), f.conflict(n))
			if i := c.lacking(n.free); why == "" && i >= 0 {
				why, e.lacksRoom = "too little free "+string(s.resources[i]), true
			}
			counts[why]++
		}
		var parts []string
		for _, why := range slices.Sorted(maps.Keys(counts)) {
			unit := "nodes"
			if counts[why] == 1 {
				unit = "node"
			}
			parts = append(parts, fmt.Sprintf("%s (%d %s)", why, counts[why], unit))
		}
		e.text = cmp.Or(strings.Join(parts, ", "), "no other node is in service")
		known[c] = e
		return e
	}
}
