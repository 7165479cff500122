package cmd

import (
	"context"
	"fmt"
	"slices"

	"github.com/spf13/cobra"

	"github.com/kubectl-pools/kubectl-pools/pkg/internal/config"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/edit"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/plan"
)

func scaleCommand(a *app) *cobra.Command {
	var f runFlags
	var noApply bool
	cmd := &cobra.Command{
		Use:   "scale POOL=N...",
		Short: "Set the number of nodes in pools",
		Long: `Set the number of nodes in pools, in cluster.yaml and in the cluster.

Growing takes the lowest free numbers. Shrinking drains and deletes the highest.
Other changes that are pending are listed, and left for apply.`,
		Example: `  kubectl pools scale gpu=4
  kubectl pools scale gpu=-1 worker=+2
  kubectl pools scale gpu=4 --no-apply`,
		Args: takes(1, many),
		RunE: func(cmd *cobra.Command, args []string) error {
			resizes, err := parseResizes(args)
			if err != nil {
				return err
			}
			request := plan.Scale{Resizes: resizes}
			if noApply {
				return editCounts(cmd.Context(), a, request)
			}
			return a.run(cmd.Context(), &f, request, append([]string{"scale"}, args...)...)
		},
	}
	a.addRunFlags(cmd, &f)
	cmd.Flags().BoolVar(&noApply, "no-apply", false, "Only edit cluster.yaml, for a pull request")
	excludes(cmd, "no-apply", "dry-run")
	return cmd
}

func editCounts(ctx context.Context, a *app, request plan.Scale) error {
	d, err := a.open(ctx)
	if err != nil {
		return err
	}
	change, err := edit.Scale(d, request)
	if err == nil {
		a.console.Result(fmt.Sprintf("Edited %s (%s); nothing is applied or committed", config.FileName, change))
	}
	return err
}

func parseResizes(args []string) ([]plan.Resize, error) {
	var resizes []plan.Resize
	for _, arg := range args {
		pool, count, relative, err := config.ParseScale(arg)
		if err != nil {
			return nil, usageError("%w", err)
		}
		if slices.ContainsFunc(resizes, func(r plan.Resize) bool { return r.Pool == pool }) {
			return nil, usageError("pool %s is named twice\nhint: give each pool one count", pool)
		}
		resizes = append(resizes, plan.Resize{Pool: pool, Count: count, Relative: relative})
	}
	return resizes, nil
}
