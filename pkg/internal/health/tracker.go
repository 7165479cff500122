package health

import (
	"fmt"
	"maps"
	"time"

	"github.com/kubectl-pools/kubectl-pools/pkg/api"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/cluster"
)

const (
	shortestBackoff = 10 * time.Second
	longestBackoff  = time.Hour
	// forgetAfter is how long a name must be healthy, or gone, to start afresh.
	forgetAfter = time.Hour
)

// A Tracker remembers since when each node has been seen unhealthy, and how often it has been healed.
// The zero Tracker is ready for use, by one goroutine.
type Tracker struct {
	// clocks has the machines of the last look.
	clocks map[cluster.Ref]clock
	// tries goes by name, which outlasts a replacement.
	tries map[string]tries
}

type clock struct {
	condition condition
	// first is the first look that found it so. The look before that, if there was one, is earliest.
	first, earliest, last time.Time
}

type tries struct {
	count        int
	last, unwell time.Time
}

// Due returns the cases to heal now, which is when the look has ended. Cluster and observed are nil after a look that failed.
func (t *Tracker) Due(now time.Time, c *api.Cluster, o *cluster.Observed) (due []Case) {
	if c == nil || o == nil || !o.Kubernetes.Known {
		t.clocks = nil
		return nil
	}
	t.note(now, o)
	controlPlane := false
	for _, found := range Assess(c, o).Healable {
		pool, clock, earlier := c.Pool(found.Pool), t.clocks[found.Ref], t.tries[found.Name]
		since, timeout, reason := clock.first, pool.Health.StartupTimeout, "it has had no Node for %s (startup_timeout is %s)"
		if clock.condition == notReady {
			timeout, reason = pool.Health.UnhealthyTimeout, "its Node has been not Ready for %s (unhealthy_timeout is %s)"
			since = clock.start(found.changed)
		}
		if now.Sub(since) < timeout || now.Before(earlier.next(pool.Health.UnhealthyTimeout)) || controlPlane && pool.IsControlPlane() {
			continue
		}
		controlPlane = controlPlane || pool.IsControlPlane()
		found.Reason = fmt.Sprintf(reason, now.Sub(since).Round(time.Second), timeout)
		if earlier.count > 0 {
			found.Reason += fmt.Sprintf("; this is try %d", earlier.count+1)
		}
		due = append(due, found)
	}
	return due
}

func (t *Tracker) note(now time.Time, o *cluster.Observed) {
	clocks := make(map[cluster.Ref]clock, len(o.Machines))
	for _, m := range o.Machines {
		found := conditionOf(o, m)
		if earlier, tried := t.tries[m.Name]; tried && found != healthy {
			earlier.unwell = now
			t.tries[m.Name] = earlier
		}
		if m.Power == cluster.PowerUnknown || m.Maintenance {
			continue
		}
		c, seen := t.clocks[m.Ref]
		if !seen {
			c = clock{condition: found, first: now, earliest: now}
		} else if c.condition != found {
			c = clock{condition: found, first: now, earliest: c.last}
		}
		c.last = now
		clocks[m.Ref] = c
	}
	t.clocks = clocks
	maps.DeleteFunc(t.tries, func(_ string, earlier tries) bool { return now.Sub(earlier.unwell) > forgetAfter })
}

// start takes the Node's word for when it ceased to be Ready, as far as our own looks bear it out.
func (c clock) start(claimed time.Time) time.Time {
	if claimed.Before(c.earliest) || claimed.After(c.last) {
		return c.first
	}
	return claimed
}

// next returns when the name may be healed again: twice the timeout after the first try, and doubling.
func (t tries) next(timeout time.Duration) time.Time {
	if t.count == 0 {
		return time.Time{}
	}
	wait := max(min(timeout, longestBackoff), shortestBackoff/2)
	for range t.count {
		wait = min(2*wait, longestBackoff)
	}
	return t.last.Add(wait)
}

// Tried notes that healing has been tried for these, with whatever result.
func (t *Tracker) Tried(now time.Time, cases []Case) {
	if t.tries == nil {
		t.tries = map[string]tries{}
	}
	for _, c := range cases {
		t.tries[c.Name] = tries{count: t.tries[c.Name].count + 1, last: now, unwell: now}
	}
}
