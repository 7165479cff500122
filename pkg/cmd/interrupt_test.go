package cmd

import (
	"bytes"
	"errors"
	"io/fs"
	"os"
	"strings"
	"syscall"
	"testing"

	"k8s.io/cli-runtime/pkg/genericiooptions"

	"github.com/kubectl-pools/kubectl-pools/pkg/internal/ui"
)

func closedPipe(t *testing.T) *os.File {
	reader, writer, err := os.Pipe()
	if err = errors.Join(err, reader.Close()); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = writer.Close() })
	return writer
}

func TestAClosedPipeInterrupts(t *testing.T) {
	for name, streams := range map[string]genericiooptions.IOStreams{
		"output": {Out: closedPipe(t), ErrOut: &bytes.Buffer{}},
		"error":  {Out: &bytes.Buffer{}, ErrOut: closedPipe(t)},
	} {
		console := ui.NewConsole(streams)
		ctx, release := interruptible(console)
		if _, err := closedPipe(t).WriteString("a"); err == nil || ctx.Err() != nil {
			t.Errorf("another pipe gives %v, and the context %v", err, ctx.Err())
		}
		console.Result("a")
		console.Progress("node", "draining")
		if ctx.Err() == nil {
			t.Errorf("a closed standard %s does not interrupt", name)
		}
		release()
	}
}

func TestAReaderThatHasEnoughGetsNoComplaint(t *testing.T) {
	var stderr bytes.Buffer
	if code := Main([]string{"completion", "kubectl"}, genericiooptions.IOStreams{Out: closedPipe(t), ErrOut: &stderr}); code != exitInterrupted || stderr.Len() > 0 {
		t.Errorf("it exits %d:\n%s", code, &stderr)
	}
}

type fullDisk struct{}

func (fullDisk) Write([]byte) (int, error) {
	return 0, &fs.PathError{Op: "write", Path: "/dev/stdout", Err: syscall.ENOSPC}
}

func TestLostOutputIsAFailure(t *testing.T) {
	var stderr bytes.Buffer
	if code := Main([]string{"version"}, genericiooptions.IOStreams{Out: fullDisk{}, ErrOut: &stderr}); code != exitFailed || !strings.Contains(stderr.String(), "no space") {
		t.Errorf("it exits %d:\n%s", code, &stderr)
	}
}
