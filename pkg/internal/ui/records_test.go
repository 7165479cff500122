package ui

import (
	"errors"
	"testing"
	"time"

	"github.com/kubectl-pools/kubectl-pools/pkg/api"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/cluster"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/hint"
)

func TestGoldenViews(t *testing.T) {
	backup := api.Backup{File: "s3://vault/prod-3fa85f-20260301T020000Z-scheduled.db.age", Time: sampleTime.Add(-10 * time.Hour), Size: 5_500_000, Kind: "scheduled"}
	overdue := api.ClusterStatus{
		Metadata: api.Metadata{Name: "prod"}, Phase: api.PhaseRunning, Ready: true, MachinesHealthy: 3, MachinesRequested: 3, Origin: api.Origin{Cluster: "prod", Directory: "eu/prod"},
		TalosVersion: "v1.13.9", TalosVersions: []api.VersionCount{{Version: "v1.12.6", Nodes: 2}, {Version: "v1.13.9", Nodes: 1}},
		KubernetesVersion: "v1.34.3", KubernetesVersions: []api.VersionCount{{Version: "v1.34.3", Nodes: 3}},
		LastBackup: &backup, BackupInterval: "6h0m0s", BackupOverdue: true,
	}
	for name, show := range map[string]func(*Console) error{
		"backups": func(c *Console) error {
			return c.ShowBackups([]api.Backup{backup, {File: "/mnt/a.age", Time: sampleTime.AddDate(0, 0, -9), Size: 900, Kind: "manual"}}, sampleTime)
		},
		"versions": func(c *Console) error {
			return c.ShowVersions(api.Versions{
				Talos:      api.NewerVersions{Current: "v1.12.6", Next: []api.Version{"v1.12.9", "v1.13.9"}},
				Kubernetes: api.NewerVersions{Current: "v1.35.2", Blocked: []api.BlockedVersion{{Version: "v1.36", Reason: "Talos v1.12 in pool controlplane cannot run it"}}},
				Path:       []api.VersionStep{{Key: "talos.version", Version: "v1.13.9"}, {Key: "kubernetes.version", Version: "v1.36"}},
			})
		},
		"history": func(c *Console) error {
			return c.ShowHistory("prod", []api.HistoryEntry{
				{Commit: "4be1c07aaaa", Time: sampleTime, Author: "ci", Subject: "prod: scale gpu 2 -> 1 [failed]", Message: "Idle\nfor weeks", Result: api.Failed, Error: "prod-gpu-02: drain timed out"},
				{Commit: "91d0e55aaaa", Time: sampleTime, Author: "ada", Subject: "prod: pause gpu"},
			}, time.UTC)
		},
		"status-overdue": func(c *Console) error {
			c.Aim(hint.Aim{Commands: []string{"etcd backup"}, Directory: "eu/prod"})
			return c.ShowStatus(parseOutput(t, ""), overdue, sampleTime)
		},
		"status-all": func(c *Console) error {
			return c.ShowStatuses(parseOutput(t, ""), []api.ClusterStatus{overdue,
				{Metadata: api.Metadata{Name: "new"}, Phase: api.PhaseNotCreated, MachinesRequested: 3, BackupProblem: "down", Origin: api.Origin{Directory: "new"}, Problems: []string{"it has no machines; run apply", "b"}},
				{Metadata: api.Metadata{Name: "test"}, Phase: api.PhaseUnknown, Error: "no key", Origin: api.Origin{Directory: "test"}, Problems: []string{"no key"}},
			}, sampleTime)
		},
		"tables-all": func(c *Console) error {
			pools, nodes := samplePools(), sampleNodes()
			for i, origin := range []api.Origin{overdue.Origin, {Cluster: "test", Directory: "test"}} {
				pools[i].Origin, nodes[i].Origin = origin, origin
			}
			return errors.Join(c.ShowPools(parseOutput(t, "-o wide"), pools, false), c.ShowNodes(parseOutput(t, ""), nodes, false))
		},
		"describe-details": func(c *Console) error {
			node := sampleNodes()[0]
			node.Details = &api.NodeDetails{
				Talos: &api.TalosDetails{
					Stage: "booting", Unmet: []string{"services: kubelet not running"},
					FailingServices: []api.FailingService{{Name: "kubelet", State: "waiting", Message: "exit code 1"}, {Name: "ext-x", State: "failed"}},
					Disks:           []api.NodeDisk{{Path: "/dev/sda", Size: 200 << 30, Model: "QEMU HARDDISK", System: true, Partitions: []string{"EFI", "STATE"}}, {Path: "/dev/sdb", Size: 1 << 40}},
					Versions:        []api.ComponentVersion{{Name: "Talos", Version: "v1.12.6"}, {Name: "qemu-guest-agent", Version: "10.2.0"}},
				},
				Events: []api.NodeEvent{{Time: time.Now().Add(-20*time.Hour - time.Minute), Type: "Warning", Reason: "Rebooted", Message: "it was \x1b[2Jrebooted", Count: 2}},
			}
			return c.DescribeNode(node, cluster.Metadata{}, []api.HistoryEntry{{Commit: "4be1c07aaaa", Time: sampleTime, Author: "ci", Subject: "prod: apply [failed]", Error: "it did not boot"}})
		},
		"describe-silent": func(c *Console) error {
			node := sampleNodes()[1]
			node.Details = &api.NodeDetails{TalosProblem: "it has no machine", EventsProblem: "events is forbidden"}
			return c.DescribeNode(node, cluster.Metadata{}, nil)
		},
	} {
		t.Run(name, func(t *testing.T) {
			c, stdout, _ := newTestConsole()
			if err := show(c); err != nil {
				t.Fatal(err)
			}
			expectGolden(t, stdout.String(), name)
		})
	}
}
