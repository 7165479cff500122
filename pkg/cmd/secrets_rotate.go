package cmd

import (
	"strings"

	"github.com/spf13/cobra"

	"github.com/kubectl-pools/kubectl-pools/pkg/internal/plan"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/secrets"
)

func rotateIdentityCommand(a *app) *cobra.Command {
	var f runFlags
	cmd := &cobra.Command{
		Use:   "rotate-identity",
		Short: "Replace the cluster's CAs and tokens while it runs",
		Long: `Replace the cluster's CAs and tokens while it runs.
It backs up etcd, and goes in phases that accept both old and new keys. Every
node is drained and rebooted once, and control planes twice. After a failure or
a kill, run it again, or apply, to finish the job.`,
		Example: `  kubectl pools secrets rotate-identity --dry-run
  kubectl pools secrets rotate-identity`,
		Args: takes(0, 0),
		RunE: func(cmd *cobra.Command, _ []string) error {
			return a.run(cmd.Context(), &f, plan.Rotate{}, "secrets", "rotate-identity")
		},
	}
	addRotationFlags(a, cmd, &f)
	return cmd
}

func addRotationFlags(a *app, cmd *cobra.Command, f *runFlags) {
	a.addRunFlags(cmd, f)
	// A rotation deletes nothing.
	cmd.Flags().Lookup("delete-local-data").Hidden = true
}

func offboardCommand(a *app) *cobra.Command {
	var f runFlags
	cmd := &cobra.Command{
		Use:   "offboard RECIPIENT",
		Short: "Remove a recipient, and replace the keys they have seen",
		Long: `Take a recipient off the secrets, give those new data keys, and rotate the
identity. It ends with the credentials that only their issuers can replace. The
recipient may have been removed before.`,
		Example: `  kubectl pools secrets offboard "$(cat id_ed25519.pub)"`,
		// An SSH key without quotes is several words.
		Args: takes(1, many),
		RunE: func(cmd *cobra.Command, args []string) error {
			leaver, err := secrets.ParseLeaver(strings.Join(args, " "))
			if err != nil {
				return usageError("%w", err)
			}
			return a.run(cmd.Context(), &f, plan.Rotate{Leaving: string(leaver)}, "secrets", "offboard", string(leaver))
		},
	}
	addRotationFlags(a, cmd, &f)
	return cmd
}
