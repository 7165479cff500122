package converge

import (
	"fmt"
	"slices"
	"strings"

	"github.com/kubectl-pools/kubectl-pools/pkg/api"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/plan"
)

// summarize counts steps by action, as in "apply (create 3 nodes, remove lab-gpu-01)".
func summarize(command string, steps []plan.Step) string {
	var parts []string
	for _, action := range []api.Action{api.Create, api.Update, api.Reboot, api.Upgrade, api.Replace, api.Remove} {
		var nodes []string
		for _, step := range steps {
			if step.Action == action && step.Work != plan.SyncManifests && !step.IsAddon() {
				nodes = append(nodes, step.Node)
			}
		}
		nodes = slices.Compact(slices.Sorted(slices.Values(nodes)))
		if len(nodes) == 1 {
			parts = append(parts, fmt.Sprintf("%s %s", action, nodes[0]))
		} else if len(nodes) > 1 {
			parts = append(parts, fmt.Sprintf("%s %d nodes", action, len(nodes)))
		}
	}
	parts = append(parts, summarizeAddons(steps)...)
	if len(parts) == 0 {
		parts = []string{"no change to machines"}
	}
	verb, _, _ := strings.Cut(command, " ")
	return strings.TrimSpace(verb + " (" + strings.Join(parts, ", ") + ")")
}

// summarizeAddons returns a part of a commit's subject, if any step concerns an add-on.
func summarizeAddons(steps []plan.Step) []string {
	var names []string
	for _, step := range steps {
		if step.IsAddon() && !slices.Contains(names, step.Addon.Name) {
			names = append(names, step.Addon.Name)
		}
	}
	switch len(names) {
	case 0:
		return nil
	case 1:
		return []string{"update " + names[0]}
	}
	return []string{"update add-ons"}
}
