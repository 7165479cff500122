package watch

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/kubectl-pools/kubectl-pools/pkg/internal/converge"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/health"
)

// A sight is a cluster.yaml and the plan for it.
type sight struct {
	*converge.Workspace
	draft *converge.Draft
}

// A heldError says why a plan is not carried out.
type heldError struct{ error }

func (w *Watcher) applyWish() converge.Wish { return converge.Wish{Command: "watch", Reboot: w.Reboot} }

func (w *Watcher) pass(ctx context.Context) Pass {
	pass := Pass{Began: time.Now()}
	s, held, err := w.look(ctx)
	if ctx.Err() != nil {
		return pass
	}
	pass.Draft, pass.Held, pass.Err = s.draft, held != nil, err
	if err == nil || held != nil {
		w.warnOnce(CommitHeld, text(held))
	}
	if w.warnOnce(LookFailed, text(err)); err != nil {
		w.tracker.Due(time.Now(), nil, nil)
		return pass
	}
	w.tell(ctx, pass.Began)(s.draft)

	observed := &s.draft.View.Observed
	w.warnOnce(HealingStopped, strings.Join(health.Assess(s.Cluster(), observed).Stopped, "; "))
	// Not the pass's beginning: a wait for the clone would count towards the timeouts.
	if due := w.tracker.Due(time.Now(), s.Cluster(), observed); len(due) > 0 {
		pass.Err = w.heal(ctx, due)
	} else if held == nil && s.NeedsRun(s.draft) {
		pass.Err = w.follow(ctx, s)
	}
	pass.Err = errors.Join(pass.Err, w.backUp(ctx, s))
	return pass
}

func text(err error) string {
	if err == nil {
		return ""
	}
	return err.Error()
}

// look plans for the newest commit. If that is held, it says why, and plans for the last good one.
func (w *Watcher) look(ctx context.Context) (s sight, held, err error) {
	// While a run has the lock, nobody else applies, and the clone is that run's.
	s, err = w.plan(ctx, converge.Source{}, w.crew.Idle())
	if err == nil {
		err = w.vet(s.Workspace, s.draft)
	}
	_, invalid := errors.AsType[*converge.InvalidError](err)
	if _, refused := errors.AsType[heldError](err); !invalid && !refused {
		if err == nil {
			w.accept(s.Accepted())
		}
		return s, nil, err
	}
	// Our own commits change the revision, and not what is wrong with it.
	if cause, is := errors.AsType[*converge.InvalidError](err); is {
		err = cause.Err
	}
	held = fmt.Errorf("the newest commit is not applied: %w", err)
	s, err = w.plan(ctx, w.lastGood(), false)
	return s, held, err
}

func (w *Watcher) plan(ctx context.Context, source converge.Source, sync bool) (s sight, err error) {
	env := w.Env
	env.Report = quiet{env.Report}
	if s.Workspace, err = converge.Peek(ctx, env, source, sync); err != nil {
		return s, err
	}
	if err := s.Invalid(); err != nil {
		return s, err
	}
	s.draft, err = s.Plan(ctx, w.applyWish())
	return s, err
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

func (w *Watcher) run(ctx context.Context, wish converge.Wish, source converge.Source, seen func(*converge.Draft)) error {
	return converge.Run(ctx, w.Env, wish, converge.Options{
		ReadyTimeout: w.ReadyTimeout, Unattended: &converge.Unattended{Crew: &w.crew, Source: source, Vet: w.vet, Seen: seen},
	})
}
