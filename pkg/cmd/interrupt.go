package cmd

import (
	"context"
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/kubectl-pools/kubectl-pools/pkg/internal/ui"
)

// echoTime is how long a further signal counts as the first, which programs such as timeout send twice.
const echoTime = 250 * time.Millisecond

// outputClosed is a cancellation, as a signal is.
type outputClosed struct{}

func (outputClosed) Error() string        { return "the program that read the output has ended" }
func (outputClosed) Is(target error) bool { return target == context.Canceled }

// stopSignals leaves out a hangup that nohup has turned off.
func stopSignals() []os.Signal {
	if signal.Ignored(syscall.SIGHUP) {
		return []os.Signal{os.Interrupt, syscall.SIGTERM}
	}
	return []os.Signal{os.Interrupt, syscall.SIGTERM, syscall.SIGHUP}
}

// interruptible returns a context that ends on Ctrl-C and its like, and when the console's output is closed.
// A second Ctrl-C or SIGTERM ends the program at once. A closed pipe or terminal never does, since it comes many times.
func interruptible(console *ui.Console) (_ context.Context, release func()) {
	// SIGPIPE also comes from sockets, so only the failed write tells. Ignoring it would pass on to child processes.
	caught := make(chan os.Signal, 1)
	signal.Notify(caught, syscall.SIGPIPE)
	if !signal.Ignored(syscall.SIGHUP) {
		signal.Notify(caught, syscall.SIGHUP)
	}
	signalled, stop := signal.NotifyContext(context.Background(), stopSignals()...)
	context.AfterFunc(signalled, func() { time.AfterFunc(echoTime, stop) })

	ctx, cancel := context.WithCancelCause(signalled)
	console.OnClosed(func() { cancel(outputClosed{}) })
	return ctx, func() {
		cancel(nil)
		stop()
		signal.Stop(caught)
	}
}
