package load

import (
	"cmp"

	"github.com/kubectl-pools/kubectl-pools/pkg/api"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/cluster"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/plan"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/talos"
)

// Schematic returns what is built into a pool's image. If the pool gives an id, it is what that must hold.
func (d Directory) Schematic(pool *api.Pool) talos.Schematic {
	schematic := talos.NewSchematic(d.Renderer.PlatformOf(pool).Extensions, d.Cluster.Talos.Extensions, pool.Extensions)
	schematic.KernelArgs, schematic.Overlay = pool.KernelArgs, pool.Overlay
	return schematic
}

// Image returns the Talos that a pool should run.
func (d Directory) Image(pool *api.Pool) cluster.Image {
	c := d.Cluster
	return cluster.Image{Factory: c.Talos.ImageFactory, Version: plan.TalosVersion(c, pool), Schematic: cmp.Or(pool.Schematic, d.Schematic(pool).ID())}
}

// Spec returns the machine that a node should have.
func (d Directory) Spec(node plan.DesiredNode, image cluster.Image, contract string) cluster.Spec {
	spec := cluster.Spec{
		Name: node.Name, Pool: node.Pool, Image: image, Listed: node.Listed, Existing: node.Kept(), Temporary: node.Surge,
		Mark: cluster.Mark{Owner: d.Owner(), Pool: node.Pool.Name, Number: node.Number, Contract: talos.Contract(contract, image.Version)},
	}
	spec.Mark.Address = node.Address
	if spec.Existing != nil {
		// The planner refuses to renumber it.
		spec.Mark.Address = spec.Existing.Mark.Address
	}
	if node.Listed == nil && node.Name != cluster.NodeName(d.Cluster.Name, cluster.MarkedAs(d.Cluster.Name, node.Pool), node.Number) {
		spec.Mark.NameLimit = len(node.Name)
	}
	if spec.Existing != nil && spec.Existing.Mark.Contract != "" {
		spec.Mark.Contract = spec.Existing.Mark.Contract
	}
	return spec
}

// Contract returns the config contract that the cluster began with, or "" for a new cluster.
func (d Directory) Contract(machines []cluster.Machine) string {
	contract := api.Version(d.Snapshot.Contract)
	for _, m := range cluster.ControlPlanes(machines) {
		contract = cluster.Oldest(contract, api.Version(m.Mark.Contract))
	}
	return string(contract)
}
