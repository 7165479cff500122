package health

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/kubectl-pools/kubectl-pools/pkg/api"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/cluster"
)

var epoch = time.Date(2026, 3, 1, 0, 0, 0, 0, time.UTC)

func at(minute int) time.Time { return epoch.Add(time.Duration(minute) * time.Minute) }

// world has a letter per machine: . Ready, x not Ready, e not Ready with a healthy etcd, n no Node,
// s a Node of an earlier machine, ? unknown power, w waiting for the pod network.
func world(controlPlanes, workers string) (*api.Cluster, *cluster.Observed) {
	h := api.Health{AutoHeal: true, UnhealthyTimeout: 5 * time.Minute, StartupTimeout: 10 * time.Minute, MaxUnhealthy: api.Amount{Value: 40, Percent: true}}
	c := &api.Cluster{ControlPlane: &api.Pool{Name: api.ControlPlanePool, Health: h}, Workers: api.Workers{{Name: "w", Health: h}}}
	o := &cluster.Observed{Etcd: cluster.Etcd{Known: true}, Kubernetes: cluster.Kubernetes{Known: true, Nodes: map[string]cluster.Node{}}}
	for p, states := range []string{controlPlanes, workers} {
		for i, state := range states {
			pool := c.Pools()[p].Name
			name := fmt.Sprint(pool[:1], i+1)
			m := cluster.Machine{Ref: cluster.Ref{Name: name, UUID: name}, Mark: cluster.Mark{Pool: pool}, Power: cluster.Running}
			node := cluster.Node{UUID: name, Ready: state == '.' || state == 's', Reporting: state == 'w', Since: at(-60)}
			switch state {
			case 's':
				node.UUID = "earlier"
			case '?':
				m.Power, m.Problem = cluster.PowerUnknown, "host pve2 is offline"
			case 'w':
				o.Kubernetes.AwaitingNetwork = true
			}
			o.Machines = append(o.Machines, m)
			if state != 'n' {
				o.Kubernetes.Nodes[name] = node
			}
			if p == 0 {
				o.Etcd.Members = append(o.Etcd.Members, cluster.Member{Name: name, Healthy: state == '.' || state == 'e'})
			}
		}
	}
	return c, o
}

func names(cases []Case) string {
	var list []string
	for _, c := range cases {
		list = append(list, c.Name)
	}
	return strings.Join(list, " ")
}

func TestAssess(t *testing.T) {
	inRange := func(p *api.Pool) { p.Health.UnhealthyRange = &api.CountRange{Min: 3, Max: 5} }
	for _, tt := range []struct {
		controlPlanes, workers string
		edit                   func(*api.Pool)
		healable, stopped      string
	}{
		{"...", "x.s..", nil, "w1 w3", ""},
		{"...", "xxn..", nil, "", "3 of 5 nodes are unhealthy, and max_unhealthy (40%) allows 2"},
		{"...", "xx..", nil, "", "allows 1"},
		{".", "x", nil, "w1", ""},
		{"w", "ww", nil, "", ""},
		{"...", "?....", nil, "", "host pve2 is offline"},
		{"...", "??x..", nil, "", "3 of 5"},
		{"...", "x..", func(p *api.Pool) { p.Health.MaxUnhealthy = api.Amount{} }, "", "allows 0"},
		{"...", "x..", func(p *api.Pool) { p.Health.AutoHeal = false }, "", ""},
		{"...", "n..", func(p *api.Pool) { p.Health.StartupTimeout = 0 }, "", ""},
		{"...", "x..", func(p *api.Pool) { p.Paused = true }, "", "paused"},
		{"...", "xx...", inRange, "", "outside unhealthy_range [3-5]"},
		{"...", "xxx..", inRange, "w1 w2 w3", ""},
		{"...", "xxxx.", inRange, "", "whole cluster 4 of 8 nodes are unhealthy, and the limit of 40% allows 3"},
		{"x..", "...", nil, "c1", ""},
		{"e..", "...", nil, "c1", ""},
		{"e", "...", nil, "", "only control plane"},
		{"e.", "...", nil, "", "no quorum"},
		{"x.", "...", nil, "", "quorum is not sure"},
	} {
		c, o := world(tt.controlPlanes, tt.workers)
		if tt.edit != nil {
			tt.edit(c.Workers[0])
		}
		a := Assess(c, o)
		if stopped := strings.Join(a.Stopped, "\n"); names(a.Healable) != tt.healable || !strings.Contains(stopped, tt.stopped) || (stopped == "") != (tt.stopped == "") {
			t.Errorf("%s %s: healable %q, stopped %q; want %q, %q", tt.controlPlanes, tt.workers, names(a.Healable), stopped, tt.healable, tt.stopped)
		}
	}
}

// look shows the tracker a minute of the first worker, where ! is a failed look and k a silent Kubernetes.
func look(t *Tracker, minute int, state rune) []Case {
	if state == '!' {
		return t.Due(at(minute), nil, nil)
	}
	c, o := world("...", string(state)+"..")
	o.Kubernetes.Known = state != 'k'
	return t.Due(at(minute), c, o)
}

func TestDueOnlyAfterAWholeTimeoutInSight(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		var tracker Tracker
		minute, since, previous := 0, 0, ' '
		for _, state := range rapid.SliceOf(rapid.SampledFrom([]rune(".xn?!k"))).Draw(t, "states") {
			if state != previous {
				since, previous = minute, state
			}
			for range rapid.IntRange(1, 12).Draw(t, "minutes") {
				want := state == 'x' && minute-since >= 5 || state == 'n' && minute-since >= 10
				if due := look(&tracker, minute, state); (len(due) > 0) != want {
					t.Fatalf("%c for %d minutes: due %v", state, minute-since, due)
				}
				minute++
			}
		}
	})
}

func TestTheNodeSaysSinceWhen(t *testing.T) {
	var tracker Tracker
	look(&tracker, 0, '.')
	c, o := world("...", "x..")
	for _, step := range []struct {
		now, since int
		want       string
	}{{7, 1, "its Node has been not Ready for 6m0s (unhealthy_timeout is 5m0s)"}, {20, 18, ""}} {
		o.Kubernetes.Nodes["w1"] = cluster.Node{UUID: "w1", Since: at(step.since)}
		got := ""
		for _, due := range tracker.Due(at(step.now), c, o) {
			got += due.Reason
		}
		if got != step.want {
			t.Errorf("minute %d: %q, want %q", step.now, got, step.want)
		}
	}
}

func TestOnlyTheSameProblemContinues(t *testing.T) {
	found := func(workers string, since int) Case {
		c, o := world("...", workers)
		if node, registered := o.Kubernetes.Nodes["w1"]; registered {
			node.Since = at(since)
			o.Kubernetes.Nodes["w1"] = node
		}
		return Assess(c, o).Healable[0]
	}
	for _, tt := range []struct {
		name       string
		due, later Case
		want       bool
	}{
		{"still not Ready", found("x..", 0), found("x..", 0), true},
		{"still no Node", found("n..", 0), found("n..", 0), true},
		{"Ready in between", found("x..", 0), found("x..", 9), false},
		{"has just registered", found("n..", 0), found("x..", 9), false},
		{"another machine", found("x..", 0), found(".x.", 0), false},
	} {
		if got := tt.due.Continues(tt.later); got != tt.want {
			t.Errorf("%s: got %t", tt.name, got)
		}
	}
}

func TestBackoffDoublesAndIsForgotten(t *testing.T) {
	var tracker Tracker
	var healed []int
	for minute := range 220 {
		if due := look(&tracker, minute, 'x'); len(due) > 0 {
			tracker.Tried(at(minute), due)
			healed = append(healed, minute)
		}
	}
	if want := []int{5, 15, 35, 75, 135, 195}; !slices.Equal(healed, want) {
		t.Errorf("healed at %v, want %v", healed, want)
	}
	c, o := world("...", "")
	tracker.Due(at(280), c, o)
	if len(tracker.tries) > 0 || len(tracker.clocks) != 3 {
		t.Errorf("machines that are gone are remembered: %+v", tracker)
	}
}

func TestHealingNeverRisksQuorumOrMostOfTheCluster(t *testing.T) {
	states := rapid.SampledFrom([]rune("......xen?"))
	rapid.Check(t, func(t *rapid.T) {
		controlPlanes, workers := rapid.StringOfN(states, 1, 7, -1).Draw(t, "control planes"), rapid.StringOfN(states, 0, 20, -1).Draw(t, "workers")
		c, o := world(controlPlanes, workers)
		c.ControlPlane.Health.MaxUnhealthy.Value, c.Workers[0].Health.MaxUnhealthy.Value = 100, 100
		var tracker Tracker
		tracker.Due(at(0), c, o)
		due := tracker.Due(at(10), c, o)
		if total := len(o.Machines); len(due) > 0 && total-strings.Count(controlPlanes+workers, ".") > max(1, total*2/5) {
			t.Fatalf("heals %s", names(due))
		}
		due = slices.DeleteFunc(due, func(c Case) bool { return c.Pool == "w" })
		for _, c := range due {
			left := slices.DeleteFunc(o.Etcd.Without(c.Name).Members, func(m cluster.Member) bool { return !m.Healthy })
			if len(due) > 1 || 2*len(left) <= len(controlPlanes) {
				t.Fatalf("heals %s", names(due))
			}
		}
	})
}
