package cmd

import (
	"cmp"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/kubectl-pools/kubectl-pools/pkg/api"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/cluster"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/plan"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/store"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/ui"
)

const describedRuns = 5

func describeCommand(a *app) *cobra.Command {
	var output ui.Output
	cmd := &cobra.Command{
		Use:   "describe [pool|node] NAME",
		Short: "Show a pool or a node in detail",
		Long: `Show a pool or a node: its settings, its state and why, what apply would do to
it, and the last runs that concerned it. Of a node it also shows what Talos says
(stage, failing services, disks and versions), and the Node's recent events.`,
		Example: `  kubectl pools describe gpu
  kubectl pools describe node/prod-gpu-01`,
		Args: takesNames(1, 2),
		RunE: func(cmd *cobra.Command, args []string) error {
			kind, name, err := parseDescribed(args)
			if err != nil {
				return err
			}
			if err := output.Check(); err != nil {
				return usageError("%w", err)
			}
			d, report, err := a.inspect(cmd.Context())
			if err != nil {
				return err
			}
			formatted := output.IsSet()
			var history []api.HistoryEntry
			if d.Repo != nil && !formatted {
				if history, err = store.History(cmd.Context(), d.Repo, d.Cluster.Name, name, describedRuns); err != nil {
					return err
				}
			}
			var known []string
			for _, pool := range report.Pools {
				if kind == "node" {
					break
				}
				known = append(known, pool.Metadata.Name)
				if pool.Metadata.Name == name {
					if formatted {
						return a.console.ShowPools(output, []api.PoolStatus{pool}, true)
					}
					settings := report.Settings(name)
					nodes := slices.DeleteFunc(report.Nodes, func(n api.NodeStatus) bool { return n.Pool != name })
					return a.console.DescribePool(pool, settings, cluster.WantedMetadata(d.Cluster, settings, ""), nodes, report.Pending(name), history)
				}
			}
			for _, node := range report.Nodes {
				if kind == "pool" {
					break
				}
				known = append(known, node.Metadata.Name)
				if node.Metadata.Name == name {
					node.Details = report.Details(cmd.Context(), name)
					if formatted {
						return a.console.ShowNodes(output, []api.NodeStatus{node}, true)
					}
					return a.console.DescribeNode(node, report.Metadata(name), history)
				}
			}
			return plan.Unknown(cmp.Or(kind, "pool or node"), name, known)
		},
	}
	output.AddFlags(cmd)
	return cmd
}

// parseDescribed takes NAME, KIND NAME and KIND/NAME, the last also as get -o name prints it.
func parseDescribed(args []string) (kind, name string, err error) {
	given, name, found := strings.Cut(strings.Join(args, "/"), "/")
	if !found {
		return "", given, nil
	}
	kind = strings.TrimSuffix(strings.TrimSuffix(given, ".kubectl-pools"), "s")
	if kind != "pool" && kind != "node" {
		return "", "", usageError("%q is no kind of thing to describe\nhint: describe NAME, pool NAME or node NAME", given)
	}
	return kind, name, nil
}
