// Package cmd is the command line of kubectl pools.
package cmd

import (
	"errors"
	"fmt"
	"strings"

	"github.com/go-logr/logr"
	"k8s.io/cli-runtime/pkg/genericiooptions"
	"k8s.io/klog/v2"

	"github.com/kubectl-pools/kubectl-pools/pkg/internal/hint"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/plan"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/ui"
)

const (
	exitFailed      = 1
	exitUsage       = 2
	exitInterrupted = 130
)

// An exitError sets the exit code. Without a cause it prints nothing.
type exitError struct {
	code  int
	cause error
}

func (e exitError) Error() string {
	if e.cause == nil {
		return fmt.Sprintf("exit status %d", e.code)
	}
	return e.cause.Error()
}

func (e exitError) Unwrap() error { return e.cause }

func usageError(format string, args ...any) error {
	return exitError{exitUsage, fmt.Errorf(format, args...)}
}

// Main runs a command line, without the program's name, and returns the exit code.
func Main(args []string, streams genericiooptions.IOStreams) int {
	// What client-go logs, it also returns.
	klog.SetLogger(logr.Discard())
	a := newApp(ui.NewConsole(streams))
	ctx, release := interruptible(a.console)
	defer release()

	root := a.rootCommand()
	root.SetArgs(args)
	command, err := noEmptyCommand(root, args)
	if err == nil {
		command, err = root.ExecuteContextC(ctx)
	}
	a.console.EndProgress()
	if lost := a.console.Lost(); err == nil && lost != nil {
		err = exitError{exitFailed, fmt.Errorf("the output is incomplete: %w", lost)}
	}
	if err == nil {
		return 0
	}

	exit, explicit := errors.AsType[exitError](err)
	switch {
	case explicit && exit.cause == nil:
		return exit.code
	case ui.IsClosedPipe(err):
		// The reader has had enough, as head does.
		return exitInterrupted
	case ctx.Err() != nil:
		exit.code = exitInterrupted
		err = hint.With(err, "run the same command to go on")
	case !a.started:
		exit.code = exitUsage
	case !explicit:
		exit.code = exitFailed
	}
	text := "error: " + err.Error()
	if refused, ok := errors.AsType[*plan.RefusedError](err); ok {
		folded := &plan.RefusedError{Refusals: a.console.Fold(refused.Refusals)}
		text = strings.Replace(text, refused.Error(), folded.Error(), 1)
	}
	if exit.code == exitUsage && !a.started {
		text += "\nhint: see " + command.CommandPath() + " --help"
	}
	a.console.Note(text)
	return exit.code
}
