package ui

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"
	"sync"
	"sync/atomic"

	"golang.org/x/term"
	"k8s.io/cli-runtime/pkg/genericiooptions"
	"k8s.io/cli-runtime/pkg/printers"

	"github.com/kubectl-pools/kubectl-pools/pkg/api"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/hint"
)

// A Console sends data to standard output, as it is, and everything else to standard error, masked.
// Whoever puts a message of Talos or of a provider into data masks that field.
type Console struct {
	Masker
	Out, Err io.Writer
	// Raw has the streams themselves, for the commands that hand out a secret or the terminal.
	Raw genericiooptions.IOStreams

	stdout, stderr stream

	// The widths are 0 except on a terminal, so that scripts get whole lines, and all of them.
	outWidth, errWidth int

	aim atomic.Pointer[hint.Aim]

	mu    sync.Mutex
	board board
	// steps are those of the plan that was shown last, and stranded counts its stranded pods.
	steps    []api.Step
	stranded int
}

// NewConsole shows live progress if standard error is a terminal that the user lets us draw on.
func NewConsole(streams genericiooptions.IOStreams) *Console {
	c := &Console{Raw: streams, outWidth: widthOf(streams.Out), errWidth: widthOf(streams.ErrOut)}
	c.stdout.w, c.stderr.w = streams.Out, streams.ErrOut
	c.Out, c.Err = &c.stdout, c.Writer(&c.stderr)
	if file, ok := streams.ErrOut.(*os.File); ok && printers.AllowsColorOutput(file) {
		c.board.terminal = file
	}
	return c
}

func (c *Console) println(w io.Writer, text string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.board.erase()
	fmt.Fprintln(w, text)
	c.board.draw(&c.Masker)
}

// Aim has the commands in messages reach a cluster. Data is left as it is.
func (c *Console) Aim(aim hint.Aim) { c.aim.Store(&aim) }

func (c *Console) aimed(text string) string {
	if aim := c.aim.Load(); aim != nil {
		return aim.Apply(text)
	}
	return text
}

// Result prints a line of data.
func (c *Console) Result(text string) { c.println(c.Out, text) }

// Note prints a line that is no data.
func (c *Console) Note(text string) { c.println(c.Err, wrapText(c.aimed(c.Mask(text)), c.errWidth)) }

// Warn prints a warning in kubectl's form.
func (c *Console) Warn(text string) { c.Note("Warning: " + text) }

// Terminal returns standard input if a person is typing there.
func (c *Console) Terminal() (*os.File, bool) {
	file, ok := c.Raw.In.(*os.File)
	return file, ok && term.IsTerminal(int(file.Fd()))
}

// ErrNoTerminal is returned when there is nobody to ask.
var ErrNoTerminal = errors.New("there is no terminal to ask on")

// Ask returns the line that the user types.
func (c *Console) Ask(ctx context.Context, question string) (string, error) {
	in, ok := c.Terminal()
	if !ok {
		return "", ErrNoTerminal
	}
	fmt.Fprint(c.Err, question+" ")
	answer := make(chan string, 1)
	go func() {
		line, _ := bufio.NewReader(in).ReadString('\n')
		answer <- strings.TrimSpace(line)
	}()
	select {
	case line := <-answer:
		return line, nil
	case <-ctx.Done():
		fmt.Fprintln(c.Err)
		return "", context.Cause(ctx)
	}
}

// AskSecret returns what the user types on the terminal, without showing it.
func (c *Console) AskSecret(ctx context.Context, terminal *os.File, question string) ([]byte, error) {
	fd := int(terminal.Fd())
	before, err := term.GetState(fd)
	if err != nil {
		return nil, err
	}
	fmt.Fprint(c.Err, question+" ")
	defer fmt.Fprintln(c.Err)
	var value []byte
	ended := make(chan error, 1)
	go func() {
		var err error
		value, err = term.ReadPassword(fd)
		ended <- err
	}()
	select {
	case err := <-ended:
		return value, err
	case <-ctx.Done():
		// The read goes on, and would leave the shell without echo.
		return nil, errors.Join(context.Cause(ctx), term.Restore(fd, before))
	}
}
