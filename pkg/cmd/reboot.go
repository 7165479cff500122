package cmd

import (
	"github.com/spf13/cobra"

	"github.com/kubectl-pools/kubectl-pools/pkg/internal/plan"
)

func rebootCommand(a *app) *cobra.Command {
	var f runFlags
	var request plan.Reboot
	cmd := &cobra.Command{
		Use:   "reboot POOL|NODE...",
		Short: "Drain and reboot nodes, within the pool's rolling_update",
		Long: `Drain and reboot nodes, within the pool's rolling_update.
It changes nothing else; for the changes that wait, use apply --reboot.
With --hard the provider resets a machine that hangs. Its disks stay.`,
		Example: `  kubectl pools reboot gpu
  kubectl pools reboot prod-worker-02 --hard`,
		Args: takesNames(1, many),
		RunE: func(cmd *cobra.Command, args []string) error {
			request.Names = plainNames(args)
			words := append([]string{"reboot"}, request.Names...)
			if request.Hard {
				words = append(words, "--hard")
			}
			return a.run(cmd.Context(), &f, request, words...)
		},
	}
	a.addRunFlags(cmd, &f)
	cmd.Flags().BoolVar(&request.Hard, "hard", false, "Cut the power at the provider; a node that still works is drained first")
	return cmd
}
