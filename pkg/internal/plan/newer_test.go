package plan_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/kubectl-pools/kubectl-pools/pkg/api"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/plan"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/talos"
)

func TestNewerVersions(t *testing.T) {
	offered := []api.Version{"v1.13.10", "v1.11.5", "v1.12.6", "v1.12.9", "v1.13.9", "v1.14.1", "v1.14.2-rc.1", "v1.15.0", "latest", "v1.16", ""}
	for _, tt := range []struct {
		name              string
		talos, kubernetes api.Version
		given             func(in *plan.Input, worker *api.Pool)
		next, path, why   string
	}{
		{name: "behind", talos: "v1.12.6", kubernetes: "v1.34.3",
			next: "[v1.12.9 v1.13.10 v1.14.1] [v1.35]", path: "v1.13.10 v1.14.1 v1.35 v1.36 v1.37", why: "does not know Talos v1.15"},
		{name: "Kubernetes must go first", talos: "v1.12.9", kubernetes: "v1.30.1",
			next: "[] [v1.31]", path: "v1.31 v1.13.10 v1.32 v1.14.1 v1.33 v1.34 v1.35 v1.36 v1.37", why: "cannot run Kubernetes v1.30 in pool controlplane"},
		{name: "the newest", talos: "v1.14.1", kubernetes: "v1.37.0", next: "[] []", why: "Talos v1.14 in pool controlplane cannot run it"},
		{name: "a Talos that is not known", talos: "v1.15.0-beta.1", kubernetes: "v1.37.0", next: "[v1.15.0] []", path: "v1.15.0", why: "does not know which"},
		{name: "a pool holds Talos back", talos: "v1.14.1", kubernetes: "v1.35.0", given: func(_ *plan.Input, w *api.Pool) { w.TalosVersion = "v1.12.6" },
			next: "[] []", why: "Talos v1.12 in pool w cannot"},
		{name: "a pool holds Kubernetes back", talos: "v1.14.1", kubernetes: "v1.35.0", given: func(_ *plan.Input, w *api.Pool) { w.KubernetesVersion = "v1.33.0" },
			next: "[] [v1.36]", path: "v1.36"},
		{name: "the file is ahead of the nodes", talos: "v1.14.1", kubernetes: "v1.37.0", given: func(in *plan.Input, _ *api.Pool) {
			in.Snapshot.Machines = []api.SnapshotMachine{{Pool: api.ControlPlanePool, Talos: "v1.13.10", Kubernetes: "v1.36.2"}}
		}, next: "[v1.14.1] []", path: "v1.14.1 v1.37"},
		{name: "an external control plane", talos: "v1.14.1", kubernetes: "v1.34.3", given: func(in *plan.Input, _ *api.Pool) {
			in.Cluster.ControlPlane.External, in.Snapshot.External = true, &api.ExternalCluster{Kubernetes: "v1.35.2"}
		}, next: "[] [v1.35]", path: "v1.35"},
		{name: "no pool follows the cluster", talos: "v1.14.0", kubernetes: "v1.34.3", given: func(in *plan.Input, w *api.Pool) {
			in.Cluster.ControlPlane.External, w.TalosVersion, w.KubernetesVersion = true, "v1.14.0", "v1.34.3"
		}, next: "[v1.14.1] []", why: "of its own"},
	} {
		t.Run(tt.name, func(t *testing.T) {
			c := &api.Cluster{ControlPlane: &api.Pool{Name: api.ControlPlanePool}, Workers: api.Workers{{Name: "w"}}}
			c.Talos.Version, c.Kubernetes.Version = tt.talos, tt.kubernetes
			in := &plan.Input{Cluster: c, Supports: talos.Supports, Upgradable: talos.Upgradable}
			if tt.given != nil {
				tt.given(in, c.Pool("w"))
			}
			got := plan.NewerVersions(in, offered, talos.IsKnown)
			var path []string
			for _, step := range got.Path {
				path = append(path, string(step.Version))
			}
			if fmt.Sprint(got.Talos.Next, got.Kubernetes.Next) != tt.next || strings.Join(path, " ") != tt.path || !strings.Contains(fmt.Sprint(got), tt.why) {
				t.Errorf("got %+v", got)
			}
		})
	}
}
