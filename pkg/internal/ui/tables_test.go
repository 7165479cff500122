package ui

import (
	"strings"
	"testing"
	"time"

	"github.com/spf13/cobra"

	"github.com/kubectl-pools/kubectl-pools/pkg/api"
)

func parseOutput(t *testing.T, flags string) Output {
	t.Helper()
	output, cmd := Output{}, &cobra.Command{}
	output.AddFlags(cmd)
	if err := cmd.ParseFlags(strings.Fields(flags)); err != nil {
		t.Fatal(err)
	}
	return output
}

func samplePools() []api.PoolStatus {
	return []api.PoolStatus{
		{
			APIVersion: api.GroupVersion, Kind: "Pool", Metadata: api.Metadata{Name: "controlplane"}, Wanted: 3, Machines: 3, Ready: 2, UpToDate: 1,
			Cores: 4, Memory: 8, Disk: 40, Talos: "v1.12.6", Kubernetes: "v1.34.3", Schematic: "ce4c980550dd2ab1",
		},
		{APIVersion: api.GroupVersion, Kind: "Pool", Metadata: api.Metadata{Name: "gpu"}, Paused: true},
	}
}

func sampleNodes() []api.NodeStatus {
	return []api.NodeStatus{
		{
			APIVersion: api.GroupVersion, Kind: "Node", Metadata: api.Metadata{Name: "prod-gpu-01"}, Pool: "gpu", Status: "Ready", Cordoned: true,
			Pending: []api.Step{{Action: api.Update}, {Action: api.Update}, {Action: api.Reboot}}, ProviderID: "104", Host: "pve3", Address: "192.0.2.20",
			Cores: 16, Memory: 64, Disk: 200, Talos: "v1.12.6", Kubernetes: "v1.34.3", Created: time.Now().Add(-30*24*time.Hour - time.Hour),
		},
		{APIVersion: api.GroupVersion, Kind: "Node", Metadata: api.Metadata{Name: "prod-gpu-02"}, Pool: "gpu", Status: "Missing"},
	}
}

func TestTables(t *testing.T) {
	for name, flags := range map[string]string{"tables": "", "tables-wide": "-o wide", "tables-no-headers": "--no-headers", "names": "-o name"} {
		t.Run(name, func(t *testing.T) {
			c, stdout, _ := newTestConsole()
			if err := c.ShowPools(parseOutput(t, flags), samplePools(), false); err != nil {
				t.Fatal(err)
			}
			if err := c.ShowNodes(parseOutput(t, flags), sampleNodes(), false); err != nil {
				t.Fatal(err)
			}
			expectGolden(t, stdout.String(), name)
		})
	}
}

func TestObjects(t *testing.T) {
	for _, tt := range []struct {
		name, flags    string
		pools          int
		single         bool
		stdout, stderr string
	}{
		{"a list", "-o jsonpath={.kind}:{.items[*].ready}", 2, false, "List:2 0", ""},
		{"a list of one", "-o jsonpath={.kind}", 1, false, "List", ""},
		{"one by name", "-o jsonpath={.kind}:{.memory}", 1, true, "Pool:8", ""},
		{"an empty list", "-o yaml", 0, false, "apiVersion: v1\nitems: []\nkind: List\n", ""},
		{"an empty table", "", 0, false, "", "No resources found.\n"},
	} {
		t.Run(tt.name, func(t *testing.T) {
			c, stdout, stderr := newTestConsole()
			if err := c.ShowPools(parseOutput(t, tt.flags), samplePools()[:tt.pools], tt.single); err != nil {
				t.Fatal(err)
			}
			expectText(t, stdout.String(), tt.stdout)
			expectText(t, stderr.String(), tt.stderr)
		})
	}
}

func TestOutputCheck(t *testing.T) {
	for flags, valid := range map[string]bool{"": true, "-o wide": true, "-o json": true, "-o xml": false, "-o jsonpath={": false} {
		if err := parseOutput(t, flags).Check(); (err == nil) != valid {
			t.Errorf("%q: %v, want valid: %t", flags, err, valid)
		}
	}
}
