package autoscaler

import (
	"regexp"
	"slices"
	"strings"

	"github.com/kubectl-pools/kubectl-pools/pkg/internal/autoscaler/wire"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/plan"
)

// The autoscaler's classes of errors. It backs off from the pool after either.
const (
	classOutOfResources = 1
	classOther          = 99
)

// shortage matches how the providers, and the clouds behind them, tell of a lack of room. Refusals come as text alone.
var shortage = regexp.MustCompile(`(?i)quota (of|allows|exceeded|raised)|OverQuota|(Vcpu|Instance|Volume)LimitExceeded|Insufficient(Instance|Free)|` +
	`no valid host|has only .* left|free, and a machine needs|no space left|out of memory|cannot allocate memory`)

func faultOf(message string) *wire.Fault {
	message = strings.ToValidUTF8(message, "?")
	if shortage.MatchString(message) {
		return &wire.Fault{Code: "OutOfResources", Message: message, Class: classOutOfResources}
	}
	return &wire.Fault{Code: "ScaleUpFailed", Message: message, Class: classOther}
}

// send hands all that is pending to a run.
func (l *ledger) send() plan.Autoscale {
	l.sent, l.pending = l.pending, plan.Autoscale{}
	l.sent.Pool = l.group.Pool.Name
	return l.sent
}

// takeBack leaves a request that has changed nothing for the next run.
func (l *ledger) takeBack() {
	l.pending.Grow, l.pending.Remove = l.pending.Grow+l.sent.Grow, slices.Concat(l.sent.Remove, l.pending.Remove)
	l.sent = plan.Autoscale{}
	l.balance()
}

// refuse gives up on a request that has changed nothing. If it was to add and to remove, the removals get a run of their own.
func (l *ledger) refuse(fault *wire.Fault) {
	request := l.sent
	l.sent = plan.Autoscale{}
	if request.Grow > 0 {
		// What was given up meanwhile cancels out.
		cancelled := min(request.Grow, max(-l.pending.Grow, 0))
		l.pending.Grow += cancelled
		l.pending.Remove = slices.Concat(request.Remove, l.pending.Remove)
		end := l.olderThanPending()
		start := max(end-(request.Grow-cancelled), 0)
		for _, p := range l.awaited[start:end] {
			l.refused = append(l.refused, placeholder{p.id, fault})
		}
		l.awaited = slices.Delete(l.awaited, start, end)
	}
	l.balance()
}

// fail marks what a run has left undone of a request that is on record.
func (l *ledger) fail(fault *wire.Fault) {
	for i := range l.olderThanPending() {
		l.awaited[i].fault = fault
	}
	l.unfinished = map[string]*wire.Fault{}
	for _, i := range l.group.Instances {
		if i.UUID != "" && !i.Joined {
			l.unfinished[i.ProviderID] = fault
		}
	}
}

// olderThanPending counts the awaited nodes that a run has been asked for.
func (l *ledger) olderThanPending() int { return max(len(l.awaited)-max(l.pending.Grow, 0), 0) }
