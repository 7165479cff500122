package store

import (
	"context"
	"fmt"
	"time"

	"github.com/kubectl-pools/kubectl-pools/pkg/internal/repo"
)

// Unlock removes the cluster's lock from the remote. If a run is still renewing it, confirm is asked, and
// returns why not to go on. With a nil confirm it does not look whether one is.
func (s Store) Unlock(ctx context.Context, confirm func(context.Context) error) error {
	r, err := repo.Open(ctx, s.Dir)
	if err != nil {
		return err
	}
	h, err := s.home(r.Root())
	if err != nil {
		return err
	}
	lock, err := r.RemoteLock(ctx, h.Name)
	if err != nil {
		return err
	}
	var holder *repo.Holder
	if lock != nil {
		if holder, err = lock.Holder(ctx); err != nil {
			return err
		}
	}
	if holder == nil {
		s.Report.Result(fmt.Sprintf("Cluster %s has no lock to remove", h.Name))
		return nil
	}
	if confirm != nil {
		s.Report.Note(fmt.Sprintf("The lock is held by %s", holder))
		renewed, err := lock.Renewed(ctx, holder, func(d time.Duration) {
			s.Report.Note(fmt.Sprintf("Watching for up to %s whether that run still renews it", d.Round(time.Second)))
		})
		if err == nil && renewed {
			err = confirm(ctx)
		}
		if err != nil {
			return err
		}
	}
	if err := lock.Break(ctx, holder); err != nil {
		return err
	}
	s.Report.Result(fmt.Sprintf("Removed the lock of %s", holder))
	return nil
}
