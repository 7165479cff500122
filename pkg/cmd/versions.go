package cmd

import (
	"github.com/spf13/cobra"

	"github.com/kubectl-pools/kubectl-pools/pkg/internal/plan"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/talos"
)

func versionsCommand(a *app) *cobra.Command {
	var output string
	cmd := &cobra.Command{
		Use:   "versions",
		Short: "List the Talos and Kubernetes versions that the cluster can go to",
		Long: `List the Talos and Kubernetes versions that the cluster can go to next, and the
path to the newest.

It starts from what the last run recorded, asks only the Image Factory, and
needs no key. Of Kubernetes it names minor versions: choose the patch release.`,
		Example: `  kubectl pools versions
  kubectl pools versions -o json`,
		Args: takes(0, 0),
		RunE: func(cmd *cobra.Command, _ []string) error {
			d, err := a.open(cmd.Context())
			if err != nil {
				return err
			}
			offered, err := d.Ports.Factory(d.Cluster.Talos.ImageFactory).Versions(cmd.Context())
			if err != nil {
				return err
			}
			versions := plan.NewerVersions(new(d.Input(plan.Command{})), offered, talos.IsKnown)
			if output == "json" {
				return printJSON(a.console.Out, versions)
			}
			return a.console.ShowVersions(versions)
		},
	}
	cmd.Flags().VarP(choice{&output, []string{"json"}}, "output", "o", "Output format")
	return cmd
}
