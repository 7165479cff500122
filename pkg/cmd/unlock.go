package cmd

import (
	"context"
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/kubectl-pools/kubectl-pools/pkg/internal/hint"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/ui"
)

func unlockCommand(a *app) *cobra.Command {
	var yes bool
	cmd := &cobra.Command{
		Use:   "unlock",
		Short: "Remove the lock that a dead run left on the git remote",
		Long: `Remove the lock that a dead run left on the git remote, and say whose it was.

A lock also expires, 2 minutes after its last renewal. If its run is still
alive, unlock asks first, and that run stops at once, and records nothing.`,
		Example: "  kubectl pools unlock",
		Args:    takes(0, 0),
		RunE: func(cmd *cobra.Command, _ []string) error {
			env, err := a.env()
			if err != nil {
				return err
			}
			if yes {
				return env.Unlock(cmd.Context(), nil)
			}
			return env.Unlock(cmd.Context(), a.confirmUnlock)
		},
	}
	cmd.Flags().BoolVarP(&yes, "yes", "y", false, "Remove it at once, even if its run is alive")
	return cmd
}

func (a *app) confirmUnlock(ctx context.Context) error {
	err := a.confirm(ctx, "That run is still renewing the lock. Remove it anyway? [y/N]", "y", "yes")
	if errors.Is(err, ui.ErrNoTerminal) {
		return hint.With(fmt.Errorf("that run is still renewing the lock, and %w", ui.ErrNoTerminal), "let it end, or add --yes to stop it at once")
	}
	return err
}
