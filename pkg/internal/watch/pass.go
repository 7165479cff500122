package watch

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/kubectl-pools/kubectl-pools/pkg/internal/converge"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/health"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/panics"
)

// An observation is a cluster.yaml and the plan for it.
type observation struct {
	*converge.Workspace
	draft *converge.Draft
}

// A heldError says why a plan is not carried out.
type heldError struct{ error }

func (e heldError) Unwrap() error { return e.error }

func (w *Watcher) applyCommand() converge.Command {
	return converge.Command{Line: "watch", Request: converge.Apply{Reboot: w.Reboot}}
}

// pass outlives a panic, since the next commit may mend what caused it.
func (w *Watcher) pass(ctx context.Context) Pass {
	pass := Pass{Began: time.Now()}
	err := panics.Catch(func() error {
		w.lookAndAct(ctx, &pass)
		return nil
	})
	w.warnOnce(PassFailed, text(err))
	if err != nil {
		pass.Err = err
	}
	return pass
}

func (w *Watcher) lookAndAct(ctx context.Context, pass *Pass) {
	s, held, err := w.look(ctx)
	if ctx.Err() != nil {
		return
	}
	pass.Draft, pass.Held, pass.Err = s.draft, held != nil || err != nil && s.draft != nil, err
	if err == nil || held != nil {
		w.warnOnce(CommitHeld, text(held))
	}
	w.warnOnce(LookFailed, text(err))
	if s.draft == nil {
		w.tracker.Due(time.Now(), nil, nil)
		return
	}
	w.tell(ctx, pass.Began)(s.draft)

	observed := &s.draft.View.Observed
	w.warnOnce(HealingStopped, strings.Join(health.Assess(s.Cluster(), observed).Stopped, "; "))
	// Not the pass's beginning: a wait for the clone would count towards the timeouts.
	if due := w.tracker.Due(time.Now(), s.Cluster(), observed); len(due) > 0 {
		pass.Err = errors.Join(pass.Err, w.heal(ctx, due))
	} else if !pass.Held && s.NeedsRun(s.draft) {
		pass.Err = w.follow(ctx, s)
	}
	pass.Err = errors.Join(pass.Err, w.backUp(ctx, s))
}

func text(err error) string {
	if err == nil {
		return ""
	}
	return err.Error()
}

// look plans for the newest commit. If that is held or cannot be planned, it says why, and plans for the last good one.
// The observation has no draft if nothing could be planned.
func (w *Watcher) look(ctx context.Context) (s observation, held, err error) {
	// While a run has the lock, nobody else applies, and the clone is that run's.
	s.Workspace, err = w.loadCommitted(ctx, converge.Source{}, w.sharedLock.Idle())
	w.newest = describe(s.Workspace, err)
	if err == nil {
		s.draft, err = w.plan(ctx, s.Workspace)
	}
	if err == nil {
		err = panics.Catch(func() error { return w.vet(s.Workspace, s.draft) })
	}
	_, invalid := errors.AsType[*converge.InvalidError](err)
	_, refused := errors.AsType[heldError](err)
	_, panicked := errors.AsType[*panics.Error](err)
	switch {
	case err == nil:
		w.accept(s.Accepted())
		return s, nil, nil
	case !invalid && !refused && !panicked:
		return w.lookBehind(ctx, s.Workspace), nil, err
	}
	// Our own commits change the revision, and not what is wrong with it.
	if cause, is := errors.AsType[*converge.InvalidError](err); is {
		err = cause.Err
	}
	held = fmt.Errorf("the newest commit is not applied: %w", err)
	s = observation{}
	if s.Workspace, err = w.loadCommitted(ctx, w.lastGood(), false); err == nil {
		s.draft, err = w.plan(ctx, s.Workspace)
	}
	return s, held, err
}

// lookBehind plans for the last good commit if the newest has another cluster.yaml, whose edit may be why it cannot be planned.
func (w *Watcher) lookBehind(ctx context.Context, newest *converge.Workspace) (s observation) {
	if newest == nil {
		return s
	}
	if older, err := w.loadCommitted(ctx, w.lastGood(), false); err == nil && !bytes.Equal(older.File.Source, newest.File.Source) {
		// Why the newest has failed is what gets reported.
		s.Workspace = older
		s.draft, _ = w.plan(ctx, older)
	}
	return s
}

// describe returns a text that changes with each commit that may end a failure.
func describe(workspace *converge.Workspace, err error) string {
	if err != nil {
		return err.Error()
	}
	return workspace.Revision()
}

func (w *Watcher) loadCommitted(ctx context.Context, source converge.Source, sync bool) (workspace *converge.Workspace, err error) {
	env := w.Env
	env.Report = quiet{env.Report}
	err = panics.Catch(func() (err error) {
		workspace, err = converge.LoadCommitted(ctx, env, source, sync)
		return err
	})
	return workspace, err
}

// plan returns no draft with an error.
func (w *Watcher) plan(ctx context.Context, workspace *converge.Workspace) (d *converge.Draft, err error) {
	err = panics.Catch(func() (err error) {
		if err = workspace.Invalid(); err == nil {
			d, err = workspace.Plan(ctx, w.applyCommand())
		}
		return err
	})
	if err != nil {
		return nil, err
	}
	return d, nil
}

// quiet keeps what every look would say again out of the log.
type quiet struct{ converge.Reporter }

func (quiet) Note(string) {}
func (quiet) Warn(string) {}

// vet runs again under the lock, for every kind of run.
func (w *Watcher) vet(workspace *converge.Workspace, d *converge.Draft) error {
	if err := d.Refused(); err != nil {
		return heldError{err}
	}
	if why := workspace.NeedsPerson(d, w.AllowRemovals); why != "" {
		return heldError{fmt.Errorf("%s\nhint: it waits for kubectl pools apply by a person", why)}
	}
	return nil
}

func (w *Watcher) run(ctx context.Context, command converge.Command, source converge.Source, seen func(*converge.Draft)) error {
	options := converge.Options{ReadyTimeout: w.ReadyTimeout, Unattended: &converge.Unattended{SharedLock: &w.sharedLock, Source: source, Vet: w.vet, Seen: seen}}
	return panics.Catch(func() error { return converge.Run(ctx, w.Env, command, options) })
}
