package cmd

import (
	"fmt"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"k8s.io/cli-runtime/pkg/printers"

	"github.com/kubectl-pools/kubectl-pools/pkg/api"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/edit"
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

The key still opens the old files in git history, and what they hold stays
valid. For someone who leaves, use offboard.`,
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

func recipientsCommand(a *app) *cobra.Command {
	var format string
	cmd := &cobra.Command{
		Use:     "recipients",
		Short:   "List who can decrypt the secrets, and since which commit",
		Example: "  kubectl pools secrets recipients",
		Args:    takes(0, 0),
		RunE: func(cmd *cobra.Command, _ []string) error {
			env, err := a.env()
			if err != nil {
				return err
			}
			recipients, err := edit.Recipients(cmd.Context(), env)
			if err != nil {
				return err
			}
			if format == "json" {
				return printJSON(a.console.Out, recipients)
			}
			return printRecipients(a, recipients)
		},
	}
	cmd.Flags().VarP(choice{&format, []string{"json"}}, "output", "o", "Output format")
	return cmd
}

func printRecipients(a *app, recipients []api.Recipient) error {
	table := printers.GetNewTabWriter(a.console.Out)
	fmt.Fprintln(table, "SINCE\tDATE\tADDED BY\tTYPE\tRECIPIENT")
	for _, r := range recipients {
		since := "<uncommitted>\t<none>\t<none>"
		if r.Commit != "" {
			since = fmt.Sprintf("%.7s\t%s\t%s", r.Commit, r.Time.Format(time.DateOnly), r.Author)
		}
		fmt.Fprintf(table, "%s\t%s\t%s\n", since, r.Type, r.Recipient)
	}
	err := table.Flush()
	for _, r := range recipients {
		if !r.Named {
			a.console.Warn(fmt.Sprintf("%s does not name %s; kubectl pools secrets rotate takes that recipient off", secrets.ConfigFile, r.Recipient))
		}
	}
	return err
}
