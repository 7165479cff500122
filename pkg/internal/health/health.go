// Package health decides which nodes watch may replace, and when. It does no I/O and reads no clock.
package health

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/kubectl-pools/kubectl-pools/pkg/api"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/cluster"
)

// clusterLimit is how much of a cluster may be unwell before a common cause is likelier than broken machines.
var clusterLimit = api.Amount{Value: 40, Percent: true}

const byHand = "look for a common cause, or use kubectl pools replace NODE"

// A Case is an unhealthy machine.
type Case struct {
	cluster.Ref
	Pool string
	// Reason says what is wrong, and in the cases that are due for how long.
	Reason string

	condition condition
	// changed is when its Node last became, or ceased to be, Ready.
	changed time.Time
}

// Continues reports whether a later case is the same problem, and not a new one whose timeout has yet to pass.
func (c Case) Continues(later Case) bool {
	return c.Ref == later.Ref && c.condition == later.condition && c.changed.Equal(later.changed)
}

// An Assessment is what one look at the cluster says of the pools with auto_heal.
type Assessment struct {
	// Healable may be replaced once their timeouts have passed.
	Healable []Case
	// Stopped says why other unhealthy nodes are not.
	Stopped []string
}

type condition int

const (
	healthy condition = iota
	notReady
	noNode
	// unproven counts against the limits, and is never healed.
	unproven
)

func conditionOf(o *cluster.Observed, m cluster.Machine) condition {
	node, registered := o.Kubernetes.Nodes[m.Name]
	// A Node may be left over from the last machine of this name.
	registered = registered && (m.UUID == "" || node.UUID == m.UUID)
	switch up := registered && o.Kubernetes.IsUp(node); {
	case up && m.Power != cluster.Stopped:
		return healthy
	// One that a run has drained and shut down is the next run's to start.
	case up, m.Power == cluster.PowerUnknown, m.Power == cluster.Stopped && registered && node.OurCordon:
		return unproven
	case registered:
		return notReady
	}
	return noNode
}

// A census counts machines, and those of them that are not healthy, whatever their timeouts.
type census struct{ total, unwell int }

func (n *census) add(c condition) {
	n.total++
	if c != healthy {
		n.unwell++
	}
}

func (n census) String() string {
	if n.unwell == 1 {
		return fmt.Sprintf("1 of %d nodes is unhealthy", n.total)
	}
	return fmt.Sprintf("%d of %d nodes are unhealthy", n.unwell, n.total)
}

func (n census) allowed(limit api.Amount) int {
	if limit.Percent {
		return max(1, n.total*limit.Value/100)
	}
	return limit.Value
}

// Assess judges the cluster as it is now.
func Assess(c *api.Cluster, o *cluster.Observed) (a Assessment) {
	if c == nil || o == nil || !o.Kubernetes.Known {
		return a
	}
	var whole census
	members := map[string][]cluster.Machine{}
	for _, m := range o.Machines {
		if m.Maintenance {
			continue
		}
		whole.add(conditionOf(o, m))
		members[m.Mark.Pool] = append(members[m.Mark.Pool], m)
	}
	for _, pool := range c.Pools() {
		if pool.Health.AutoHeal {
			a.addPool(pool, members[pool.Name], o)
		}
	}
	if limit := whole.allowed(clusterLimit); whole.unwell > limit && len(a.Healable) > 0 {
		a.Healable = nil
		a.Stopped = append(a.Stopped, fmt.Sprintf("in the whole cluster %s, and the limit of %s allows %d; %s", whole, clusterLimit, limit, byHand))
	}
	return a
}

func (a *Assessment) addPool(pool *api.Pool, machines []cluster.Machine, o *cluster.Observed) {
	slices.SortFunc(machines, func(a, b cluster.Machine) int { return strings.Compare(a.Name, b.Name) })
	var count census
	var cases []Case
	for _, m := range machines {
		found := conditionOf(o, m)
		switch count.add(found); {
		case found == notReady:
			cases = append(cases, Case{m.Ref, pool.Name, "its Node is not Ready", found, o.Kubernetes.Nodes[m.Name].Since})
		case found == noNode && pool.Health.StartupTimeout > 0:
			cases = append(cases, Case{m.Ref, pool.Name, "it has no Node", found, time.Time{}})
		case found == unproven && m.Power == cluster.PowerUnknown:
			a.Stopped = append(a.Stopped, fmt.Sprintf("%s: its state is unknown (%s); if you are sure that it is off, use kubectl pools remove --fenced %[1]s", m.Name, m.Problem))
		}
	}
	if len(cases) == 0 {
		return
	}
	if why := poolObjection(pool, count); why != "" {
		a.Stopped = append(a.Stopped, fmt.Sprintf("pool %s: %s, %s", pool.Name, count, why))
		return
	}
	for _, c := range cases {
		if why := quorumObjection(o.Etcd, c.Name, count.total); pool.IsControlPlane() && why != "" {
			a.Stopped = append(a.Stopped, c.Name+": "+why)
		} else {
			a.Healable = append(a.Healable, c)
		}
	}
}

func poolObjection(pool *api.Pool, n census) string {
	h := pool.Health
	switch r := h.UnhealthyRange; {
	case pool.Paused:
		return "and it is paused; kubectl pools resume " + pool.Name + " lets healing go on"
	case r != nil && (n.unwell < r.Min || n.unwell > r.Max):
		return fmt.Sprintf("which is outside unhealthy_range [%d-%d]; %s", r.Min, r.Max, byHand)
	case r == nil && n.unwell > n.allowed(h.MaxUnhealthy):
		return fmt.Sprintf("and max_unhealthy (%s) allows %d; %s", h.MaxUnhealthy, n.allowed(h.MaxUnhealthy), byHand)
	}
	return ""
}

// quorumObjection counts the node among the voters, since it is powered off before it leaves etcd.
func quorumObjection(etcd cluster.Etcd, name string, controlPlanes int) string {
	const repair = "repair it, or see kubectl pools etcd restore --help"
	if controlPlanes == 1 {
		return "it is the only control plane, and has the only copy of etcd; " + repair
	}
	if err := etcd.CheckLeave(name); err != nil {
		return fmt.Sprintf("etcd's quorum is not sure without it: %v; %s", err, repair)
	}
	voters, others := 0, 0
	for _, m := range etcd.Members {
		if m.Learner {
			continue
		}
		voters++
		if m.Healthy && m.Name != name {
			others++
		}
	}
	if others <= voters/2 {
		return fmt.Sprintf("without it %d of %d etcd voters are healthy, which is no quorum; %s", others, voters, repair)
	}
	return ""
}
