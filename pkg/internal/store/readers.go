package store

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/kubectl-pools/kubectl-pools/pkg/internal/hint"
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

// CheckOffboarded refuses files that someone who has been offboarded can read. A clone that lacks that commit's files
// would write such ones, as would a revert or a merge.
func CheckOffboarded(ctx context.Context, r ports.History, name, command string, files map[string][]byte) error {
	const offboard, add = "secrets offboard ", "secrets add-recipient "
	commits, err := r.ClusterLog(ctx, name, func(c repo.Commit) bool {
		return strings.HasPrefix(c.Trailers[trailerCommand], offboard) || strings.HasPrefix(c.Trailers[trailerCommand], add)
	}, 0)
	// The command at hand may let them back in.
	commits = slices.Insert(commits, 0, repo.Commit{Trailers: map[string]string{trailerCommand: command}})
	for _, file := range slices.Sorted(maps.Keys(files)) {
		for _, recipient := range secrets.RecipientsIn(files[file]) {
			last := slices.IndexFunc(commits, func(c repo.Commit) bool { return strings.Contains(c.Trailers[trailerCommand], string(recipient)) })
			if last >= 0 && strings.HasPrefix(commits[last].Trailers[trailerCommand], offboard) {
				return hint.With(fmt.Errorf("%s would be encrypted for %s, who was offboarded in commit %.7s", file, recipient, commits[last].Hash),
					"nothing was changed; bring %s and the encrypted files up to date with that commit and those after it", secrets.ConfigFile)
			}
		}
	}
	return err
}
