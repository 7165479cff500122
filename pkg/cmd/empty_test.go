package cmd

import (
	"slices"
	"strings"
	"testing"

	"github.com/google/shlex"
	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	"k8s.io/cli-runtime/pkg/genericiooptions"
)

// nowhere keeps a command that is wrongly let through away from every cluster.
func nowhere(t *testing.T) {
	t.Chdir(t.TempDir())
	t.Setenv(directoryVariable, "")
	t.Setenv("KUBECONFIG", "absent")
	t.Setenv("SOPS_AGE_KEY_FILE", "absent.key")
}

func expectUsageError(t *testing.T, want string, args ...string) {
	t.Helper()
	streams, _, stdout, stderr := genericiooptions.NewTestIOStreams()
	if code := Main(args, streams); code != exitUsage || stdout.Len() > 0 || !strings.Contains(stderr.String(), want) {
		t.Errorf("%q exits %d, want %d and %q:\n%s%s", args, code, exitUsage, want, stdout, stderr)
	}
}

func TestNoFlagOrArgumentMayBeEmpty(t *testing.T) {
	nowhere(t)
	for _, command := range withDescendants(newTestRoot()) {
		refuses := func(want string, args ...string) {
			t.Helper()
			expectUsageError(t, want, slices.Concat(strings.Fields(command.CommandPath())[2:], args)...)
		}
		refuses(unsetVariable, "")
		if !command.Runnable() {
			continue
		}
		refuses(unsetVariable, " \t")
		refuses(unsetVariable, "a", "")
		check := func(flag *pflag.Flag) {
			long := "--" + flag.Name
			refuses(long, long+"=")
			if flag.NoOptDefVal != "" {
				refuses(unsetVariable, long, "")
				return
			}
			refuses(errEmptyValue.Error(), long, "")
			refuses(errEmptyValue.Error(), long, " ")
			refuses(errNoValue.Error(), long, "--dry-run")
			if flag.Shorthand != "" {
				refuses(errEmptyValue.Error(), "-"+flag.Shorthand+"=")
			}
		}
		command.LocalFlags().VisitAll(check)
		if command.Name() == "apply" {
			command.InheritedFlags().VisitAll(check)
		}
	}
}

func TestNoPartOfAValueMayBeEmpty(t *testing.T) {
	nowhere(t)
	for line, want := range map[string]string{
		`apply --pool gpu,`:                          unsetVariable,
		`apply --pool ,gpu`:                          unsetVariable,
		`plan --pool 'gpu, ,worker'`:                 unsetVariable,
		`diff --pool '""'`:                           unsetVariable,
		`apply --pool '' --pool gpu`:                 unsetVariable,
		`apply --plan '' --plan plan.json`:           unsetVariable,
		`--context '' apply`:                         unsetVariable,
		`'' apply`:                                   unsetVariable,
		`apply -m -y`:                                unsetVariable,
		`apply -m --dry-run=client`:                  unsetVariable,
		`import a --set name=`:                       unsetVariable,
		`import a --set =b`:                          unsetVariable,
		`replace gpu/`:                               unsetVariable,
		`remove node/`:                               unsetVariable,
		`history /`:                                  unsetVariable,
		`talosctl -- reset --system-labels-to-wipe=`: unsetVariable,
		`talosctl -- -n a,,b reboot`:                 unsetVariable,
		`scale gpu=`:                                 "not a whole number",
		`scale gpu=+`:                                "not a whole number",
		`scale =3`:                                   "not a pool and a count",
	} {
		args, err := shlex.Split(line)
		if err != nil {
			t.Fatal(err)
		}
		expectUsageError(t, want, args...)
	}
}

func TestValuesThatOnlyLookEmptyPass(t *testing.T) {
	for _, args := range [][]string{
		{"apply", "-m", "--reboot was overdue", "--pool", "a,b"},
		{"apply", "-m", "-", "--token", "YQ=="},
		{"secrets", "add-recipient", "ssh-rsa", "YQ=="},
		{"import", "-", "--set", `name=""`},
		{"etcd", "backup", "/mnt/backups/"},
	} {
		root := newTestRoot()
		command, _, _ := root.Find(args)
		command.RunE = func(*cobra.Command, []string) error { return nil }
		root.SetArgs(args)
		if err := root.Execute(); err != nil {
			t.Errorf("%q: %v", args, err)
		}
	}
}
