package repo

import (
	"context"
	"crypto/sha256"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"github.com/gofrs/flock"

	"github.com/kubectl-pools/kubectl-pools/pkg/internal/atomicfile"
)

const lockPoll = 50 * time.Millisecond

// Lock takes the cluster directory's lock, which all work trees of a clone share and which ends with
// the process. If another run holds it, Lock calls waiting once and waits until ctx ends.
func (r *Repo) Lock(ctx context.Context, waiting func(holder string)) (unlock func(), err error) {
	name := r.lockPath()
	// The holder is named in a second file because Windows lets nobody read a locked one.
	note := name + ".holder"
	release, err := lockFile(ctx, name+".flock", func() {
		holder, err := os.ReadFile(note)
		if err != nil || len(holder) == 0 {
			holder = []byte("another run")
		}
		if waiting != nil {
			waiting(string(holder))
		}
	})
	if err != nil {
		return nil, fmt.Errorf("lock the cluster directory: %w", err)
	}
	login, host := whoAmI()
	_ = atomicfile.Write(note, fmt.Appendf(nil, "%s@%s (process %d), running %q since %s", login, host, os.Getpid(), r.settings.Command, time.Now().Format(time.DateTime)), atomicfile.Usual)
	return func() {
		_ = os.Remove(note)
		release()
	}, nil
}

// lockPath is the stem of the files that belong to the cluster directory's lock.
func (r *Repo) lockPath() string {
	return filepath.Join(r.git.commonDir, "pools", fmt.Sprintf("cluster-%.8x", sha256.Sum256([]byte(r.tree.prefix))))
}

// lockBranch makes the clusters of one clone take turns at its branches and index.
func (g database) lockBranch(ctx context.Context) (unlock func(), err error) {
	ctx, cancel := context.WithTimeout(ctx, 2*gitTimeout)
	defer cancel()
	if unlock, err = lockFile(ctx, filepath.Join(g.commonDir, "pools", "branch.flock"), func() {}); err != nil {
		return nil, fmt.Errorf("wait for another cluster's commit: %w", err)
	}
	return unlock, nil
}

func lockFile(ctx context.Context, path string, waiting func()) (unlock func(), err error) {
	if err := os.MkdirAll(filepath.Dir(path), 0o777); err != nil {
		return nil, err
	}
	lock := flock.New(path, flock.SetPermissions(0o666))
	locked, err := lock.TryLock()
	if err == nil && !locked {
		waiting()
		_, err = lock.TryLockContext(ctx, lockPoll)
	}
	if err != nil {
		return nil, err
	}
	return func() { _ = lock.Unlock() }, nil
}
