package cmd

import (
	"fmt"
	"path/filepath"

	"github.com/spf13/cobra"

	"github.com/kubectl-pools/kubectl-pools/pkg/internal/atomicfile"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/render"
)

func renderCommand(a *app) *cobra.Command {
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
				open = a.decrypted
			}
			d, err := open(cmd.Context())
			if err != nil {
				return err
			}
			configs, err := render.Configs(cmd.Context(), d, nodes, showSecrets)
			if err != nil {
				return err
			}
			if outputDir != "" {
				return saveConfigs(a, configs, outputDir)
			}
			return printConfigs(a, configs)
		},
	}
	cmd.Flags().BoolVar(&showSecrets, "show-secrets", false, "Include the cluster's keys")
	cmd.Flags().StringVar(&outputDir, "output-dir", "", "Write a NODE.yaml for each node there, with mode 0600")
	return cmd
}

func printConfigs(a *app, configs []render.MachineConfig) error {
	separator := ""
	for _, config := range configs {
		if _, err := fmt.Fprintf(a.console.Raw.Out, "%s# %s\n%s", separator, config.Node, config.Text); err != nil {
			return err
		}
		separator = "---\n"
	}
	return nil
}

func saveConfigs(a *app, configs []render.MachineConfig, dir string) error {
	var files []atomicfile.File
	for _, config := range configs {
		files = append(files, atomicfile.File{Name: filepath.Join(dir, config.Node+".yaml"), Content: config.Text, Access: atomicfile.Fresh})
	}
	if err := atomicfile.WriteAll(files...); err != nil {
		return err
	}
	for _, file := range files {
		a.console.Result(file.Name)
	}
	return nil
}
