package cmd

import (
	"context"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/kubectl-pools/kubectl-pools/pkg/api"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/load"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/plan"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/status"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/ui"
)

func getCommand(a *app) *cobra.Command {
	var output ui.Output
	var all *bool
	cmd := &cobra.Command{
		Use:   "get [pools|nodes] [NAME...]",
		Short: "List the pools or the nodes",
		Long:  "List the pools, or the nodes. A pool's name after nodes stands for its nodes.",
		Example: `  kubectl pools get
  kubectl pools get nodes gpu -o wide
  kubectl pools get nodes --all
  kubectl pools get nodes -o jsonpath='{.items[*].address}'`,
		RunE: func(cmd *cobra.Command, args []string) error {
			kind, names := "pools", args
			if len(args) > 0 {
				kind, names = strings.TrimSuffix(args[0], "s")+"s", args[1:]
			}
			if kind != "pools" && kind != "nodes" {
				return usageError("there is no list of %q\nhint: get pools, or get nodes", args[0])
			}
			if err := output.Check(); err != nil {
				return usageError("%w", err)
			}
			if *all {
				return a.getOfAll(cmd.Context(), output, kind, names)
			}
			_, report, err := a.inspect(cmd.Context())
			if err != nil {
				return err
			}
			pools, nodes, err := selectNamed(report, kind, names)
			if err != nil {
				return err
			}
			if kind == "pools" {
				return a.console.ShowPools(output, pools, len(names) == 1)
			}
			return a.console.ShowNodes(output, nodes, len(names) == 1 && len(pools) == 0)
		},
	}
	output.AddFlags(cmd)
	all = addAll(cmd)
	return cmd
}

func (a *app) inspect(ctx context.Context) (load.Directory, *status.Report, error) {
	d, err := a.open(ctx)
	if err != nil {
		return d, nil, err
	}
	report, err := status.Inspect(ctx, d)
	return d, report, err
}

// selectNamed returns the named pools and nodes, with the nodes of those pools; or all, if there are no names.
func selectNamed(report *status.Report, kind string, names []string) ([]api.PoolStatus, []api.NodeStatus, error) {
	if len(names) == 0 {
		return report.Pools, report.Nodes, nil
	}
	var known []string
	var pools []api.PoolStatus
	var nodes []api.NodeStatus
	for _, pool := range report.Pools {
		known = append(known, pool.Metadata.Name)
		if slices.Contains(names, pool.Metadata.Name) {
			pools = append(pools, pool)
		}
	}
	for _, node := range report.Nodes {
		if kind != "pools" {
			known = append(known, node.Metadata.Name)
		}
		if slices.Contains(names, node.Metadata.Name) || slices.Contains(names, node.Pool) {
			nodes = append(nodes, node)
		}
	}
	for _, name := range names {
		if !slices.Contains(known, name) {
			return nil, nil, plan.Unknown(strings.TrimSuffix(kind, "s"), name, known)
		}
	}
	return pools, nodes, nil
}
