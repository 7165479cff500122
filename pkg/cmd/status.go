package cmd

import (
	"time"

	"github.com/spf13/cobra"

	"github.com/kubectl-pools/kubectl-pools/pkg/internal/ui"
)

func statusCommand(a *app) *cobra.Command {
	var output ui.Output
	cmd := &cobra.Command{
		Use:   "status",
		Short: "Show the cluster's health, and exit 1 unless it is ready",
		Long: `Show the cluster's health, and exit 1 unless it is ready.

Ready means that Kubernetes answers, etcd is whole, no machine is missing and
all are healthy. If the provider or Kubernetes does not answer, it is left out.`,
		Example: `  kubectl pools status
  kubectl pools status -o jsonpath='{.machinesHealthy}'`,
		Args: takes(0, 0),
		RunE: func(cmd *cobra.Command, _ []string) error {
			if err := output.Check(); err != nil {
				return usageError("%w", err)
			}
			_, report, err := a.inspect(cmd.Context())
			if err != nil {
				return err
			}
			status, err := report.Status(a.kubeconfig())
			if err != nil {
				return err
			}
			if err := a.console.ShowStatus(output, status, time.Now()); err != nil || status.Ready {
				return err
			}
			return exitError{code: exitFailed}
		},
	}
	output.AddFlags(cmd)
	cmd.Flags().Lookup("output").Usage = "Output format: json, yaml, jsonpath=... or go-template=..."
	cmd.Flags().Lookup("no-headers").Hidden = true
	return cmd
}
