package sink

import (
	"context"
	"fmt"
	"time"

	"github.com/penstock-connect/penstock/connect"
	"github.com/penstock-connect/penstock/internal/fault"
	"github.com/penstock-connect/penstock/internal/kafka"
	"github.com/penstock-connect/penstock/internal/kafka/consumer"
	"github.com/penstock-connect/penstock/internal/signal"
	"github.com/penstock-connect/penstock/runtime/internal/plugin"
	"github.com/penstock-connect/penstock/runtime/internal/task"
)

// mostInFlight bounds what a sink holds unconfirmed, and so what is delivered twice
// after a crash, even where memory would allow more.
var mostInFlight = task.Size{Records: 20_000, Bytes: 16 << 20}

// delivery moves records from the partitions' positions to the sink, until stop.
type delivery struct {
	reader *consumer.Reader
	queue  *task.InflightQueue[batch]
	// Each of these ends more than the one before.
	stopReading, cancelInFlight, abandon context.CancelFunc
	// failed has the cause if a record must be offered again.
	failed  chan error
	settled chan struct{}
}

// startDelivery returns nil if there is no partition to read.
func (s *session) startDelivery() *delivery {
	reading, stopReading := context.WithCancel(s.life.Running())
	s.steering.interrupt.Store(&stopReading) // first, so that no request is missed
	s.progress.applySeeks()
	starts, finished := s.progress.restart()
	if len(starts) == 0 {
		stopReading()
		return nil
	}
	d := &delivery{stopReading: stopReading, failed: make(chan error, 1), settled: make(chan struct{})}
	d.queue = task.NewInflightQueue[batch](s.share, func(share int64) task.Size {
		return task.Size{Records: mostInFlight.Records, Bytes: min(share, mostInFlight.Bytes)}
	})
	d.reader = consumer.NewReader(s.client, s.settings, starts, consumer.ReaderOptions{
		ReadAhead: s.share.ReadAhead,
		OnTrouble: func(f fault.Fault) { s.report.Status.SetSince(task.Fetching, f.Cause, f.Since) },
		OnGap: func(tp kafka.TopicPartition, text string) {
			s.report.Log.Warn(text)
			s.notices.Set("gap in "+tp.Topic, text)
		},
		OnFetch: func(bytes int64, brokers int) {
			s.report.Counters.Update(func(s *task.Stats) { s.Sink.BytesFetched, s.Sink.Brokers = s.Sink.BytesFetched+bytes, int64(brokers) })
		},
	})
	var waiting, inFlight context.Context
	waiting, d.abandon = context.WithCancel(context.Background())
	inFlight, d.cancelInFlight = context.WithCancel(waiting)

	putter := &putter{
		reader: d.reader, decoder: s.decoder, sink: s.sink, queue: d.queue, progress: s.progress, topics: s.topics, report: s.report,
		finished: finished, maxRecords: s.settings.MaxPollRecords, tolerate: s.spec.Errors.Tolerate,
	}
	settler := &settler{
		queue: d.queue, progress: s.progress, tolerance: s.tolerance, letters: s.letters, life: s.life, report: s.report,
		inFlight: inFlight, waiting: waiting,
		endDelivery: func(cause error) {
			d.stopReading()
			select {
			case d.failed <- cause:
			default:
			}
		},
	}
	if _, costly := s.sink.task.(connect.PreCommitter); !costly {
		settler.commitNow = s.steering.commitNow
	}
	go func() {
		defer d.queue.Close()
		s.life.FailOn(plugin.Guard("a converter, transform or predicate", func() error { return putter.run(reading, inFlight) }))
	}()
	go func() {
		defer close(d.settled)
		settler.run()
	}()
	return d
}

// stopDelivery gives the records in flight so long to finish, and then cancels them.
// A sink that still holds on fails the task, at the latest after max.poll.interval.ms.
func (s *session) stopDelivery(wait time.Duration) {
	d := s.delivery
	if d == nil {
		return
	}
	s.delivery = nil
	d.stopReading()
	d.reader.Close()
	s.report.Status.Clear(task.Fetching)
	if !waitAtMost(context.Background(), wait, d.settled) {
		d.cancelInFlight()
		if !waitAtMost(s.life.Running(), s.settings.MaxPollInterval, d.settled) && !plugin.AwaitReturn(d.settled) {
			s.life.FailOn(fmt.Errorf("the sink, a converter or a transform %w: it ignores its context", plugin.ErrAbandoned))
		}
	}
	d.abandon()
	d.queue.Close()
	<-d.settled
	d.queue.Discard()
	s.progress.applySeeks()
	s.report.Counters.Update(func(s *task.Stats) { s.ActiveRecords, s.ActiveBytes, s.Sink.Brokers = 0, 0, 0 })
}

func waitAtMost(ctx context.Context, timeout time.Duration, event <-chan struct{}) bool {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	return signal.Wait(ctx, event)
}
