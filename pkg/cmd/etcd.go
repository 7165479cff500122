package cmd

import (
	"strings"

	"github.com/spf13/cobra"

	"github.com/kubectl-pools/kubectl-pools/pkg/internal/etcd"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/plan"
)

func etcdCommand(a *app) *cobra.Command {
	cmd := &cobra.Command{
		Use:     "etcd",
		Short:   "Back up etcd, or rebuild a lost control plane from a backup",
		Example: "  kubectl pools etcd backup",
		Args:    takes(0, 0),
		RunE:    func(cmd *cobra.Command, _ []string) error { return cmd.Help() },
	}
	cmd.AddCommand(backupCommand(a), listBackupsCommand(a), restoreCommand(a))
	return cmd
}

func backupCommand(a *app) *cobra.Command {
	return &cobra.Command{
		Use:   "backup [FILE|DIR|s3://BUCKET/PREFIX]",
		Short: "Save an encrypted snapshot of etcd",
		Long: `Save a snapshot of etcd, encrypted with age, and print its path.

Whoever can open the cluster's secrets can restore it. The default place is
etcd_backup.destination, or else inside the clone's .git folder, which is never
pushed: copy the file elsewhere.`,
		Example: `  kubectl pools etcd backup
  kubectl pools etcd backup /mnt/backups/`,
		Args: takes(0, 1),
		RunE: func(cmd *cobra.Command, args []string) error {
			place := strings.Join(args, "")
			if place == "-" {
				return usageError("%q is no place for a backup\nhint: name a file or a folder", place)
			}
			d, err := a.decrypted(cmd.Context())
			if err != nil {
				return err
			}
			backup, err := etcd.Backup(cmd.Context(), d, place)
			if err != nil {
				return err
			}
			a.console.Result(backup.File)
			if place == "" && etcd.Destination(d) == "" {
				a.console.Note("The backup is only in this clone, and is never pushed. Copy it elsewhere.")
			}
			return nil
		},
	}
}

func restoreCommand(a *app) *cobra.Command {
	var f runFlags
	var request plan.Restore
	cmd := &cobra.Command{
		Use:   "restore FILE",
		Short: "Rebuild the control planes from a backup, when etcd is lost",
		Long: `Rebuild the control planes from a file of etcd backup: a path or an s3:// URL.
What has changed in Kubernetes since is lost.

It is refused while etcd works. With --force it backs that etcd up, and then
takes the cluster back all the same.

Control planes that are left are replaced. Workers stay; their kubelets restart.
After a failure or a kill, run it again to finish the job.`,
		Example: `  kubectl pools etcd restore prod-20260301T020000Z.db.age --dry-run
  kubectl pools etcd restore prod-20260301T020000Z.db.age
  kubectl pools etcd restore prod-20260301T020000Z.db.age --force`,
		Args: takes(1, 1),
		RunE: func(cmd *cobra.Command, args []string) error {
			request.File = args[0]
			return a.run(cmd.Context(), &f, request, "etcd", "restore", args[0])
		},
	}
	a.addRunFlags(cmd, &f)
	cmd.Flags().BoolVar(&request.Fenced, "fenced", false, "Take your word that control planes on offline hosts are off")
	cmd.Flags().BoolVar(&request.Force, "force", false, "Discard an etcd that works, after backing it up")
	return cmd
}
