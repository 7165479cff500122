package cmd

import (
	"github.com/spf13/cobra"

	"github.com/kubectl-pools/kubectl-pools/pkg/internal/plan"
)

func destroyCommand(a *app) *cobra.Command {
	var f runFlags
	cmd := &cobra.Command{
		Use:   "destroy",
		Short: "Delete every machine of the cluster, with all its data",
		Long: `Delete every machine of the cluster, with all its data and without a drain.

It asks for the cluster's name. cluster.yaml, the secrets and the history stay,
so apply makes a new, empty cluster with the same identity.

With an external control plane it drains and deletes only its pools' workers.`,
		Example: "  kubectl pools destroy",
		Args:    takes(0, 0),
		RunE: func(cmd *cobra.Command, _ []string) error {
			return a.run(cmd.Context(), &f, plan.Destroy{}, "destroy")
		},
	}
	a.addRunFlags(cmd, &f)
	cmd.Flags().Lookup("ready-timeout").Hidden = true
	return cmd
}
