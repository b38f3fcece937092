package sink

import (
	"context"
	"errors"

	"github.com/penstock-connect/penstock/connect"
	"github.com/penstock-connect/penstock/internal/kafka"
	"github.com/penstock-connect/penstock/internal/signal"
	"github.com/penstock-connect/penstock/runtime/internal/plugin"
	"github.com/penstock-connect/penstock/runtime/internal/task"
)

// commit commits the offsets of finished records. Commits never overlap, so a late
// answer cannot undo a newer one. last says that partitions are about to be given up,
// so that a failed commit is retried.
func (s *session) commit(ctx context.Context, last bool) {
	offsets := s.durableOffsets(ctx)
	s.progress.holdBack(offsets)
	s.progress.dropCommitted(offsets, last)
	if len(offsets) == 0 {
		s.report.Status.Clear(task.CommittingOffsets)
		return
	}
	attempts, cancel := context.WithTimeout(ctx, s.spec.Worker.FlushTimeout)
	defer cancel()
	err := s.member.Commit(attempts, offsets)
	if err != nil {
		s.progress.setInDoubt(offsets)
	}
	for backoff := new(signal.Backoff); last && connect.IsRetriable(err) && !errors.Is(err, kafka.ErrEvicted) && backoff.Wait(attempts); {
		err = s.member.Commit(attempts, offsets)
	}
	if errors.Is(ctx.Err(), context.Canceled) && err != nil {
		return // the task is stopping, and commits once more
	}
	switch s.report.Counters.CountCommit(err); {
	case err == nil:
		s.progress.setCommitted(offsets)
		s.report.Status.Clear(task.CommittingOffsets)
	case last:
		s.report.Warn("the last offsets were not committed, so some records may be delivered twice", err)
		s.report.Status.Clear(task.CommittingOffsets)
	case errors.Is(err, kafka.ErrRebalancing), errors.Is(err, kafka.ErrEvicted): // the member deals with those
	case connect.IsRetriable(err) || attempts.Err() != nil:
		s.report.Status.Set(task.CommittingOffsets, err)
	default:
		s.life.FailOn(err)
	}
}

// durableOffsets returns what may be committed. If the sink cannot make its records
// durable, they are read again.
func (s *session) durableOffsets(ctx context.Context) map[kafka.TopicPartition]int64 {
	finished := s.progress.finished()
	if len(finished) == 0 {
		s.report.Status.Clear(task.PreCommitting)
		return nil
	}
	call, cancel := context.WithTimeout(ctx, s.settings.MaxPollInterval)
	defer cancel()
	wait, cancel := context.WithTimeout(call, s.spec.Worker.FlushTimeout)
	defer cancel()
	offsets, err := s.sink.durable(call, wait, finished)
	switch {
	case err == nil:
		s.report.Status.Clear(task.PreCommitting)
		return offsets
	case errors.Is(err, errBusy):
	case connect.IsRetriable(err) || plugin.Interrupted(call, err):
		s.backOff(task.PreCommitting, err)
		s.progress.rewind()
	default:
		s.sink.crashed.Store(true) // a later call could confirm what this one failed to store
		s.life.FailOn(err)
	}
	s.report.Counters.Update(func(s *task.Stats) { s.Sink.CommitsSkipped++ })
	return nil
}
