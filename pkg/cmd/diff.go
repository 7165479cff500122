package cmd

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/kubectl-pools/kubectl-pools/pkg/internal/plan"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/render"
)

// The exit codes of kubectl diff.
const (
	exitDiffers    = 1
	exitDiffFailed = 2
)

func diffCommand(a *app) *cobra.Command {
	var f planFlags
	cmd := &cobra.Command{
		Use:   "diff",
		Short: "Show how the machines and their configs differ from cluster.yaml",
		Long: `Show how the machines and their configs differ from cluster.yaml, as a unified
diff with secrets masked. It exits 0 with no difference, 1 with some, and 2 if
it fails or apply would refuse.`,
		Example: "  kubectl pools diff",
		Args:    takes(0, 0),
		RunE: func(cmd *cobra.Command, _ []string) error {
			differs, err := showDiff(cmd.Context(), a, f.command())
			switch {
			case err != nil:
				return exitError{exitDiffFailed, err}
			case differs:
				return exitError{code: exitDiffers}
			}
			return nil
		},
	}
	addPlanFlags(cmd, &f)
	return cmd
}

func showDiff(ctx context.Context, a *app, command plan.Command) (differs bool, err error) {
	p, err := a.preview(ctx, command)
	if err != nil {
		return false, err
	}
	diffs, err := render.Diff(ctx, p.Directory, p.Plan)
	if err != nil {
		return false, err
	}
	for _, diff := range diffs {
		a.console.Result(diff)
	}
	for _, warning := range a.console.Fold(p.Warnings) {
		a.console.Warn(warning)
	}
	return len(diffs) > 0, p.Refused()
}
