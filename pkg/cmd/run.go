package cmd

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/kubectl-pools/kubectl-pools/pkg/internal/engine"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/hint"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/plan"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/ui"
)

// runFlags are shared by every command that changes machines.
type runFlags struct {
	command      plan.Command
	yes          bool
	dryRun       string
	readyTimeout time.Duration
}

func (a *app) addRunFlags(cmd *cobra.Command, f *runFlags) {
	a.addCommitFlags(cmd)
	flags := cmd.Flags()
	flags.BoolVarP(&f.yes, "yes", "y", false, "Do not ask before erasing, removing, replacing or rebooting nodes")
	f.dryRun = "none"
	flags.VarPF(choice{&f.dryRun, []string{"none", "client", "server"}}, "dry-run", "", "Show the plan and change nothing").NoOptDefVal = "client"
	flags.StringVarP(&f.command.Message, "message", "m", "", "Why, for the commits")
	flags.BoolVar(&f.command.DeleteLocalData, "delete-local-data", false, "Give up the data disks, user disks and local volumes that the plan names")
	flags.DurationVar(&f.readyTimeout, "ready-timeout", 10*time.Minute, "How long a node may take to boot and become Ready")
}

// run carries the request out. Words are the command as history shows it, and as a repeated one is recognised.
func (a *app) run(ctx context.Context, f *runFlags, request plan.Request, words ...string) error {
	f.command.Request, f.command.Words = request, words
	if f.dryRun != "none" {
		return a.plan(ctx, f.command, planOutput{})
	}
	env, err := a.env()
	if err != nil {
		return err
	}
	return engine.Run(ctx, env, f.command, engine.Options{ReadyTimeout: f.readyTimeout, Confirm: func(ctx context.Context, cluster string) error {
		if f.yes {
			return nil
		}
		a.console.Recap()
		if _, destroys := request.(plan.Destroy); destroys {
			return a.confirm(ctx, "This cannot be undone. Type the cluster's name to go ahead:", cluster)
		}
		return a.confirm(ctx, "Go ahead? [y/N]", "y", "yes")
	}})
}

func (a *app) confirm(ctx context.Context, question string, accepted ...string) error {
	answer, err := a.console.Ask(ctx, question)
	if errors.Is(err, ui.ErrNoTerminal) {
		return hint.With(fmt.Errorf("this plan needs your consent, and %w", err), "nothing was changed; add --yes to go ahead")
	} else if err != nil {
		return fmt.Errorf("%w, and nothing was changed", err)
	}
	for _, word := range accepted {
		if strings.EqualFold(answer, word) {
			return nil
		}
	}
	return errors.New("declined, and nothing was changed")
}
