package ui

import (
	"testing"
	"time"

	"github.com/kubectl-pools/kubectl-pools/pkg/api"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/cluster"
)

var sampleTime = time.Date(2026, 3, 1, 12, 0, 0, 0, time.UTC)

func TestStatus(t *testing.T) {
	healthy := api.ClusterStatus{
		Metadata: api.Metadata{Name: "prod"}, Phase: api.PhaseRunning,
		Available: true, Ready: true, ControlPlaneReady: true, KubernetesAPIReady: true, ProviderReady: true,
		MachinesRequested: 3, MachinesTotal: 3, MachinesConnected: 3, MachinesHealthy: 3,
		TalosVersion: "v1.12.6", TalosVersions: []api.VersionCount{{Version: "v1.12.6", Nodes: 3}},
		KubernetesVersion: "v1.34.3", KubernetesVersions: []api.VersionCount{{Version: "v1.34.3", Nodes: 3}},
		EtcdMembers:  []api.EtcdMember{{Name: "prod-controlplane-01", Healthy: true}},
		LastBackup:   &api.Backup{File: "/mnt/prod.db.age", Time: sampleTime.Add(-10 * time.Hour)},
		Encryption:   api.Encryption{Git: []string{"age", "age", "kms"}, Etcd: "secretbox", Disks: 3},
		Certificates: []api.Certificate{{Name: "Talos CA", Expires: sampleTime.AddDate(9, 0, 0)}},
	}
	unhealthy := healthy
	unhealthy.Phase, unhealthy.Ready, unhealthy.ControlPlaneReady, unhealthy.MachinesHealthy = api.PhaseChanging, false, false, 2
	unhealthy.TalosVersion, unhealthy.Operation, unhealthy.LastBackup = "v1.13.9", "replace gpu", nil
	unhealthy.EtcdMembers = []api.EtcdMember{{Name: "prod-controlplane-01"}, {ID: "8e9e05c5", Learner: true}}
	unhealthy.PausedPools, unhealthy.PendingReboots = []string{"db", "gpu"}, []string{"a", "b", "c", "d", "e", "f", "g", "h", "i", "j"}
	unhealthy.Drift = []api.Step{{Action: api.Reboot, Node: "prod-gpu-01", Reason: "cores 4 -> 8"}}
	unhealthy.Refusals, unhealthy.Problems = []string{"a disk\ncannot\tshrink"}, []string{"prod-gpu-02: it is powered off"}
	unhealthy.Certificates = []api.Certificate{{Name: "context admin@prod", Expires: sampleTime.AddDate(0, 0, -2)}}

	for name, status := range map[string]api.ClusterStatus{"status-healthy": healthy, "status-troubled": unhealthy} {
		t.Run(name, func(t *testing.T) {
			c, stdout, _ := newTestConsole()
			if err := c.ShowStatus(parseOutput(t, ""), status, sampleTime); err != nil {
				t.Fatal(err)
			}
			expectGolden(t, stdout.String(), name)
		})
	}
}

func TestDescribe(t *testing.T) {
	c, stdout, _ := newTestConsole()
	pool, nodes := samplePools()[0], sampleNodes()
	pool.Metadata.Name, nodes[1].Reason = "gpu", "its machine is gone"
	nodes[0].Pending = []api.Step{{Action: api.Reboot, Node: "prod-gpu-01", Reason: "cores 4 -> 8"}}
	settings := &api.Pool{
		Node: "pve3", Extensions: []string{"siderolabs/nvidia-container-toolkit"}, Drain: api.DefaultDrain(),
		ConfigPatches: []api.Patch{{File: "patches/gpu.yaml"}, {Origin: "cluster.yaml:31:9", Text: "never shown"}},
		RollingUpdate: api.RollingUpdate{
			MaxSurge: api.Amount{Value: 25, Percent: true},
			WaitFor:  []api.WaitFor{{Resource: "deployment/web", For: api.Condition{Text: "condition=Available"}}},
		},
	}
	metadata := cluster.Metadata{Labels: map[string]string{"workload": "gpu", "team": "ml"}, Taints: []api.Taint{{Key: "gpu", Effect: "NoSchedule"}}}
	history := []api.HistoryEntry{{Commit: "4be1c07aaaa", Time: sampleTime, Author: "ci", Subject: "prod: scale gpu 1 -> 2", Message: "More jobs\nthan cards"}}
	if err := c.DescribePool(pool, settings, metadata, nodes, nodes[0].Pending, history); err != nil {
		t.Fatal(err)
	}
	expectGolden(t, stdout.String(), "describe-pool")
	stdout.Reset()
	if err := c.DescribeNode(nodes[0], metadata, history); err != nil {
		t.Fatal(err)
	}
	expectGolden(t, stdout.String(), "describe-node")
}
