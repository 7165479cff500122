package cmd

import (
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/kubectl-pools/kubectl-pools/pkg/internal/edit"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/secrets"
)

func secretsCommand(a *app) *cobra.Command {
	cmd := &cobra.Command{
		Use:     "secrets",
		Short:   "Change the credentials, the cluster's keys, and who can read them",
		Example: "  kubectl pools secrets set proxmox.token_secret",
		Args:    noPrivateKey(takes(0, 0)),
		RunE:    needsVerb,
	}
	cmd.AddCommand(a.secretsSetCommand(), secretsEditCommand(a), addRecipientCommand(a), removeRecipientCommand(a), rotateCommand(a))
	for _, verb := range cmd.Commands() {
		a.addCommitFlags(verb)
	}
	cmd.AddCommand(recipientsCommand(a), rotateIdentityCommand(a), offboardCommand(a))
	for _, verb := range cmd.Commands() {
		verb.Args = noPrivateKey(verb.Args)
	}
	// A PEM key starts with dashes, so it is quoted as a bad flag.
	cmd.SetFlagErrorFunc(func(_ *cobra.Command, err error) error {
		if secrets.HoldsPrivateKey(err.Error()) {
			return secrets.ErrPrivateKey
		}
		return err
	})
	return cmd
}

func noPrivateKey(check cobra.PositionalArgs) cobra.PositionalArgs {
	return func(cmd *cobra.Command, args []string) error {
		if slices.ContainsFunc(args, secrets.HoldsPrivateKey) {
			return secrets.ErrPrivateKey
		}
		return check(cmd, args)
	}
}

// changeCredentials is the change for new content, where nil is none.
func changeCredentials(content []byte, err error) (secrets.Change, error) {
	if content == nil {
		return secrets.Change{}, err
	}
	return secrets.Change{Files: map[string][]byte{secrets.CredentialsFile: content}}, err
}

func needsVerb(cmd *cobra.Command, _ []string) error {
	return usageError("%s needs a command\nhint: see %[1]s --help", cmd.CommandPath())
}

func (a *app) changeSecrets(cmd *cobra.Command, args []string, change func(secrets.Store) (secrets.Change, error)) error {
	env, err := a.env()
	if err != nil {
		return err
	}
	return edit.Secrets(cmd.Context(), env, strings.Join(append([]string{"secrets", cmd.Name()}, args...), " "), change)
}
