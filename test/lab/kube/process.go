package kube

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"os"
	"os/exec"
	"path/filepath"
	"reflect"
	"runtime"
	"strconv"
	"sync/atomic"
	"syscall"
	"time"
)

// A Program is all that decides how a control-plane component runs.
type Program struct {
	name   string
	image  string
	binary string
	args   []string
	// root stands for the machine's file system, and holds the log and the process id.
	root  string
	files map[string][]byte
	// certs are issued at the start, as PATH.crt and PATH.key.
	certs map[string]Identity
	// deadEnd is the HTTP proxy for all that is not on loopback. Nothing listens there.
	deadEnd netip.AddrPort
	// await returns once the program serves, or ctx has ended.
	await func(ctx context.Context)
}

// Same reports whether a process of one program is as good as one of the other.
func (p Program) Same(other Program) bool {
	p.await, other.await = nil, nil
	return reflect.DeepEqual(p, other)
}

// path maps a path on the machine to one that cannot leave the root.
func (p Program) path(name string) string { return filepath.Join(p.root, filepath.Clean("/"+name)) }

func (p Program) writeFiles() error {
	write := func(name string, content []byte) error {
		if err := os.MkdirAll(filepath.Dir(p.path(name)), 0o700); err != nil {
			return err
		}
		return os.WriteFile(p.path(name), content, 0o600)
	}
	var errs []error
	for name, content := range p.files {
		errs = append(errs, write(name, content))
	}
	for name, id := range p.certs {
		crt, key, err := id.Issue()
		errs = append(errs, err, write(name+".crt", crt), write(name+".key", key))
	}
	return errors.Join(errs...)
}

// A Process keeps a program running, as the kubelet does for a static pod.
type Process struct {
	Program
	ready, running atomic.Bool
	exits          atomic.Int64
	stop           context.CancelFunc
	done           chan struct{}
}

// Start runs the program until ctx ends or Stop is called, and freezes it during the pause.
func (p Program) Start(ctx context.Context, pause *Pause, logf func(string, ...any)) *Process {
	ctx, stop := context.WithCancel(ctx)
	process := &Process{Program: p, stop: stop, done: make(chan struct{})}
	go func() {
		// The death signal comes when the thread that forked ends, so that thread must outlive the child.
		runtime.LockOSThread()
		defer runtime.UnlockOSThread()
		defer close(process.done)
		for delay := time.Second; pause.Wait(ctx); delay = min(2*delay, 20*time.Second) {
			if err := process.runOnce(ctx, pause); ctx.Err() == nil {
				process.exits.Add(1)
				logf("%s ended: %v; see %s", p.name, err, p.path(p.name+".log"))
			}
			Sleep(ctx, delay)
		}
	}()
	return process
}

// Ready reports whether the program has come up and still runs. A nil process is not ready.
func (p *Process) Ready() bool { return p != nil && p.ready.Load() }

// Running reports whether the program is between a start and its end.
func (p *Process) Running() bool { return p != nil && p.running.Load() }

// Exits counts the times that the program has ended by itself.
func (p *Process) Exits() int {
	if p == nil {
		return 0
	}
	return int(p.exits.Load())
}

// Log returns the program's output.
func (p *Process) Log() string {
	text, err := os.ReadFile(p.path(p.name + ".log"))
	if err != nil {
		return err.Error()
	}
	return string(text)
}

// Stop kills the program and waits for its end. A nil process is stopped already.
func (p *Process) Stop() {
	if p != nil {
		p.stop()
		<-p.done
	}
}

func (p *Process) runOnce(ctx context.Context, pause *Pause) error {
	if err := p.writeFiles(); err != nil {
		return err
	}
	log, err := os.OpenFile(p.path(p.name+".log"), os.O_CREATE|os.O_APPEND|os.O_WRONLY, 0o600)
	if err != nil {
		return err
	}
	defer func() { _ = log.Close() }()

	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	cmd := exec.CommandContext(ctx, p.binary, p.args...)
	cmd.Dir, cmd.Stdout, cmd.Stderr = p.root, log, log
	cmd.Env = []string{"HTTP_PROXY=http://" + p.deadEnd.String(), "HTTPS_PROXY=http://" + p.deadEnd.String()}
	cmd.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	if err := cmd.Start(); err != nil {
		return err
	}
	p.running.Store(true)
	defer p.running.Store(false)
	pidFile := p.path(p.name + ".pid")
	if err := os.WriteFile(pidFile, []byte(strconv.Itoa(cmd.Process.Pid)+"\n"), 0o600); err != nil {
		_, _ = fmt.Fprintln(log, err)
	}
	defer func() { _ = os.Remove(pidFile) }()

	go freezeDuring(ctx, pause, cmd.Process)
	probed := make(chan struct{})
	go func() {
		defer close(probed)
		p.await(ctx)
		p.ready.Store(ctx.Err() == nil)
	}()
	err = cmd.Wait()
	cancel()
	<-probed
	p.ready.Store(false)
	return err
}

func freezeDuring(ctx context.Context, pause *Pause, process *os.Process) {
	for ctx.Err() == nil {
		paused, flipped := pause.State()
		signal := syscall.SIGCONT
		if paused {
			signal = syscall.SIGSTOP
		}
		_ = process.Signal(signal) // It fails only when the process has ended.
		select {
		case <-flipped:
		case <-ctx.Done():
		}
	}
}
