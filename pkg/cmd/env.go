package cmd

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"path/filepath"

	"github.com/kubectl-pools/kubectl-pools/pkg/internal/config"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/converge"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/kube"
)

const directoryVariable = "KUBECTL_POOLS_DIR"

func (a *app) kubeconfig() kube.Kubeconfig {
	f := a.kubeFlags
	return kube.Kubeconfig{
		Loader: kube.SavingTokens(f.ToRawKubeConfigLoader()), Context: *f.Context,
		Overridden: cmp.Or(*f.Impersonate, *f.BearerToken, *f.AuthInfoName, *f.ClusterName, *f.APIServer, *f.CertFile) != "",
	}
}

func (a *app) envAt(dir string) (converge.Env, error) {
	dir, err := filepath.Abs(dir)
	return converge.Env{Dir: dir, Kubeconfig: a.kubeconfig(), Report: a.console, Version: currentVersion(), Offline: a.offline, DiscardsFile: a.discardsFile, LockTimeout: a.lockTimeout}, err
}

func (a *app) namedDirectory() string { return cmp.Or(a.directory, os.Getenv(directoryVariable)) }

// env finds the cluster directory: by flag, by variable, upward from here, and last by the kubeconfig context.
func (a *app) env() (converge.Env, error) {
	if dir := a.namedDirectory(); dir != "" {
		if !holdsCluster(dir) {
			return converge.Env{}, fmt.Errorf("there is no %s in %s\nhint: name the cluster directory, or make one with kubectl pools init", config.FileName, dir)
		}
		return a.envAt(dir)
	}
	here, err := os.Getwd()
	if err != nil {
		return converge.Env{}, err
	}
	for dir, below := here, ""; dir != below; dir, below = filepath.Dir(dir), dir {
		if holdsCluster(dir) {
			return a.envAt(dir)
		}
	}
	if dir := a.kubeconfig().Directory(); dir != "" && holdsCluster(dir) {
		return a.envAt(dir)
	}
	return converge.Env{}, fmt.Errorf("there is no %s here or above, and the kubeconfig context notes none\nhint: name the cluster directory with -C, or make one with kubectl pools init", config.FileName)
}

func holdsCluster(dir string) bool {
	_, err := os.Stat(filepath.Join(dir, config.FileName))
	return err == nil
}

func (a *app) open(ctx context.Context) (*converge.Workspace, error) {
	env, err := a.env()
	if err != nil {
		return nil, err
	}
	return converge.Open(ctx, env)
}

func (a *app) decrypted(ctx context.Context) (*converge.Workspace, error) {
	w, err := a.open(ctx)
	if err != nil {
		return nil, err
	}
	return w, w.Decrypt()
}
