package cmd

import (
	"os"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/kubectl-pools/kubectl-pools/pkg/internal/hint"
)

// clusterCommands returns the names of the commands that act on a cluster directory which exists.
func clusterCommands(root *cobra.Command) (names []string) {
	for _, command := range withDescendants(root) {
		name := strings.TrimPrefix(command.CommandPath(), root.CommandPath()+" ")
		first, _, _ := strings.Cut(name, " ")
		if !command.HasSubCommands() && !slices.Contains([]string{"init", "import", "discover", "completion", "version", "help"}, first) {
			names = append(names, name)
		}
	}
	return names
}

// aimAt has hints repeat the flags that have led to a cluster directory.
func (a *app) aimAt(dir string) {
	aim := hint.Aim{Commands: a.commands, Directory: a.directory, Kubeconfig: *a.kubeFlags.KubeConfig, Context: *a.kubeFlags.Context}
	here, _ := os.Stat(".")
	if there, err := os.Stat(dir); err != nil || !os.SameFile(here, there) {
		aim.Elsewhere = dir
	} else if os.Getenv(directoryVariable) == "" {
		aim.Directory = ""
	}
	a.console.Aim(aim)
}

// directoryFlag repeats -C for a command that makes the directory, and so is not aimed.
func (a *app) directoryFlag() string {
	if a.directory == "" {
		return ""
	}
	return " -C " + hint.Quote(a.directory)
}
