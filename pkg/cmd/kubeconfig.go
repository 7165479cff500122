package cmd

import (
	"errors"
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"github.com/kubectl-pools/kubectl-pools/pkg/internal/access"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/kube"
)

// accessArgs accepts the one argument of kubeconfig and talosconfig, and checks their --ttl.
func accessArgs(ttl *time.Duration) cobra.PositionalArgs {
	return func(_ *cobra.Command, args []string) error {
		if len(args) > 1 || len(args) == 1 && args[0] != "-" {
			return errors.New(`the only argument is "-", to print instead of merging`)
		}
		if *ttl <= 0 {
			return errors.New("--ttl must be above zero")
		}
		return nil
	}
}

func kubeconfigCommand(a *app) *cobra.Command {
	var ttl time.Duration
	cmd := &cobra.Command{
		Use:   "kubeconfig [-]",
		Short: "Add an admin context to your kubeconfig, or print it",
		Long: `Mint admin credentials from the secrets, and add them to your kubeconfig.
The context becomes the current one only if there is none.`,
		Example: `  kubectl pools kubeconfig
  kubectl pools kubeconfig --ttl 1h - > prod.kubeconfig`,
		Args: accessArgs(&ttl),
		RunE: func(cmd *cobra.Command, args []string) error {
			d, err := a.decrypted(cmd.Context())
			if err != nil {
				return err
			}
			target, err := access.FindKubernetes(cmd.Context(), d)
			if err != nil {
				return err
			}
			if len(args) > 0 {
				text, err := kube.Standalone(target, ttl)
				if err == nil {
					_, err = a.console.Raw.Out.Write(text)
				}
				return err
			}
			name, _, err := a.kubeconfig().Merge(target, d.Dir, ttl)
			if err == nil {
				a.console.Result(fmt.Sprintf("Saved context %s, valid until %s", name, expiry(ttl)))
			}
			return err
		},
	}
	cmd.Flags().DurationVar(&ttl, "ttl", kube.DefaultTTL, "How long the certificate lasts")
	return cmd
}

func expiry(ttl time.Duration) string { return time.Now().Add(ttl).Format("2006-01-02 15:04") }
