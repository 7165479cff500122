// Package backups keeps files in a directory or an S3 bucket, and knows which of them a schedule has made.
package backups

import (
	"context"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/kubectl-pools/kubectl-pools/pkg/internal/atomicfile"
)

// A Store is one folder of files.
type Store interface {
	// List returns the names that start with prefix.
	List(ctx context.Context, prefix string) ([]string, error)
	// Files returns all that are in the folder itself.
	Files(ctx context.Context) ([]File, error)
	// Put leaves a whole file of that name, or what was there before.
	Put(ctx context.Context, name string, write func(io.Writer) error) error
	Open(ctx context.Context, name string) (io.ReadCloser, error)
	Delete(ctx context.Context, name string) error
	// Locate returns a file's path or URL.
	Locate(name string) string
}

// A File is one of a Store. Size is in bytes.
type File struct {
	Name     string
	Size     int64
	Modified time.Time
}

// A Dir is a directory, which need not exist yet. Its files are private.
type Dir string

// List passes over all that is no plain file.
func (d Dir) List(_ context.Context, prefix string) (names []string, err error) {
	entries, err := os.ReadDir(string(d))
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	for _, entry := range entries {
		if entry.Type().IsRegular() && strings.HasPrefix(entry.Name(), prefix) {
			names = append(names, entry.Name())
		}
	}
	return names, err
}

// Files passes over one that is deleted meanwhile, as watch may do.
func (d Dir) Files(ctx context.Context) (files []File, err error) {
	names, err := d.List(ctx, "")
	for _, name := range names {
		if info, err := os.Stat(d.Locate(name)); err == nil {
			files = append(files, File{name, info.Size(), info.ModTime()})
		} else if !errors.Is(err, fs.ErrNotExist) {
			return nil, err
		}
	}
	return files, err
}

// Put leaves no part of a file behind.
func (d Dir) Put(_ context.Context, name string, write func(io.Writer) error) error {
	return atomicfile.Stream(d.Locate(name), atomicfile.Private, write)
}

// Open opens a file for reading.
func (d Dir) Open(_ context.Context, name string) (io.ReadCloser, error) {
	return os.Open(d.Locate(name))
}

// Delete removes a file.
func (d Dir) Delete(_ context.Context, name string) error { return os.Remove(d.Locate(name)) }

// Locate returns a file's path.
func (d Dir) Locate(name string) string { return filepath.Join(string(d), name) }
