package atomicfile

import (
	"bytes"
	"cmp"
	"crypto/rand"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"syscall"
)

const (
	draftSuffix = ".pools-tmp"
	randomChars = 10
	// maxStem keeps a draft's name within what file systems allow.
	maxStem  = 100
	maxLinks = 40
)

// A draft is a file's new content, not yet in its place.
type draft struct {
	name   string // as the caller gave it
	target string // without links
	path   string // empty for a pipe or a device, which cannot be replaced and has no content to lose
	held   bytes.Buffer
}

func prepare(name string, access Access, write func(io.Writer) error) (*draft, error) {
	d := &draft{name: name, target: name}
	old, err := os.Stat(name)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		old = nil
	case err != nil:
		return nil, failure(name, err)
	case old.IsDir():
		return nil, failure(name, syscall.EISDIR)
	case access == Fresh:
		old = nil
	case !old.Mode().IsRegular():
		return d, write(&d.held)
	default:
		// A rename would replace a file that its owner has made read-only.
		probe, err := os.OpenFile(name, os.O_WRONLY, 0)
		if err != nil {
			return nil, failure(name, err)
		}
		_ = probe.Close()
	}
	file, err := d.open(old, access)
	if err != nil {
		return nil, failure(name, err)
	}
	err = write(draftWriter{file, name})
	if err == nil {
		err = failure(name, file.Sync())
	}
	if err = cmp.Or(err, failure(name, file.Close())); err != nil {
		d.discard()
		return nil, err
	}
	return d, nil
}

func (d *draft) open(old fs.FileInfo, access Access) (_ *os.File, err error) {
	mode, folderMode := fs.FileMode(0o666), fs.FileMode(0o777)
	if access != Usual {
		mode, folderMode = 0o600, 0o700
	} else if old != nil {
		mode = old.Mode().Perm()
	}
	if access != Fresh {
		if d.target, err = follow(d.name); err != nil {
			return nil, err
		}
	}
	if err := os.MkdirAll(filepath.Dir(d.target), folderMode); err != nil {
		return nil, err
	}
	d.path = filepath.Join(filepath.Dir(d.target), draftPrefix(d.target)+rand.Text()[:randomChars]+draftSuffix)
	file, err := os.OpenFile(d.path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, mode)
	if err == nil && old != nil {
		keepOwner(file, old)
		// The umask may have taken bits away. Some file systems have no modes.
		_ = file.Chmod(mode)
	}
	return file, err
}

func (d *draft) publish(move func(from, to string) error) error {
	if d.path == "" {
		return failure(d.name, os.WriteFile(d.name, d.held.Bytes(), 0o600))
	}
	if err := move(d.path, d.target); err != nil {
		return failure(d.name, err)
	}
	// The file is whole either way, and not every system can sync a folder.
	if folder, err := os.Open(filepath.Dir(d.target)); err == nil {
		_ = folder.Sync()
		_ = folder.Close()
	}
	return nil
}

func (d *draft) discard() {
	if d.path != "" {
		_ = os.Remove(d.path)
	}
}

type draftWriter struct {
	file *os.File
	name string
}

func (w draftWriter) Write(p []byte) (int, error) {
	n, err := w.file.Write(p)
	return n, failure(w.name, err)
}

func draftPrefix(target string) string {
	stem := filepath.Base(target)
	return "." + strings.ToValidUTF8(stem[:min(len(stem), maxStem)], "") + "."
}

// Sweep removes what killed writers of a file have left beside it. The caller must hold a lock that keeps other
// writers away.
func Sweep(name string) {
	target, err := follow(name)
	if err != nil {
		return
	}
	entries, _ := os.ReadDir(filepath.Dir(target))
	for _, entry := range entries {
		rest, ours := strings.CutPrefix(entry.Name(), draftPrefix(target))
		if ours && len(rest) == randomChars+len(draftSuffix) && strings.HasSuffix(rest, draftSuffix) {
			_ = os.Remove(filepath.Join(filepath.Dir(target), entry.Name()))
		}
	}
}

// follow is [filepath.EvalSymlinks] for a path that need not exist, and for a link whose target need not.
func follow(name string) (string, error) {
	for range maxLinks {
		target, err := filepath.EvalSymlinks(name)
		if !errors.Is(err, fs.ErrNotExist) {
			return target, err
		}
		// Join and Dir would take "link/.." for ".", which it is not.
		folder, base := filepath.Split(name)
		if folder == name {
			return "", err
		}
		if folder, err = followFolder(folder); err != nil {
			return "", err
		}
		name = filepath.Join(folder, base)
		link, err := os.Readlink(name)
		if err != nil {
			return name, nil
		}
		name = link
		if !filepath.IsAbs(link) {
			name = folder + string(filepath.Separator) + link
		}
	}
	return "", syscall.ELOOP
}

func followFolder(folder string) (string, error) {
	if target, err := filepath.EvalSymlinks(cmp.Or(folder, ".")); !errors.Is(err, fs.ErrNotExist) || folder == "" {
		return target, err
	}
	return follow(strings.TrimRightFunc(folder, func(r rune) bool { return r == '/' || r == filepath.Separator }))
}

func hint(cause error) string {
	switch {
	case errors.Is(cause, syscall.ENOSPC), errors.Is(cause, syscall.EDQUOT), errors.Is(cause, syscall.EFBIG):
		return "\nhint: the file is as it was; make room on its disk, or raise your quota"
	case errors.Is(cause, fs.ErrPermission), errors.Is(cause, syscall.EROFS):
		return "\nhint: you must be allowed to write both the file and its folder"
	case errors.Is(cause, syscall.EBUSY):
		return "\nhint: a file that is mounted by itself cannot be replaced; mount its folder"
	}
	return ""
}
