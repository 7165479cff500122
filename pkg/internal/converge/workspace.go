// Package converge is the run: it loads a cluster directory, observes, plans, executes and records.
package converge

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net/netip"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/kubectl-pools/kubectl-pools/pkg/api"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/cluster"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/config"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/kube"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/provider"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/repo"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/secrets"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/talos"
)

// A Reporter is told what a run does. It is safe for concurrent use.
type Reporter interface {
	ShowPlan(p api.Plan, context string)
	Progress(node, text string)
	Idle(node string)
	Result(text string)
	Note(text string)
	Warn(text string)
	// Hide names secret values, which Mask and all output then leave out.
	Hide(values ...string)
	Mask(text string) string
}

// Env is what a command brings to a run.
type Env struct {
	Dir        string
	Kubeconfig kube.Kubeconfig
	Report     Reporter
	// Version is the program's.
	Version string
	// Offline goes on without the git remote.
	Offline bool
	// DiscardsFile means that cluster.yaml is about to be rolled back, so that it may be broken.
	DiscardsFile bool
	// Home is set by a process that must go on while cluster.yaml is broken.
	Home Home
	// LockTimeout is how long to wait for another run.
	LockTimeout time.Duration
}

// A Workspace is a loaded cluster directory.
type Workspace struct {
	Env
	// Repo is nil outside a repository, where nothing can be changed.
	Repo      *repo.Repo
	File      *config.File
	Snapshot  api.Snapshot
	Operation api.Operation

	// loaded is cluster.yaml as it was on disk, before any edit of ours.
	loaded []byte
	// revision is the commit that it was read from instead, and latest the last run at that time.
	revision string
	latest   repo.Commit
	// lastRun is the newest intent or result. It is read only if there is an operation.
	lastRun repo.Commit
	// staleOperation means that the operation's file is not the one that lastRun left.
	staleOperation bool
	// lockHolder is set while the workspace is a run's.
	lockHolder *lockHolder
	// restored holds the patch files that a rollback brings back.
	restored map[string][]byte
	// wanted is File's cluster, with what it leaves to an external control plane.
	wanted   *api.Cluster
	external cluster.External
	// identity is the redacted one until Decrypt.
	identity *talos.Identity
	// identityHash is the snapshot's until then.
	identityHash string
	// publicAPI is the snapshot's until the provider has been asked.
	publicAPI   netip.Addr
	credentials map[string]string
	provider    provider.Mixed
	talos       *talos.Client
	// renderer uses identity, and redacted never holds a secret.
	renderer, redacted *talos.Renderer
}

// Open loads a cluster directory. It needs no key, no network and no git.
func Open(ctx context.Context, env Env) (*Workspace, error) {
	r, err := OpenRepo(ctx, env)
	if err != nil && !errors.Is(err, repo.ErrNoRepository) {
		return nil, err
	}
	return load(env, r)
}

func loadState(env Env, r *repo.Repo) (*Workspace, error) {
	w := &Workspace{Env: env, Repo: r, identity: talos.RedactedIdentity()}
	err := w.readState()
	w.identityHash, w.publicAPI = w.Snapshot.Identity, w.Snapshot.PublicAPI
	w.externalFromSnapshot()
	return w, err
}

func load(env Env, r *repo.Repo) (*Workspace, error) {
	w, err := loadState(env, r)
	if err != nil {
		return nil, err
	}
	file, err := config.Load(env.Dir, w.root())
	if err != nil && env.DiscardsFile {
		w.File = &config.File{}
		w.loaded, err = os.ReadFile(filepath.Join(env.Dir, config.FileName))
		return w, err
	} else if err != nil {
		return nil, err
	}
	w.loaded = file.Source
	w.use(file)
	return w, nil
}

// Cluster returns what is wanted.
func (w *Workspace) Cluster() *api.Cluster { return w.wanted }

func (w *Workspace) root() string {
	if w.Repo == nil {
		return w.Dir
	}
	return w.Repo.Root()
}

// Secrets returns the store of the cluster's encrypted files.
func (w *Workspace) Secrets() secrets.Store { return secrets.Store{Dir: w.Dir, Root: w.root()} }

func (w *Workspace) owner() cluster.Owner {
	return cluster.Owner{Cluster: w.Cluster().Name, Identity: w.identityHash}
}

// use makes file what is wanted.
func (w *Workspace) use(file *config.File) {
	// The counts of pools with autoscaling are settled in a copy, so that no edit of the file takes them along.
	wanted := *w.complete(file.Cluster)
	wanted.Workers = slices.Clone(wanted.Workers)
	for i, pool := range wanted.Workers {
		wanted.Workers[i] = new(*pool)
	}
	w.File, w.wanted = file, &wanted
	var platform provider.Platform
	w.provider, platform = newProvider(w.wanted, w.Dir, w.owner(), func(key string) string { return w.credentials[key] }, w.talos)
	w.renderer = &talos.Renderer{Cluster: w.wanted, External: w.external.Cluster, Platform: platform, Identity: w.identity, Credentials: w.credentials, States: file.States}
	w.redacted = &talos.Renderer{Cluster: w.wanted, External: w.external.Cluster, Platform: platform, Identity: talos.RedactedIdentity(), States: file.States}
}

// Decrypt decrypts the secrets, and has them masked from then on.
func (w *Workspace) Decrypt() error {
	plain, err := w.Secrets().Decrypt(secrets.TalosFile)
	if errors.Is(err, fs.ErrNotExist) {
		return fmt.Errorf("%s is missing, and it is the only key to this cluster's machines\nhint: restore it with git checkout; only for a cluster that has never had machines, kubectl pools init makes a new one", secrets.TalosFile)
	} else if err != nil {
		return err
	}
	if w.identity, err = talos.ParseIdentity(plain); err != nil {
		return fmt.Errorf("%s is %w\nhint: restore it with git checkout", secrets.TalosFile, err)
	}
	w.Report.Hide(w.identity.SecretValues()...)
	w.identityHash = w.identity.Hash()
	if len(w.Snapshot.Machines) > 0 && w.Snapshot.Identity != w.identity.Hash() {
		return fmt.Errorf("%s is not the identity that the machines in %s were made with\nhint: restore the right one from git history", secrets.TalosFile, snapshotFile)
	}
	if w.credentials, err = w.Secrets().Credentials(); err != nil {
		return err
	}
	for key, value := range w.credentials {
		// An id only names an account, and errors about rights are of little use without it.
		if !strings.HasSuffix(key, "_id") {
			w.Report.Hide(value)
		}
	}
	w.talos, err = talos.NewClient(w.identity)
	w.use(w.File)
	return err
}
