// Package source runs one source task. It polls, transforms and writes records,
// settles each exactly once, and commits an offset only after Kafka has confirmed
// every record up to it.
//
// [Task.Run] opens the source as a session, and opens another whenever the source
// must go back to its stored offsets. A session has three more goroutines:
//
//   - The poller polls, builds messages and puts each batch in the in-flight queue.
//   - The settler takes batches out in order, waits for Kafka's answers and tells
//     the source. Under exactly-once it also commits them, in a transaction that
//     includes their offsets: see commit_transaction.go.
//   - The offset committer commits the offsets of settled records under
//     at-least-once: see commit_offsets.go.
//
// How much may be in flight is decided in window.go.
//
// Run's goroutine never calls a plugin itself, so a plugin that hangs cannot keep
// it from returning.
package source

import (
	"context"
	"errors"
	"math"
	"sync/atomic"
	"time"

	"github.com/penstock-connect/penstock/connect"
	"github.com/penstock-connect/penstock/internal/kafka/producer"
	"github.com/penstock-connect/penstock/internal/signal"
	"github.com/penstock-connect/penstock/runtime/internal/task"
)

// OffsetStore holds one connector's offsets.
type OffsetStore interface {
	connect.OffsetReader
	// Store makes changes durable, under at-least-once.
	Store(context.Context, []connect.OffsetChange) error
	// Messages renders changes for the task's own transaction, under exactly-once.
	Messages([]connect.OffsetChange) ([]producer.Message, error)
	// Committed follows that transaction's commit. It does not block.
	Committed([]connect.OffsetChange)
}

// Options are what a source task needs beside [task.Options].
type Options struct {
	Offsets OffsetStore
	// TransactionalID is "" for at-least-once.
	TransactionalID string
	// CheckOwner, unless nil, returns nil while this worker still owns the task.
	// It is called after earlier producers are fenced, and before fencing them
	// again. A retriable error is retried; any other ends Run.
	CheckOwner func(context.Context) error
}

// errReopen ends a session whose source must start again from stored offsets.
var errReopen = errors.New("the source must be reopened")

// Task is a [task.Task] that runs a source.
type Task struct {
	parts taskParts
	// dial is replaced in tests that need a writer without a network.
	dial         func() (destination, error)
	closePlugins func() error
	open         atomic.Pointer[session]
}

// taskParts are what the sessions of a task share, one after another.
type taskParts struct {
	settings     settings
	connector    connect.Source
	offsets      OffsetStore
	checkOwner   func(context.Context) error
	onNotice     func(subject, text string)
	report       *task.Reporter
	pipeline     *task.Pipeline
	tolerance    *task.Tolerance
	activeTopics *activeTopics
	outage       *outage
	window       *window
	memory       *task.MemoryBudget
	// wakeup makes Run's goroutine look again for a pause or a write failure.
	wakeup signal.Wakeup
}

// New makes a task. It does nothing until Run.
func New(common task.Options, o Options) *Task {
	c, report := common.Spec, task.NewReporter(common)
	if o.CheckOwner == nil {
		o.CheckOwner = func(context.Context) error { return nil }
	}
	if common.Memory == nil {
		common.Memory = task.NewMemoryBudget(math.MaxInt64)
	}
	settings := newSettings(common, o.TransactionalID)
	return &Task{
		parts: taskParts{
			settings: settings, connector: c.Source.Instance, window: newWindow(settings.window), memory: common.Memory,
			offsets: o.Offsets, checkOwner: o.CheckOwner, onNotice: common.OnNotice, report: report,
			pipeline: task.NewPipeline(c, report), tolerance: task.NewTolerance(c.Errors, c.Name, common.ID, report),
			activeTopics: newActiveTopics(common.OnTopic), outage: new(outage), wakeup: signal.NewWakeup(),
		},
		dial:         func() (destination, error) { return dialKafka(common, report.Log) },
		closePlugins: c.ClosePlugins,
	}
}

// Run implements [task.Task].
func (t *Task) Run(ctx context.Context) error {
	report := t.parts.report
	report.Status.Start()
	defer report.Status.Stop()
	defer func() {
		_ = report.ClosePlugin("a converter, transform or predicate", time.Now(), func(context.Context) error { return t.closePlugins() })
	}()
	cluster, err := t.dial()
	if err != nil {
		return err
	}
	defer cluster.close()
	for reopened := false; ; reopened = true {
		err := t.runSession(ctx, cluster, reopened)
		switch {
		case ctx.Err() != nil && (errors.Is(err, task.ErrStopped) || errors.Is(err, errReopen)):
			return nil
		case !errors.Is(err, errReopen):
			return err
		}
		report.Log.Info("reopening the source from its stored offsets", "cause", report.Redact(err.Error()))
	}
}

func (t *Task) runSession(ctx context.Context, cluster destination, reopened bool) error {
	s := newSession(ctx, &t.parts, cluster)
	defer s.release()
	if err := s.open(reopened); err != nil {
		return s.life.Cause(err)
	}
	t.open.Store(s)
	why := s.life.Cause(s.run())
	limits := t.parts.settings
	closeBy := time.Now().Add(limits.shutdownTimeout).Add(limits.flushTimeout)
	s.finish()
	t.open.Store(nil)
	if err := s.closeSource(s.source, closeBy); err != nil && errors.Is(why, errReopen) {
		return err // a source that may still be running cannot be reopened
	}
	return why
}

// SetPaused implements [task.Task].
func (t *Task) SetPaused(paused bool) {
	t.parts.report.Status.WantPause(paused)
	t.parts.wakeup.Notify()
}

// ForgetTopics implements [task.Task].
func (t *Task) ForgetTopics() { t.parts.activeTopics.forget() }

// HeldUpBy implements [task.Task].
func (t *Task) HeldUpBy() string { return t.parts.report.Status.HeldUpBy() }

// Stats implements [task.Task].
func (t *Task) Stats() task.Stats { return t.parts.report.Counters.Stats() }

// IsOpen implements [task.Task].
func (t *Task) IsOpen() bool { return t.open.Load() != nil }

// Measure reports the source's own metrics, if it is open and has any.
func (t *Task) Measure(report func(*connect.Metric, float64, ...string)) {
	if s := t.open.Load(); s != nil {
		s.measure(report)
	}
}
