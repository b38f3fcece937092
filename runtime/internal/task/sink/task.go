// Package sink runs one sink task. It reads its share of the topics, converts and
// transforms each record, puts it to the sink, and commits an offset only when
// that record and all before it are finished.
//
// Run's goroutine (session.go) answers rebalances, pauses and commits. Between those
// it keeps a delivery going, which has a consumer.Reader and two goroutines:
//
//   - The putter builds batches, puts them, and queues them.
//   - The settler takes them in order, waits for the sink's results and for dead
//     letters, and moves each partition's position in progress.go.
//
// Whatever interrupts a delivery ends it, and the next one reads on from those
// positions. That is also how a record is offered again.
//
// Run's goroutine never calls a plugin itself, so a plugin that hangs cannot keep
// it from leaving the group.
package sink

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"sync/atomic"
	"time"

	"github.com/penstock-connect/penstock/connect"
	"github.com/penstock-connect/penstock/internal/signal"
	"github.com/penstock-connect/penstock/runtime/internal/task"
)

// Task is a [task.Task] that runs a sink.
type Task struct {
	options task.Options
	report  *task.Reporter
	topics  *activeTopics
	// wakeup makes Run's goroutine look again for a pause.
	wakeup signal.Wakeup
	open   atomic.Pointer[session]
}

// New makes a task. It does nothing until Run.
func New(o task.Options) *Task {
	if o.Memory == nil {
		o.Memory = task.NewMemoryBudget(math.MaxInt64)
	}
	return &Task{options: o, report: task.NewReporter(o), topics: &activeTopics{onTopic: o.OnTopic}, wakeup: signal.NewWakeup()}
}

// Run implements [task.Task].
func (t *Task) Run(ctx context.Context) error {
	t.report.Status.Start()
	defer t.report.Status.Stop()
	defer func() {
		_ = t.report.ClosePlugin("a converter, transform or predicate", time.Now(), func(context.Context) error { return t.options.Spec.ClosePlugins() })
	}()
	settings := *t.options.Spec.Sink.Consumer
	connection := &settings.Fetch.Connection
	connection.ClientID = cmp.Or(connection.ClientID, fmt.Sprintf("connector-consumer-%s-%d", t.options.Spec.Name, t.options.ID))
	client, release, err := t.options.Clients.Get(connection, t.report.Log)
	if err != nil {
		return fmt.Errorf("setting up the consumer: %w", err)
	}
	defer release()
	s := newSession(ctx, t, client, &settings)
	defer s.release()
	if err = s.open(); err == nil {
		t.open.Store(s)
		s.run()
		t.open.Store(nil)
		s.finish()
	}
	if err = s.life.Cause(err); errors.Is(err, task.ErrStopped) {
		return nil
	}
	return err
}

// SetPaused implements [task.Task].
func (t *Task) SetPaused(paused bool) {
	t.report.Status.WantPause(paused)
	t.wakeup.Notify()
}

// ForgetTopics implements [task.Task].
func (t *Task) ForgetTopics() { t.topics.mustForget.Store(true) }

// HeldUpBy implements [task.Task].
func (t *Task) HeldUpBy() string { return t.report.Status.HeldUpBy() }

// Stats implements [task.Task].
func (t *Task) Stats() task.Stats {
	stats := t.report.Counters.Stats()
	stats.IsSink = true
	return stats
}

// IsOpen implements [task.Task].
func (t *Task) IsOpen() bool { return t.open.Load() != nil }

// Measure reports each partition's lag and the sink's own metrics, if it is open.
func (t *Task) Measure(report func(*connect.Metric, float64, ...string)) {
	if s := t.open.Load(); s != nil {
		s.progress.measure(report)
		s.life.FailOn(s.sink.measure(report))
	}
}

// activeTopics reports each topic that a record was read from, once. The putter owns
// it, but for mustForget. It holds no more topics than the task was assigned.
type activeTopics struct {
	onTopic    func(topic string) // may be nil
	reported   map[string]bool
	mustForget atomic.Bool
}

func (a *activeTopics) add(topic string) {
	if a.mustForget.Swap(false) || a.reported == nil {
		a.reported = map[string]bool{}
	}
	if !a.reported[topic] && a.onTopic != nil {
		a.reported[topic] = true
		a.onTopic(topic)
	}
}
