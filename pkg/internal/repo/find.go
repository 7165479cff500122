package repo

import (
	"context"
	"path"
	"slices"
	"strings"
)

// FoldersWith returns the folders of the work tree that hold a file of that name, from its top and in order.
// It passes over what git ignores, and over submodules.
func (r *Repo) FoldersWith(ctx context.Context, name string) ([]string, error) {
	out, err := command{dir: r.git.root}.run(ctx, "ls-files", "--cached", "--others", "--exclude-standard", "-z", "--", ":(glob)**/"+name)
	var folders []string
	for file := range strings.SplitSeq(out, "\x00") {
		if path.Base(file) == name {
			folders = append(folders, path.Dir(file))
		}
	}
	slices.Sort(folders)
	return slices.Compact(folders), err
}
