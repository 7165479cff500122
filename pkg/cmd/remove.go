package cmd

import (
	"github.com/spf13/cobra"

	"github.com/kubectl-pools/kubectl-pools/pkg/internal/plan"
)

func removeCommand(a *app) *cobra.Command {
	var f runFlags
	var request plan.Remove
	cmd := &cobra.Command{
		Use:   "remove NODE...",
		Short: "Drain and delete the named nodes, and lower their pools' counts",
		Example: `  kubectl pools remove prod-gpu-02
  kubectl pools remove --fenced prod-worker-01`,
		Args: takesNames(1, many),
		RunE: func(cmd *cobra.Command, args []string) error {
			request.Nodes = plainNames(args)
			words := append([]string{"remove"}, request.Nodes...)
			if request.Fenced {
				words = append(words, "--fenced")
			}
			return a.run(cmd.Context(), &f, request, words...)
		},
	}
	a.addRunFlags(cmd, &f)
	cmd.Flags().BoolVar(&request.Fenced, "fenced", false, "Take your word that a machine on an offline host is off; it is deleted when the host returns")
	return cmd
}
