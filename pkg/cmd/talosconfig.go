package cmd

import (
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"github.com/kubectl-pools/kubectl-pools/pkg/internal/access"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/kube"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/talos"
)

func talosconfigCommand(a *app) *cobra.Command {
	var ttl time.Duration
	cmd := &cobra.Command{
		Use:   "talosconfig [-]",
		Short: "Add an admin context to your talosconfig, or print it",
		Long: `Mint admin credentials from the secrets, and add them to your talosconfig.
The context becomes the current one only if there is none.

It works as soon as a machine has an address, also while apply runs. While the
provider is down, the addresses are those of the snapshot.`,
		Example: `  kubectl pools talosconfig
  talosctl etcd members`,
		Args: accessArgs(&ttl),
		RunE: func(cmd *cobra.Command, args []string) error {
			d, err := a.decrypted(cmd.Context())
			if err != nil {
				return err
			}
			minted, err := access.Talosconfig(cmd.Context(), d, ttl)
			if err != nil {
				return err
			}
			if len(args) > 0 {
				text, err := minted.Bytes()
				if err == nil {
					_, err = a.console.Raw.Out.Write(text)
				}
				return err
			}
			path, name, err := talos.MergeTalosconfig(minted, d.Identity)
			if err == nil {
				a.console.Result(fmt.Sprintf("Saved context %s in %s, valid until %s", name, path, expiry(ttl)))
			}
			return err
		},
	}
	cmd.Flags().DurationVar(&ttl, "ttl", kube.DefaultTTL, "How long the certificate lasts")
	return cmd
}
