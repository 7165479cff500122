//go:build thorough

package e2e

import (
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/kubectl-pools/kubectl-pools/test/lab/labtest"
)

// uuidsOf returns the UUID of each machine by name.
func uuidsOf(t *testing.T, lab *labtest.Lab) map[string]string {
	uuids := map[string]string{}
	for pair := range strings.FieldsSeq(runPools(t, lab, "get", "nodes", "-o", `jsonpath={range .items[*]}{.metadata.name}={.uuid} {end}`)) {
		if name, uuid, found := strings.Cut(pair, "="); found {
			uuids[name] = uuid
		}
	}
	return uuids
}

func TestKilledRollsResumeAndReplaceNoNodeTwice(t *testing.T) {
	t.Parallel()
	lab := labtest.Start(t, quickBoot, "--kubernetes=v1.33.4")
	runPools(t, lab, "apply")
	deployShop(t, lab)
	three := []string{"lab-controlplane-01", "lab-controlplane-02", "lab-controlplane-03", "lab-worker-01", "lab-worker-02"}

	for _, roll := range []struct {
		name, from, to string
		command        string
		point          killPoint
		nodes          []string
		// rebuilt are the nodes whose machine from before the roll must be gone.
		rebuilt []string
	}{
		{name: "grow the control plane", command: "scale controlplane=3", point: killPoint{4, "after"}, nodes: three},
		{name: "reboot", from: "    cores: 2", to: "    cores: 4", command: "apply --reboot --yes", point: killPoint{1, "after"}, nodes: three},
		{name: "upgrade Talos", from: "v1.12.6", to: "v1.13.9", command: "apply --yes", point: killPoint{3, "after"}, nodes: three},
		{name: "upgrade Kubernetes", from: "v1.33.4", to: "v1.34.3", command: "apply --yes", point: killPoint{5, "after"}, nodes: three},
		{name: "replace", command: "replace worker --yes", point: killPoint{18, "after"}, nodes: three, rebuilt: three[3:]},
		{name: "shrink the control plane", command: "scale controlplane=1 --yes", point: killPoint{2, "after"}, nodes: baseNodes},
	} {
		passed := t.Run(roll.name, func(t *testing.T) {
			path := filepath.Join(lab.Dir, "repo/cluster.yaml")
			text, err := os.ReadFile(path)
			if err == nil {
				err = os.WriteFile(path, []byte(strings.Replace(string(text), roll.from, roll.to, 1)), 0o644)
			}
			if err != nil {
				t.Fatal(err)
			}
			before := uuidsOf(t, lab)
			if _, killed := signalAt(t, lab, roll.point, syscall.SIGKILL, strings.Fields(roll.command)...); !killed {
				t.Fatalf("the roll ended before %s", roll.point)
			}
			midway := uuidsOf(t, lab)
			t.Log(runPools(t, lab, strings.Fields(roll.command)...))
			checkConverged(t, lab, roll.nodes)

			after := uuidsOf(t, lab)
			for _, name := range slices.Sorted(maps.Keys(after)) {
				if uuid := midway[name]; uuid != "" && uuid != before[name] && uuid != after[name] {
					t.Errorf("%s was made twice", name)
				}
				if was, existed := before[name]; existed && (was != after[name]) != slices.Contains(roll.rebuilt, name) {
					t.Errorf("%s went from machine %s to %s", name, was, after[name])
				}
			}
			if pending := runPools(t, lab, "plan", "--reboot"); !strings.Contains(pending, "no changes") {
				t.Errorf("something is left:\n%s", pending)
			}
		})
		if !passed {
			return
		}
	}

	if _, killed := signalAt(t, lab, killPoint{3, "after"}, syscall.SIGKILL, "destroy", "--yes"); !killed {
		t.Fatal("destroy ended too soon")
	}
	runPools(t, lab, "destroy", "--yes")
	if left := lab.Inspect().Machines; len(left) > 0 {
		t.Errorf("destroy left %v", left)
	}
}
