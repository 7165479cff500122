package repo

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"slices"
	"strings"

	"github.com/go-git/go-git/v5/plumbing/filemode"
)

const submodulesFile = ".gitmodules"

func (r *Repo) hasSubmodules() bool {
	_, err := os.Stat(r.abs(submodulesFile))
	return err == nil
}

// submoduleOf returns the submodule that the index has on the way to a path, or "".
func (r *Repo) submoduleOf(ctx context.Context, name string) (found string, _ error) {
	for dir := path.Dir(name); dir != "."; dir = path.Dir(dir) {
		if _, err := os.Lstat(r.abs(dir + "/.git")); err != nil {
			continue
		}
		out, err := r.git(ctx, "ls-files", "--stage", "-z", "--", ":(literal)"+dir)
		if err != nil {
			return "", err
		}
		if first, _, _ := strings.Cut(out, "\x00"); strings.HasPrefix(first, "160000 ") && strings.HasSuffix(first, "\t"+dir) {
			found = dir
		}
	}
	return found, nil
}

// checkSubmodules makes sure that a fresh clone would get the files in submodules as they are here.
func (r *Repo) checkSubmodules(ctx context.Context, files []file) error {
	lf := func(text []byte) []byte { return bytes.ReplaceAll(text, []byte("\r\n"), []byte("\n")) }
	for _, f := range files {
		if f.submodule == "" || f.link {
			continue
		}
		if f.rewritten() {
			return fmt.Errorf("%s would have to change, and it is in the submodule %s\nhint: make the change there yourself, or move the file out of it", f.path, f.submodule)
		}
		committed, err := r.readThrough(ctx, "HEAD", f.named)
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
		if err != nil || !bytes.Equal(lf(committed), lf(f.after)) {
			return fmt.Errorf("%s is not as the last commit has the submodule %s, so a fresh clone would differ\n"+
				"hint: run `git submodule update`; or, to keep your change, commit and push it in the submodule, and then commit the submodule here", f.path, f.submodule)
		}
	}
	return nil
}

// entryAt returns what a commit has at a path.
func (r *Repo) entryAt(ctx context.Context, commit, name string) (entry, error) {
	e := absent(name)
	out, err := r.git(ctx, "ls-tree", "-z", commit, "--", ":(literal)"+name)
	if err == nil && out != "" {
		_, err = fmt.Sscanf(out, "%o %s %s", &e.Mode, new(string), &e.Blob)
	}
	return e, err
}

// readThrough reads a path of a commit, going through links and into submodules.
func (r *Repo) readThrough(ctx context.Context, commit, name string) ([]byte, error) {
	type module struct {
		*Repo
		commit, prefix string
	}
	modules := []module{{r, commit, ""}}
	locate := func(name string) (module, string) {
		for _, m := range slices.Backward(modules) {
			if rest, inside := strings.CutPrefix(name, m.prefix); inside {
				return m, rest
			}
		}
		return modules[0], name
	}
	target, err := resolveLinks(name, func(name string) (string, error) {
		m, rest := locate(name)
		e, err := m.entryAt(ctx, m.commit, rest)
		switch {
		case err != nil:
			return "", err
		case e.Mode == filemode.Symlink:
			return m.git(ctx, "cat-file", "blob", e.Blob)
		case e.Mode == filemode.Submodule:
			sub, err := m.openSubmodule(ctx, e)
			modules = append(modules, module{sub, e.Blob, name + "/"})
			return "", err
		}
		return "", nil
	})
	if errors.Is(err, errOutside) {
		return nil, fs.ErrNotExist
	} else if err != nil {
		return nil, err
	}
	m, rest := locate(target)
	return m.readBlob(ctx, m.commit, rest)
}

// openSubmodule gets the submodule's commit if the clone lacks it, but only for a command that fetches anyway.
func (r *Repo) openSubmodule(ctx context.Context, e entry) (*Repo, error) {
	sub := &Repo{root: r.abs(e.Path), settings: r.settings}
	isCloned := func() bool {
		_, err := os.Lstat(sub.abs(".git"))
		return err == nil
	}
	hasCommit := func() bool {
		found, _ := sub.resolve(ctx, e.Blob+"^{commit}")
		return isCloned() && found != ""
	}
	var err error
	switch {
	case hasCommit():
		return sub, nil
	case r.settings.Offline || r.settings.Command == "":
	case isCloned():
		_, err = sub.git(ctx, "fetch", "--quiet", "--no-recurse-submodules")
	default:
		_, err = r.git(ctx, "submodule", "--quiet", "update", "--init", "--", ":(literal)"+e.Path)
	}
	if hasCommit() {
		return sub, nil
	}
	return nil, errors.Join(err, fmt.Errorf("this clone lacks commit %.7s of the submodule %s\nhint: run `git submodule update --init --recursive`", e.Blob, e.Path))
}
