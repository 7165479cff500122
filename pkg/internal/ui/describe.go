package ui

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/kubectl-pools/kubectl-pools/pkg/api"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/cluster"
)

// DescribePool prints a pool with its nodes. Metadata is what its Nodes should carry.
func (c *Console) DescribePool(pool api.PoolStatus, settings *api.Pool, metadata cluster.Metadata, nodes []api.NodeStatus, pending []api.Step, history []api.HistoryEntry) error {
	s := &sheet{}
	s.put("Pool", pool.Metadata.Name)
	s.put("Machines", fmt.Sprintf("%d wanted, %d total, %d ready, %d up to date", pool.Wanted, pool.Machines, pool.Ready, pool.UpToDate))
	s.put("Paused", either(pool.Paused, "yes", "no"))
	s.put("Size", sizeText(pool.Flavor, pool.Cores, pool.Memory, pool.Disk))
	s.put("Host", cmp.Or(settings.Node, settings.AvailabilityZone, "any"))
	s.put("Talos", string(pool.Talos))
	s.put("Schematic", pool.Schematic)
	s.put("Kubernetes", string(pool.Kubernetes))
	s.put("Own extensions", settings.Extensions...)
	s.put("Own patches", each(settings.ConfigPatches, func(p api.Patch) string { return cmp.Or(p.File, p.Origin) })...)
	drain, budget := settings.Drain, settings.RollingUpdate
	s.put("Drain", either(drain.Enabled, fmt.Sprintf("for at most %s, then %s", drain.Timeout, drain.OnTimeout), "disabled"))
	s.put("Rolling update", append([]string{fmt.Sprintf("max surge %s, max unavailable %s", amountText(budget.MaxSurge), amountText(budget.MaxUnavailable))},
		each(budget.WaitFor, func(w api.WaitFor) string { return fmt.Sprintf("wait for %s: %s", w.Resource, w.For.Text) })...)...)
	if settings.Health.AutoHeal {
		s.put("Healing", healthText(settings.Health)...)
	}
	if a := settings.Autoscaling; a != nil {
		s.put("Autoscaling", fmt.Sprintf("%d to %d nodes", a.Min, a.Max))
	}
	s.putMetadata(metadata)
	s.put("Nodes", each(nodes, func(n api.NodeStatus) string { return n.Metadata.Name + " " + stateAndWhy(n) })...)
	s.put("Pending", each(pending, nodeStep)...)
	s.put("History", each(history, historyText)...)
	return c.showSheet(s)
}

// DescribeNode prints a node. Metadata is what its Node carries.
func (c *Console) DescribeNode(node api.NodeStatus, metadata cluster.Metadata, history []api.HistoryEntry) error {
	s := &sheet{}
	s.put("Node", node.Metadata.Name)
	s.put("Pool", node.Pool)
	s.put("Status", stateAndWhy(node))
	s.put("Age", age(node.Created))
	s.put("Host", node.Host)
	s.put("Address", node.Address+either(node.PublicAddress == "", "", " (public "+node.PublicAddress+")"))
	s.put("Provider ID", node.ProviderID)
	s.put("UUID", node.UUID)
	s.put("Size", sizeText(node.Flavor, node.Cores, node.Memory, node.Disk))
	s.put("Talos", string(node.Talos))
	s.put("Schematic", node.Schematic)
	s.put("Kubernetes", string(node.Kubernetes))
	if node.Details != nil {
		s.putTalos(node.Details)
	}
	s.putMetadata(metadata)
	s.put("Pending", each(node.Pending, Phrase)...)
	s.put("History", each(history, historyText)...)
	if d := node.Details; d != nil && d.EventsProblem != "" {
		s.put("Events", "<unknown> ("+d.EventsProblem+")")
	} else if d != nil {
		s.put("Events", each(d.Events, eventText)...)
	}
	return c.showSheet(s)
}

func (s *sheet) putTalos(details *api.NodeDetails) {
	t := details.Talos
	if t == nil {
		s.put("Stage", "<unknown> ("+details.TalosProblem+")")
		return
	}
	s.put("Stage", append([]string{t.Stage}, each(t.Unmet, func(unmet string) string { return "waits for " + unmet })...)...)
	failing := each(t.FailingServices, func(f api.FailingService) string {
		return f.Name + " is " + f.State + either(f.Message == "", "", " ("+f.Message+")")
	})
	s.put("Failing services", failing...)
	s.put("Disks", each(t.Disks, diskText)...)
	s.put("Versions", each(t.Versions, func(v api.ComponentVersion) string { return v.Name + " " + v.Version })...)
}

func diskText(d api.NodeDisk) string {
	return fmt.Sprintf("%s %s %s", d.Path, bytesText(d.Size), d.Model) + either(d.System, " (system)", "") +
		either(len(d.Partitions) == 0, "", " with "+strings.Join(d.Partitions, ", "))
}

func eventText(e api.NodeEvent) string {
	return fmt.Sprintf("%s ago %s %s: %s", age(e.Time), e.Type, e.Reason, e.Message) + either(e.Count > 1, fmt.Sprintf(" (%d times)", e.Count), "")
}

func (s *sheet) putMetadata(m cluster.Metadata) {
	pairs := func(values map[string]string) []string {
		return each(slices.Sorted(maps.Keys(values)), func(key string) string { return key + "=" + values[key] })
	}
	s.put("Labels", pairs(m.Labels)...)
	s.put("Annotations", pairs(m.Annotations)...)
	s.put("Taints", each(m.Taints, api.Taint.String)...)
}

func stateAndWhy(n api.NodeStatus) string {
	return nodeState(n) + either(n.Reason == "", "", " ("+n.Reason+")")
}

func sizeText(flavor string, cores int, memory, disk api.GiB) string {
	if cores == 0 {
		return flavor
	}
	return either(flavor == "", "", flavor+": ") + fmt.Sprintf("%d %s, %s memory, %s disk", cores, either(cores == 1, "core", "cores"), gib(memory), gib(disk))
}

func healthText(h api.Health) []string {
	limit := "at most " + amountText(h.MaxUnhealthy)
	if r := h.UnhealthyRange; r != nil {
		limit = fmt.Sprintf("%d to %d", r.Min, r.Max)
	}
	return []string{
		fmt.Sprintf("after %s not Ready", h.UnhealthyTimeout) + either(h.StartupTimeout > 0, fmt.Sprintf(", or %s with no Node", h.StartupTimeout), ""),
		"while " + limit + " of the nodes are unhealthy",
	}
}

func amountText(a api.Amount) string { return strconv.Itoa(a.Value) + either(a.Percent, "%", "") }

func historyText(e api.HistoryEntry) string {
	return fmt.Sprintf("%.7s %s %s%s (%s)%s", e.Commit, e.Time.Format(minuteLayout), e.Subject, motive(e), e.Author, failure(e))
}
