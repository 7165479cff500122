package cmd

import (
	"context"
	"time"

	"github.com/spf13/cobra"

	"github.com/kubectl-pools/kubectl-pools/pkg/api"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/ui"
)

func statusCommand(a *app) *cobra.Command {
	var output ui.Output
	var all *bool
	cmd := &cobra.Command{
		Use:   "status",
		Short: "Show the cluster's health, and exit 1 unless it is ready",
		Long: `Show the cluster's health, and exit 1 unless it is ready.

Ready means that Kubernetes answers, etcd is whole, no machine is missing and
all are healthy. If the provider or Kubernetes does not answer, it is left out.

With --all it shows a row for each cluster, and exits 1 unless all are ready.`,
		Example: `  kubectl pools status
  kubectl pools status --all
  kubectl pools status -o jsonpath='{.machinesHealthy}'`,
		Args: takes(0, 0),
		RunE: func(cmd *cobra.Command, _ []string) error {
			if err := output.Check(); err != nil {
				return usageError("%w", err)
			}
			if *all {
				return a.statusOfAll(cmd.Context(), output)
			}
			status, err := a.status(cmd.Context())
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
	all = addAll(cmd)
	cmd.Flags().Lookup("output").Usage = "Output format: json, yaml, jsonpath=... or go-template=..."
	cmd.Flags().Lookup("no-headers").Hidden = true
	return cmd
}

func (a *app) status(ctx context.Context) (api.ClusterStatus, error) {
	_, report, err := a.inspect(ctx)
	if err != nil {
		return api.ClusterStatus{}, err
	}
	return report.Status(ctx, a.kubeconfig())
}
