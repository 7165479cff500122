package converge

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/kubectl-pools/kubectl-pools/pkg/api"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/config"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/repo"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/secrets"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/talos"
	"github.com/kubectl-pools/kubectl-pools/state"
)

// Init makes a cluster directory and commits it. A cluster.yaml that is there already is kept in place of starter.
// With no identity it makes a new one.
func Init(ctx context.Context, env Env, name, command string, starter, identity []byte) (err error) {
	generated := identity == nil
	if generated {
		identity, err = talos.GenerateIdentity()
	} else if identity, err = talos.ExtractIdentity(identity); err != nil {
		err = fmt.Errorf("--talos-secrets is %w", err)
	}
	if err != nil {
		return err
	}
	parsed, err := talos.ParseIdentity(identity)
	if err != nil {
		return fmt.Errorf("--talos-secrets is %w", err)
	}
	env.Report.Hide(parsed.SecretValues()...)
	if _, err := repo.Init(ctx, env.Dir); err != nil {
		return err
	}
	return Locked(ctx, env, command, func(r *repo.Repo, _ Guard) error {
		w := &Workspace{Env: env, Repo: r}
		if _, err := os.Stat(filepath.Join(env.Dir, secrets.TalosFile)); err == nil {
			return fmt.Errorf("%s already holds a cluster\nhint: choose another directory with -C", env.Dir)
		}
		if err := w.readState(); err != nil {
			return err
		}
		if err := w.refuseLostIdentity(ctx, name, parsed, generated); err != nil {
			return err
		}
		c := Commit{Cluster: name, Command: command, Subject: "init"}
		existing, err := config.Load(env.Dir, r.Root())
		switch {
		case err == nil && existing.Cluster.Name != name:
			return fmt.Errorf("%s describes cluster %s, not %s\nhint: use that name, or another directory with -C", config.FileName, existing.Cluster.Name, name)
		case err == nil && existing.Cluster.ControlPlane.External && generated:
			return errors.New("the control plane is external, and would refuse a new identity\nhint: give its own with --talos-secrets")
		case err == nil:
			starter, c.Include = existing.Source, existing.Included()
		case !errors.Is(err, fs.ErrNotExist):
			return err
		}

		var newKey string
		if c.Files, newKey, err = w.Secrets().Init(identity); err != nil {
			return err
		}
		if newKey != "" {
			env.Report.Note(fmt.Sprintf("Made an age key in %s. Back it up: nothing else opens this cluster's secrets.", newKey))
		}
		c.Files[config.FileName] = starter
		c.Files[state.SchemaFile] = []byte(state.Schema)
		return env.Record(ctx, r, c)
	})
}

// refuseLostIdentity stops an identity from taking the place of one that machines may still depend on.
// The history only vetoes a generated one: the user who brings an identity may be bringing it back.
func (w *Workspace) refuseLostIdentity(ctx context.Context, name string, identity *talos.Identity, generated bool) error {
	listed := len(w.Snapshot.Machines) > 0 && w.Snapshot.Identity != identity.Hash()
	if !listed && !generated {
		return nil
	}
	runs, err := w.Repo.Log(ctx, func(c repo.Commit) bool {
		return c.Trailers[trailerCluster] == name && (c.Trailers[trailerResult] != "" || c.Trailers[trailerIntent] != "")
	}, 1)
	if err != nil {
		return err
	}
	applied := len(runs) > 0 && !destroyed(runs[0])
	restore := fmt.Sprintf("find the last commit that has it with `git log -- %s`, and restore it with git checkout", secrets.TalosFile)
	if applied {
		restore = fmt.Sprintf("restore the old one with `git checkout %.12s -- %s` in the cluster's directory", runs[0].Hash, secrets.TalosFile)
	}
	switch {
	case listed:
		return fmt.Errorf("%s lists machines, which a new identity would lock you out of\nhint: %s", snapshotFile, restore)
	case applied:
		return fmt.Errorf("cluster %s was applied and never destroyed, so a new identity would lock you out of its machines\n"+
			"hint: %s; for a different cluster, choose another name", name, restore)
	}
	return nil
}

func destroyed(run repo.Commit) bool {
	verb, _, _ := strings.Cut(run.Trailers[trailerCommand], " ")
	return verb == "destroy" && run.Trailers[trailerResult] == string(api.Converged)
}
