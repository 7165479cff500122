package cmd

import (
	"regexp"
	"strings"
	"testing"

	"github.com/google/shlex"
	"github.com/spf13/cobra"
	"k8s.io/cli-runtime/pkg/genericiooptions"
)

func newTestRoot() *cobra.Command { return NewCommand(genericiooptions.NewTestIOStreamsDiscard()) }

func TestHelpFitsAndHasAnExample(t *testing.T) {
	for _, command := range withDescendants(newTestRoot()) {
		streams, _, stdout, _ := genericiooptions.NewTestIOStreams()
		if code := Main(append(strings.Fields(command.CommandPath())[2:], "--help"), streams); code != 0 {
			t.Errorf("%s --help exits %d", command.CommandPath(), code)
		}
		if _, examples, _ := strings.Cut(stdout.String(), "\nExamples:\n"); !strings.Contains(examples, command.CommandPath()) {
			t.Errorf("the help of %s has no example of it", command.CommandPath())
		}
		for line := range strings.SplitSeq(stdout.String(), "\n") {
			if len(line) > helpWidth {
				t.Errorf("%s: %d columns: %s", command.CommandPath(), len(line), line)
			}
		}
	}
}

func TestExamplesAreAccepted(t *testing.T) {
	call := regexp.MustCompile(`kubectl pools ([^\n>&|]*)`)
	for _, command := range withDescendants(newTestRoot()) {
		for _, match := range call.FindAllStringSubmatch(command.Example, -1) {
			args, err := shlex.Split(match[1])
			if err != nil {
				t.Fatal(err)
			}
			root, reached := newTestRoot(), false
			for _, c := range withDescendants(root) {
				if c.Runnable() {
					c.RunE = func(c *cobra.Command, _ []string) error { reached = !c.HasSubCommands(); return nil }
				}
			}
			root.SetArgs(args)
			if err := root.Execute(); err != nil || !reached {
				t.Errorf("%s does not run: %v", match[0], err)
			}
		}
	}
}

func TestWrongUsage(t *testing.T) {
	for line, want := range map[string]string{
		"scale":                            "error: an argument is missing; write kubectl pools scale POOL=N...\nhint: see kubectl pools scale --help\n",
		"apply gpu":                        "apply takes no argument",
		"history a b":                      "too many arguments; write kubectl pools history [POOL|NODE]",
		"etcd bakup":                       "did you mean etcd backup?",
		"init prod":                        "--provider is missing; give one of aws, ",
		"scale gpu=1 --no-apply --dry-run": "--no-apply does not go with --dry-run",
		"get -o xml":                       `there is no output format "xml"`,
	} {
		streams, _, stdout, stderr := genericiooptions.NewTestIOStreams()
		if code := Main(strings.Fields(line), streams); code != exitUsage || stdout.Len() > 0 || !strings.Contains(stderr.String(), want) {
			t.Errorf("%s exits %d, want %d and %q:\n%s%s", line, code, exitUsage, want, stdout, stderr)
		}
	}
}
