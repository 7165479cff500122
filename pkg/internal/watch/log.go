package watch

import (
	"context"
	"io"
	"log/slog"
	"sync"
	"time"

	"github.com/kubectl-pools/kubectl-pools/pkg/api"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/ui"
)

// A Log is a ports.Reporter and an Observer that writes structured lines, with secrets masked.
type Log struct {
	*ui.Masker
	*slog.Logger

	mu sync.Mutex
	// doing holds the last progress line of each busy node.
	doing map[string]string
}

// NewLog writes lines of at least that level, as JSON or else as key=value text.
func NewLog(w io.Writer, masker *ui.Masker, json bool, level slog.Level) *Log {
	// Before the handler quotes a value, which could change a secret past recognition.
	options := &slog.HandlerOptions{Level: level, ReplaceAttr: func(_ []string, a slog.Attr) slog.Attr {
		if _, isError := a.Value.Any().(error); isError || a.Value.Kind() == slog.KindString {
			return slog.String(a.Key, masker.Mask(a.Value.String()))
		}
		return a
	}}
	var handler slog.Handler = slog.NewTextHandler(w, options)
	if json {
		handler = slog.NewJSONHandler(w, options)
	}
	return &Log{Masker: masker, Logger: slog.New(handler), doing: map[string]string{}}
}

// ShowPlan logs a line for each step, warning and refusal.
func (l *Log) ShowPlan(p api.Plan, context string) {
	for _, step := range p.Steps {
		l.Info("planned", "action", string(step.Action), "pool", step.Pool, "node", step.Node, "reason", step.Reason, "context", context)
	}
	for _, warning := range p.Warnings {
		l.Warn(warning)
	}
	for _, refusal := range p.Refusals {
		l.Warn(refusal)
	}
}

// Progress logs what is being done to a node, unless that was said last.
func (l *Log) Progress(node, text string) {
	l.mu.Lock()
	before := l.doing[node]
	l.doing[node] = text
	l.mu.Unlock()
	if text != before {
		l.Info(text, "node", node)
	}
}

// Idle forgets what was being done to a node.
func (l *Log) Idle(node string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	delete(l.doing, node)
}

// Result logs an outcome.
func (l *Log) Result(text string) { l.Info(text) }

// Note logs a remark.
func (l *Log) Note(text string) { l.Info(text) }

// Warn logs a warning.
func (l *Log) Warn(text string) { l.Logger.Warn(text) }

// Passed logs at debug level, since whatever a pass has to say is an Event.
func (l *Log) Passed(p Pass) {
	l.Debug("pass ended", "took", time.Since(p.Began).Round(time.Millisecond).String(), "held", p.Held, "failed", p.Err != nil)
}

// Happened logs an event.
func (l *Log) Happened(e Event) {
	level, attributes := slog.LevelInfo, []any{"event", string(e.Reason)}
	if e.Warning {
		level = slog.LevelWarn
	}
	if e.Node != "" {
		attributes = append(attributes, "node", e.Node)
	}
	l.Log(context.Background(), level, e.Message, attributes...)
}
