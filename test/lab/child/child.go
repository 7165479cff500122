// Package child runs the outside programs that a cloud of the lab cannot do without.
package child

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"runtime"
)

const logTail = 2000

// Run runs a program that is not meant to end, with its output in a file.
// The error is never nil: it says how the program ended, and what it wrote last.
func Run(cmd *exec.Cmd, logFile string) error {
	// The signal for a parent's death comes when the thread that started the child ends.
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	output, err := os.Create(logFile)
	if err != nil {
		return err
	}
	defer func() { _ = output.Close() }()
	cmd.Stdout, cmd.Stderr = output, output
	err = cmp.Or(cmd.Run(), errors.New("exit status 0"))
	text, _ := os.ReadFile(logFile) // The error stands without it.
	return fmt.Errorf("%w\n%s", err, text[max(0, len(text)-logTail):])
}
