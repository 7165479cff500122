package cmd

import (
	"fmt"
	"strings"

	"github.com/spf13/cobra"
	"k8s.io/cli-runtime/pkg/printers"

	"github.com/kubectl-pools/kubectl-pools/pkg/api"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/config"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/store"
)

func historyCommand(a *app) *cobra.Command {
	var limit uint
	var output string
	cmd := &cobra.Command{
		Use:   "history [POOL|NODE]",
		Short: "Show who changed what, when, and with which result",
		Long:  "Show who changed what, when, and with which result, from git. It needs no key.",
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
			return printHistory(a, name, entries)
		},
	}
	cmd.Flags().UintVarP(&limit, "limit", "n", 0, "Show only the newest N entries")
	cmd.Flags().VarP(choice{&output, []string{"json"}}, "output", "o", "Output format")
	return cmd
}

func printHistory(a *app, name string, entries []api.HistoryEntry) error {
	if len(entries) == 0 {
		a.console.Note("No history found.")
		return nil
	}
	table := printers.GetNewTabWriter(a.console.Out)
	fmt.Fprintln(table, "COMMIT\tWHEN\tWHO\tRESULT\tWHAT")
	for _, e := range entries {
		what := strings.TrimSuffix(strings.TrimPrefix(e.Subject, name+": "), " ["+string(e.Result)+"]")
		if why, _, _ := strings.Cut(e.Message, "\n"); why != "" {
			what += ": " + why
		}
		if e.Result == "" {
			e.Result = "-"
		}
		fmt.Fprintf(table, "%.7s\t%s\t%s\t%s\t%s\n", e.Commit, e.Time.Local().Format("2006-01-02 15:04"), e.Author, e.Result, what)
	}
	return table.Flush()
}
