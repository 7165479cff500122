// Package render shows machine configs, whole or as a diff.
package render

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"github.com/kubectl-pools/kubectl-pools/pkg/internal/cluster"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/hint"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/load"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/observe"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/plan"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/talos"
)

// A MachineConfig is one node's.
type MachineConfig struct {
	Node string
	Text []byte
}

// Configs returns the config that each named node, or every node, has once the cluster has converged.
// With showSecrets the directory must be decrypted.
func Configs(ctx context.Context, d load.Directory, names []string, showSecrets bool) ([]MachineConfig, error) {
	if _, err := d.Check(ctx); err != nil {
		return nil, err
	}
	if d.Cluster.ControlPlane.External && d.External.Cluster == nil {
		return nil, hint.With(errors.New("the control plane is external, and "+d.External.Problem), "run kubectl pools apply first, which records them even if every pool is empty")
	}
	recorded := observe.Snapshot(d).Observed
	recorded.Rotation = d.Identity.Rotation()
	in := d.Input(plan.Command{}).Observing(&recorded)
	membership := plan.NewMembership(&in)
	findings, endpoint := observe.Resolve(d, &in, membership), in.Endpoint()
	var all []string
	var nodes []plan.DesiredNode
	for _, node := range membership.Members() {
		all = append(all, node.Name)
		if len(names) == 0 || slices.Contains(names, node.Name) {
			nodes = append(nodes, node)
		}
	}
	for _, name := range names {
		if !slices.Contains(all, name) {
			return nil, plan.Unknown("node", name, all)
		}
	}
	configs, errs := load.OnAllCores(nodes, func(node plan.DesiredNode) (MachineConfig, error) {
		versions := cluster.ComponentsAt(plan.KubernetesVersion(d.Cluster, node.Pool), node.Pool)
		text, err := d.Renderer.Render(findings.Resolved[node.Name], versions, endpoint)
		if err == nil && !showSecrets {
			text, err = talos.Redact(text)
		}
		return MachineConfig{node.Name, text}, err
	})
	return configs, cmp.Or(errs...)
}
