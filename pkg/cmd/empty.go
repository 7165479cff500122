package cmd

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
)

const unsetVariable = "is a shell variable unset?"

var (
	errEmptyValue = errors.New("the value is empty; " + unsetVariable)
	errEmptyItem  = errors.New("an item of the list is empty; " + unsetVariable)
	errEmptyHalf  = errors.New("one side of the = is empty; " + unsetVariable)
	errNoValue    = errors.New("the value is missing, and a flag stands in its place; " + unsetVariable)

	// emptyForeignFlag is one that is passed on to another program.
	emptyForeignFlag = regexp.MustCompile(`^(--?\w[\w-]*)=\s*$`)
)

func isBlank(text string) bool { return strings.TrimSpace(text) == "" }

// refuseEmpty makes an empty flag or argument a usage error, in root and in every command below it.
// An unset shell variable must never pass for "all", "none" or the default.
func refuseEmpty(root *cobra.Command) {
	spellings := map[string]bool{"--help": true, "-h": true}
	guardFlag := func(flag *pflag.Flag) {
		spellings["--"+flag.Name], spellings["-"+flag.Shorthand] = true, flag.Shorthand != ""
		if _, guarded := flag.Value.(filled); guarded || flag.Value.Type() == "bool" {
			return
		}
		flag.Value = filled{flag.Value, spellings}
		// The help leaves out a zero default only for the types that pflag knows.
		if flag.DefValue == "[]" {
			flag.DefValue = ""
		}
	}
	for _, command := range withDescendants(root) {
		command.PersistentFlags().VisitAll(guardFlag)
		command.Flags().VisitAll(guardFlag)
		// Without Args, cobra itself suggests the command that was meant.
		if !command.Runnable() {
			continue
		}
		check := command.Args
		if check == nil {
			check = cobra.ArbitraryArgs
		}
		command.Args = cobra.MatchAll(noEmptyArgument, check)
	}
}

func withDescendants(command *cobra.Command) []*cobra.Command {
	all := []*cobra.Command{command}
	for _, child := range command.Commands() {
		all = append(all, withDescendants(child)...)
	}
	return all
}

// filled is a flag's value that refuses to be empty.
type filled struct {
	pflag.Value
	// spellings are those of all flags. One of them becomes the value if an unquoted variable before it is unset.
	spellings map[string]bool
}

func (f filled) Set(value string) error {
	left, right, pair := strings.Cut(value, "=")
	switch {
	// pflag reads -m= as the value "=".
	case isBlank(value), value == "=":
		return errEmptyValue
	case f.spellings[left]:
		return errNoValue
	case f.Type() == "stringArray" && pair && (isBlank(left) || isBlank(right)):
		return errEmptyHalf
	}
	if err := f.Value.Set(value); err != nil {
		return err
	}
	if list, ok := f.Value.(pflag.SliceValue); ok && slices.ContainsFunc(list.GetSlice(), isBlank) {
		return errEmptyItem
	}
	return nil
}

func noEmptyArgument(_ *cobra.Command, args []string) error {
	for i, arg := range args {
		if isBlank(arg) {
			return fmt.Errorf("argument %d is empty; %s", i+1, unsetVariable)
		}
		if flag := emptyForeignFlag.FindStringSubmatch(arg); flag != nil {
			return fmt.Errorf("%s: %w", flag[1], errEmptyValue)
		}
	}
	return nil
}

// noEmptyCommand covers the commands that only hold others, for which cobra would print the help and succeed.
func noEmptyCommand(root *cobra.Command, args []string) (*cobra.Command, error) {
	command, rest, err := root.Find(args)
	if err == nil && !command.Runnable() && slices.ContainsFunc(rest, isBlank) {
		return command, errors.New("an argument is empty; " + unsetVariable)
	}
	return nil, nil
}

// takesNames is takes for pools and nodes. Of "gpu/$NODE", an unset variable would leave the whole pool.
func takesNames(least, most int) cobra.PositionalArgs {
	return cobra.MatchAll(takes(least, most), func(_ *cobra.Command, args []string) error {
		for _, arg := range args {
			if slices.ContainsFunc(strings.Split(arg, "/"), isBlank) {
				return fmt.Errorf("a part of %q is empty; %s", arg, unsetVariable)
			}
		}
		return nil
	})
}
