package converge

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/kubectl-pools/kubectl-pools/pkg/api"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/cluster"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/config"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/plan"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/talos"
)

func (w *Workspace) schematic(pool *api.Pool) talos.Schematic {
	schematic := talos.NewSchematic(w.renderer.PlatformOf(pool).Extensions, w.Cluster().Talos.Extensions, pool.Extensions)
	schematic.KernelArgs = pool.KernelArgs
	return schematic
}

func (w *Workspace) image(pool *api.Pool) cluster.Image {
	c := w.Cluster()
	return cluster.Image{Factory: c.Talos.ImageFactory, Version: plan.TalosVersion(c, pool), Schematic: w.schematic(pool).ID()}
}

func (w *Workspace) spec(node plan.DesiredNode, image cluster.Image, contract string) cluster.Spec {
	spec := cluster.Spec{
		Name: node.Name, Pool: node.Pool, Image: image, Listed: node.Listed, Existing: node.Kept(),
		Mark: cluster.Mark{Owner: w.owner(), Pool: node.Pool.Name, Number: node.Number, Contract: talos.Contract(contract, image.Version)},
	}
	spec.Mark.Address = node.Address
	if spec.Existing != nil {
		// The planner refuses to renumber it.
		spec.Mark.Address = spec.Existing.Mark.Address
	}
	if node.Listed == nil && node.Name != spec.Mark.Name() {
		spec.Mark.NameLimit = len(node.Name)
	}
	if spec.Existing != nil && spec.Existing.Mark.Contract != "" {
		spec.Mark.Contract = spec.Existing.Mark.Contract
	}
	return spec
}

// Check makes and validates the machine config of every pool, also of an empty one, and returns the warnings.
// It needs no key and no network.
func (w *Workspace) Check() ([]string, error) {
	c := w.Cluster()
	warnings := slices.Clone(w.File.Warnings)
	faults := slices.Clone(w.File.Refusals)
	note := func(list *[]string, text string) {
		if !slices.Contains(*list, text) {
			*list = append(*list, text)
		}
	}
	for _, pool := range c.Pools() {
		if pool.External {
			continue
		}
		image, kubernetes := w.image(pool), plan.KubernetesVersion(c, pool)
		if !talos.IsKnown(image.Version) {
			note(&warnings, fmt.Sprintf("Talos %s is newer than this release knows; it gets the config of %s, and no compatibility check", image.Version, talos.NewestKnown))
		}
		if err := talos.Supports(image.Version, kubernetes); err != nil {
			position := w.File.Position("kubernetes", "version")
			if pool.KubernetesVersion != "" || pool.TalosVersion != "" {
				position = w.File.Position(config.PoolPath(pool.Name)...)
			}
			note(&faults, fmt.Sprintf("%s: %v; choose versions from Talos's support matrix", position, err))
		}
		configWarnings, errs := onAllCores(samplesOf(pool), func(node plan.DesiredNode) ([]string, error) {
			sample := w.spec(node, image, w.Snapshot.Contract)
			return w.redacted.Warnings(cluster.Resolved{Spec: sample}, cluster.ComponentsAt(kubernetes, pool), w.endpoint(nil))
		})
		for i, err := range errs {
			if err != nil {
				for line := range strings.SplitSeq(err.Error(), "\n") {
					note(&faults, line)
				}
			}
			for _, warning := range configWarnings[i] {
				note(&warnings, "machine config: "+warning)
			}
		}
	}
	if len(faults) > 0 {
		return warnings, errors.New(strings.Join(faults, "\n"))
	}
	return warnings, nil
}

// samplesOf returns a node for each config that a pool can have.
func samplesOf(pool *api.Pool) (nodes []plan.DesiredNode) {
	for i := range pool.Machines {
		nodes = append(nodes, plan.DesiredNode{Name: pool.Machines[i].NodeName(), Pool: pool, Listed: &pool.Machines[i]})
	}
	if !pool.IsListed() && !pool.External {
		nodes = append(nodes, plan.DesiredNode{Pool: pool, Number: 1})
	}
	return nodes
}
