package converge

import (
	"cmp"
	"errors"
	"runtime"
	"slices"

	"golang.org/x/sync/errgroup"

	"github.com/kubectl-pools/kubectl-pools/pkg/internal/cluster"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/panics"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/plan"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/talos"
)

// A MachineConfig is one node's.
type MachineConfig struct {
	Node string
	Text []byte
}

// Render returns the config that each named node, or every node, has once the cluster has converged.
// With showSecrets the workspace must be unsealed.
func (w *Workspace) Render(names []string, showSecrets bool) ([]MachineConfig, error) {
	if _, err := w.Check(); err != nil {
		return nil, err
	}
	if w.isExternal() && w.external.Cluster == nil {
		return nil, errors.New("the control plane is external, and " + unrecorded + "\nhint: run kubectl pools apply first, which records them even if every pool is empty")
	}
	d := w.newDraft(w.SnapshotView(), jobOf(Apply{}))
	var all []string
	var nodes []plan.DesiredNode
	for _, node := range d.membership.Members() {
		all = append(all, node.Name)
		if len(names) == 0 || slices.Contains(names, node.Name) {
			nodes = append(nodes, node)
		}
	}
	for _, name := range names {
		if !slices.Contains(all, name) {
			return nil, Unknown("node", name, all)
		}
	}
	configs, errs := onAllCores(nodes, func(node plan.DesiredNode) (MachineConfig, error) {
		versions := cluster.ComponentsAt(plan.KubernetesVersion(w.Cluster(), node.Pool), node.Pool)
		text, err := w.renderer.Render(d.findings.Resolved[node.Name], versions, d.endpoint)
		if err == nil && !showSecrets {
			text, err = talos.Redact(text)
		}
		return MachineConfig{node.Name, text}, err
	})
	return configs, cmp.Or(errs...)
}

// onAllCores makes a result for each node, in their order. A node with a config of its own takes milliseconds.
func onAllCores[T any](nodes []plan.DesiredNode, work func(plan.DesiredNode) (T, error)) ([]T, []error) {
	results, errs := make([]T, len(nodes)), make([]error, len(nodes))
	var group errgroup.Group
	group.SetLimit(runtime.GOMAXPROCS(0))
	for i, node := range nodes {
		group.Go(func() error {
			errs[i] = panics.Catch(func() (err error) {
				results[i], err = work(node)
				return err
			})
			return nil
		})
	}
	_ = group.Wait()
	return results, errs
}
