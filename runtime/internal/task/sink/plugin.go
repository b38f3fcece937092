package sink

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/penstock-connect/penstock/connect"
	"github.com/penstock-connect/penstock/internal/kafka"
	"github.com/penstock-connect/penstock/runtime/internal/plugin"
	"github.com/penstock-connect/penstock/runtime/internal/task"
)

// errBusy says that a call was not made, since the one before it has not returned.
var errBusy = errors.New("the sink has not returned from its last call")

// openSink makes the calls to an opened [connect.SinkTask], one at a time.
type openSink struct {
	task   connect.SinkTask
	report *task.Reporter
	// turn is full during a call.
	turn chan struct{}
	// crashed says that a call panicked, so the sink's word on what is durable is void.
	crashed atomic.Bool
}

// open opens the sink. If that ends after it was abandoned, its own goroutine closes it.
func open(running, attempt context.Context, sink connect.Sink, env connect.Env, report *task.Reporter) (*openSink, error) {
	s := &openSink{report: report, turn: make(chan struct{}, 1)}
	var claimed atomic.Bool // both goroutines set it, and the second owns the sink
	err := report.CallPlugin(running, "Open", func() (err error) {
		if s.task, err = sink.Open(attempt, env); err != nil {
			return err
		}
		if s.task == nil {
			return errors.New("the connector returned neither a task nor an error")
		}
		if claimed.Swap(true) {
			s.close(time.Now())
		}
		return nil
	})
	if claimed.Swap(true) {
		return s, nil
	}
	return nil, err
}

// call runs on this goroutine once it is its turn, unless wait ends first.
func (s *openSink) call(wait context.Context, name string, call func() error) error {
	select {
	case s.turn <- struct{}{}:
	default:
		select {
		case s.turn <- struct{}{}:
		case <-wait.Done():
			return errBusy
		}
	}
	defer func() { <-s.turn }()
	err := plugin.Guard(name, call)
	if plugin.Crashed(err) {
		s.crashed.Store(true)
	}
	return err
}

func (s *openSink) put(wait, inFlight context.Context, records []connect.SinkRecord, done func()) error {
	return s.call(wait, "Put", func() error { return s.task.Put(inFlight, records, done) })
}

// announce tells a [connect.PartitionWatcher] of its new partitions, or of revoked ones.
func (s *openSink) announce(ctx context.Context, partitions []kafka.TopicPartition, assigned bool) error {
	watcher, ok := s.task.(connect.PartitionWatcher)
	if !ok || len(partitions) == 0 || s.crashed.Load() {
		return nil
	}
	name, tell := "Revoked", watcher.Revoked
	if assigned {
		name, tell = "Assigned", watcher.Assigned
	}
	public := make([]connect.TopicPartition, len(partitions))
	for i, tp := range partitions {
		public[i] = connect.TopicPartition(tp)
	}
	err := s.report.CallPlugin(ctx, name, func() error { return s.call(ctx, name, func() error { return tell(ctx, public) }) })
	if err != nil {
		return fmt.Errorf("telling the sink of its partitions: %w", err)
	}
	return nil
}

// durable returns those of the finished offsets that may be committed. It waits for
// its turn until wait ends.
func (s *openSink) durable(ctx, wait context.Context, finished map[kafka.TopicPartition]int64) (map[kafka.TopicPartition]int64, error) {
	preCommitter, ok := s.task.(connect.PreCommitter)
	switch {
	case !ok:
		return finished, nil
	case s.crashed.Load():
		return nil, nil
	}
	offered := make(map[connect.TopicPartition]int64, len(finished))
	for tp, offset := range finished {
		offered[connect.TopicPartition(tp)] = offset
	}
	allowed := map[kafka.TopicPartition]int64{}
	err := s.report.CallPlugin(ctx, "PreCommit", func() error {
		return s.call(wait, "PreCommit", func() error {
			answer, err := preCommitter.PreCommit(ctx, offered)
			for tp, offset := range answer {
				if most, ok := finished[kafka.TopicPartition(tp)]; ok && offset >= 0 && offset <= most {
					allowed[kafka.TopicPartition(tp)] = offset
				}
			}
			return err
		})
	})
	if err != nil {
		return nil, fmt.Errorf("asking the sink what is durable: %w", err)
	}
	return allowed, nil
}

func (s *openSink) measure(report func(*connect.Metric, float64, ...string)) error {
	measurer, ok := s.task.(connect.Measurer)
	if !ok {
		return nil
	}
	return plugin.Guard("Measure", func() error { measurer.Measure(report); return nil })
}

// close does not wait for its turn, since it may be what ends a call that hangs.
func (s *openSink) close(deadline time.Time) {
	_ = s.report.ClosePlugin("the sink", deadline, s.task.Close)
}
