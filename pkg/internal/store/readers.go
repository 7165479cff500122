package store

import (
	"cmp"
	"context"
	"slices"

	"github.com/kubectl-pools/kubectl-pools/pkg/internal/ports"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/repo"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/secrets"
)

// ReaderSince returns the commit since which a recipient can read a file without a break, or none if that is not committed.
func ReaderSince(ctx context.Context, r ports.History, file string, recipient secrets.Recipient) (since repo.Commit, _ error) {
	commits, err := r.FileLog(ctx, file)
	for _, c := range commits {
		if !couldRead(ctx, r, c, file, recipient) {
			break
		}
		since = c
	}
	return since, cmp.Or(err, context.Cause(ctx))
}

// WasReader reports whether a recipient can read any version of a file in the history.
func WasReader(ctx context.Context, r ports.History, file string, recipient secrets.Recipient) (bool, error) {
	commits, err := r.FileLog(ctx, file)
	return slices.ContainsFunc(commits, func(c repo.Commit) bool { return couldRead(ctx, r, c, file, recipient) }), cmp.Or(err, context.Cause(ctx))
}

func couldRead(ctx context.Context, r ports.History, c repo.Commit, file string, recipient secrets.Recipient) bool {
	content, _ := r.ReadAt(ctx, c.Hash, file) // the commit may have deleted it
	return slices.Contains(secrets.RecipientsIn(content), recipient)
}
