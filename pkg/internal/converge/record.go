package converge

import (
	"bytes"
	"context"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/kubectl-pools/kubectl-pools/pkg/api"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/config"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/plan"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/repo"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/secrets"
)

// The trailers of our commits.
const (
	trailerCluster = "Pools-Cluster"
	trailerCommand = "Pools-Command"
	trailerResult  = "Pools-Result"
	trailerContext = "Pools-Context"
	trailerVersion = "Pools-Version"
	trailerOffline = "Pools-Offline"
	// trailerIntent marks the commit that comes before a run's first change.
	trailerIntent = "Pools-Intent"
	// trailerDeleteLocalData marks the intent of a run that gives up data which its pools keep.
	trailerDeleteLocalData = "Pools-Delete-Local-Data"
)

// messagePrefix sets the user's words apart from the lines of the steps.
const messagePrefix = "> "

// lastPushTimeout lets an interrupted run still exit promptly.
const lastPushTimeout = 2 * time.Second

// A Commit is the record of one command.
type Commit struct {
	Cluster, Command, Subject, Message string
	Files                              map[string][]byte
	Include                            []string
}

func (e Env) change(c Commit, lines []string, trailers ...repo.Trailer) repo.Change {
	change := repo.Change{Files: c.Files, Include: c.Include, Subject: c.Cluster + ": " + c.Subject}
	if c.Message != "" {
		for line := range strings.Lines(e.Report.Mask(c.Message)) {
			change.Body = append(change.Body, messagePrefix+strings.TrimRight(line, "\r\n"))
		}
		change.Body = append(change.Body, "")
	}
	for _, line := range lines {
		change.Body = append(change.Body, e.Report.Mask(line))
	}
	if e.Offline {
		trailers = append(trailers, repo.Trailer{Key: trailerOffline, Value: "true"})
	}
	change.Trailers = slices.Concat(
		[]repo.Trailer{{Key: trailerCluster, Value: c.Cluster}, {Key: trailerCommand, Value: c.Command}},
		trailers, []repo.Trailer{{Key: trailerVersion, Value: e.Version}})
	return change
}

// Record commits a command that changes files and no machine. If the remote rejects it, nothing has changed.
func (e Env) Record(ctx context.Context, r *repo.Repo, c Commit) error {
	change := e.change(c, nil)
	change.Undo = true
	return e.record(ctx, r, change)
}

func (e Env) record(ctx context.Context, r *repo.Repo, change repo.Change) error {
	recorded, err := r.Record(ctx, change)
	switch {
	case recorded.Hash != "" && recorded.PushedTo != "":
		e.Report.Result(fmt.Sprintf("Recorded %s %q and pushed it to %s", recorded.Hash, change.Subject, recorded.PushedTo))
	case recorded.Hash != "":
		e.Report.Result(fmt.Sprintf("Recorded %s %q", recorded.Hash, change.Subject))
	case recorded.PushedTo != "":
		e.Report.Result("Pushed to " + recorded.PushedTo)
	}
	return err
}

// inputs are the files that say what is wanted, beside cluster.yaml.
func (w *Workspace) inputs() []string {
	files := []string{secrets.ConfigFile, secrets.TalosFile, secrets.CredentialsFile}
	return append(files, w.File.Included()...)
}

func (r *run) commit(subject string) Commit {
	return Commit{Cluster: r.Cluster().Name, Command: r.job.Line, Subject: subject, Message: r.job.Message, Files: map[string][]byte{}}
}

// addInputs puts what the run was planned from into a commit, unless someone has edited it in the meantime.
func (r *run) addInputs(c *Commit) error {
	if now, err := os.ReadFile(filepath.Join(r.Dir, config.FileName)); err != nil || !bytes.Equal(now, r.loaded) {
		if r.revision != "" {
			return nil
		}
		return fmt.Errorf("%s has changed since it was read\nhint: nothing was changed; run the same command again", config.FileName)
	}
	if r.revision != "" && r.Cluster().Git.StateBranch == "" {
		return nil // they are committed, and what differs in the work tree is not this run's
	}
	maps.Copy(c.Files, r.restored)
	c.Files[config.FileName] = r.File.Source
	c.Include = slices.DeleteFunc(r.inputs(), func(name string) bool { return c.Files[name] != nil })
	return nil
}

func stepLine(step api.Step) string {
	return fmt.Sprintf("%s %s: %s", step.Action, step.Node, step.Reason)
}

// runTrailers adds the revision of a run that went by one.
func (r *run) runTrailers(trailers ...repo.Trailer) []repo.Trailer {
	if r.revision != "" {
		trailers = append(trailers, repo.Trailer{Key: trailerRevision, Value: r.revision})
	}
	return trailers
}

func (r *run) recordIntent(ctx context.Context, d *Draft) error {
	r.lockHolder.sharedLock.mu.Lock()
	defer r.lockHolder.sharedLock.mu.Unlock()
	c := r.commit("begin " + r.job.subject)
	if err := r.addInputs(&c); err != nil {
		return err
	}
	snapshot, operation, err := r.merged(r.Snapshot, r.Operation)
	if err != nil {
		return err
	}
	operation.Snapshot = machinesDigest(snapshot)
	if c.Files[operationFile], err = encodeState(operation); err != nil {
		return err
	}
	var lines []string
	for _, step := range d.Steps() {
		lines = append(lines, stepLine(step.Step))
	}
	trailers := []repo.Trailer{{Key: trailerIntent, Value: "true"}}
	if slices.ContainsFunc(d.Steps(), func(s plan.Step) bool { return len(s.LocalData) > 0 && s.Settings.LocalData != api.LocalDataDiscard }) {
		trailers = append(trailers, repo.Trailer{Key: trailerDeleteLocalData, Value: "true"})
	}
	change := r.change(c, lines, r.runTrailers(trailers...)...)
	change.Undo = true
	_, err = r.Repo.Record(ctx, change)
	return err
}

func (r *run) recordResult(ctx context.Context, failure error) error {
	r.lockHolder.sharedLock.mu.Lock()
	defer r.lockHolder.sharedLock.mu.Unlock()
	result := api.Converged
	var lines []string
	for _, o := range r.outcomes {
		lines = append(lines, stepLine(o.Step))
		if o.state != "" {
			lines[len(lines)-1] += " [" + o.state + "]"
		}
	}
	if ctx.Err() != nil && failure != nil {
		result = api.Interrupted
	} else if failure != nil {
		result = api.Failed
		cause, _, _ := strings.Cut(failure.Error(), "\n")
		lines = append(lines, "", "Stopped by "+cause)
	}

	c := r.commit(r.job.subject)
	if result != api.Converged {
		c.Subject += " [" + string(result) + "]"
	}
	if len(r.outcomes) == 0 {
		// There was no intent commit. After one, edits that people make meanwhile are not this run's.
		if err := r.addInputs(&c); err != nil {
			return err
		}
	}
	snapshot, o, err := r.merged(r.snapshot(r.draft, r.machines, r.bootstrapped), r.Operation)
	if err != nil {
		return err
	}
	if c.Files[snapshotFile], err = encodeState(snapshot); err != nil {
		return err
	}
	c.Files[operationFile] = nil
	if len(o.Pools) > 0 || !r.lockHolder.alone() || len(o.Reboots) > 0 || o.Manifests || slices.ContainsFunc(r.outcomes, func(o outcome) bool { return o.state != "" }) {
		o.Format, o.Snapshot = api.Format, machinesDigest(snapshot)
		if c.Files[operationFile], err = encodeState(o); err != nil {
			return err
		}
	}

	change := r.change(c, lines, r.runTrailers(
		repo.Trailer{Key: trailerResult, Value: string(result)}, repo.Trailer{Key: trailerContext, Value: r.kube.Context})...)
	change.Always, change.Undo = len(r.outcomes) > 0 || r.endsProtection, len(r.outcomes) == 0
	if ctx.Err() != nil {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(context.WithoutCancel(ctx), lastPushTimeout)
		defer cancel()
	}
	return r.record(ctx, r.Repo, change)
}
