package source

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/penstock-connect/penstock/connect"
	"github.com/penstock-connect/penstock/internal/kafka"
	"github.com/penstock-connect/penstock/internal/kafka/producer"
	"github.com/penstock-connect/penstock/internal/signal"
	"github.com/penstock-connect/penstock/runtime/internal/plugin"
	"github.com/penstock-connect/penstock/runtime/internal/task"
)

// session is the life of one opened source. It runs on Run's goroutine, and
// starts and stops the others. They get the parts they need, never the session.
type session struct {
	parts    *taskParts
	settings settings
	report   *task.Reporter
	life     *task.Lifetime
	notices  *task.Notices
	throttle *task.Throttle
	share    *task.MemoryShare
	gate     *pollGate
	topics   *topicPreparer
	output   *currentWriter
	books    *bookkeeper
	queue    *inflightQueue
	failures *writeFailures

	// These are set once the source is open.
	source       connect.SourceTask
	sourcePaused bool
	poller       *poller
	committer    *offsetCommitter
	settlerDone  chan struct{}
}

func newSession(ctx context.Context, parts *taskParts, cluster destination) *session {
	settings, report := parts.settings, parts.report
	s := &session{
		parts: parts, settings: settings, report: report,
		life: task.NewLifetime(ctx, report), notices: task.NewNotices(parts.onNotice),
		gate: newPollGate(), share: parts.memory.Join(),
	}
	s.queue = task.NewInflightQueue[batch](s.share, parts.window.limit)
	s.throttle = task.NewThrottle(report, s.notices)
	s.failures = &writeFailures{life: s.life, status: report.Status, wakeup: parts.wakeup}
	s.topics = newTopicPreparer(settings.topics, cluster, s.gate, settings.window.widest())
	s.books = &bookkeeper{life: s.life, cluster: cluster, topics: s.topics, storeNow: signal.NewWakeup(), writers: map[string]writer{}}
	s.output = openWriter(cluster, report.Status, producer.Options{
		TransactionalID: settings.transactions.id, SkipRejected: settings.skipRejected,
		LargeRecords: settings.largeRecords, CreateTopic: s.topics.createMissing, Throttled: s.throttle.Add,
	})
	return s
}

// open fences earlier runs, opens the source and starts the session's goroutines.
func (s *session) open(reopened bool) error {
	if s.settings.exactlyOnce() {
		if err := s.fence(reopened); err != nil {
			return err
		}
	}
	if err := s.ensureDeadLetterTopic(); err != nil {
		return err
	}
	attempt := task.WithGrowingTimeout(s.life.Running(), s.openSource)
	err := s.report.Retry(s.life.Running(), task.Opening, func() error {
		if !s.awaitResume() {
			return task.ErrStopped
		}
		return attempt()
	})
	if err != nil {
		return fmt.Errorf("opening the source: %w", err)
	}
	s.report.Status.Recovered()
	s.startGoroutines()
	return nil
}

func (s *session) ensureDeadLetterTopic() error {
	topic := s.settings.topics.deadLetter.Name
	if topic == "" {
		return nil
	}
	if err := s.topics.refuseInternal(topic); err != nil {
		return err
	}
	err := s.retry(task.Preparing, s.topics.createDeadLetterTopic)
	if errors.Is(err, kafka.ErrDenied) {
		// The task can work until it has a dead letter to write.
		s.report.Warn("cannot check or create the dead-letter topic", err, "topic", topic)
		s.notices.Set("errors.deadletterqueue.topic.name", "a dead letter will fail the task, since at its start: "+err.Error())
		return nil
	}
	return err
}

// retry repeats call until it succeeds, fails for good, or the session stops.
func (s *session) retry(source task.FaultSource, call func(context.Context) error) error {
	return s.report.Retry(s.life.Running(), source, task.WithGrowingTimeout(s.life.Running(), call))
}

func (s *session) openSource(ctx context.Context) error {
	env := connect.Env{
		Connector: s.settings.connector, Task: s.settings.taskID, Log: s.report.Log, Offsets: s.parts.offsets,
		Destination: s.settings.destination, InternalTopics: s.settings.internalTopics, ExactlyOnce: s.settings.exactlyOnce(),
		OwnTransactions: s.settings.transactions.ownBoundaries, Topics: s.topics, Bookkeeper: s.books, OnNotice: s.notices.Set, TaskSettings: s.settings.taskSettings, Fail: s.life.FailOn,
		AcceptsEncoded: s.parts.pipeline.AcceptsEncoded(), MemoryShare: s.share.ReadAhead,
		Trouble: func(cause error) {
			if s.life.Draining().Err() == nil {
				s.report.Status.Set(task.ReportedByPlugin, cause)
			}
		},
	}
	// If Open returns after it was abandoned, its own goroutine closes the source.
	// Both goroutines set claimed, and the second to do so owns the source.
	var claimed atomic.Bool
	var source connect.SourceTask
	err := s.report.CallPlugin(s.life.Running(), "Open", func() (err error) {
		if source, err = s.parts.connector.Open(ctx, env); err != nil {
			return err
		}
		if source == nil {
			return errors.New("the connector returned neither a task nor an error")
		}
		if claimed.Swap(true) {
			return s.closeSource(source, time.Now())
		}
		return nil
	})
	if claimed.Swap(true) {
		s.source = source
		s.topics.source, _ = source.(connect.TopicPreparer)
		return nil
	}
	return err
}

// startGoroutines connects the parts that need the opened source. The poller is
// started by run. Under at-least-once the others wait for its first batch, which
// spares an idle task their stacks.
func (s *session) startGoroutines() {
	exactlyOnce := s.settings.exactlyOnce()
	s.committer = newOffsetCommitter(s.parts.offsets, s.source, s.books.storeNow, s.life, s.report, commitSettings{
		interval: s.settings.flushInterval, timeout: s.settings.flushTimeout, exactlyOnce: exactlyOnce,
	})
	s.poller = &poller{
		source: s.source, gate: s.gate, queue: s.queue, committer: s.committer, output: s.output,
		window: s.parts.window, failures: s.failures, life: s.life, report: s.report, exactlyOnce: exactlyOnce,
		ownBoundaries: s.settings.transactions.ownBoundaries, leastClass: s.settings.leastPollClass,
		builder: &messageBuilder{
			pipeline: s.parts.pipeline, tolerance: s.parts.tolerance, topics: s.topics,
			life: s.life, report: s.report, timeout: s.settings.deliveryTimeout,
		},
	}
	settler := &settler{
		source: s.source, queue: s.queue, committer: s.committer, output: s.output, tolerance: s.parts.tolerance,
		window: s.parts.window, throttle: s.throttle,
		activeTopics: s.parts.activeTopics, life: s.life, report: s.report, exactlyOnce: exactlyOnce,
	}
	settle := func() { settler.run(s.failures.report) }
	if exactlyOnce {
		precommitter, _ := s.source.(connect.Precommitter)
		settle = (&transactionCommitter{
			precommitter: precommitter, topics: s.topics,
			settings: s.settings.transactions, deliveryTimeout: s.settings.deliveryTimeout, offsets: s.parts.offsets,
			window: s.parts.window, throttle: s.throttle,
			queue: s.queue, output: s.output, settler: settler, failures: s.failures, life: s.life, report: s.report,
		}).run
	}
	s.settlerDone = make(chan struct{})
	s.poller.beginSettling = sync.OnceFunc(func() {
		s.committer.start()
		go func() {
			defer close(s.settlerDone)
			settle()
		}()
	})
	if exactlyOnce {
		s.poller.beginSettling()
	}
}

func (s *session) measure(report func(*connect.Metric, float64, ...string)) {
	if measurer, ok := s.source.(connect.Measurer); ok {
		s.life.FailOn(plugin.Guard("Measure", func() error { measurer.Measure(report); return nil }))
	}
}

// finish settles what was polled, commits offsets and stops the goroutines.
func (s *session) finish() {
	s.life.Stop()
	s.poller.beginSettling()
	s.drain()
	if err := s.committer.commitOnce(context.Background()); err != nil {
		s.report.Warn("the last offsets were not stored, so some records may be written again", err)
	}
	s.committer.stop()
}

func (s *session) drain() {
	ctx, cancel := context.WithTimeout(context.Background(), s.settings.shutdownTimeout)
	defer cancel()
	if signal.Wait(ctx, s.poller.stopped()) {
		s.setSourcePaused(ctx, true)
		s.queue.AwaitEmpty(ctx)
	}
	s.life.End()
	if !plugin.AwaitReturn(s.poller.stopped()) {
		s.report.Log.Warn("abandoning a call to the connector, a converter or a transform that ignores its context")
	}
	s.queue.Close()
	s.output.close()
	if !plugin.AwaitReturn(s.settlerDone) {
		s.report.Log.Warn("abandoning a call to the connector's Settle, which must not block")
	}
}

// closeSource returns an error only if the source may still be running.
func (s *session) closeSource(source connect.SourceTask, deadline time.Time) error {
	return s.report.ClosePlugin("the source", deadline, source.Close)
}

// release frees what newSession made, whether or not the source was opened.
func (s *session) release() {
	s.life.End()
	s.output.close()
	s.books.close()
	s.report.Status.Clear(task.ReportedByPlugin)
	s.throttle.Close()
	s.notices.Close()
	s.queue.Discard()
	s.share.Leave()
}
