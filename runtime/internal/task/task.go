// Package task runs one source task: it polls, transforms and writes records,
// settles each exactly once, and stores an offset only behind what Kafka has
// confirmed.
//
// [Task.Run] opens the source as a session, and opens another whenever the
// source must go back to its stored offsets. A session has three goroutines
// beside Run's own: the pump polls and hands batches to the ledger, the
// settler takes them out in order, and the keeper stores offsets. Run's
// goroutine never calls the plugin itself, so a plugin that hangs cannot keep
// it from returning.
package task

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"sync/atomic"

	"github.com/penstock-connect/penstock/connect"
	"github.com/penstock-connect/penstock/internal/kafka"
	"github.com/penstock-connect/penstock/runtime/internal/plugin"
	"github.com/penstock-connect/penstock/runtime/internal/spec"
)

// OffsetStore holds one connector's offsets.
type OffsetStore interface {
	connect.OffsetReader
	// Store makes changes durable, under at-least-once.
	Store(context.Context, []connect.OffsetChange) error
	// Messages renders changes for the task's own transaction, under exactly-once.
	Messages([]connect.OffsetChange) ([]kafka.Message, error)
	// Committed follows that transaction's commit. It does not block.
	Committed([]connect.OffsetChange)
}

// Options describe a task. The callbacks may be nil.
type Options struct {
	ID   int
	Spec *spec.Connector
	// Log already names the connector and the task.
	Log     *slog.Logger
	Clients *kafka.Pool
	Offsets OffsetStore
	// InternalTopics are never written to.
	InternalTopics []string
	// TransactionalID is "" for at-least-once.
	TransactionalID string
	// AfterFencing returns nil while this worker still owns the task. It is
	// called after earlier producers are fenced, and before fencing them again.
	// A retriable error is retried; any other ends Run.
	AfterFencing func(context.Context) error
	// OnStatus is called once the task is open, paused or troubled, and on each
	// change until Run returns. It must not block.
	OnStatus func(Status)
	// OnTopic is called on a topic's first confirmed record, and again after
	// ForgetTopics. It must not block.
	OnTopic func(topic string)
	// OnNotice is given the source's [connect.Env.Notice].
	OnNotice func(subject, text string)
}

// Task is one run of a source task. Its methods are safe for concurrent use.
type Task struct {
	opts     Options
	spec     *spec.Connector
	log      *slog.Logger
	defaults connect.Defaults
	// dial is replaced in tests that need a writer without a network.
	dial  func() (destination, error)
	kafka destination

	board *board
	// nudge makes Run's goroutine look again at the pause flag and for faults.
	nudge  bell
	forget atomic.Bool
	active recentSet[string] // topics given to OnTopic; the settler's
	outage outage            // Run's goroutine's

	open atomic.Pointer[session]

	mu    sync.Mutex
	stats Stats
}

// New makes a task. It does nothing until Run.
func New(o Options) *Task {
	t := &Task{opts: o, spec: o.Spec, log: o.Log, nudge: newBell()}
	if t.log == nil {
		t.log = slog.New(slog.DiscardHandler)
	}
	t.active.limit = minRemembered
	t.board = newBoard(o.OnStatus, t.logTrouble)
	t.dial = func() (destination, error) { return dialKafka(o, t.log) }
	return t
}

// SetPaused pauses or resumes the task, at any time. It does not block.
func (t *Task) SetPaused(paused bool) {
	t.board.wantPause(paused)
	t.nudge.ring()
}

// ForgetTopics makes the task report each topic again.
func (t *Task) ForgetTopics() { t.forget.Store(true) }

// errReopen ends a session whose source must start again from stored offsets.
var errReopen = errors.New("the source must be reopened")

// Run runs the task, once. After ctx ends it drains, stores offsets and closes
// the source, within the worker's shutdown and flush timeouts, and returns nil.
// Otherwise it returns the error that failed the task, which may hold secrets.
func (t *Task) Run(ctx context.Context) error {
	t.board.start()
	defer t.board.stop()
	err := plugin.Guard("Defaults", func() error {
		if source, ok := t.spec.Source.Instance.(connect.Defaulter); ok {
			t.defaults = source.Defaults()
		}
		return nil
	})
	if err != nil {
		return err
	}
	if t.kafka, err = t.dial(); err != nil {
		return err
	}
	defer t.kafka.close()
	for reopened := false; ; reopened = true {
		err := t.runSession(ctx, reopened)
		switch {
		case ctx.Err() != nil && (errors.Is(err, errStopped) || errors.Is(err, errReopen)):
			return nil
		case !errors.Is(err, errReopen):
			return err
		}
		t.log.Info("reopening the source from its stored offsets")
	}
}

func (t *Task) runSession(ctx context.Context, reopened bool) error {
	s := newSession(ctx, t)
	defer s.release()
	if err := s.begin(reopened); err != nil {
		return s.explain(err)
	}
	return s.finish(s.explain(s.serve()))
}

// IsOpen reports whether the source is open, and so measures itself.
func (t *Task) IsOpen() bool { return t.open.Load() != nil }

// Measure reports the source's own metrics, if it is open and has any.
func (t *Task) Measure(report func(*connect.Metric, float64, ...string)) {
	s := t.open.Load()
	if s == nil {
		return
	}
	if measurer, ok := s.source.(connect.Measurer); ok {
		s.failOn(plugin.Guard("Measure", func() error { measurer.Measure(report); return nil }))
	}
}

func (t *Task) exactlyOnce() bool { return t.opts.TransactionalID != "" }

func (t *Task) logTrouble(cause error) {
	if cause == nil {
		t.log.Info("the task is no longer held up")
		return
	}
	t.warn("the task cannot progress, and keeps trying", cause)
}

func (t *Task) warn(message string, cause error, args ...any) {
	t.log.Warn(message, append(args, "error", t.spec.Redact(fmt.Sprint(cause)))...)
}
