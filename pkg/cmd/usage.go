package cmd

import (
	"fmt"
	"math"
	"strings"

	"github.com/spf13/cobra"

	"github.com/kubectl-pools/kubectl-pools/pkg/internal/config"
)

const (
	helpWidth = 80
	many      = math.MaxInt
)

func fitHelp(root *cobra.Command) {
	root.SetUsageTemplate(strings.NewReplacer(
		".FlagUsages ", fmt.Sprintf(".FlagUsagesWrapped %d ", helpWidth),
		"for more information about a command", "for more",
	).Replace(root.UsageTemplate()))
}

// takes checks the number of arguments, and shows how the command is written.
func takes(least, most int) cobra.PositionalArgs {
	return func(cmd *cobra.Command, args []string) error {
		usage := strings.TrimSuffix(cmd.UseLine(), " [flags]")
		switch {
		case len(args) < least:
			return fmt.Errorf("an argument is missing; write %s", usage)
		case len(args) <= most:
			return nil
		case cmd.HasSubCommands():
			return unknownCommand(cmd, args[0])
		case most == 0:
			return fmt.Errorf("%s takes no argument", cmd.Name())
		}
		return fmt.Errorf("there are too many arguments; write %s", usage)
	}
}

func unknownCommand(parent *cobra.Command, typed string) error {
	var names []string
	for _, command := range parent.Commands() {
		names = append(names, command.Name())
	}
	if nearest := config.Nearest(typed, names); nearest != "" {
		return fmt.Errorf("unknown command %q; did you mean %s %s?", typed, parent.Name(), nearest)
	}
	return fmt.Errorf("unknown command %q; %s has %s", typed, parent.Name(), strings.Join(names, ", "))
}

// excludes has a command refuse a flag together with any of the others.
func excludes(cmd *cobra.Command, flag string, others ...string) {
	earlier := cmd.PreRunE
	cmd.PreRunE = func(cmd *cobra.Command, args []string) error {
		for _, other := range others {
			if cmd.Flags().Changed(flag) && cmd.Flags().Changed(other) {
				return usageError("--%s does not go with --%s\nhint: leave one of them out", flag, other)
			}
		}
		if earlier != nil {
			return earlier(cmd, args)
		}
		return nil
	}
}
