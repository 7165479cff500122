package ui

import (
	"errors"
	"io"
	"io/fs"
	"runtime"
	"sync/atomic"
	"syscall"
)

// Windows has these two for EPIPE.
const errorBrokenPipe, errorNoData = syscall.Errno(109), syscall.Errno(232)

// IsClosedPipe reports whether a write to a file failed because its reader has gone. It is false for a network's errors.
func IsClosedPipe(err error) bool {
	write, ok := errors.AsType[*fs.PathError](err)
	return ok && (errors.Is(write, syscall.EPIPE) || errors.Is(write, syscall.ECONNRESET) ||
		runtime.GOOS == "windows" && (errors.Is(write, errorBrokenPipe) || errors.Is(write, errorNoData)))
}

// A stream notices the failed writes that those who print do not check.
type stream struct {
	w      io.Writer
	closed func()
	lost   atomic.Pointer[error]
}

func (s *stream) Write(p []byte) (int, error) {
	n, err := s.w.Write(p)
	switch {
	case err == nil:
	case !IsClosedPipe(err):
		s.lost.CompareAndSwap(nil, &err)
	case s.closed != nil:
		s.closed()
	}
	return n, err
}

// OnClosed has f called when a write finds standard output or standard error closed. It must come before any write.
func (c *Console) OnClosed(f func()) { c.stdout.closed, c.stderr.closed = f, f }

// Lost returns why data did not reach standard output, unless its reader wanted no more.
func (c *Console) Lost() error {
	if err := c.stdout.lost.Load(); err != nil {
		return *err
	}
	return nil
}
