package cmd

import (
	"github.com/spf13/cobra"

	"github.com/kubectl-pools/kubectl-pools/pkg/internal/plan"
)

func applyCommand(a *app) *cobra.Command {
	var f runFlags
	var request plan.Apply
	var planFile string
	cmd := &cobra.Command{
		Use:     "apply",
		Aliases: []string{"converge", "sync"},
		Short:   "Make the machines match cluster.yaml, and commit what happened",
		Long: `Make the machines match cluster.yaml, and commit what happened.

It succeeds once every node is Ready. A plan that removes, replaces or reboots
nodes asks first. After a failure or a kill, run it again to finish the job.`,
		Example: `  kubectl pools apply
  kubectl pools apply --yes -m "Make room for the batch jobs"`,
		Args: takes(0, 0),
		RunE: func(cmd *cobra.Command, _ []string) error {
			if planFile != "" {
				if err := readSavedPlan(planFile, &request, &f.command.DeleteLocalData); err != nil {
					return err
				}
			}
			return a.run(cmd.Context(), &f, request, applyWords(request)...)
		},
	}
	a.addRunFlags(cmd, &f)
	registerScope(cmd, &request)
	cmd.Flags().StringVar(&planFile, "plan", "", "Refuse unless the steps are those in this file, from plan --out")
	return cmd
}

// registerScope adds the flags that plan shares with apply.
func registerScope(cmd *cobra.Command, request *plan.Apply) {
	cmd.Flags().BoolVar(&request.Reboot, "reboot", false, "Drain and reboot the nodes whose changes wait for that")
	cmd.Flags().StringSliceVar(&request.Pools, "pool", nil, "Change only this pool; may be repeated")
}

func applyWords(request plan.Apply) []string {
	words := []string{"apply"}
	if request.Reboot {
		words = append(words, "--reboot")
	}
	for _, pool := range request.Pools {
		words = append(words, "--pool", pool)
	}
	return words
}
