package rehearsal

import (
	"cmp"
	"maps"
	"math"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	scheduling "k8s.io/component-helpers/scheduling/corev1"
	"k8s.io/component-helpers/scheduling/corev1/nodeaffinity"
	"k8s.io/klog/v2"
)

// A verdict is what holds for a class on a node, whatever other pods are there.
type verdict struct {
	known, selected, tolerated bool
	// why is empty if the node suits.
	why string
}

var cordon = corev1.Taint{Key: corev1.TaintNodeUnschedulable, Effect: corev1.TaintEffectNoSchedule}

// unsuited says why a node would not take the class even if it were empty, or returns "".
func (s *simulation) unsuited(c *class, n *node) string { return s.verdict(c, n).why }

func (s *simulation) verdict(c *class, n *node) *verdict {
	if n.version >= len(c.verdicts) {
		c.verdicts = append(c.verdicts, make([]verdict, s.versions-len(c.verdicts))...)
	}
	v := &c.verdicts[n.version]
	if v.known {
		return v
	}
	v.known, v.selected, v.tolerated = true, c.selects(n.Node, n.unknown), c.tolerates(n.Spec.Taints...)
	switch lacking := c.lacking(n.total); {
	case n.Spec.Unschedulable && !c.tolerates(cordon):
		v.why = "cordoned"
	case !v.tolerated:
		v.why = "a taint that it does not tolerate"
	case !v.selected:
		v.why = "its node selector or affinity does not match"
	case slices.ContainsFunc(c.volumes, func(volume *corev1.PersistentVolume) bool { return !n.reaches(volume) }):
		v.why = "its volume is elsewhere"
	case lacking >= 0:
		v.why = "too little " + string(s.resources[lacking])
	}
	return v
}

func (c *class) tolerates(taints ...corev1.Taint) bool {
	_, found := scheduling.FindMatchingUntoleratedTaint(klog.Logger{}, taints, c.spec.Tolerations, func(t *corev1.Taint) bool {
		return t.Effect != corev1.TaintEffectPreferNoSchedule
	}, true)
	return !found
}

func (c *class) selects(n *corev1.Node, unknown map[string]bool) bool {
	for key, want := range c.spec.NodeSelector {
		if value, has := n.Labels[key]; (!has || value != want) && !unknown[key] {
			return false
		}
	}
	a := c.spec.Affinity
	return a == nil || a.NodeAffinity == nil || matches(a.NodeAffinity.RequiredDuringSchedulingIgnoredDuringExecution, n, unknown)
}

// matches takes a requirement on an unknown label as met.
func matches(selector *corev1.NodeSelector, n *corev1.Node, unknown map[string]bool) bool {
	if selector == nil {
		return true
	}
	if len(unknown) > 0 {
		selector = selector.DeepCopy()
		for i := range selector.NodeSelectorTerms {
			t := &selector.NodeSelectorTerms[i]
			before := len(t.MatchExpressions)
			t.MatchExpressions = slices.DeleteFunc(t.MatchExpressions, func(r corev1.NodeSelectorRequirement) bool { return unknown[r.Key] })
			if before > 0 && len(t.MatchExpressions)+len(t.MatchFields) == 0 {
				return true
			}
		}
	}
	// The scheduler too takes a term that it cannot read as not matching.
	match, _ := nodeaffinity.NewLazyErrorNodeSelector(selector).Match(n)
	return match
}

// zoneLabels on a volume tie it to a place too. The values are their successors.
var zoneLabels = map[string]string{
	corev1.LabelTopologyZone: corev1.LabelTopologyZone, corev1.LabelFailureDomainBetaZone: corev1.LabelTopologyZone,
	corev1.LabelTopologyRegion: corev1.LabelTopologyRegion, corev1.LabelFailureDomainBetaRegion: corev1.LabelTopologyRegion,
}

func (n *node) reaches(volume *corev1.PersistentVolume) bool {
	for key, successor := range zoneLabels {
		if want, have := volume.Labels[key], cmp.Or(n.Labels[key], n.Labels[successor]); want != "" && have != "" && !slices.Contains(strings.Split(want, "__"), have) {
			return false
		}
	}
	// The scheduler matches a volume against the labels alone.
	a := volume.Spec.NodeAffinity
	return a == nil || matches(a.Required, &corev1.Node{ObjectMeta: metav1.ObjectMeta{Labels: n.Labels}}, n.unknown)
}

// lacking returns a resource of which there is too little, or -1.
func (c *class) lacking(amounts []int64) int {
	for _, need := range c.needs {
		if need.amount > amounts[need.resource] {
			return need.resource
		}
	}
	return -1
}

// A filter judges nodes for one class. It holds while pods leave and return to the node that is being judged, and no other.
type filter struct {
	*class
	seeks []*term
	skews []skew
	// outranks is the priority below which pods give way.
	outranks int32
}

// A skew is a spread with the counts that it starts from.
type skew struct {
	spread
	// elsewhere has, for each node that counts, the pods on the other nodes of its domain.
	elsewhere   map[*node]int32
	least, self int32
}

// filterFor leaves out the affinities and spreads on groups that are in flux, if that is not nil.
func (s *simulation) filterFor(c *class, inFlux func(*group) bool) filter {
	s.effort += len(s.nodes)
	f := filter{class: c, seeks: c.seeks, outranks: math.MinInt32}
	if c.preempts {
		f.outranks = c.priority
	}
	if inFlux != nil && len(c.seeks) > 0 && inFlux(c.seeks[0].group) {
		f.seeks = nil
	}
	for _, rule := range c.spreads {
		if inFlux == nil || !inFlux(rule.group) {
			f.skews = append(f.skews, s.skewOf(c, rule))
		}
	}
	return f
}

func (s *simulation) skewOf(c *class, rule spread) skew {
	s.effort += 8 * len(s.nodes)
	k, domains := skew{spread: rule, elsewhere: make(map[*node]int32, len(s.nodes)), least: math.MaxInt32}, map[string]int32{}
	if slices.Contains(c.groups, rule.group) {
		k.self = 1
	}
	byAffinity := rule.NodeAffinityPolicy == nil || *rule.NodeAffinityPolicy == corev1.NodeInclusionPolicyHonor
	byTaints := rule.NodeTaintsPolicy != nil && *rule.NodeTaintsPolicy == corev1.NodeInclusionPolicyHonor
	var counted []*node
	unknown := 0
	for _, n := range s.nodes {
		v := s.verdict(c, n)
		switch {
		case n.unknown[rule.TopologyKey]:
			unknown++
		case byAffinity && !v.selected, byTaints && (!v.tolerated || n.down):
		case !slices.ContainsFunc(c.spreads, func(other spread) bool { return !n.has(other.TopologyKey) }):
			counted = append(counted, n)
			domains[n.Labels[rule.TopologyKey]] += n.members[rule.group.id]
		}
	}
	for _, n := range counted {
		k.elsewhere[n] = domains[n.Labels[rule.TopologyKey]] - n.members[rule.group.id]
	}
	for count := range maps.Values(domains) {
		k.least = min(k.least, count)
	}
	if rule.MinDomains != nil && len(domains)+unknown < int(*rule.MinDomains) {
		k.least = 0
	}
	return k
}

// has reports whether the node has a label, or may get it.
func (n *node) has(key string) bool {
	_, has := n.Labels[key]
	return has || n.unknown[key]
}

// conflict says which rule about other pods keeps the class off a node, or returns "".
func (f filter) conflict(n *node) string {
	for _, port := range f.ports {
		for _, other := range n.pods {
			if slices.ContainsFunc(other.ports, func(taken corev1.ContainerPort) bool { return clash(port, taken) }) {
				return "its host port is taken"
			}
		}
	}
	for _, t := range f.avoids {
		if domain, has := n.Labels[t.key]; has && t.members[domain] > 0 {
			return "its pod anti-affinity"
		}
	}
	for _, g := range f.groups {
		for _, t := range g.terms {
			if domain, has := n.Labels[t.key]; has && t.avoiders[domain] > 0 {
				return "another pod's anti-affinity"
			}
		}
	}
	for _, t := range f.seeks {
		if !n.has(t.key) || !n.unknown[t.key] && t.members[n.Labels[t.key]] == 0 && !f.isFirst() {
			return "its pod affinity"
		}
	}
	for _, k := range f.skews {
		if elsewhere, counts := k.elsewhere[n]; !n.has(k.TopologyKey) || counts && elsewhere+n.members[k.group.id]+k.self-k.least > k.MaxSkew {
			return "its topology spread"
		}
	}
	return ""
}

// isFirst reports whether the pod seeks its own kind, of which there is none yet. It may then go anywhere.
func (f filter) isFirst() bool {
	return slices.Contains(f.groups, f.seeks[0].group) && !slices.ContainsFunc(f.seeks, func(t *term) bool { return t.total > 0 })
}

func clash(a, b corev1.ContainerPort) bool {
	everywhere := func(ip string) bool { return ip == "" || ip == "0.0.0.0" }
	return a.HostPort == b.HostPort && cmp.Or(a.Protocol, corev1.ProtocolTCP) == cmp.Or(b.Protocol, corev1.ProtocolTCP) &&
		(a.HostIP == b.HostIP || everywhere(a.HostIP) || everywhere(b.HostIP))
}

func (s *simulation) fits(f filter, n *node) bool {
	return !n.down && f.lacking(n.free) < 0 && s.unsuited(f.class, n) == "" && f.conflict(n) == ""
}
