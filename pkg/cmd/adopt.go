package cmd

import (
	"slices"

	"github.com/spf13/cobra"

	"github.com/kubectl-pools/kubectl-pools/pkg/internal/plan"
)

func adoptCommand(a *app) *cobra.Command {
	f := &runFlags{}
	cmd := &cobra.Command{
		Use:   "adopt NODE...",
		Short: "Take over machines that are nodes of the cluster already",
		Long: `Take over machines that are nodes of the cluster already.

It shows how each machine's config would change, with secrets masked, and asks.
It then marks the machines, and makes the changes that need no reboot.
From then on, apply may drain and delete them like any other.`,
		Example: `  kubectl pools adopt prod-controlplane-01 prod-worker-01 --dry-run`,
		Args:    takesNames(1, many),
		RunE: func(cmd *cobra.Command, args []string) error {
			nodes := slices.Compact(slices.Sorted(slices.Values(args)))
			return a.run(cmd.Context(), f, plan.Adopt{Nodes: nodes}, append([]string{"adopt"}, nodes...)...)
		},
	}
	a.addRunFlags(cmd, f)
	return cmd
}
