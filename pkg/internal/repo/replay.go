package repo

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/go-git/go-git/v5/plumbing"
	"github.com/go-git/go-git/v5/plumbing/object"
)

// ClusterTrailer names the cluster in each commit of ours, and so tells them from people's.
const ClusterTrailer = "Pools-Cluster"

const emptyTree = "4b825dc642cb6eb9a060e54bf8d69288fbee4904"

// A divergence is why our commits cannot be put on top of the remote's.
type divergence string

func (d divergence) Error() string { return string(d) }

const errForeignCommits divergence = "each has commits that the other lacks"

// An edit is what became of a path between two commits.
type edit struct{ before, after entry }

// diff compares two commits, either of which may be "", within paths or else everywhere.
func (g database) diff(ctx context.Context, from, to string, paths ...string) ([]edit, error) {
	args := []string{"diff-tree", "-r", "-z", "--no-renames", cmp.Or(from, emptyTree), cmp.Or(to, emptyTree), "--"}
	for _, path := range paths {
		args = append(args, ":(literal)"+path)
	}
	out, err := g.run(ctx, args...)
	if err != nil {
		return nil, err
	}
	var edits []edit
	for fields := strings.Split(out, "\x00"); len(fields) > 1; fields = fields[2:] {
		e := edit{entry{Path: fields[1]}, entry{Path: fields[1]}}
		if _, err := fmt.Sscanf(fields[0], ":%o %o %s %s", &e.before.Mode, &e.after.Mode, &e.before.Blob, &e.after.Blob); err != nil {
			return nil, fmt.Errorf("git diff-tree: %w", err)
		}
		edits = append(edits, e)
	}
	return edits, nil
}

// unpushed returns, oldest first, the commits of ours that tip has and theirs lacks even as a replayed copy,
// and whether people's commits are among those. The commit fresh has only just been made. What was dropped counts as neither.
func (g database) unpushed(ctx context.Context, tip, theirs, fresh string, o outgoing) (own []string, foreign bool, err error) {
	out, err := g.run(ctx, append(plainLog(), "--left-right", "--topo-order", "--reverse", "--format=%m %H %P%n%at %ae%n%B", strings.TrimSuffix(tip+"..."+theirs, "..."), "--")...)
	if err != nil {
		return nil, false, err
	}
	if theirs == "" {
		out = strings.ReplaceAll("\x00"+out, "\x00>", "\x00<") // with one side only, git calls it the right one
	}
	records := strings.Split(out, "\x00")
	nameConflicts := map[string]string{} // their commits, by author, time and message
	for _, record := range records {
		if header, content, _ := strings.Cut(record, "\n"); strings.HasPrefix(record, ">") {
			nameConflicts[content] = strings.Fields(header)[1]
		}
	}
	for _, record := range records {
		if !strings.HasPrefix(record, "<") {
			continue
		}
		header, content, _ := strings.Cut(record, "\n")
		hashes := strings.Fields(header)[1:]
		_, message, _ := strings.Cut(content, "\n")
		_, _, trailers := parseMessage(message)
		switch {
		case hashes[0] == fresh:
			own = append(own, fresh)
		case slices.Contains(o.dropped, hashes[0]):
		case trailers[ClusterTrailer] == "" || len(hashes) > 2:
			foreign = true
		default:
			if copied, err := g.isCopy(ctx, hashes[0], nameConflicts[content]); err != nil {
				return nil, false, err
			} else if !copied {
				own = append(own, hashes[0])
			}
		}
	}
	return own, foreign, nil
}

// editsOf returns what a commit changed.
func (g database) editsOf(ctx context.Context, commit string) ([]edit, error) {
	parent, err := g.resolve(ctx, commit+"^")
	if err != nil {
		return nil, err
	}
	return g.diff(ctx, parent, commit)
}

// isCopy reports whether candidate, which may be "", has every file as commit wrote it.
func (g database) isCopy(ctx context.Context, commit, candidate string) (bool, error) {
	if candidate == "" {
		return false, nil
	}
	edits, err := g.editsOf(ctx, commit)
	if err != nil || len(edits) == 0 {
		return true, err
	}
	var paths []string
	for _, e := range edits {
		paths = append(paths, e.after.Path)
	}
	differences, err := g.diff(ctx, commit, candidate, paths...)
	return len(differences) == 0, err
}

// A conflictResolver settles a file that both sides have changed, or declines to.
type conflictResolver func(ours, theirs entry) (winner entry, settled bool)

// replay makes the same changes as commits did, one after the other, on top of onto, and returns the last commit.
// Files are never merged: a SOPS file would lose its MAC, and two counts may each be right only alone.
func (g database) replay(ctx context.Context, h head, commits []string, onto string, settle conflictResolver) (string, error) {
	for _, commit := range commits {
		var err error
		if onto, err = g.replayOne(ctx, h, commit, onto, settle); err != nil {
			return "", err
		}
	}
	return onto, nil
}

func (g database) replayOne(ctx context.Context, h head, commit, onto string, settle conflictResolver) (string, error) {
	edits, err := g.editsOf(ctx, commit)
	if err != nil {
		return "", err
	}
	objects := g.objects()
	defer func() { _ = objects.Close() }()
	original, err := object.GetCommit(objects, plumbing.NewHash(commit))
	if err != nil {
		return "", fmt.Errorf("read commit %s: %w", commit, err)
	}
	base, err := treeOf(objects, onto)
	if err != nil {
		return "", err
	}
	var entries []entry
	for _, e := range edits {
		theirs, err := lookUp(objects, base, e.after.Path)
		winner, settled := e.after, err == nil && (theirs == e.before || theirs == e.after)
		if err == nil && !settled && settle != nil {
			winner, settled = settle(e.after, theirs)
		}
		if !settled {
			return "", divergence("both have changed " + e.after.Path)
		}
		entries = append(entries, winner)
	}
	h.commit, h.author = onto, original.Author
	copied, err := g.commit(ctx, objects, h, base, entries, original.Message)
	if err != nil || len(g.made.others(h, []string{commit})) > 0 {
		return copied, err
	}
	return copied, g.made.add(h, copied)
}
