package cmd

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"os/signal"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/spf13/cobra"

	"github.com/kubectl-pools/kubectl-pools/pkg/internal/access"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/hint"
)

func talosctlCommand(a *app) *cobra.Command {
	var ttl time.Duration
	cmd := &cobra.Command{
		Use:   "talosctl -- ARG...",
		Short: "Run talosctl with short-lived credentials, and names in -n",
		Long: `Run your talosctl with admin credentials that are removed when it ends.

-n and -e take the names of pools and nodes, as well as addresses. Without -n,
talosctl talks to the first control plane that runs.`,
		Example: `  kubectl pools talosctl -- etcd members
  kubectl pools talosctl -- -n gpu get extensions`,
		Args: cobra.MatchAll(takes(1, many), noEmptyNode),
		RunE: func(cmd *cobra.Command, args []string) error {
			if ttl <= 0 {
				return usageError("--ttl must be above zero")
			}
			program, err := exec.LookPath("talosctl")
			if err != nil {
				return hint.With(err, "install talosctl from https://github.com/siderolabs/talos/releases, and put it on your PATH")
			}
			d, err := a.decrypted(cmd.Context())
			if err != nil {
				return err
			}
			config, resolve, err := access.TalosAccess(cmd.Context(), d, ttl)
			if err != nil {
				return err
			}
			if args, err = resolveNodeFlags(args, resolve); err != nil {
				return err
			}
			return d.Secrets().Lend("talosconfig", config, func(path string) error {
				child := exec.Command(program, args...)
				child.Env = append(os.Environ(), "TALOSCONFIG="+path)
				return a.handOver(child)
			})
		},
	}
	cmd.Flags().SetInterspersed(false)
	cmd.Flags().DurationVar(&ttl, "ttl", time.Hour, "How long the certificate lasts")
	return cmd
}

// noEmptyNode keeps talosctl from falling back on its default node.
func noEmptyNode(_ *cobra.Command, args []string) error {
	_, err := resolveNodeFlags(args, func(name string) ([]string, error) {
		if name == "" {
			return nil, fmt.Errorf("-n or -e: %w", errEmptyItem)
		}
		return nil, nil
	})
	return err
}

// resolveNodeFlags rewrites the values of -n and -e, in each way that talosctl lets them be spelt.
func resolveNodeFlags(args []string, resolve func(name string) ([]string, error)) ([]string, error) {
	args = slices.Clone(args)
	for i := 0; i < len(args) && args[i] != "--"; i++ {
		var prefix string
		if slices.Contains([]string{"-n", "-e", "--nodes", "--endpoints"}, args[i]) {
			i++
			if i == len(args) {
				break
			}
		} else {
			prefixes := []string{"--nodes=", "--endpoints=", "-n=", "-e=", "-n", "-e"}
			found := slices.IndexFunc(prefixes, func(p string) bool { return strings.HasPrefix(args[i], p) })
			if found < 0 {
				continue
			}
			prefix = prefixes[found]
		}
		var addresses []string
		for name := range strings.SplitSeq(args[i][len(prefix):], ",") {
			found, err := resolve(strings.TrimSpace(name))
			if err != nil {
				return nil, err
			}
			for _, address := range found {
				if !slices.Contains(addresses, address) {
					addresses = append(addresses, address)
				}
			}
		}
		args[i] = prefix + strings.Join(addresses, ",")
	}
	return args, nil
}

// handOver gives a program the terminal, outlives it whatever the signals, and takes on its exit code.
func (a *app) handOver(child *exec.Cmd) error {
	child.Stdin, child.Stdout, child.Stderr = a.console.Raw.In, a.console.Raw.Out, a.console.Raw.ErrOut
	signals := make(chan os.Signal, 1)
	signal.Notify(signals, append(stopSignals(), syscall.SIGQUIT)...)
	defer signal.Stop(signals)
	if err := child.Start(); err != nil {
		return err
	}
	ended := make(chan error, 1)
	go func() { ended <- child.Wait() }()
	for {
		select {
		case received := <-signals:
			// A terminal sends Ctrl-C to both of us.
			if _, typed := a.console.Terminal(); !typed || received != os.Interrupt {
				_ = child.Process.Signal(received)
			}
		case err := <-ended:
			exit, failed := errors.AsType[*exec.ExitError](err)
			if !failed {
				return err
			}
			if status, ok := exit.Sys().(syscall.WaitStatus); ok && status.Signaled() {
				return exitError{code: 128 + int(status.Signal())}
			}
			return exitError{code: exit.ExitCode()}
		}
	}
}
