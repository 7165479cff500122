package repo

import (
	"fmt"
	"maps"
	"slices"
	"sort"
	"strings"

	"github.com/go-git/go-git/v5/plumbing"
	"github.com/go-git/go-git/v5/plumbing/filemode"
	"github.com/go-git/go-git/v5/plumbing/object"
	"github.com/go-git/go-git/v5/plumbing/storer"

	"github.com/kubectl-pools/kubectl-pools/pkg/internal/hint"
)

// An entry is a path as a tree or the index holds it. The mode [filemode.Empty] means absent.
type entry struct {
	Path string
	Mode filemode.FileMode
	Blob string
}

func absent(path string) entry { return entry{Path: path, Blob: plumbing.ZeroHash.String()} }

func regular(path, blob string) entry { return entry{Path: path, Mode: filemode.Regular, Blob: blob} }

// treeOf returns the tree of a commit, or an empty one for "".
func treeOf(objects storer.EncodedObjectStorer, commit string) (*object.Tree, error) {
	if commit == "" {
		return &object.Tree{}, nil
	}
	c, err := object.GetCommit(objects, plumbing.NewHash(commit))
	if err != nil {
		return nil, hint.With(fmt.Errorf("read commit %s: %w", commit, err), "if `git fsck` finds nothing wrong, run `git gc` to store it in a form that go-git reads")
	}
	return c.Tree()
}

// lookUp finds a file in a tree. It fails where writing that file would displace something else.
func lookUp(objects storer.EncodedObjectStorer, tree *object.Tree, path string) (entry, error) {
	for rest := path; ; {
		name, below, isDir := strings.Cut(rest, "/")
		i := slices.IndexFunc(tree.Entries, func(e object.TreeEntry) bool { return e.Name == name })
		if i < 0 {
			return absent(path), nil
		}
		found := tree.Entries[i]
		if found.Mode == filemode.Submodule || isDir != (found.Mode == filemode.Dir) {
			return entry{}, hint.With(fmt.Errorf("the last commit has a submodule, file or folder in the way at %s", name), "commit that move yourself, or keep the file elsewhere")
		}
		if !isDir {
			return entry{Path: path, Mode: found.Mode, Blob: found.Hash.String()}, nil
		}
		var err error
		if tree, err = object.GetTree(objects, found.Hash); err != nil {
			return entry{}, err
		}
		rest = below
	}
}

// editTree returns base with the edits made. It reads and stores only the trees on their paths.
func editTree(objects storer.EncodedObjectStorer, base *object.Tree, edits []entry) (*object.Tree, error) {
	entries := map[string]object.TreeEntry{}
	for _, e := range base.Entries {
		entries[e.Name] = e
	}
	below := map[string][]entry{}
	for _, e := range edits {
		if dir, rest, nested := strings.Cut(e.Path, "/"); nested {
			e.Path = rest
			below[dir] = append(below[dir], e)
		} else if e.Mode == filemode.Empty {
			delete(entries, e.Path)
		} else {
			entries[e.Path] = object.TreeEntry{Name: e.Path, Mode: e.Mode, Hash: plumbing.NewHash(e.Blob)}
		}
	}
	for dir, edits := range below {
		var err error
		sub := &object.Tree{}
		if old, ok := entries[dir]; ok {
			if sub, err = object.GetTree(objects, old.Hash); err != nil {
				return nil, err
			}
		}
		if sub, err = editTree(objects, sub, edits); err != nil {
			return nil, err
		}
		entries[dir] = object.TreeEntry{Name: dir, Mode: filemode.Dir, Hash: sub.Hash}
		if len(sub.Entries) == 0 {
			delete(entries, dir)
		}
	}
	tree := &object.Tree{Entries: slices.Collect(maps.Values(entries))}
	sort.Sort(object.TreeEntrySorter(tree.Entries))
	var err error
	tree.Hash, err = store(objects, tree)
	return tree, err
}

func store(objects storer.EncodedObjectStorer, o object.Object) (plumbing.Hash, error) {
	encoded := objects.NewEncodedObject()
	if err := o.Encode(encoded); err != nil {
		return plumbing.ZeroHash, err
	}
	return objects.SetEncodedObject(encoded)
}
