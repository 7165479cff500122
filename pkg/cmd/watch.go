package cmd

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"net"
	"path"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/kubectl-pools/kubectl-pools/pkg/internal/deploy"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/watch"
)

func watchCommand(a *app) *cobra.Command {
	w := &watch.Watcher{}
	service := &watch.Service{Watcher: w}
	var election watch.Election
	var elect, printManifests bool
	var image string
	logFormat, logLevel := "text", "info"
	// The Deployment of --print-manifests gets these as they are given.
	carried := pflag.NewFlagSet("watch", pflag.ContinueOnError)
	cmd := &cobra.Command{
		Use:   "watch",
		Short: "Follow git, heal nodes, back up etcd and serve the autoscaler",
		Long: `Follow git, heal nodes, back up etcd and serve the autoscaler, until stopped.

Give it a clone of its own. It takes the lock for each run, so people can still
run commands, and it never asks.`,
		Example: `  kubectl pools watch --interval 1m --listen :9090
  kubectl pools watch --print-manifests --image registry.example/pools:v1`,
		Args: takes(0, 0),
		RunE: func(cmd *cobra.Command, _ []string) (err error) {
			tls := service.AutoscalerTLS
			switch serves := service.AutoscalerAddress != ""; {
			case w.Interval <= 0:
				return usageError("--interval must be above zero")
			case serves && (tls.Cert == "" || tls.Key == "" || tls.ClientCA == ""):
				return usageError("the autoscaler is served only over mutual TLS\nhint: give --autoscaler-cert, --autoscaler-key and --autoscaler-client-ca")
			case !serves && tls.Cert+tls.Key+tls.ClientCA != "":
				return usageError("the autoscaler's certificates are of no use without --autoscaler-address")
			case image != "" && !printManifests:
				return usageError("--image goes with --print-manifests")
			}
			if err := election.Check(); err != nil {
				return usageError("%w", err)
			}
			if printManifests {
				return writeManifests(cmd.Context(), a, image, carried)
			}
			if elect {
				service.Election = &election
			}
			var level slog.Level
			if err := level.UnmarshalText([]byte(logLevel)); err != nil {
				return err
			}
			service.Log = watch.NewLog(a.console.Err, &a.console.Masker, logFormat == "json", level)
			if w.Env, err = a.env(); err != nil {
				return err
			}
			if w.Env.Home, err = w.Env.FindHome(cmd.Context()); err != nil {
				return err
			}
			return service.Run(cmd.Context())
		},
	}
	carried.DurationVar(&w.Interval, "interval", time.Minute, "How long to wait between two passes")
	carried.BoolVar(&w.AllowRemovals, "allow-removals", false, "Apply a commit that removes a whole pool, more than half of the workers, or data that its pool discards")
	carried.BoolVar(&w.Reboot, "reboot", false, "Drain and reboot the nodes whose changes wait for that")
	carried.DurationVar(&w.ReadyTimeout, "ready-timeout", 10*time.Minute, "How long a node may take to boot and become Ready")
	carried.DurationVar(&a.lockTimeout, "lock-timeout", 15*time.Minute, "How long to wait for another run to end")
	carried.Var(choice{&logFormat, []string{"text", "json"}}, "log-format", "The form of the log, on standard error")
	carried.Var(choice{&logLevel, []string{"debug", "info", "warn"}}, "log-level", "The least important lines to log")
	carried.DurationVar(&election.LeaseDuration, "leader-elect-lease-duration", 15*time.Second, "How long the others wait for a silent leader")
	carried.DurationVar(&election.RenewDeadline, "leader-elect-renew-deadline", 10*time.Second, "How long a leader that cannot renew the Lease goes on")
	carried.DurationVar(&election.RetryPeriod, "leader-elect-retry-period", 2*time.Second, "How often to renew the Lease, or try for it")
	flags := cmd.Flags()
	flags.AddFlagSet(carried)
	flags.BoolVar(&elect, "leader-elect", false, "Act only while holding the Lease kube-system/kubectl-pools")
	flags.Var(listenAddress{&service.Listen}, "listen", "Serve /metrics, /healthz and /readyz here; with no host, on loopback")
	flags.Var(listenAddress{&service.AutoscalerAddress}, "autoscaler-address", "Serve cluster-autoscaler here; with no host, on loopback")
	flags.StringVar(&service.AutoscalerTLS.Cert, "autoscaler-cert", "", "The file of the certificate to show cluster-autoscaler")
	flags.StringVar(&service.AutoscalerTLS.Key, "autoscaler-key", "", "The file of that certificate's key")
	flags.StringVar(&service.AutoscalerTLS.ClientCA, "autoscaler-client-ca", "", "The file of the CA that signs cluster-autoscaler's certificate")
	flags.BoolVar(&printManifests, "print-manifests", false, "Print what runs watch in the cluster, and exit; it needs no key or network")
	flags.StringVar(&image, "image", "", "The image for --print-manifests (default: kubectl-pools:VERSION, under kubernetes.image_prefix)")
	excludes(cmd, "print-manifests", "listen", "autoscaler-address")
	return cmd
}

func writeManifests(ctx context.Context, a *app, image string, carried *pflag.FlagSet) error {
	a.offline = true
	w, err := a.open(ctx)
	if err != nil {
		return err
	}
	own := path.Join(w.Cluster.Kubernetes.ImagePrefix, "kubectl-pools:"+strings.ReplaceAll(currentVersion(), "+", "-"))
	options := deploy.Options{Image: cmp.Or(image, own)}
	if w.Repo != nil {
		dir, err := filepath.EvalSymlinks(w.Dir)
		if err == nil {
			dir, err = filepath.Rel(w.Repo.Root(), dir)
		}
		if err != nil {
			return err
		}
		options.Directory = filepath.ToSlash(dir)
	}
	carried.VisitAll(func(flag *pflag.Flag) {
		if flag.Changed {
			options.Flags = append(options.Flags, "--"+flag.Name+"="+flag.Value.String())
		}
	})
	warnings, err := deploy.Write(a.console.Out, w.Cluster, options)
	for _, warning := range warnings {
		a.console.Warn(warning)
	}
	return err
}

// A listenAddress is a flag for where to serve. It takes a missing host for loopback, not for every interface.
type listenAddress struct{ value *string }

func (l listenAddress) String() string { return *l.value }
func (l listenAddress) Type() string   { return "[HOST]:PORT" }

func (l listenAddress) Set(value string) error {
	if !strings.Contains(value, ":") {
		value = ":" + value
	}
	host, port, err := net.SplitHostPort(value)
	if _, notPort := strconv.ParseUint(port, 10, 16); err != nil || notPort != nil {
		return errors.New("write it as :9090 for loopback, or as 0.0.0.0:9090 for every interface")
	}
	*l.value = net.JoinHostPort(cmp.Or(host, "127.0.0.1"), port)
	return nil
}
