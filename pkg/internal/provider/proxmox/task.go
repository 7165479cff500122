package proxmox

import (
	"cmp"
	"context"
	"fmt"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/kubectl-pools/kubectl-pools/pkg/internal/hint"
)

const (
	taskTimeout     = 10 * time.Minute
	downloadTimeout = 30 * time.Minute
)

// A upid names a task: UPID:host:pid:pstart:starttime:kind:subject:user:
type upid string

func (u upid) field(i int) string {
	if fields := strings.Split(string(u), ":"); i < len(fields) {
		return fields[i]
	}
	return ""
}

func (u upid) host() string    { return u.field(1) }
func (u upid) kind() string    { return u.field(5) }
func (u upid) subject() string { return u.field(6) }
func (u upid) user() string    { return u.field(7) }

// await returns once the task has ended, with a fault if it failed. An empty upid is work already done.
func (c *client) await(ctx context.Context, task upid) error {
	if task == "" {
		return nil
	}
	exit, err := c.exitStatus(ctx, task)
	if err != nil || succeeded(exit) {
		return err
	}
	f := &fault{what: fmt.Sprintf("Proxmox task %s on %s failed", task.kind(), task.host()), message: exit}
	if task.kind() == "qmigrate" {
		f.message = strings.Join(append([]string{exit}, c.causesIn(ctx, task)...), "; ")
	}
	f.hint = cmp.Or(hintFor(f), "hint: its log is in the host's task history; remove the cause, then run the same command")
	return f
}

// causesIn reads a failed migration's log, since its exit status says only that it has failed.
func (c *client) causesIn(ctx context.Context, task upid) (causes []string) {
	var lines []struct{ T string }
	_ = c.get(ctx, hostPath(task.host())+"/tasks/"+url.PathEscape(string(task))+"/log?limit=100000", &lines)
	for _, line := range lines {
		if cause := loggedCause.FindStringSubmatch(line.T); cause != nil && len(causes) < 3 {
			causes = append(causes, cause[1]+cause[2])
		}
	}
	return causes
}

var loggedCause = regexp.MustCompile(`^[\d :-]+(?:ERROR: (?:migration aborted \(.*?\): )?(.+)|(can't .+))`)

func succeeded(exit string) bool { return exit == "OK" || strings.HasPrefix(exit, "WARNINGS") }

func (c *client) exitStatus(ctx context.Context, task upid) (string, error) {
	timeout := taskTimeout
	switch task.kind() {
	case "download":
		timeout = downloadTimeout
	case "qmigrate":
		timeout = migrationTimeout
	}
	late := hint.With(fmt.Errorf("Proxmox task %s still runs after %s", task, timeout), //nolint:staticcheck // a name
		"wait for it or stop it in the host's task history, then run the same command")
	var state struct{ Status, ExitStatus string }
	err := pace.Poll(ctx, timeout, late, func() (bool, error) {
		err := c.get(ctx, hostPath(task.host())+"/tasks/"+url.PathEscape(string(task))+"/status", &state)
		return state.Status == "stopped", err
	})
	return state.ExitStatus, err
}

const anySubject = "*"

// awaitStrays waits for tasks that one of our tokens started and nobody awaits, because the run was killed or
// the answer was lost. How they end is for the caller to read from what they leave.
func (c *client) awaitStrays(ctx context.Context, host, subject string, kinds ...string) error {
	ctx = withAccount(ctx, "") // only the cluster's token sees the tasks of the others
	conn, err := c.connect()
	if err != nil {
		return err
	}
	var active []struct{ UPID upid }
	query := url.Values{"source": {"active"}, "limit": {"1000"}}
	if err := c.get(ctx, hostPath(host)+"/tasks?"+query.Encode(), &active); err != nil {
		return err
	}
	for _, row := range active {
		if task := row.UPID; (subject == anySubject || task.subject() == subject) && slices.Contains(kinds, task.kind()) && c.isOurs(conn, task.user()) {
			if _, err := c.exitStatus(ctx, task); err != nil {
				return err
			}
		}
	}
	return nil
}
