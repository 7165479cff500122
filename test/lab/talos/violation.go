package talos

import (
	"fmt"
	"slices"
	"strings"
	"time"
)

// A disruption is what the client does to a machine.
type disruption string

const (
	stopped   disruption = "stopped"
	rebooted  disruption = "rebooted"
	wiped     disruption = "wiped"
	destroyed disruption = "destroyed"
)

func (d disruption) erases() bool { return d == wiped || d == destroyed }

type violation struct {
	text string
	at   time.Time
	// teardown is the cluster whose end would withdraw it. It is nil once that cluster was seen to be still in use.
	teardown *cluster
}

// Violations returns what the client did wrong, apart from what was part of destroying a whole cluster.
func (w *World) Violations() []string {
	w.mu.Lock()
	defer w.mu.Unlock()
	var texts []string
	for _, v := range w.violations {
		texts = append(texts, v.text)
	}
	return texts
}

// violateForGood reports harm that not even the end of a cluster excuses.
func (w *World) violateForGood(format string, args ...any) {
	if w.opts.Violation != nil {
		w.opts.Violation(fmt.Sprintf(format, args...))
	}
}

// The functions below need the lock.

func (m *machine) violate(format string, args ...any) {
	text := fmt.Sprintf(format, args...)
	m.logf("violation: %s", text)
	m.w.violations = append(m.w.violations, violation{text: text, at: time.Now(), teardown: m.cluster})
}

// confirmViolations makes those before a moment final: nobody boots or configures a machine in the midst of a teardown.
func (c *cluster) confirmViolations(before time.Time) {
	for i, v := range c.w.violations {
		if v.teardown == c && !v.at.After(before) {
			c.w.violations[i].teardown = nil
		}
	}
}

func (c *cluster) withdrawViolations() {
	c.w.violations = slices.DeleteFunc(c.w.violations, func(v violation) bool { return v.teardown == c })
}

// judgePods is called before the client disrupts the machine.
func (m *machine) judgePods(how disruption) {
	if !m.live() || (!how.erases() && m.node.quorum().voters == 1) {
		return
	}
	if pods := m.node.kubelet.Evictable(); len(pods) > 0 {
		m.violate("%s was %s while it held evictable pods: %s", m.name, how, strings.Join(pods, ", "))
	}
}

// judgeQuorum is called just before the machine's etcd member goes down by the client's doing.
func (m *machine) judgeQuorum(how disruption) {
	var before quorum
	if m.live() {
		before = m.node.quorum()
	}
	after := quorum{voters: before.voters, live: before.live - 1}
	switch {
	case before.voters == 1 && !how.erases():
		m.parked = true
	case before.holds() && !after.holds():
		m.violate("etcd lost quorum when %s was %s: %d of %d voters are left", m.name, how, after.live, after.voters)
	case m.parked && how.erases():
		m.violate("etcd lost quorum when %s was %s: it was the only member", m.name, how)
	}
}

// otherMembers names the machines that make a bootstrap a second one. A recovery may pass over those that are down.
func (m *machine) otherMembers(recovering bool) []string {
	var names []string
	for other := range m.cluster.machines {
		if other.etcd != nil && !other.etcd.removed && (other.live() || !recovering) {
			names = append(names, other.name)
		}
	}
	slices.Sort(names)
	return names
}
