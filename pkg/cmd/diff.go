package cmd

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/kubectl-pools/kubectl-pools/pkg/internal/converge"
)

// The exit codes of kubectl diff.
const (
	exitDiffers    = 1
	exitDiffFailed = 2
)

func (a *app) diffCommand() *cobra.Command {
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
			differs, err := a.diff(cmd.Context(), f.command())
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

func (a *app) diff(ctx context.Context, command converge.Command) (differs bool, err error) {
	w, err := a.open(ctx)
	if err != nil {
		return false, err
	}
	draft, err := w.Plan(ctx, command)
	if err != nil {
		return false, err
	}
	diffs, err := w.Diff(draft)
	if err != nil {
		return false, err
	}
	for _, diff := range diffs {
		a.console.Result(diff)
	}
	for _, warning := range a.console.Fold(draft.Warnings) {
		a.console.Warn(warning)
	}
	return len(diffs) > 0, draft.Refused()
}
