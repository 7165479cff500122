package cmd

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"path/filepath"

	"github.com/kubectl-pools/kubectl-pools/pkg/internal/config"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/engine"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/hint"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/kube"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/load"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/plan"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/ports/live"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/store"
)

const directoryVariable = "KUBECTL_POOLS_DIR"

func (a *app) kubeconfig() kube.Kubeconfig {
	f := a.kubeFlags
	return kube.Kubeconfig{
		Loader: kube.SavingTokens(f.ToRawKubeConfigLoader()), Context: *f.Context,
		Overridden: cmp.Or(*f.Impersonate, *f.BearerToken, *f.AuthInfoName, *f.ClusterName, *f.APIServer, *f.CertFile) != "",
	}
}

func (a *app) envAt(dir string) (store.Store, error) {
	a.aimAt(dir)
	dir, err := filepath.Abs(dir)
	return store.Store{Dir: dir, Ports: live.Ports(a.kubeconfig()), Report: a.console, Version: currentVersion(), Offline: a.offline, LockTimeout: a.lockTimeout}, err
}

func (a *app) namedDirectory() string { return cmp.Or(a.directory, os.Getenv(directoryVariable)) }

// env finds the cluster directory: by flag, by variable, upward from here, and last by the kubeconfig context.
func (a *app) env() (store.Store, error) {
	if dir := a.namedDirectory(); dir != "" {
		if !holdsCluster(dir) {
			return store.Store{}, hint.With(fmt.Errorf("there is no %s in %s", config.FileName, dir), "name the cluster directory, or make one with kubectl pools init NAME --provider PROVIDER -C %s", hint.Quote(dir))
		}
		return a.envAt(dir)
	}
	here, err := os.Getwd()
	if err != nil {
		return store.Store{}, err
	}
	for dir, below := here, ""; dir != below; dir, below = filepath.Dir(dir), dir {
		if holdsCluster(dir) {
			return a.envAt(dir)
		}
	}
	if dir := a.kubeconfig().Directory(); dir != "" && holdsCluster(dir) {
		return a.envAt(dir)
	}
	return store.Store{}, hint.With(fmt.Errorf("there is no %s here or above, and the kubeconfig context notes none", config.FileName), "name the cluster directory with -C, or make one with kubectl pools init NAME --provider PROVIDER")
}

func holdsCluster(dir string) bool {
	_, err := os.Stat(filepath.Join(dir, config.FileName))
	return err == nil
}

func (a *app) open(ctx context.Context) (load.Directory, error) {
	return a.openFor(ctx, plan.Command{})
}

func (a *app) openFor(ctx context.Context, command plan.Command) (load.Directory, error) {
	env, err := a.env()
	if err != nil {
		return load.Directory{}, err
	}
	a.opening.Lock()
	defer a.opening.Unlock()
	return load.Open(ctx, env, command)
}

func (a *app) decrypted(ctx context.Context) (load.Directory, error) {
	d, err := a.open(ctx)
	if err != nil {
		return d, err
	}
	return d.Decrypt()
}

// preview returns what a run of the command would do.
func (a *app) preview(ctx context.Context, command plan.Command) (engine.Planned, error) {
	d, err := a.openFor(ctx, command)
	if err != nil {
		return engine.Planned{}, err
	}
	return engine.Plan(ctx, d, command)
}
