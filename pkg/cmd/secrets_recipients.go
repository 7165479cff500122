package cmd

import (
	"strings"

	"github.com/spf13/cobra"

	"github.com/kubectl-pools/kubectl-pools/pkg/internal/secrets"
)

func addRecipientCommand(a *app) *cobra.Command {
	return a.withRecipient(&cobra.Command{
		Use:   "add-recipient RECIPIENT",
		Short: "Let an age or SSH public key open the secrets",
		Long:  "Let an age or SSH public key open the secrets, and commit that.",
		Example: `  kubectl pools secrets add-recipient "$(age-keygen -y ci.key)"
  kubectl pools secrets add-recipient "$(cat id_ed25519.pub)"`,
	}, secrets.Store.AddRecipient)
}

func removeRecipientCommand(a *app) *cobra.Command {
	var yes bool
	cmd := a.withRecipient(&cobra.Command{
		Use:   "remove-recipient RECIPIENT",
		Short: "Take an age or SSH public key off the secrets",
		Long: `Take an age or SSH public key off the secrets, renew their data keys, and commit
that.

The key still opens the old files in git history. What they hold stays valid
until you rotate the cluster's CAs and the provider token.`,
		Example: `  kubectl pools secrets remove-recipient "$(cat id_ed25519.pub)"`,
	}, func(store secrets.Store, recipient secrets.Recipient) (secrets.Change, error) {
		return store.RemoveRecipient(recipient, yes)
	})
	cmd.Flags().BoolVarP(&yes, "yes", "y", false, "Remove it even if it is your own key")
	return cmd
}

// withRecipient completes a command. Only the parsed key goes on, so nothing else that was typed is recorded.
func (a *app) withRecipient(cmd *cobra.Command, change func(secrets.Store, secrets.Recipient) (secrets.Change, error)) *cobra.Command {
	// An SSH key without quotes is several words.
	cmd.Args = takes(1, many)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		recipient, err := secrets.ParseRecipient(strings.Join(args, " "))
		if err != nil {
			return usageError("%w", err)
		}
		return a.changeSecrets(cmd, []string{string(recipient)}, func(store secrets.Store) (secrets.Change, error) {
			return change(store, recipient)
		})
	}
	return cmd
}

func rotateCommand(a *app) *cobra.Command {
	var yes bool
	cmd := &cobra.Command{
		Use:   "rotate",
		Short: "Encrypt the secrets anew for the recipients in .sops.yaml",
		Long: `Encrypt the secrets with new data keys, for the recipients in .sops.yaml, and
commit that.

The secrets themselves, such as the cluster's CAs, stay the same.`,
		Example: "  kubectl pools secrets rotate",
		Args:    takes(0, 0),
		RunE: func(cmd *cobra.Command, _ []string) error {
			return a.changeSecrets(cmd, nil, func(store secrets.Store) (secrets.Change, error) { return store.Rotate(yes) })
		},
	}
	cmd.Flags().BoolVarP(&yes, "yes", "y", false, "Go on even if none of your keys opens the new files")
	return cmd
}
