package repo

import (
	"context"
	"crypto/rand"
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/go-git/go-git/v5/plumbing/object"

	"github.com/kubectl-pools/kubectl-pools/pkg/internal/atomicfile"
)

// The trailers of a lock's commit, whose author is the holder.
const (
	lockHost    = "Pools-Host"
	lockCommand = "Pools-Command"
	lockClone   = "Pools-Clone"
	lockRun     = "Pools-Run"
)

// A Holder is a run that has the lock on the remote.
type Holder struct {
	Who, Host, Command string
	// Since is by the holder's clock, and so only for people to read.
	Since time.Time

	clone, run string
	commit     string    // where the ref is; each renewal moves it
	seen       time.Time // when this clone first saw it there
}

// String is for people, as in `Name <email> on host, running "apply" since 2026-01-02 15:04:05`.
func (h Holder) String() string {
	if h.run == "" {
		return fmt.Sprintf("an unknown holder (%.7s)", h.commit)
	}
	return fmt.Sprintf("%s on %s, running %q since %s", h.Who, h.Host, h.Command, h.Since.Local().Format(time.DateTime))
}

// holder returns who has the lock, or nil. Last is the previous answer, if any.
func (l *RemoteLock) holder(ctx context.Context, last *Holder) (*Holder, error) {
	commit, err := l.readTip(ctx, l.link)
	if err != nil || commit == "" {
		return nil, err
	}
	if last != nil && last.commit == commit {
		return last, nil
	}
	h := &Holder{commit: commit, seen: l.firstSeen(commit)}
	if have, _ := l.repo.git.resolve(ctx, commit+"^{object}"); have == "" {
		// The lock shares no history with the branches, so offering ours would only take time.
		fetcher := l.link
		fetcher.config = []string{"fetch.negotiationAlgorithm=noop"}
		if err := fetcher.fetch(ctx, l.ref, "--no-auto-gc", "--refmap="); err != nil {
			if now, failed := l.readTip(ctx, l.link); failed != nil || now == commit {
				return nil, err
			}
		}
	}
	// What cannot be read is a lock all the same.
	_ = l.repo.git.walk(ctx, []string{"--max-count=1", commit}, nil, func(c Commit) bool {
		h.Who, h.Since = fmt.Sprintf("%s <%s>", c.Author, c.Email), c.Time
		h.Host, h.Command, h.clone, h.run = c.Trailers[lockHost], c.Trailers[lockCommand], c.Trailers[lockClone], c.Trailers[lockRun]
		return true
	})
	return h, nil
}

// firstSeen remembers across commands, so that several short waits add up to an expiry.
func (l *RemoteLock) firstSeen(commit string) time.Time {
	now, note := time.Now(), l.repo.lockPath()+".seen"
	text, _ := os.ReadFile(note)
	if when, same := strings.CutPrefix(string(text), commit+" "); same {
		if then, err := time.Parse(time.RFC3339Nano, when); err == nil && then.Before(now) {
			return now.Add(-now.Sub(then)) // on the monotonic clock from here on
		}
	}
	_ = atomicfile.Write(note, []byte(commit+" "+now.Format(time.RFC3339Nano)), atomicfile.Usual)
	return now
}

// cloneID stands for the file lock, which the caller holds. The path tells a copy from its original,
// and the random part tells apart containers that have the same name and paths.
func (r *Repo) cloneID() (string, error) {
	name := r.lockPath() + ".id"
	random, err := os.ReadFile(name)
	if errors.Is(err, fs.ErrNotExist) {
		random = []byte(rand.Text())
		err = atomicfile.Write(name, random, atomicfile.Usual)
	}
	if err == nil {
		name, err = filepath.EvalSymlinks(name)
	}
	_, host := whoAmI()
	return fmt.Sprintf("%.16x", sha256.Sum256(fmt.Appendf(random, "\x00%s\x00%s", host, name))), err
}

// claim returns the commit that says who is about to hold the lock. It is never signed: a key that
// wants a touch could not renew it.
func (l *RemoteLock) claim(ctx context.Context, clone string) (*object.Commit, error) {
	who, err := l.repo.git.signature(ctx, "AUTHOR")
	if err != nil {
		return nil, err
	}
	who.When = time.Now()
	_, host := whoAmI()
	message, err := Change{Subject: l.cluster + ": lock", Trailers: []Trailer{
		{lockHost, host}, {lockCommand, l.repo.settings.Command}, {lockClone, clone}, {lockRun, rand.Text()},
	}}.message()
	if err != nil {
		return nil, err
	}
	objects := l.repo.git.objects()
	defer func() { _ = objects.Close() }()
	tree, err := store(objects, &object.Tree{})
	return newCommit(who, who, tree, "", message), err
}
