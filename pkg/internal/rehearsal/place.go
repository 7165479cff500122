package rehearsal

import (
	"cmp"
	"math"
	"slices"
)

// Packing is a hard problem, so the search for a better arrangement is bounded. The bounds count looks at a node,
// and not time, so that the same cluster always gets the same answer.
const (
	totalEffort  = 6_000_000
	searchEffort = 400_000
	// searchedPods is the most pods for which every arrangement is tried.
	searchedPods = 48
	// preemptionChoices is how many nodes are compared for the least harm.
	preemptionChoices = 8
)

// waiting returns the pods that need a node.
func (s *simulation) waiting() (pods []*pod) {
	for _, p := range s.pods {
		if p.on == nil && p.kind == replicated {
			pods = append(pods, p)
		}
	}
	return pods
}

// An arrangement has the node of each of a simulation's pods.
type arrangement []*node

func (s *simulation) save() arrangement {
	a := make(arrangement, len(s.pods))
	for i, p := range s.pods {
		a[i] = p.on
	}
	return a
}

func (s *simulation) restore(a arrangement) {
	for i, p := range s.pods {
		p.move(a[i])
	}
}

// settle finds nodes for the waiting pods.
func (s *simulation) settle(wave int) {
	if len(s.waiting()) > 0 {
		before := s.save()
		s.fill(largeFirst, false)
		if len(s.waiting()) > 0 {
			s.rearrange(before)
		}
	}
	for _, p := range s.pods {
		if p.on != nil {
			p.waitsSince = -1
		} else if p.waitsSince < 0 {
			p.waitsSince = wave
		}
	}
}

// rearrange looks for an arrangement that leaves fewer pods out. It may move every pod that has moved so far,
// since the real scheduler need not have put them where this one did.
func (s *simulation) rearrange(before arrangement) {
	best, left := s.save(), s.waiting()
	for i, p := range s.pods {
		p.hopeless = false
		if p.kind == replicated && (p.evicted || before[i] != p.home) {
			before[i] = nil
		}
	}
	s.restore(before)
	if !s.markHopeless(left) {
		s.restore(best)
		return
	}
	wasLeft := map[*class]int{}
	for _, p := range left {
		wasLeft[p.class] = -1
	}
	leftFirst := func(a, b *pod) int { return cmp.Or(wasLeft[a.class]-wasLeft[b.class], largeFirst(a, b)) }
	for _, attempt := range []func(){
		func() { s.fill(largeFirst, true) },
		func() { s.fill(func(a, b *pod) int { return largeFirst(b, a) }, true) },
		func() { s.fill(leftFirst, true) },
		func() {
			s.search(left)
			s.fill(largeFirst, true)
		},
	} {
		if s.effort > totalEffort || !slices.ContainsFunc(left, func(p *pod) bool { return !p.hopeless }) {
			break
		}
		s.restore(before)
		attempt()
		if now := s.waiting(); isLesserLoss(now, left) {
			best, left = s.save(), now
		}
	}
	s.restore(best)
}

// markHopeless finds the pods that fit nowhere even before the other waiting ones, and reports whether any other is left.
func (s *simulation) markHopeless(left []*pod) (hope bool) {
	waiting, known := map[*group]int{}, map[*class]bool{}
	for _, p := range s.waiting() {
		for _, g := range p.groups {
			waiting[g]++
		}
	}
	// A pod that preempts may free more than it takes, and its victims move too.
	threat := s.threat()
	for _, p := range left {
		if _, is := known[p.class]; !is && p.evicted {
			f := s.filterFor(p.class, func(g *group) bool {
				return threat > s.lowest || waiting[g] > 1 || waiting[g] == 1 && !slices.Contains(p.groups, g)
			})
			f.outranks = max(f.outranks, threat)
			known[p.class] = !s.canPlace(f)
		}
		p.hopeless = p.evicted && known[p.class]
		hope = hope || !p.hopeless
	}
	return hope
}

// threat returns the highest priority of a waiting pod that may have to preempt.
func (s *simulation) threat() int32 {
	waiting, highest := s.waiting(), int32(math.MinInt32)
	for _, p := range waiting {
		if p.preempts && p.priority > max(highest, s.lowest) && (len(waiting) > searchedPods || !s.isSureOfRoom(p, waiting)) {
			highest = p.priority
		}
	}
	return highest
}

// isSureOfRoom reports whether some node takes the pod even after all the other waiting ones that it could take.
func (s *simulation) isSureOfRoom(p *pod, waiting []*pod) bool {
	if len(p.ports)+len(p.avoids)+len(p.seeks)+len(p.spreads) > 0 || slices.ContainsFunc(p.groups, func(g *group) bool { return len(g.terms) > 0 }) {
		return false
	}
	return slices.ContainsFunc(s.nodes, func(n *node) bool {
		if n.down || s.unsuited(p.class, n) != "" {
			return false
		}
		free := slices.Clone(n.free)
		for _, other := range waiting {
			if other != p && other.lacking(n.free) < 0 && s.unsuited(other.class, n) == "" {
				for _, need := range other.needs {
					free[need.resource] -= need.amount
				}
			}
		}
		return p.lacking(free) < 0
	})
}

// isLesserLoss compares the pods that are left out: first by priority, as preemption does, and then by number.
func isLesserLoss(a, b []*pod) bool {
	priorities := func(pods []*pod) []int32 {
		all := make([]int32, len(pods))
		for i, p := range pods {
			all[i] = p.priority
		}
		slices.Sort(all)
		slices.Reverse(all)
		return all
	}
	return slices.Compare(priorities(a), priorities(b)) < 0
}

func largeFirst(a, b *pod) int { return cmp.Or(cmp.Compare(b.weight, a.weight), a.id-b.id) }

// fill places the waiting pods by priority, and then in that order. It goes round again, since one pod may open a node to another.
func (s *simulation) fill(order func(a, b *pod) int, tight bool) {
	for progress := true; progress; {
		progress = false
		queue, failed := s.waiting(), map[*class]bool{}
		slices.SortStableFunc(queue, func(a, b *pod) int {
			if a.priority != b.priority {
				return cmp.Compare(b.priority, a.priority)
			}
			return order(a, b)
		})
		for _, p := range queue {
			if failed[p.class] {
				continue
			}
			f := s.filterFor(p.class, nil)
			n := s.choose(f, tight)
			if n == nil {
				var victims []*pod
				n, victims = s.preempt(f)
				for _, victim := range victims {
					victim.move(nil)
				}
			}
			p.move(n)
			failed[p.class], progress = n == nil, progress || n != nil
		}
	}
}

// choose returns the emptiest node that fits, as the scheduler tends to, or with tight the fullest.
func (s *simulation) choose(f filter, tight bool) (best *node) {
	most := 0.0
	for _, n := range s.nodes {
		if f.lacking(n.free) >= 0 {
			continue
		}
		score := 0.0
		for _, need := range f.needs {
			score += float64(n.free[need.resource]-need.amount) / float64(n.total[need.resource])
		}
		if tight {
			score = -score
		}
		if (best == nil || score > most) && s.fits(f, n) {
			best, most = n, score
		}
	}
	return best
}

func (s *simulation) canPlace(f filter) bool {
	if s.choose(f, false) != nil {
		return true
	}
	n, _ := s.preempt(f)
	return n != nil
}

// preempt returns the node that would take the pod without some pods of lower priority, and those. It moves none.
func (s *simulation) preempt(f filter) (best *node, least []*pod) {
	if f.outranks <= s.lowest {
		return nil, nil
	}
	choices := 0
	for _, n := range s.nodes {
		if n.down || s.unsuited(f.class, n) != "" {
			continue
		}
		victims := s.victims(f, n)
		if len(victims) == 0 {
			continue
		}
		if best == nil || isLesserLoss(victims, least) {
			best, least = n, victims
		}
		if choices++; choices == preemptionChoices {
			break
		}
	}
	return best, least
}

// victims takes off all pods of lower priority, and then spares as many as it can, the most important first.
func (s *simulation) victims(f filter, n *node) (victims []*pod) {
	s.effort += len(n.pods)
	var lower []*pod
	for _, p := range n.pods {
		if p.priority < f.outranks {
			lower = append(lower, p)
		}
	}
	s.effort += 8 * len(lower)
	for _, p := range lower {
		p.move(nil)
	}
	if s.fits(f, n) {
		slices.SortStableFunc(lower, func(a, b *pod) int { return cmp.Or(cmp.Compare(b.priority, a.priority), largeFirst(b, a)) })
		for _, p := range lower {
			if p.move(n); !s.fits(f, n) {
				p.move(nil)
				victims = append(victims, p)
			}
		}
	}
	for _, p := range lower {
		p.move(n)
	}
	return victims
}

// search tries the arrangements of the waiting pods, and leaves them in the best one whose loss is less than that of toBeat.
func (s *simulation) search(toBeat []*pod) {
	var queue, hopeless []*pod
	for _, p := range s.waiting() {
		if p.hopeless {
			hopeless = append(hopeless, p)
		} else {
			queue = append(queue, p)
		}
	}
	// The rest of the effort is kept for the quick attempts of later waves.
	if len(queue) > searchedPods || s.effort > totalEffort/2 {
		return
	}
	// A pod that seeks others comes after them.
	slices.SortStableFunc(queue, func(a, b *pod) int { return cmp.Or(len(a.seeks)-len(b.seeks), largeFirst(a, b)) })
	best, limit := s.save(), s.effort+searchEffort
	var try func(i, from int, left []*pod)
	try = func(i, from int, left []*pod) {
		if i == len(queue) {
			best, toBeat = s.save(), slices.Clone(left)
			return
		}
		p := queue[i]
		// The order of replicas makes no difference, unless they count each other.
		alike := i+1 < len(queue) && queue[i+1].class == p.class && len(p.spreads)+len(p.seeks) == 0
		next := func(at int) int {
			if alike {
				return at
			}
			return 0
		}
		f := s.filterFor(p.class, nil)
		for at := from; at < len(s.nodes) && s.effort < limit; at++ {
			if s.fits(f, s.nodes[at]) && isLesserLoss(left, toBeat) {
				p.move(s.nodes[at])
				try(i+1, next(at), left)
				p.move(nil)
			}
		}
		if left = append(slices.Clip(left), p); s.effort < limit && isLesserLoss(left, toBeat) {
			try(i+1, next(len(s.nodes)), left)
		}
	}
	try(0, 0, hopeless)
	s.restore(best)
}
