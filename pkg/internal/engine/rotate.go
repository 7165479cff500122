package engine

import (
	"bytes"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/kubectl-pools/kubectl-pools/pkg/internal/cluster"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/config"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/hint"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/load"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/plan"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/ports"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/secrets"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/snapshot"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/store"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/wait"
)

// withReader tells a request to offboard whether its recipient can still read, and refuses one who never could,
// since a mistyped key would leave the real one in place.
func withReader(ctx context.Context, d load.Directory, request plan.Request) (plan.Request, error) {
	rotate, is := request.(plan.Rotate)
	if !is || rotate.Leaving == "" {
		return request, nil
	}
	leaver := secrets.Recipient(rotate.Leaving)
	readers, err := d.Secrets().Readers()
	rotate.Reads = slices.ContainsFunc(readers, func(r secrets.Reader) bool { return r.Recipient == leaver })
	known := rotate.Reads
	if err == nil && !known && d.Repo != nil {
		known, err = store.WasReader(ctx, d.Repo, secrets.TalosFile, leaver)
	}
	if err == nil && !known {
		err = hint.With(fmt.Errorf("%s is not a recipient of this cluster, nor was it in this clone's history", leaver), "nothing was changed; kubectl pools secrets recipients lists those that are")
	}
	if err == nil && rotate.Reads {
		// What would be refused later is refused before the question.
		_, err = d.Secrets().RemoveRecipient(leaver, false)
	}
	return rotate, err
}

func advances(p *plan.Plan) bool { return len(p.Waves) > 0 && p.Waves[0][0].Work == plan.Advance }

// addIdentity puts the files of the next phase into a commit. The snapshot goes along, since with a state branch
// it is all that tells other clones of the new keys.
func (r run) addIdentity(ctx context.Context, c *store.Commit, now progress) error {
	d := now.Directory
	change, keys, err := d.NextIdentity(now.Input.BeginsRotation, now.Input.Leaving)
	if err == nil {
		err = store.CheckOffboarded(ctx, r.lock.Repo, d.Cluster.Name, "", change.Files)
	}
	if err != nil {
		return err
	}
	maps.Copy(c.Files, change.Files)
	c.Include = slices.DeleteFunc(c.Include, func(name string) bool { return c.Files[name] != nil })
	if now.Input.BeginsRotation {
		for _, warning := range change.Warnings {
			d.Report.Warn(warning)
		}
	}
	if d.Snapshot.Format == 0 {
		d.Snapshot = snapshot.Take(d, now.Plan, now.Outcome)
	}
	d.Snapshot.Keys = keys
	c.Files[cluster.SnapshotFile], err = store.EncodeState(d.Snapshot)
	return err
}

// rotate takes a rotation to its end, with a plan for each part of a phase. It returns the plan of what else the request needs.
func (r run) rotate(ctx context.Context, now progress) (_ progress, err error) {
	asked, last := *now.Input, ""
	asked.BeginsRotation = false
	for now.Rotates && err == nil {
		now, err = r.awaitFitness(ctx, now)
		if err != nil && ctx.Err() == nil && !asked.Scope.Identity {
			// The rest of the apply may clear the way.
			if other, failed := r.observeAgain(ctx, now.asking(asked)); failed == nil && !other.Rotates && len(other.Refusals) == 0 {
				return other, nil
			}
		}
		if err != nil {
			return now, err
		}
		next := fmt.Sprint(now.Directory.Identity.Version(), now.Input.BeginsRotation, now.Public().Steps)
		if next == last {
			return now, hint.With(fmt.Errorf("%s has not kept its new keys", now.Steps()[0].Node), "see that nothing else configures it, and run the same command")
		}
		last = next
		if advances(now.Plan) {
			now, err = r.advance(ctx, now)
		} else {
			now, err = r.executeAndObserve(ctx, now.asking(now.Input.Continuing()))
		}
	}
	if err != nil || asked.Scope.Identity {
		return now, err
	}
	return r.observeAgain(ctx, now.asking(asked))
}

// asking returns the progress with another input for the next plan.
func (now progress) asking(in plan.Input) progress {
	now.Plan = new(*now.Plan)
	now.Input = &in
	return now
}

// awaitFitness gives the nodes that our own steps have upset the time to recover.
func (r run) awaitFitness(ctx context.Context, now progress) (_ progress, err error) {
	for began := time.Now(); len(now.Refusals) > 0; {
		if time.Since(began) > min(r.ReadyTimeout, 2*time.Minute) {
			return now, hint.With(fmt.Errorf("the rotation cannot go on: %s", strings.Join(now.Refusals, "\n")), "the cluster works in every phase; kubectl pools apply goes on from this one")
		}
		if err := wait.Sleep(ctx, time.Second); err != nil {
			return now, err
		}
		if now, err = r.observeAgain(ctx, now.asking(now.Input.Continuing())); err != nil {
			return now, err
		}
	}
	return now, nil
}

// advance has the next phase on the remote before any machine gets its keys, and goes on with new credentials.
func (r run) advance(ctx context.Context, now progress) (_ progress, err error) {
	step := now.Waves[0][0]
	// A run's first step is committed with its intent.
	if len(now.steps) > 0 {
		c := newCommit(now.Planned, "")
		summary, _, _ := strings.Cut(step.Reason, ":")
		c.Subject, c.Lines = "rotate the identity: "+summary, []string{plan.Line(step.Step)}
		if err := r.addIdentity(ctx, &c, now); err != nil {
			return now, err
		}
		if err := now.Directory.Record(ctx, r.lock.Repo, c); err != nil {
			return now, err
		}
	}
	now.steps = append(slices.Clone(now.steps), outcome{Step: step.Step})
	d, err := reloaded(now.Directory, now.Input.BeginsRotation && now.Input.Leaving != "")
	if err != nil {
		return now, err
	}
	d.Report.Result(step.Node + ": " + step.Reason)
	if !d.Rotating {
		reportEnd(d, now.Directory.Identity.Rotation())
	}
	next := now.Input.Continuing()
	if d.File != now.Directory.File {
		next.File, next.Cluster = d.File, d.Cluster
	}
	// Also after the last phase, since the user's context may be one that nobody has renewed.
	d.Rotating = true
	now.Directory, now.kube = d, ports.Connection{}
	now, err = r.observeAgain(ctx, now.asking(next))
	if err == nil {
		now.kube = now.View.Kube
		now = r.saveContext(now.Planned, now)
	}
	return now, err
}

// reportEnd says what is left to people, whichever command has finished the rotation.
func reportEnd(d load.Directory, ended cluster.Rotation) {
	d.Report.Note("Kubeconfigs and talosconfigs from before no longer work. kubectl pools kubeconfig and talosconfig make new ones.")
	if len(ended.Offboarded) > 0 {
		d.Report.Result("Whoever was offboarded could also read these, which only their issuers can replace:\n  " + strings.Join(d.Issued(), "\n  "))
	}
}

// reloaded reads the secrets anew. After a recipient has left, the encrypted patches and manifests have changed too.
func reloaded(d load.Directory, all bool) (load.Directory, error) {
	if all && len(d.File.Encrypted()) > 0 {
		file, err := config.Load(d.Dir, d.Repo.Root())
		if err != nil {
			return d, err
		}
		if !bytes.Equal(file.Source, d.File.Source) {
			return d, hint.With(fmt.Errorf("%s has changed since it was read", config.FileName), "run the same command to go on")
		}
		d.File = file
	}
	return d.Decrypt()
}
