package cmd

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"runtime"
	"strings"
	"syscall"
	"time"

	"github.com/google/shlex"
	"github.com/spf13/cobra"

	"github.com/kubectl-pools/kubectl-pools/pkg/internal/edit"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/hint"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/secrets"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/store"
)

const secretsEdit = "secrets edit"

// editorGrace is how long an interrupted editor gets to restore the terminal.
const editorGrace = 2 * time.Second

func secretsEditCommand(a *app) *cobra.Command {
	return &cobra.Command{
		Use:   "edit",
		Short: "Edit the credentials, and commit them",
		Long: `Edit the credentials in $SOPS_EDITOR, $VISUAL or $EDITOR, and commit them.

The clear text is in a private folder outside the repository, which is removed
afterwards.`,
		Example: "  EDITOR='code --wait' kubectl pools secrets edit",
		Args:    takes(0, 0),
		RunE:    func(cmd *cobra.Command, _ []string) error { return editCredentials(cmd.Context(), a) },
	}
}

func editCredentials(ctx context.Context, a *app) (err error) {
	env, err := a.env()
	if err != nil {
		return err
	}
	editor, err := findEditor()
	if err != nil {
		return err
	}
	scratch, err := edit.ScratchCredentials(ctx, env, secretsEdit)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, scratch.Close()) }()
	// A second Ctrl-C leaves no time for deferred calls.
	defer context.AfterFunc(ctx, func() { _ = scratch.Close() })()

	for {
		if err := runEditor(ctx, a, append(editor, scratch.Path)); err != nil {
			return err
		}
		err := saveEdit(ctx, env, scratch)
		if _, terminal := a.console.Terminal(); err == nil || !terminal || ctx.Err() != nil {
			return err
		}
		a.console.Note("error: " + err.Error())
		answer, err := a.console.Ask(ctx, "Edit again? Otherwise your edit is dropped. [Y/n]")
		if err != nil {
			return err
		}
		if strings.HasPrefix(strings.ToLower(answer), "n") {
			return errors.New("the edit was dropped, and the secrets are unchanged")
		}
	}
}

func saveEdit(ctx context.Context, env store.Store, scratch *secrets.Scratch) error {
	edited, err := scratch.Read()
	if err != nil {
		return err
	}
	if edited == nil {
		env.Report.Note("The secrets are unchanged")
		return nil
	}
	return edit.Secrets(ctx, env, secretsEdit, func(store secrets.Store) (secrets.Change, error) {
		return changeCredentials(store.ApplyEdit(edited))
	})
}

// findEditor returns the editor and its arguments.
func findEditor() ([]string, error) {
	usual := "vi"
	if runtime.GOOS == "windows" {
		usual = "notepad"
	}
	setting := cmp.Or(os.Getenv("SOPS_EDITOR"), os.Getenv("VISUAL"), os.Getenv("EDITOR"), usual)
	// A bare path may have spaces and backslashes in it.
	if _, err := exec.LookPath(setting); err == nil {
		return []string{setting}, nil
	}
	if words, err := shlex.Split(setting); err == nil && len(words) > 0 {
		if _, err := exec.LookPath(words[0]); err == nil {
			return words, nil
		}
	}
	return nil, hint.With(fmt.Errorf("find the editor: %q is not a command", setting), "set SOPS_EDITOR, VISUAL or EDITOR to one that waits until you close the file")
}

func runEditor(ctx context.Context, a *app, words []string) error {
	editor := exec.CommandContext(ctx, words[0], words[1:]...)
	editor.Stdin, editor.Stdout, editor.Stderr = a.console.Raw.In, a.console.Raw.Out, a.console.Raw.ErrOut
	editor.Cancel = func() error { return editor.Process.Signal(syscall.SIGTERM) }
	editor.WaitDelay = editorGrace
	if err := editor.Run(); err != nil {
		return fmt.Errorf("the editor failed, so the secrets are unchanged: %w", cmp.Or(context.Cause(ctx), err))
	}
	return nil
}
