package cmd

import (
	"errors"
	"time"

	"github.com/spf13/cobra"

	"github.com/kubectl-pools/kubectl-pools/pkg/internal/etcd"
)

func listBackupsCommand(a *app) *cobra.Command {
	var output string
	cmd := &cobra.Command{
		Use:   "list",
		Short: "List the backups, with time, size and place",
		Long: `List the cluster's backups, newest first: those in this clone, and those at
etcd_backup.destination. If one place cannot be read, it lists the other and
exits 1.`,
		Example: `  kubectl pools etcd list
  kubectl pools etcd list -o json`,
		Args: takes(0, 0),
		RunE: func(cmd *cobra.Command, _ []string) error {
			d, err := a.decrypted(cmd.Context())
			if err != nil {
				return err
			}
			backups, unread := etcd.List(cmd.Context(), d)
			switch {
			case output == "json":
				err = printJSON(a.console.Out, backups)
			case len(backups) > 0:
				err = a.console.ShowBackups(backups, time.Now())
			case unread == nil:
				a.console.Note("No backups found; kubectl pools etcd backup takes one.")
			}
			return errors.Join(unread, err)
		},
	}
	cmd.Flags().VarP(choice{&output, []string{"json"}}, "output", "o", "Output format")
	return cmd
}
