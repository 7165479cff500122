package repo

import (
	"context"
	"fmt"

	"github.com/go-git/go-git/v5/plumbing"
	"github.com/go-git/go-git/v5/plumbing/object"
	"github.com/go-git/go-git/v5/plumbing/storer"

	"github.com/kubectl-pools/kubectl-pools/pkg/internal/hint"
)

// newCommit returns a commit with one parent, or with none for "".
func newCommit(author, committer object.Signature, tree plumbing.Hash, parent, message string) *object.Commit {
	c := &object.Commit{Author: author, Committer: committer, TreeHash: tree, Message: message}
	if parent != "" {
		c.ParentHashes = []plumbing.Hash{plumbing.NewHash(parent)}
	}
	return c
}

// commit stores base with the edits made as the next commit of h, and returns its hash. It moves no ref.
// If the user signs commits, git makes it, whatever the kind of key.
func (g database) commit(ctx context.Context, objects storer.EncodedObjectStorer, h head, base *object.Tree, edits []entry, message string) (string, error) {
	tree, err := editTree(objects, base, edits)
	if err != nil {
		return "", fmt.Errorf("store the commit: %w", err)
	}
	c := newCommit(h.author, h.committer, tree.Hash, h.commit, message)
	sign, err := g.run(ctx, "config", "--type=bool", "--default=false", "commit.gpgSign")
	if err != nil {
		return "", err
	}
	if sign != "true" {
		hash, err := store(objects, c)
		if err != nil {
			return "", fmt.Errorf("store the commit: %w", err)
		}
		return hash.String(), nil
	}
	git := command{dir: g.root, stdin: []byte(c.Message), config: []string{"i18n.commitEncoding=UTF-8"}, mayPrompt: true}
	for role, who := range map[string]object.Signature{"GIT_AUTHOR": c.Author, "GIT_COMMITTER": c.Committer} {
		git.env = append(git.env, role+"_NAME="+who.Name, role+"_EMAIL="+who.Email, fmt.Sprintf("%s_DATE=@%d %s", role, who.When.Unix(), who.When.Format("-0700")))
	}
	args := []string{"commit-tree", "-S", c.TreeHash.String()}
	for _, parent := range c.ParentHashes {
		args = append(args, "-p", parent.String())
	}
	hash, err := git.run(ctx, args...)
	if err != nil {
		return "", hint.With(fmt.Errorf("sign the commit, as commit.gpgSign asks: %w", err), "make the key in user.signingKey usable, or run `git config commit.gpgSign false` in this repository")
	}
	return hash, nil
}
