package cmd

import (
	"cmp"
	"flag"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	"k8s.io/cli-runtime/pkg/genericiooptions"
)

var update = flag.Bool("update", false, "rewrite docs/commands.md")

const (
	referenceFile    = "../../docs/commands.md"
	rewriteReference = "go test ./pkg/cmd -run TestReference -update"
)

// cobrasOwn are the commands whose help is not ours.
var cobrasOwn = []string{"completion bash", "completion fish", "completion powershell", "completion zsh"}

// leaves returns our commands that do something themselves, in the order of their names.
func leaves(parent *cobra.Command) (found []*cobra.Command) {
	for _, command := range parent.Commands() {
		if command.HasAvailableSubCommands() {
			found = append(found, leaves(command)...)
		} else if command.IsAvailableCommand() && !slices.Contains(cobrasOwn, shortPath(command)) {
			found = append(found, command)
		}
	}
	return found
}

func shortPath(command *cobra.Command) string {
	return strings.TrimPrefix(command.CommandPath(), command.Root().CommandPath()+" ")
}

var escapeMarkdown = strings.NewReplacer("|", `\|`, "<", `\<`, "*", `\*`, "$", `\$`, "~", `\~`).Replace

func flagTable(flags *pflag.FlagSet) string {
	if !flags.HasAvailableFlags() {
		return ""
	}
	table := "\n| Flag | Default | Meaning |\n| --- | --- | --- |\n"
	flags.VisitAll(func(f *pflag.Flag) {
		if f.Hidden {
			return
		}
		value, usage := pflag.UnquoteUsage(f)
		name := "--" + f.Name
		if f.Shorthand != "" {
			name = "-" + f.Shorthand + ", " + name
		}
		if value != "" && f.NoOptDefVal != "" {
			name += "[=" + value + "]"
		} else if value != "" {
			name += " " + value
		}
		preset := "`" + f.DefValue + "`"
		switch f.DefValue {
		case "", "false", "[]", "0", "0s":
			preset = ""
		}
		table += fmt.Sprintf("| `%s` | %s | %s |\n", strings.ReplaceAll(name, "|", `\|`), preset, escapeMarkdown(usage))
	})
	return table
}

func reference(root *cobra.Command) string {
	var page strings.Builder
	fmt.Fprintf(&page, "# Commands\n\nThis page is made from the commands' help, by `%s`.\n\n", rewriteReference)
	page.WriteString("| Command | Does |\n| --- | --- |\n")
	for _, command := range leaves(root) {
		path := shortPath(command)
		fmt.Fprintf(&page, "| [`%s`](#%s) | %s |\n", path, anchorOf(path), escapeMarkdown(command.Short))
	}
	page.WriteString("\nEvery command takes these flags, and kubectl's other flags for a connection, such as `--as`:\n")
	page.WriteString(flagTable(root.PersistentFlags()))
	for _, command := range leaves(root) {
		fmt.Fprintf(&page, "\n## %s\n\n`%s`\n\n%s\n\n```sh\n", shortPath(command),
			strings.TrimSuffix(command.UseLine(), " [flags]"), escapeMarkdown(cmp.Or(command.Long, command.Short+".")))
		for line := range strings.SplitSeq(command.Example, "\n") {
			page.WriteString(strings.TrimPrefix(line, "  ") + "\n")
		}
		page.WriteString("```\n" + flagTable(command.LocalFlags()))
	}
	return page.String()
}

func TestReferenceIsCurrent(t *testing.T) {
	want := reference(NewCommand(genericiooptions.NewTestIOStreamsDiscard()))
	if *update {
		if err := os.WriteFile(referenceFile, []byte(want), 0o644); err != nil {
			t.Fatal(err)
		}
	}
	if readPage(t, referenceFile) != want {
		t.Errorf("docs/commands.md is stale; run: %s", rewriteReference)
	}
}
