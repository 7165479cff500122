package ui

import (
	"fmt"
	"slices"
	"strings"

	"github.com/kubectl-pools/kubectl-pools/pkg/api"
)

var actionMarks = map[api.Action]string{
	api.Create: "+", api.Update: "~", api.Reboot: "!", api.Upgrade: "^", api.Replace: "±", api.Remove: "-",
	api.Migrate: ">", api.Stop: "x",
}

var actionsByHarm = []api.Action{api.Create, api.Update, api.Migrate, api.Reboot, api.Upgrade, api.Stop, api.Replace, api.Remove}

// Phrase returns what a step does, such as "create on pve3 (16 cores)" or "remove: drain and delete".
func Phrase(step api.Step) string {
	if step.Action == api.Create {
		return fmt.Sprintf("%s %s", step.Action, step.Reason)
	}
	return fmt.Sprintf("%s: %s", step.Action, step.Reason)
}

func (c *Console) stepLines(steps []api.Step) []string {
	column := 0
	for _, step := range steps {
		column = max(column, len(step.Node))
	}
	var lines []string
	for _, step := range steps {
		line := fmt.Sprintf("  %s %-*s  %s", actionMarks[step.Action], column, step.Node, Phrase(step))
		lines = append(lines, wrap(line, c.outWidth, min(column+6, c.outWidth/2))...)
	}
	return lines
}

// ShowPlan prints the steps as data, and the warnings beside them. Refusals are the caller's error.
func (c *Console) ShowPlan(p api.Plan, context string) {
	heading := "Plan for " + p.Cluster
	if p.Outage != nil {
		heading = outageTitle(p)
	}
	if context != "" {
		heading += " (" + context + ")"
	}
	switch {
	case p.Outage != nil:
		c.Result(heading + ":\n  " + strings.Join(outageFacts(p), "\n  "))
	case len(p.Steps) > 0:
		c.Result(heading + ":\n" + strings.Join(c.stepLines(p.Steps), "\n"))
	case len(p.Refusals) == 0:
		c.Result(heading + ": no changes")
	}
	c.showStranded(p.Stranded)
	for _, warning := range c.Fold(p.Warnings) {
		c.Warn(warning)
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.steps, c.stranded = p.Steps, len(p.Stranded)
}

// Recap sums up the last plan on a terminal, where it may have scrolled away or gone to a file. Removals come last.
func (c *Console) Recap() {
	c.mu.Lock()
	steps, stranded := slices.Clone(c.steps), c.stranded
	c.mu.Unlock()
	if c.errWidth == 0 || len(steps) == 0 {
		return
	}
	slices.SortStableFunc(steps, func(a, b api.Step) int {
		return slices.Index(actionsByHarm, a.Action) - slices.Index(actionsByHarm, b.Action)
	})
	text := "In all:"
	for _, group := range groupBy(steps, func(s api.Step) string { return string(s.Action) + " " + s.Pool }) {
		first := group[0]
		nodes := slices.Compact(slices.Sorted(slices.Values(each(group, func(s api.Step) string { return s.Node }))))
		differ := slices.ContainsFunc(group, func(s api.Step) bool { return s.Reason != first.Reason })
		text += fmt.Sprintf("\n  %s %s %d: %s (%s%s)", actionMarks[first.Action], first.Action, len(nodes), nameRanges(nodes), either(differ, "the first: ", ""), first.Reason)
	}
	if stranded > 0 {
		text += fmt.Sprintf("\n  %d stranded %s", stranded, either(stranded == 1, "pod", "pods"))
	}
	c.Note(text)
}
