package cmd

import (
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/kubectl-pools/kubectl-pools/pkg/internal/config"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/store"
)

func historyCommand(a *app) *cobra.Command {
	var limit uint
	var output string
	cmd := &cobra.Command{
		Use:   "history [POOL|NODE]",
		Short: "Show who changed what, when, and with which result",
		Long:  "Show who changed what, when, and with which result, and why a run failed.\nIt reads git, and needs no key.",
		Example: `  kubectl pools history -n 10
  kubectl pools history gpu -o json`,
		Args: takesNames(0, 1),
		RunE: func(cmd *cobra.Command, args []string) error {
			env, err := a.env()
			if err != nil {
				return err
			}
			name, err := config.Name(env.Dir)
			if err != nil {
				return err
			}
			r, err := env.Open(cmd.Context())
			if err != nil {
				return err
			}
			entries, err := store.History(cmd.Context(), r, name, strings.Join(plainNames(args), ""), int(limit))
			if err != nil {
				return err
			}
			if output == "json" {
				return printJSON(a.console.Out, entries)
			}
			return a.console.ShowHistory(name, entries, time.Local)
		},
	}
	cmd.Flags().UintVarP(&limit, "limit", "n", 0, "Show only the newest N entries")
	cmd.Flags().VarP(choice{&output, []string{"json"}}, "output", "o", "Output format")
	return cmd
}
