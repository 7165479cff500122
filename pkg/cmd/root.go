package cmd

import (
	"sync"
	"time"

	"github.com/spf13/cobra"
	"k8s.io/cli-runtime/pkg/genericclioptions"
	"k8s.io/cli-runtime/pkg/genericiooptions"

	"github.com/kubectl-pools/kubectl-pools/pkg/internal/ui"
)

// An app is what the commands of one command line share.
type app struct {
	console     *ui.Console
	kubeFlags   *genericclioptions.ConfigFlags
	directory   string
	offline     bool
	lockTimeout time.Duration
	// commands are those that a hint must aim at the cluster.
	commands []string
	// opening is shared by the clusters of --all, whose fetches of one state branch would collide.
	opening *sync.Mutex
	// started tells a failure from wrong usage.
	started bool
}

func newApp(console *ui.Console) *app {
	flags := genericclioptions.NewConfigFlags(false)
	// Nothing here is namespaced or cached.
	flags.Namespace, flags.CacheDir = nil, nil
	return &app{console: console, kubeFlags: flags, opening: &sync.Mutex{}}
}

// NewCommand returns the root command, for programs that embed it.
func NewCommand(streams genericiooptions.IOStreams) *cobra.Command {
	return newApp(ui.NewConsole(streams)).rootCommand()
}

func (a *app) rootCommand() *cobra.Command {
	root := &cobra.Command{
		Use:   "kubectl-pools",
		Short: "Run Talos Linux clusters as pools of machines, from git",
		Long: `Run Talos Linux clusters as pools of machines, from git.

cluster.yaml says what you want. apply makes the machines match it, drains nodes
before it deletes them, and commits what happened.`,
		Example: `  kubectl pools init prod --provider proxmox
  kubectl pools apply
  kubectl pools scale worker=4`,
		Annotations:   map[string]string{cobra.CommandDisplayNameAnnotation: "kubectl pools"},
		SilenceErrors: true, SilenceUsage: true,
		PersistentPreRun: func(*cobra.Command, []string) { a.started = true },
	}
	fitHelp(root)
	root.SetIn(a.console.Raw.In)
	root.SetOut(a.console.Out)
	root.SetErr(a.console.Err)

	flags := root.PersistentFlags()
	a.kubeFlags.AddFlags(flags)
	hideFlagsBut(flags, "kubeconfig", "context")
	flags.StringVarP(&a.directory, "directory", "C", "", "The cluster directory (default: $"+directoryVariable+", upward from here, or the context's)")

	for _, group := range []struct {
		title    string
		commands []*cobra.Command
	}{
		{"Set up", []*cobra.Command{initCommand(a), importCommand(a), discoverCommand(a), secretsCommand(a), adoptCommand(a), validateCommand(a)}},
		{"Change", []*cobra.Command{planCommand(a), diffCommand(a), applyCommand(a), scaleCommand(a),
			removeCommand(a), replaceCommand(a), pauseCommand(a), resumeCommand(a), rollbackCommand(a), watchCommand(a), destroyCommand(a), unlockCommand(a)}},
		{"Maintain", []*cobra.Command{rebootCommand(a), renameCommand(a), evacuateCommand(a)}},
		{"Look", []*cobra.Command{statusCommand(a), getCommand(a), describeCommand(a), historyCommand(a), versionsCommand(a), renderCommand(a)}},
		{"Connect", []*cobra.Command{kubeconfigCommand(a), talosconfigCommand(a), talosctlCommand(a)}},
		{"Recover", []*cobra.Command{etcdCommand(a)}},
	} {
		root.AddGroup(&cobra.Group{ID: group.title, Title: group.title + ":"})
		for _, command := range group.commands {
			command.GroupID = group.title
			root.AddCommand(command)
		}
	}
	root.AddCommand(versionCommand(a))
	addCompletion(a, root)
	refuseEmpty(root)
	a.commands = clusterCommands(root)
	return root
}
