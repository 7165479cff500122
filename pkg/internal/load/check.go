package load

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"runtime"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"

	"github.com/kubectl-pools/kubectl-pools/pkg/api"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/cluster"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/config"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/panics"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/plan"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/talos"
)

// Check makes and validates the machine config of every pool, also of an empty one, and returns the warnings.
// It needs no key and no network.
func (d Directory) Check(ctx context.Context) ([]string, error) {
	c := d.Cluster
	warnings, faults := d.Leaks(ctx)
	warnings, faults = slices.Concat(d.File.Warnings, warnings), slices.Concat(d.File.Refusals, faults, d.missingSecrets())
	note := func(list *[]string, text string) {
		if !slices.Contains(*list, text) {
			*list = append(*list, text)
		}
	}
	for _, pool := range c.Pools() {
		if pool.External {
			continue
		}
		image, kubernetes := d.Image(pool), plan.KubernetesVersion(c, pool)
		if !talos.IsKnown(image.Version) {
			note(&warnings, fmt.Sprintf("Talos %s is newer than this release knows; it gets the config of %s, and no compatibility check", image.Version, talos.NewestContract))
		}
		if err := talos.Supports(image.Version, kubernetes); err != nil {
			position := d.File.Position("kubernetes", "version")
			if pool.KubernetesVersion != "" || pool.TalosVersion != "" {
				position = d.File.Position(config.PoolPath(pool.Name)...)
			}
			note(&faults, fmt.Sprintf("%s: %v; choose versions from Talos's support matrix", position, err))
		}
		configWarnings, errs := OnAllCores(samplesOf(pool), func(node plan.DesiredNode) ([]string, error) {
			sample := d.Spec(node, d.Image(node.Pool), d.Snapshot.Contract)
			return d.Redacted.Warnings(cluster.Resolved{Spec: sample}, cluster.ComponentsAt(kubernetes, pool), cluster.Endpoint(c, nil))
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
		name := pool.Machines[i].NodeName()
		nodes = append(nodes, plan.DesiredNode{Name: name, Pool: pool.For(name), Listed: &pool.Machines[i]})
	}
	for _, name := range slices.Sorted(maps.Keys(pool.Overrides)) {
		nodes = append(nodes, plan.DesiredNode{Pool: pool.For(name), Number: 1})
	}
	if !pool.IsListed() && !pool.External {
		nodes = append(nodes, plan.DesiredNode{Pool: pool, Number: 1})
	}
	return nodes
}

// OnAllCores makes a result for each node, in their order. A node with a config of its own takes milliseconds.
func OnAllCores[T any](nodes []plan.DesiredNode, work func(plan.DesiredNode) (T, error)) ([]T, []error) {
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
