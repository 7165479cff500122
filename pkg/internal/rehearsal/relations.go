package rehearsal

import (
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
)

// A group is the pods that all of some selections match.
type group struct {
	id         int
	selections []selection
	terms      []*term
}

type selection struct {
	pods, namespaces labels.Selector
	named            []string
}

// A term counts a group's pods by the value of one label of their nodes.
type term struct {
	group *group
	key   string
	// avoiders counts the pods that have the term as an anti-affinity.
	members, avoiders map[string]int32
	total             int32
}

// A spread is a topology spread constraint that must hold.
type spread struct {
	corev1.TopologySpreadConstraint
	group *group
}

// readRelations reads what a class requires of other pods.
func (s *simulation) readRelations(c *class) {
	if a := c.spec.Affinity; a != nil && a.PodAffinity != nil {
		// The scheduler counts only the pods that match all terms.
		required := a.PodAffinity.RequiredDuringSchedulingIgnoredDuringExecution
		if g := s.groupOf(c.namespace, required...); g != nil {
			for _, t := range required {
				c.seeks = append(c.seeks, g.term(t.TopologyKey))
			}
		}
	}
	if a := c.spec.Affinity; a != nil && a.PodAntiAffinity != nil {
		for _, t := range a.PodAntiAffinity.RequiredDuringSchedulingIgnoredDuringExecution {
			if g := s.groupOf(c.namespace, t); g != nil {
				c.avoids = append(c.avoids, g.term(t.TopologyKey))
			}
		}
	}
	for _, constraint := range c.spec.TopologySpreadConstraints {
		if constraint.WhenUnsatisfiable != corev1.DoNotSchedule {
			continue
		}
		selector := constraint.LabelSelector.DeepCopy()
		for _, key := range constraint.MatchLabelKeys {
			if value, has := c.labels[key]; has && selector != nil {
				selector.MatchExpressions = append(selector.MatchExpressions, metav1.LabelSelectorRequirement{Key: key, Operator: metav1.LabelSelectorOpIn, Values: []string{value}})
			}
		}
		// For the scheduler an empty selector counts no pod here.
		if selector != nil && len(selector.MatchLabels)+len(selector.MatchExpressions) == 0 {
			selector = nil
		}
		if g := s.groupOf(c.namespace, corev1.PodAffinityTerm{LabelSelector: selector}); g != nil {
			c.spreads = append(c.spreads, spread{constraint, g})
		}
	}
}

// groupOf returns nil if the group's pods cannot be told, so that the rule binds nobody.
func (s *simulation) groupOf(namespace string, terms ...corev1.PodAffinityTerm) *group {
	var selections []selection
	var parts []any
	for _, t := range terms {
		pods, err := metav1.LabelSelectorAsSelector(t.LabelSelector)
		if err != nil {
			return nil
		}
		namespaces, err := metav1.LabelSelectorAsSelector(t.NamespaceSelector)
		if err != nil || selectsByLabel(t) && len(s.namespaces) == 0 {
			return nil
		}
		named := t.Namespaces
		if len(named) == 0 && t.NamespaceSelector == nil {
			named = []string{namespace}
		}
		selections, parts = append(selections, selection{pods, namespaces, named}), append(parts, t.LabelSelector, t.NamespaceSelector, named)
	}
	key := keyOf(parts)
	if s.groups[key] == nil && len(terms) > 0 {
		s.groups[key] = &group{id: len(s.groups), selections: selections}
	}
	return s.groups[key]
}

func selectsByLabel(t corev1.PodAffinityTerm) bool {
	return t.NamespaceSelector != nil && len(t.NamespaceSelector.MatchLabels)+len(t.NamespaceSelector.MatchExpressions) > 0
}

// NeedsNamespaces reports whether a rehearsal of these pods reads the labels of namespaces.
func NeedsNamespaces(pods []corev1.Pod) bool {
	for i := range pods {
		a := pods[i].Spec.Affinity
		if a != nil && (a.PodAffinity != nil && slices.ContainsFunc(a.PodAffinity.RequiredDuringSchedulingIgnoredDuringExecution, selectsByLabel) ||
			a.PodAntiAffinity != nil && slices.ContainsFunc(a.PodAntiAffinity.RequiredDuringSchedulingIgnoredDuringExecution, selectsByLabel)) {
			return true
		}
	}
	return false
}

func (g *group) term(key string) *term {
	if i := slices.IndexFunc(g.terms, func(t *term) bool { return t.key == key }); i >= 0 {
		return g.terms[i]
	}
	t := &term{group: g, key: key, members: map[string]int32{}, avoiders: map[string]int32{}}
	g.terms = append(g.terms, t)
	return t
}

func (s *simulation) joinGroups() {
	groups := slices.Collect(maps.Values(s.groups))
	for _, c := range s.classes {
		namespace := s.namespaces[c.namespace]
		misses := func(sel selection) bool {
			return !slices.Contains(sel.named, c.namespace) && !sel.namespaces.Matches(namespace) || !sel.pods.Matches(c.labels)
		}
		for _, g := range groups {
			if !slices.ContainsFunc(g.selections, misses) {
				c.groups = append(c.groups, g)
			}
		}
	}
}
