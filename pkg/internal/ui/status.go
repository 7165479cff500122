package ui

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/util/duration"

	"github.com/kubectl-pools/kubectl-pools/pkg/api"
)

func each[T any](items []T, text func(T) string) []string {
	texts := make([]string, len(items))
	for i, item := range items {
		texts[i] = text(item)
	}
	return texts
}

// brief keeps a large cluster's status on one screen.
func brief(lines []string) []string {
	const shown = 8
	if len(lines) <= shown {
		return lines
	}
	return append(lines[:shown:shown], fmt.Sprintf("and %d more; -o yaml has all", len(lines)-shown))
}

// briefCauses is brief for messages, of which a terminal gets one for each cause.
func (c *Console) briefCauses(messages []string) []string {
	if c.outWidth == 0 {
		return brief(messages)
	}
	return strings.Split(strings.Join(brief(fold(messages)), "\n"), "\n")
}

func either(condition bool, yes, no string) string {
	if condition {
		return yes
	}
	return no
}

// ShowStatus prints a cluster's status as it is at the time now.
func (c *Console) ShowStatus(o Output, status api.ClusterStatus, now time.Time) error {
	if !o.isTable() {
		return showObjects(c, o, []api.ClusterStatus{status}, true)
	}
	s := &sheet{}
	s.put("Cluster", status.Metadata.Name)
	s.put("Phase", string(status.Phase))
	s.put("Available", either(status.Available, "yes", "no"))
	s.put("Ready", either(status.Ready, "yes", "no"))
	s.put("Control plane", either(status.ControlPlaneReady, "ready", "not ready"))
	s.put("Kubernetes API", either(status.KubernetesAPIReady, "ready", "not ready"))
	s.put("Provider", either(status.ProviderReady, "ready", "not ready"))
	s.put("Machines", fmt.Sprintf("%d requested, %d total, %d connected, %d healthy",
		status.MachinesRequested, status.MachinesTotal, status.MachinesConnected, status.MachinesHealthy))
	s.put("Talos", versionsText(status.TalosVersion, status.TalosVersions))
	s.put("Kubernetes", versionsText(status.KubernetesVersion, status.KubernetesVersions))
	members := each(status.EtcdMembers, func(m api.EtcdMember) string {
		return fmt.Sprintf("%s (%s)", cmp.Or(m.Name, m.ID), either(m.Learner, "learner", either(m.Healthy, "healthy", "unhealthy")))
	})
	if len(members) == 0 {
		members = []string{"<unknown>"}
	}
	s.put("etcd members", members...)
	s.put("Pending reboots", brief(status.PendingReboots)...)
	s.put("Drift", brief(each(status.Drift, nodeStep))...)
	if len(status.Refusals) > 0 {
		s.put("Refused by apply", c.briefCauses(status.Refusals)...)
	}
	s.put("Unfinished run", status.Operation)
	s.put("Paused pools", strings.Join(status.PausedPools, ", "))
	if len(status.HealingStopped) > 0 {
		s.put("Healing stopped", brief(status.HealingStopped)...)
	}
	s.put("Last backup", backupLines(status, now)...)
	e := status.Encryption
	s.put("Encryption",
		fmt.Sprintf("secrets in git: SOPS, %d %s (%s)", len(e.Git), either(len(e.Git) == 1, "key", "keys"), strings.Join(slices.Compact(slices.Clone(e.Git)), ", ")),
		"Secrets in etcd: "+cmp.Or(e.Etcd, "unknown"),
		fmt.Sprintf("system disks: %d of %d connected machines", e.Disks, status.MachinesConnected))
	if len(status.Warnings) > 0 {
		s.put("Warnings", status.Warnings...)
	}
	s.put("Certificates", each(status.Certificates, func(c api.Certificate) string {
		date := c.Expires.UTC().Format(time.DateOnly)
		return either(c.Expires.Before(now), fmt.Sprintf("%s EXPIRED on %s", c.Name, date),
			fmt.Sprintf("%s expires in %s (%s)", c.Name, duration.HumanDuration(c.Expires.Sub(now)), date))
	})...)
	if len(status.Problems) > 0 {
		s.put("Problems", c.briefCauses(status.Problems)...)
	}
	return c.showSheet(s)
}

// ShowStatuses prints a row for each cluster.
func (c *Console) ShowStatuses(o Output, statuses []api.ClusterStatus, now time.Time) error {
	type status = api.ClusterStatus
	known := func(cell func(status) any) func(status) any {
		return func(s status) any {
			if s.Error != "" {
				return "<unknown>"
			}
			return cell(s)
		}
	}
	return show(c, o, statuses, false, []column[status]{
		{"Cluster", false, func(s status) any { return s.Metadata.Name }},
		{"Phase", false, func(s status) any { return s.Phase }},
		{"Ready", false, func(s status) any { return either(s.Ready, "yes", "no") }},
		{"Healthy", false, known(func(s status) any { return fmt.Sprintf("%d/%d", s.MachinesHealthy, s.MachinesRequested) })},
		{"Talos", false, known(func(s status) any { return runningVersions(s.TalosVersions) })},
		{"Kubernetes", false, known(func(s status) any { return runningVersions(s.KubernetesVersions) })},
		{"Drift", false, known(func(s status) any { return len(s.Drift) })},
		{"Backup", false, known(func(s status) any { return backupCell(s, now) })},
		{"Directory", false, func(s status) any { return s.Directory }},
		{"Problem", false, func(s status) any { return problemCell(s.Problems) }},
	})
}

func runningVersions(counts []api.VersionCount) string {
	return strings.Join(each(counts, func(v api.VersionCount) string { return string(v.Version) }), ",")
}

func backupCell(s api.ClusterStatus, now time.Time) string {
	text := "<none>"
	if s.LastBackup != nil {
		text = duration.HumanDuration(now.Sub(s.LastBackup.Time))
	}
	return text + either(s.BackupOverdue, ",overdue", "") + either(s.BackupProblem == "", "", ",unsure")
}

// problemCell leaves the remedy to the cluster's own status, where its command names the directory.
func problemCell(problems []string) string {
	if len(problems) == 0 {
		return ""
	}
	cause, _, _ := strings.Cut(firstLine(problems[0]), "; ")
	return cause + either(len(problems) > 1, fmt.Sprintf(" (and %d more)", len(problems)-1), "")
}

func backupLines(status api.ClusterStatus, now time.Time) []string {
	lines := []string{either(status.BackupInterval == "" || status.BackupProblem != "", "none from this clone", "none")}
	if b := status.LastBackup; b != nil {
		lines[0] = fmt.Sprintf("%s ago, %s", duration.HumanDuration(now.Sub(b.Time)), b.File)
	}
	if status.BackupOverdue {
		lines = append(lines, fmt.Sprintf("overdue: watch should take one every %s; kubectl pools etcd backup takes one now", status.BackupInterval))
	}
	if status.BackupProblem != "" {
		lines = append(lines, "a newer one may exist; cannot "+status.BackupProblem)
	}
	return lines
}

func nodeStep(step api.Step) string { return step.Node + " " + Phrase(step) }

func versionsText(wanted api.Version, running []api.VersionCount) string {
	if len(running) == 1 && running[0].Version == wanted {
		return string(wanted)
	}
	counts := each(running, func(v api.VersionCount) string { return fmt.Sprintf("%d on %s", v.Nodes, v.Version) })
	return strings.Join(append([]string{string(wanted) + " wanted"}, counts...), ", ")
}
