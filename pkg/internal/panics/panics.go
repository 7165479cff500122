// Package panics turns a panic into an error, for work whose failure must not end the process.
package panics

import (
	"fmt"
	"path"
	"runtime"
	"strings"
)

// An Error is a panic that was caught. Its text is the same whenever the same one recurs.
type Error struct {
	value any
	where []string
}

func (e *Error) Error() string {
	return fmt.Sprintf("internal error: %v\nat %s\nhint: this is a bug in the plugin; please report it with these lines", e.value, strings.Join(e.where, ", "))
}

// Catch returns the error of work, or its panic as an *Error. Goroutines that work starts need a Catch of their own.
func Catch(work func() error) (err error) {
	defer func() {
		if value := recover(); value != nil {
			err = &Error{value, callers()}
		}
	}()
	return work()
}

func callers() (where []string) {
	var counters [12]uintptr
	// The first three are runtime.Callers, this function and the deferred one.
	frames := runtime.CallersFrames(counters[:runtime.Callers(3, counters[:])])
	for more := true; more; {
		var frame runtime.Frame
		frame, more = frames.Next()
		if !strings.HasPrefix(frame.Function, "runtime.") {
			where = append(where, fmt.Sprintf("%s:%d", path.Base(frame.Function), frame.Line))
		}
	}
	return where
}
