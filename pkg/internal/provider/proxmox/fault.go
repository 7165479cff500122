package proxmox

import (
	"context"
	"crypto/tls"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"net"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"

	pve "github.com/luthermonson/go-proxmox"
)

// A fault is a request or task that failed.
type fault struct {
	// what failed, and message says why: in the server's words, if it answered.
	what, message, hint string
	// status is the HTTP status, or 0 for a task or a request that got no answer.
	status int
	// passing means that the same request may well succeed, and that this one may have taken effect.
	passing bool
}

// Hint tells [hint.Has] of the remedy.
func (f *fault) Hint() string { return f.hint }

func (f *fault) Error() string {
	return strings.TrimSpace(f.what + ": " + f.message + "\n" + f.hint)
}

// Proxmox answers most failures with status 500, or in a task's exit status, so only its words tell them apart.
const (
	msgNoConfig = ".conf' does not exist"
	// msgHidden is what a token with rights on a resource pool hears of a VM that has just gone.
	msgHidden         = ", VM.Audit)"
	msgIDTaken        = "already exists"
	msgLocked         = "VM is locked"
	msgStaleDigest    = "checksum mismatch"
	msgAlreadyRunning = "already running"
	msgStillRunning   = "is running - destroy failed"
	msgNotRunning     = "not running"
	msgAgentSilent    = "QEMU guest agent is not running"
	msgNoAgent        = "No QEMU guest agent configured"
	msgFileExists     = "refusing to override existing file"
	msgFileLock       = "can't lock file"
	msgClusterLock    = "got lock request timeout"
)

// says reports whether the server failed with one of the messages.
func says(err error, messages ...string) bool {
	var f *fault
	return errors.As(err, &f) && slices.ContainsFunc(messages, func(m string) bool { return strings.Contains(f.message, m) })
}

func isPassing(err error) bool {
	var f *fault
	return errors.As(err, &f) && f.passing
}

func hasStatus(err error, statuses ...int) bool {
	var f *fault
	return errors.As(err, &f) && slices.Contains(statuses, f.status)
}

// isUnreachable reports whether the host that took the request could not reach the one that it was for.
func isUnreachable(err error) bool {
	return hasStatus(err, pve.StatusNodeConnectFailed, pve.StatusNodeRequestFailed)
}

// explain turns the error of a request into a fault. Until the server has proven to be there, a failure to
// reach it is taken for a mistake in the settings and not for an outage.
func (c *connection) explain(err error, request string, proven bool, timeout time.Duration) *fault {
	if answer, ok := pve.AsAPIError(err); ok {
		return c.explainAnswer(answer, request, proven)
	}
	f := &fault{what: "reach Proxmox at " + c.server, message: err.Error(), hint: urlHint}
	if cause, ok := errors.AsType[*url.Error](err); ok {
		f.message = cause.Err.Error()
	}
	var (
		untrusted *tls.CertificateVerificationError
		notTLS    tls.RecordHeaderError
		notJSON   *json.SyntaxError
		otherJSON *json.UnmarshalTypeError
		network   *net.OpError
	)
	switch {
	case errors.As(err, &untrusted):
		f.message = "its certificate is not trusted: " + untrusted.Err.Error()
		f.hint = "hint: copy /etc/pve/pve-root-ca.pem from a host into the cluster directory and name it in proxmox.ca_file; " +
			"proxmox.url must use a name or address that is in the certificate"
		return f
	case errors.As(err, &notTLS), errors.Is(err, http.ErrSchemeMismatch):
		f.message = "it does not speak HTTPS"
		return f
	case errors.As(err, &notJSON), errors.As(err, &otherJSON):
		f.message = "the answer to " + request + " is not that of the Proxmox VE API"
		return f
	case errors.Is(err, context.DeadlineExceeded):
		f.message, f.passing = fmt.Sprintf("no answer within %s", timeout), proven
	case errors.As(err, &network) && network.Op != "read" && network.Op != "write":
		f.passing = proven
	default:
		f.passing = true
	}
	f.hint = "hint: check that the host is up and can be reached from here, and that proxmox.url has its port (usually 8006)"
	return f
}

func (c *connection) explainAnswer(answer *pve.APIError, request string, proven bool) *fault {
	f := &fault{what: "Proxmox failed " + request, message: answer.Message, status: answer.StatusCode}
	for _, name := range slices.Sorted(maps.Keys(answer.Errors)) {
		f.message += " " + name + ": " + answer.Errors[name]
	}
	switch status := answer.StatusCode; {
	case status == http.StatusUnauthorized:
		f.what, f.hint = "log in to Proxmox at "+c.server, c.token.hint()
		f.message = "it rejects the API token from " + c.token.source + ", which is wrong, expired or removed"
	case status == http.StatusForbidden:
		f.hint = "hint: grant that privilege to the API token and to its user (`pveum acl modify`)"
	case !proven && (status < http.StatusInternalServerError && status != http.StatusTooManyRequests || status == http.StatusNotImplemented):
		f.what, f.hint = "reach Proxmox at "+c.server, urlHint
		f.message = fmt.Sprintf("it answers %s with status %d, so it is not the Proxmox VE API", request, status)
	case isUnreachable(f):
		f.message = fmt.Sprintf("the host does not answer (%s)", strings.TrimSpace(answer.Status))
		f.hint, f.passing = "hint: bring the host back, then run the same command", true
	case status == http.StatusInternalServerError:
		f.hint = hintFor(f)
		f.passing = !says(f, "does not exist", "only root can", "protection mode", msgIDTaken, msgLocked,
			msgStaleDigest, msgStillRunning, msgNotRunning, msgNoAgent)
	default:
		f.passing = status == http.StatusTooManyRequests || status > http.StatusNotImplemented
	}
	return f
}

func hintFor(f *fault) string {
	switch {
	case says(f, msgLocked):
		return "hint: wait for the job that holds the lock, or lift a stale one with `qm unlock`, then run the same command"
	case says(f, msgFileLock, msgClusterLock):
		return "hint: the host or its storage is busy; run the same command again"
	case says(f, "no quorum"):
		return "hint: bring enough Proxmox hosts back for a quorum, then run the same command"
	}
	return ""
}
