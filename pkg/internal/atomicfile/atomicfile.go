// Package atomicfile is the one writer of files. After a failure, a kill or a power cut, a file has all of its old
// content or all of the new.
//
// It writes beside the file and renames. Links are followed and stay, the owner is kept, and missing folders are made.
package atomicfile

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
)

// Access says who may read a file.
type Access int

const (
	// Usual keeps the mode of a file that is there, and leaves that of a new one to the umask.
	Usual Access = iota
	// Private is for a file with secrets. Only its owner can read it, whatever its mode was.
	Private
	// Fresh is Private for a folder that others may write to. It takes the place of whatever has the name, a link too.
	Fresh
)

// A File is a path and its new content.
type File struct {
	Name    string
	Content []byte
	Access  Access
}

// Write gives a file this content.
func Write(name string, content []byte, access Access) error {
	return WriteAll(File{name, content, access})
}

// WriteAll replaces no file until the content of each is on disk, so that a full disk leaves them all as they were.
func WriteAll(files ...File) error {
	var drafts []*draft
	for _, file := range files {
		d, err := prepare(file.Name, file.Access, writing(file.Content))
		if err != nil {
			return err
		}
		defer d.discard()
		drafts = append(drafts, d)
	}
	for _, d := range drafts {
		if err := d.publish(os.Rename); err != nil {
			return err
		}
	}
	return nil
}

// Stream gives a file what write writes, unless that fails.
func Stream(name string, access Access, write func(io.Writer) error) error {
	d, err := prepare(name, access, write)
	if err != nil {
		return err
	}
	defer d.discard()
	return d.publish(os.Rename)
}

// Create writes a new file. If there is one, it stays, and the error is [fs.ErrExist].
func Create(name string, content []byte, access Access) error {
	if _, err := os.Stat(name); err == nil {
		return failure(name, fs.ErrExist)
	}
	d, err := prepare(name, access, writing(content))
	if err != nil {
		return err
	}
	defer d.discard()
	return d.publish(func(from, to string) error {
		// Unlike a rename, a link fails if another process came first.
		if os.Link(from, to) == nil {
			return nil
		}
		if _, err := os.Lstat(to); err == nil {
			return fs.ErrExist
		}
		// Some file systems have no links.
		return os.Rename(from, to)
	})
}

func writing(content []byte) func(io.Writer) error {
	return func(w io.Writer) error {
		_, err := w.Write(content)
		return err
	}
}

// failure names the user's file, where the cause names the temporary one.
func failure(name string, cause error) error {
	if cause == nil {
		return nil
	}
	if inner, ok := errors.AsType[*fs.PathError](cause); ok {
		cause = inner.Err
	} else if inner, ok := errors.AsType[*os.LinkError](cause); ok {
		cause = inner.Err
	}
	return fmt.Errorf("write %s: %w%s", name, cause, hint(cause))
}
