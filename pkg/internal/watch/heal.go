package watch

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/kubectl-pools/kubectl-pools/pkg/internal/cluster"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/health"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/hint"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/plan"
)

// heal gives each pool a run of its own, all at once, so that a node which cannot be healed holds no other back.
func (w *Watcher) heal(ctx context.Context, due []health.Case) (err error) {
	pools := map[string][]health.Case{}
	for _, c := range due {
		pools[c.Pool] = append(pools[c.Pool], c)
	}
	var mu sync.Mutex
	var runs sync.WaitGroup
	for _, cases := range pools {
		runs.Go(func() {
			w.healPool(ctx, cases, func(c health.Case, failure error) {
				mu.Lock()
				defer mu.Unlock()
				w.tracker.Tried(time.Now(), []health.Case{c})
				w.Observer.Happened(healEvent(c, failure))
				err = errors.Join(err, failure)
			})
		})
	}
	runs.Wait()
	return err
}

// healPool tells tried what became of each case, unless it is to be taken up again at the next pass.
func (w *Watcher) healPool(ctx context.Context, cases []health.Case, tried func(health.Case, error)) {
	words := []string{"watch", "heal"}
	for _, c := range cases {
		words = append(words, c.Name)
	}
	var last *plan.Plan
	tell := w.tell(ctx, time.Now())
	err := w.run(ctx, plan.Command{Words: words, Request: plan.Heal{Cases: cases}}, w.lastGood(), func(d *plan.Plan) {
		last = d
		tell(d)
	})
	if ctx.Err() != nil || errors.Is(err, cluster.ErrBusy) || errors.Is(err, plan.ErrNotNeeded) {
		return
	}
	for _, c := range cases {
		switch {
		case err != nil && last == nil && len(cases) > 1:
			// Nothing was begun, and the reason may concern only one of them.
			w.healPool(ctx, []health.Case{c}, tried)
		case last != nil && last.Healed(c):
			tried(c, nil)
		case err != nil:
			tried(c, err)
		}
	}
}

func healEvent(c health.Case, err error) Event {
	if err == nil {
		return Event{Reason: Healed, Node: c.Name, Message: "replaced it: " + c.Reason}
	}
	if _, refused := errors.AsType[*plan.RefusedError](err); refused {
		// A refusal may name a flag, which watch does not have.
		err = hint.With(err, "see what a person would have to do with kubectl pools replace %s --dry-run", c.Name)
	}
	return Event{Reason: HealFailed, Node: c.Name, Message: err.Error(), Warning: true}
}
