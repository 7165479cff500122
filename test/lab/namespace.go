package main

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"runtime"
	"slices"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"
)

// enter moves the calling goroutine to the lab's network for good. Its thread ends with it.
func (d daemonRecord) enter() error {
	if !d.Isolated {
		return nil
	}
	runtime.LockOSThread()
	namespace, err := os.Open(fmt.Sprintf("/proc/%d/ns/net", d.PID))
	if err == nil {
		err = errors.Join(unix.Setns(int(namespace.Fd()), unix.CLONE_NEWNET), namespace.Close())
	}
	if err != nil {
		return fmt.Errorf("cannot enter the lab's network: %w\nhint: run this as root", err)
	}
	return nil
}

// dial connects from the lab's network to a numeric address.
func (d daemonRecord) dial(ctx context.Context, network, address string) (conn net.Conn, err error) {
	done := make(chan struct{})
	go func() {
		defer close(done)
		if err = d.enter(); err == nil {
			conn, err = new(net.Dialer).DialContext(ctx, network, address)
		}
	}()
	<-done
	return conn, err
}

// execute becomes the command, so that signals and the exit status are the command's own.
func execute(_ context.Context, dir labDir, words []string) error {
	if words[0] == "--" {
		words = words[1:]
	}
	if len(words) == 0 {
		return errors.New("exec needs a command\nhint: pools-lab exec DIR -- CMD [ARG...]")
	}
	daemon, err := runningDaemon(dir)
	if err != nil {
		return err
	}
	program, err := exec.LookPath(words[0])
	if err != nil {
		return fmt.Errorf("%w\nhint: the lab's programs are on the PATH after . %s", err, shellQuote(dir.path(envFile)))
	}
	if err := daemon.enter(); err != nil {
		return err
	}
	env := os.Environ()
	if daemon.Isolated {
		env = withoutProxies(env)
	}
	return fmt.Errorf("cannot run %s: %w", program, syscall.Exec(program, words, env))
}

// withoutProxies is for the lab's namespace, from which no proxy can be reached.
func withoutProxies(env []string) []string {
	return slices.DeleteFunc(env, func(entry string) bool {
		name, _, _ := strings.Cut(strings.ToLower(entry), "=")
		return name == "http_proxy" || name == "https_proxy" || name == "all_proxy"
	})
}
