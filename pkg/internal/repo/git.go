package repo

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"regexp"
	"slices"
	"strings"
	"time"

	"golang.org/x/term"

	"github.com/kubectl-pools/kubectl-pools/pkg/internal/hint"
)

const gitTimeout = 2 * time.Minute

// relocating lists the variables with which a git hook or alias would point us at another repository.
var relocating = []string{"GIT_DIR", "GIT_WORK_TREE", "GIT_COMMON_DIR", "GIT_INDEX_FILE", "GIT_OBJECT_DIRECTORY"}

var urlCredentials = regexp.MustCompile(`(https?://)[^/\s]+@`)

// A command says how to run the git program.
type command struct {
	dir       string
	stdin     []byte
	env       []string
	config    []string // KEY=VALUE
	mayPrompt bool     // for a password or a passphrase, if there is a terminal
}

// run returns git's output without the final newline.
func (c command) run(ctx context.Context, args ...string) (string, error) {
	var stdout strings.Builder
	if err := c.stream(ctx, &stdout, args...); err != nil {
		return "", err
	}
	return strings.TrimSuffix(stdout.String(), "\n"), nil
}

// stream passes git's output on as it comes.
func (c command) stream(ctx context.Context, stdout io.Writer, args ...string) error {
	ctx, cancel := context.WithTimeoutCause(ctx, gitTimeout, fmt.Errorf("no answer in %s", gitTimeout))
	defer cancel()

	var flags []string
	for _, setting := range c.config {
		flags = append(flags, "-c", setting)
	}
	var stderr bytes.Buffer
	cmd := exec.CommandContext(ctx, "git", append(flags, args...)...)
	cmd.Dir, cmd.Stdin, cmd.Stdout, cmd.Stderr = c.dir, bytes.NewReader(c.stdin), stdout, &stderr
	cmd.Env = append(slices.DeleteFunc(cmd.Environ(), func(variable string) bool {
		name, _, _ := strings.Cut(variable, "=")
		return slices.Contains(relocating, name)
	}), c.env...)
	cmd.WaitDelay = time.Second // an SSH control master keeps the pipes open
	// Unlike a kill, an interrupt lets git remove its lock files.
	cmd.Cancel = func() error { return cmd.Process.Signal(os.Interrupt) }
	if !c.mayPrompt || !term.IsTerminal(int(os.Stdin.Fd())) {
		cmd.Env = append(cmd.Env, "GIT_TERMINAL_PROMPT=0", "GCM_INTERACTIVE=never")
		detach(cmd)
	}

	err := cmd.Run()
	switch {
	case err == nil, errors.Is(err, exec.ErrWaitDelay):
		return nil
	case errors.Is(err, exec.ErrNotFound):
		return hint.With(err, "install git")
	case ctx.Err() != nil:
		return fmt.Errorf("git %s: %w", args[0], context.Cause(ctx))
	}
	said := urlCredentials.ReplaceAllString(strings.TrimSpace(stderr.String()), "$1")
	return &gitError{verb: args[0], said: said, err: err}
}

// run runs a local command at the top of the work tree.
func (g database) run(ctx context.Context, args ...string) (string, error) {
	return command{dir: g.root}.run(ctx, args...)
}

// ask runs a query whose exit status 1 means that there is no answer, which it returns as "".
func (c command) ask(ctx context.Context, args ...string) (string, error) {
	out, err := c.run(ctx, args...)
	if exit, ok := errors.AsType[*exec.ExitError](err); ok && exit.ExitCode() == 1 {
		return "", nil
	}
	return out, err
}

func (g database) ask(ctx context.Context, args ...string) (string, error) {
	return command{dir: g.root}.ask(ctx, args...)
}

type gitError struct {
	verb, said string
	err        error
}

func (e *gitError) Error() string { return "git " + e.verb + ": " + cmp.Or(e.said, e.err.Error()) }
func (e *gitError) Unwrap() error { return e.err }

// gitSaid is for the failures that git's exit status does not tell apart. The command must have had git speak English.
func gitSaid(err error, words string) bool {
	failure, is := errors.AsType[*gitError](err)
	return is && strings.Contains(failure.said, words)
}
