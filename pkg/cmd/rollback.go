package cmd

import (
	"github.com/spf13/cobra"

	"github.com/kubectl-pools/kubectl-pools/pkg/internal/plan"
)

func rollbackCommand(a *app) *cobra.Command {
	var f runFlags
	var request plan.Rollback
	cmd := &cobra.Command{
		Use:   "rollback REV",
		Short: "Apply an earlier cluster.yaml, as a new commit",
		Long: `Apply the cluster.yaml and patch files of an earlier revision, as a new commit.

Secrets stay as they are. Talos goes back to an older version where it supports
that. What apply refuses, such as an older Kubernetes, is refused here too.`,
		Example: `  kubectl pools history
  kubectl pools rollback 4be1c07`,
		Args: takes(1, 1),
		RunE: func(cmd *cobra.Command, args []string) error {
			request.Revision = args[0]
			return a.run(cmd.Context(), &f, request, "rollback", args[0])
		},
	}
	a.addRunFlags(cmd, &f)
	cmd.Flags().BoolVar(&request.Reboot, "reboot", false, "Drain and reboot the nodes whose changes wait for that")
	return cmd
}
