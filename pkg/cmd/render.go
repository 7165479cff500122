package cmd

import (
	"fmt"
	"os"
	"path/filepath"

	"github.com/spf13/cobra"

	"github.com/kubectl-pools/kubectl-pools/pkg/internal/converge"
)

func (a *app) renderCommand() *cobra.Command {
	var showSecrets bool
	var outputDir string
	cmd := &cobra.Command{
		Use:   "render [NODE...]",
		Short: "Print the Talos machine configs, offline",
		Long: `Print the Talos machine configs of all nodes, or of the named ones, offline.

Secrets are masked, and no key is needed, unless --show-secrets is given.`,
		Example: `  kubectl pools render prod-gpu-01
  kubectl pools render --show-secrets --output-dir /tmp/configs`,
		RunE: func(cmd *cobra.Command, nodes []string) error {
			a.offline = true
			open := a.open
			if showSecrets {
				open = a.unsealed
			}
			w, err := open(cmd.Context())
			if err != nil {
				return err
			}
			configs, err := w.Render(nodes, showSecrets)
			if err != nil {
				return err
			}
			for i, config := range configs {
				if err := a.writeConfig(config, outputDir, i == 0); err != nil {
					return err
				}
			}
			return nil
		},
	}
	cmd.Flags().BoolVar(&showSecrets, "show-secrets", false, "Include the cluster's keys")
	cmd.Flags().StringVar(&outputDir, "output-dir", "", "Write a NODE.yaml for each node there, with mode 0600")
	return cmd
}

func (a *app) writeConfig(config converge.MachineConfig, dir string, first bool) error {
	if dir == "" {
		separator := "---\n"
		if first {
			separator = ""
		}
		_, err := fmt.Fprintf(a.console.Raw.Out, "%s# %s\n%s", separator, config.Node, config.Text)
		return err
	}
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return err
	}
	path := filepath.Join(dir, config.Node+".yaml")
	// A file that is there would keep its mode.
	if err := os.Remove(path); err != nil && !os.IsNotExist(err) {
		return err
	}
	a.console.Result(path)
	return os.WriteFile(path, config.Text, 0o600)
}
