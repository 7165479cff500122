package rehearsal

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/kubectl-pools/kubectl-pools/pkg/api"
)

// BrokenBudgets returns the disruption budgets that have too few healthy pods just after those nodes have died.
func BrokenBudgets(w Workloads, nodes []string) (broken []api.BrokenBudget) {
	lost := map[string][]labels.Set{}
	for i := range w.Pods {
		p := &w.Pods[i]
		if isPlaced(p) && slices.Contains(nodes, p.Spec.NodeName) && slices.ContainsFunc(p.Status.Conditions, func(c corev1.PodCondition) bool {
			return c.Type == corev1.PodReady && c.Status == corev1.ConditionTrue
		}) {
			lost[p.Namespace] = append(lost[p.Namespace], p.Labels)
		}
	}
	for _, budget := range w.Budgets {
		selector, err := metav1.LabelSelectorAsSelector(budget.Spec.Selector)
		if err != nil {
			continue
		}
		losses := 0
		for _, set := range lost[budget.Namespace] {
			if selector.Matches(set) {
				losses++
			}
		}
		if left, needed := max(0, int(budget.Status.CurrentHealthy)-losses), int(budget.Status.DesiredHealthy); losses > 0 && left < needed {
			broken = append(broken, api.BrokenBudget{Namespace: budget.Namespace, Name: budget.Name, Healthy: left, Needed: needed})
		}
	}
	return broken
}
