package cmd

import (
	"path"
	"slices"

	"github.com/spf13/cobra"

	"github.com/kubectl-pools/kubectl-pools/pkg/internal/plan"
)

func replaceCommand(a *app) *cobra.Command {
	var f runFlags
	cmd := &cobra.Command{
		Use:   "replace POOL|NODE...",
		Short: "Rebuild nodes on new machines, within the pool's rolling_update",
		Long: `Rebuild nodes on new machines, within the pool's rolling_update.

Temporary nodes stand in meanwhile, and each replacement keeps its name. It also
carries out the changes that apply refuses, such as a smaller disk.`,
		Example: `  kubectl pools replace gpu
  kubectl pools replace prod-controlplane-02`,
		Args: takesNames(1, many),
		RunE: func(cmd *cobra.Command, args []string) error {
			names := plainNames(args)
			return a.run(cmd.Context(), &f, plan.Replace{Names: names}, append([]string{"replace"}, names...)...)
		},
	}
	a.addRunFlags(cmd, &f)
	return cmd
}

// plainNames drops repeats, and the kind from names as -o name prints them.
func plainNames(args []string) []string {
	var names []string
	for _, arg := range args {
		if name := path.Base(arg); !slices.Contains(names, name) {
			names = append(names, name)
		}
	}
	return names
}
