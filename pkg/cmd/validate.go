package cmd

import (
	"fmt"

	"github.com/spf13/cobra"
)

func validateCommand(a *app) *cobra.Command {
	return &cobra.Command{
		Use:     "validate",
		Short:   "Check cluster.yaml and every machine config, offline",
		Long:    "Check cluster.yaml and every machine config. It needs no key, network or git.",
		Example: "  kubectl pools validate -C clusters/prod",
		Args:    takes(0, 0),
		RunE: func(cmd *cobra.Command, _ []string) error {
			a.offline = true
			d, err := a.open(cmd.Context())
			if err != nil {
				return err
			}
			warnings, err := d.Check(cmd.Context())
			for _, warning := range warnings {
				a.console.Warn(warning)
			}
			if err != nil {
				return err
			}
			nodes := 0
			for _, pool := range d.Cluster.Pools() {
				nodes += pool.Count
			}
			a.console.Result(fmt.Sprintf("cluster/%s is valid (pools: %d, nodes: %d)", d.Cluster.Name, len(d.Cluster.Pools()), nodes))
			return nil
		},
	}
}
