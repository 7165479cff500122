package cmd

import (
	"github.com/spf13/cobra"

	"github.com/kubectl-pools/kubectl-pools/pkg/internal/plan"
)

func evacuateCommand(a *app) *cobra.Command {
	var f runFlags
	var request plan.Evacuate
	cmd := &cobra.Command{
		Use:   "evacuate HOST",
		Short: "Get the cluster's VMs off a Proxmox host, with their disks",
		Long: `Get the cluster's VMs off a Proxmox host, with their disks.
They migrate live where they can, and are drained and moved where not. One that
is tied to the host, as by a GPU, is drained and shut down. The host is written
to proxmox.maintenance, and nothing is placed, started or healed on it.`,
		Example: `  kubectl pools evacuate pve2
  kubectl pools evacuate pve2 --undo`,
		Args: takesNames(1, 1),
		RunE: func(cmd *cobra.Command, args []string) error {
			request.Host = args[0]
			words := []string{"evacuate", request.Host}
			if request.Undo {
				words = append(words, "--undo")
			}
			return a.run(cmd.Context(), &f, request, words...)
		},
	}
	a.addRunFlags(cmd, &f)
	cmd.Flags().BoolVar(&request.Undo, "undo", false, "End the maintenance: start what was shut down, and bring back what was moved")
	return cmd
}
