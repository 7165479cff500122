package cmd

import (
	"github.com/spf13/cobra"

	"github.com/kubectl-pools/kubectl-pools/pkg/internal/plan"
)

func renameCommand(a *app) *cobra.Command {
	var f runFlags
	cmd := &cobra.Command{
		Use:   "rename OLD NEW",
		Short: "Rename a worker pool, and keep its machines",
		Long: `Rename a worker pool, and keep its machines.
It writes node_prefix, so the Nodes keep their names. Their pool label changes.`,
		Example: "  kubectl pools rename worker general",
		Args:    takesNames(2, 2),
		RunE: func(cmd *cobra.Command, args []string) error {
			from := plainNames(args[:1])[0]
			return a.run(cmd.Context(), &f, plan.Rename{From: from, To: args[1]}, "rename", from, args[1])
		},
	}
	a.addRunFlags(cmd, &f)
	return cmd
}
