package source

import (
	"context"
	"slices"
	"time"

	"github.com/penstock-connect/penstock/connect"
	"github.com/penstock-connect/penstock/internal/kafka"
	"github.com/penstock-connect/penstock/internal/kafka/producer"
	"github.com/penstock-connect/penstock/runtime/internal/plugin"
	"github.com/penstock-connect/penstock/runtime/internal/task"
)

const pipelineCall = "a transform or converter"

// messageBuilder turns polled records into messages for topics that are ready.
// It runs on the poller's goroutine.
type messageBuilder struct {
	pipeline  *task.Pipeline
	tolerance *task.Tolerance
	topics    *topicPreparer
	life      *task.Lifetime
	report    *task.Reporter
	timeout   deliveryTimeout

	// awaitedTopic is the topic to wait for, if the last call gave up preparing it.
	// It is "" if only the source can tell when that topic is ready.
	awaitedTopic string
}

// build gives each remaining record of b a disposition and, if it needs one, a
// message. It stops at the first record that can be neither sent nor skipped.
func (mb *messageBuilder) build(ctx context.Context, b *batch) error {
	return mb.guard(func() error {
		for len(b.entries) < len(b.records) {
			r := &b.records[len(b.entries)]
			if r.PositionOnly {
				b.addEntry(task.PositionOnly, nil)
				continue
			}
			m := b.addMessage(r, mb.timeout.deadline(r, b.polled))
			keep, err := mb.pipeline.Encode(ctx, r, m, &b.headers)
			if err := mb.finish(ctx, b, r, m, keep, err); err != nil {
				return err
			}
		}
		return nil
	})
}

// retryNext builds the record at which build met an outage, once that has ended.
func (mb *messageBuilder) retryNext(ctx context.Context, b *batch, outage error) error {
	return mb.guard(func() error {
		r := &b.records[len(b.entries)]
		m := b.addMessage(r, mb.timeout.deadline(r, b.polled))
		keep, err := mb.pipeline.RetryEncode(ctx, outage, r, m, &b.headers)
		return mb.finish(ctx, b, r, m, keep, err)
	})
}

// guard turns a plugin's panic into an error, and shows a call that takes long.
func (mb *messageBuilder) guard(work func() error) error {
	mb.awaitedTopic = ""
	mb.report.Status.Await(task.AwaitingConversion)
	defer mb.report.Status.Clear(task.AwaitingConversion)
	defer mb.pipeline.ReleaseRecord()
	return plugin.Guard(pipelineCall, work)
}

// finish adds r's entry to b, given what the pipeline returned. After an error, b
// has neither an entry nor a message for r.
func (mb *messageBuilder) finish(ctx context.Context, b *batch, r *connect.Record, m *producer.Message, keep bool, err error) error {
	disposition := task.Filtered
	if keep {
		disposition = task.Sent
		if route := (route{r.Topic, m.Topic, r.Bookkeeping}); !mb.topics.ready.isLast(route) {
			err = mb.openRoute(ctx, route, m.Deadline, b.records[len(b.entries)+1:])
		}
	}
	if err != nil {
		if disposition, err = mb.tolerance.Handle(r, m, err); disposition == task.Withheld {
			b.removeLastMessage()
			return err
		}
	}
	b.bytes += int64(max(messageSize(m), len(r.Key.Raw)+len(r.Value.Raw)))
	if disposition != task.Sent && disposition != task.DeadLettered {
		b.removeLastMessage()
	}
	b.addEntry(disposition, err)
	return nil
}

// openRoute checks and prepares a topic before its first record, together with the
// new topics of the records that follow it.
func (mb *messageBuilder) openRoute(ctx context.Context, r route, deadline time.Time, following []connect.Record) error {
	if mb.topics.ready.has(r) {
		return nil
	}
	if err := kafka.CheckTopicName(r.final); err != nil {
		return task.NewWriteError(r.final, err)
	}
	if err := mb.topics.refuseInternal(r.final); err != nil {
		return err
	}
	if !r.bookkeeping {
		if err := mb.prepareTopic(ctx, r, deadline, mb.newRoutes(following, r)); err != nil {
			if mb.topics.isChosen(r) && kafka.IsTopicRefused(err) {
				return task.NewWriteError(r.final, err)
			}
			if mb.topics.source == nil {
				mb.awaitedTopic = r.final
			}
			return err
		}
	}
	mb.topics.ready.add(r)
	return nil
}

// newRoutes returns the routes of records that can be prepared beside first. There
// are none if a transform may reroute a record or leave it out.
func (mb *messageBuilder) newRoutes(records []connect.Record, first route) (routes []route) {
	if !mb.pipeline.KeepsTopics() || !mb.topics.preparesConcurrently() {
		return nil
	}
	for i := 0; i < len(records) && len(routes) < maxPreparedAtOnce-1; i++ {
		record := &records[i]
		r := route{polled: record.Topic, final: record.Topic}
		if record.PositionOnly || record.Bookkeeping || record.Fault != nil || r == first || mb.topics.ready.has(r) || slices.Contains(routes, r) {
			continue
		}
		if kafka.CheckTopicName(r.final) == nil && mb.topics.refuseInternal(r.final) == nil {
			routes = append(routes, r)
		}
	}
	return routes
}

// prepareTopic gives up at the record's deadline, and stops retrying when ctx ends.
// The others get one attempt; one that fails is prepared when its record's turn comes.
func (mb *messageBuilder) prepareTopic(ctx context.Context, r route, deadline time.Time, others []route) error {
	mb.report.Status.Clear(task.AwaitingConversion) // this wait is not a converter's
	defer mb.report.Status.Await(task.AwaitingConversion)
	retrying, cancelRetries := task.WithDeadline(ctx, deadline)
	defer cancelRetries()
	// An attempt outlives a pause or a stop, so that polled records still drain.
	attempting, cancelAttempt := task.WithDeadline(mb.life.Draining(), deadline)
	defer cancelAttempt()
	attempt := task.WithGrowingTimeout(attempting, func(ctx context.Context) error {
		if len(others) == 0 {
			return mb.topics.prepare(ctx, r)
		}
		routes := append([]route{r}, others...)
		others = nil
		return mb.topics.prepareAll(ctx, routes)[0]
	})
	return mb.report.Retry(retrying, task.Preparing, attempt)
}
