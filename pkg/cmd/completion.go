package cmd

import (
	"context"
	"io"
	"os"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/kubectl-pools/kubectl-pools/pkg/internal/load"
)

// completionScript is kubectl_complete-pools, which kubectl runs with the words typed so far.
const completionScript = `#!/bin/sh
exec kubectl-pools __complete "$@"
`

// A nameKind says which names an argument takes.
type nameKind int

const (
	poolNames nameKind = 1 << iota
	nodeNames
)

// addCompletion lets the commands under root complete pool and node names, and adds `completion kubectl`.
func addCompletion(a *app, root *cobra.Command) {
	root.InitDefaultCompletionCmd()
	for _, command := range root.Commands() {
		switch command.Name() {
		case "completion":
			command.Long, command.Example = "", "  kubectl pools completion kubectl"
			for _, shell := range command.Commands() {
				shell.Long = "Print the " + shell.Name() + " script that completes the command kubectl-pools.\nTo complete kubectl pools, see kubectl pools completion kubectl --help."
				shell.Example = "  kubectl pools completion " + shell.Name()
			}
			command.AddCommand(completionScriptCommand())
		case "pause", "resume", "rename":
			command.ValidArgsFunction = a.completeNames(poolNames)
		case "remove", "render":
			command.ValidArgsFunction = a.completeNames(nodeNames)
		case "replace", "reboot":
			command.ValidArgsFunction = a.completeNames(poolNames | nodeNames)
		case "scale":
			command.ValidArgsFunction = a.completeScale
		case "get":
			command.ValidArgsFunction = a.completeGet
		case "describe":
			command.ValidArgsFunction = a.completeDescribe
		case "history":
			command.ValidArgsFunction = a.completeHistory
		}
		if command.Flags().Lookup("pool") != nil {
			cobra.CheckErr(command.RegisterFlagCompletionFunc("pool", a.completeNames(poolNames)))
		}
	}
}

func completionScriptCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "kubectl",
		Short: "Print the script that lets kubectl complete this plugin",
		Long: `Print the script that lets kubectl complete this plugin's arguments.

Save it in your PATH as an executable named kubectl_complete-pools.`,
		Example: `  kubectl pools completion kubectl > ~/.local/bin/kubectl_complete-pools
  chmod +x ~/.local/bin/kubectl_complete-pools`,
		Args:              takes(0, 0),
		ValidArgsFunction: cobra.NoFileCompletions,
		RunE: func(cmd *cobra.Command, _ []string) error {
			_, err := io.WriteString(cmd.OutOrStdout(), completionScript)
			return err
		},
	}
}

// localNames reads cluster.yaml and the snapshot, with no key and no network. If it cannot, there are no names.
func (a *app) localNames(ctx context.Context, kind nameKind) []string {
	a.offline = true
	// A partial clone would fetch the state branch's files on demand.
	if os.Setenv("GIT_NO_LAZY_FETCH", "1") != nil {
		return nil
	}
	env, err := a.env()
	if err != nil {
		return nil
	}
	pools, nodes := load.Names(ctx, env)
	return map[nameKind][]string{poolNames: pools, nodeNames: nodes, poolNames | nodeNames: slices.Concat(pools, nodes)}[kind]
}

// offer keeps the words that start as typed and are not among the arguments yet.
func offer(words, args []string, typed string) ([]string, cobra.ShellCompDirective) {
	return slices.DeleteFunc(words, func(word string) bool {
		return !strings.HasPrefix(word, typed) || slices.Contains(args, word)
	}), cobra.ShellCompDirectiveNoFileComp
}

func (a *app) completeNames(kind nameKind) cobra.CompletionFunc {
	return func(cmd *cobra.Command, args []string, typed string) ([]string, cobra.ShellCompDirective) {
		return offer(a.localNames(cmd.Context(), kind), args, typed)
	}
}

func (a *app) completeScale(cmd *cobra.Command, args []string, typed string) ([]string, cobra.ShellCompDirective) {
	var words []string
	for _, pool := range a.localNames(cmd.Context(), poolNames) {
		if !slices.ContainsFunc(args, func(arg string) bool { return strings.HasPrefix(arg, pool+"=") }) {
			words = append(words, pool+"=")
		}
	}
	words, directive := offer(words, nil, typed)
	return words, directive | cobra.ShellCompDirectiveNoSpace
}

func (a *app) completeGet(cmd *cobra.Command, args []string, typed string) ([]string, cobra.ShellCompDirective) {
	if len(args) == 0 {
		return offer([]string{"pools", "nodes"}, nil, typed)
	}
	kind := poolNames
	if strings.TrimSuffix(args[0], "s") == "node" {
		kind |= nodeNames
	}
	return offer(a.localNames(cmd.Context(), kind), args[1:], typed)
}

func (a *app) completeDescribe(cmd *cobra.Command, args []string, typed string) ([]string, cobra.ShellCompDirective) {
	kinds := map[string]nameKind{"": poolNames | nodeNames, "pool": poolNames, "node": nodeNames}
	return offer(a.localNames(cmd.Context(), kinds[strings.TrimSuffix(strings.Join(args, " "), "s")]), nil, typed)
}

func (a *app) completeHistory(cmd *cobra.Command, args []string, typed string) ([]string, cobra.ShellCompDirective) {
	if len(args) > 0 {
		return nil, cobra.ShellCompDirectiveNoFileComp
	}
	return offer(a.localNames(cmd.Context(), poolNames|nodeNames), nil, typed)
}
