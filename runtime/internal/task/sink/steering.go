package sink

import (
	"context"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/penstock-connect/penstock/connect"
	"github.com/penstock-connect/penstock/internal/kafka"
	"github.com/penstock-connect/penstock/internal/kafka/admin"
	"github.com/penstock-connect/penstock/internal/kafka/cluster"
	"github.com/penstock-connect/penstock/internal/kafka/consumer"
	"github.com/penstock-connect/penstock/internal/kafka/producer"
	"github.com/penstock-connect/penstock/internal/kafka/recordbatch"
	"github.com/penstock-connect/penstock/internal/signal"
	"github.com/penstock-connect/penstock/runtime/internal/task"
)

// steering is the sink's [connect.Consumer].
type steering struct {
	group     string
	client    *cluster.Client
	member    *consumer.Member
	progress  *progress
	tolerance *task.Tolerance
	letters   *deadLetters
	life      *task.Lifetime
	report    *task.Reporter
	// interrupt stops the current delivery's reading. changed then has Run's goroutine start another.
	interrupt          atomic.Pointer[context.CancelFunc]
	changed, commitNow signal.Wakeup
}

func (s *steering) Seek(offsets map[connect.TopicPartition]int64) {
	for tp, offset := range offsets {
		s.steer(tp, func(p *partitionProgress) bool {
			if offset >= 0 {
				p.seekTo = &offset
			}
			return offset >= 0
		})
	}
}

func (s *steering) SetPaused(partitions []connect.TopicPartition, paused bool) {
	for _, tp := range partitions {
		s.steer(tp, func(p *partitionProgress) (changed bool) {
			changed, p.paused = p.paused != paused, paused
			return changed
		})
	}
}

func (s *steering) steer(tp connect.TopicPartition, change func(*partitionProgress) bool) {
	if !s.progress.steer(tp, change) {
		return
	}
	if interrupt := s.interrupt.Load(); interrupt != nil {
		(*interrupt)()
	}
	s.changed.Notify()
}

func (s *steering) RequestCommit() { s.commitNow.Notify() }

func (s *steering) Membership() connect.Membership {
	generation := s.member.Generation()
	return connect.Membership{Group: s.group, MemberID: generation.MemberID, Generation: generation.Number}
}

func (s *steering) Committed(ctx context.Context) (map[connect.TopicPartition]int64, error) {
	committed, err := admin.GroupOffsets(ctx, s.client, s.group)
	offsets := make(map[connect.TopicPartition]int64, len(committed))
	for tp, offset := range committed {
		offsets[connect.TopicPartition(tp)] = offset
	}
	return offsets, err
}

func (s *steering) Refuse(ctx context.Context, r connect.Record, cause error) error {
	if connect.IsRetriable(cause) {
		return cause // an outage never diverts a record
	}
	from := kafka.TopicPartition{Topic: r.Topic, Partition: r.Partition}
	consumed := recordbatch.Record{Offset: r.Offset, Timestamp: r.Time.UnixMilli(), Key: r.Key.Raw, Value: r.Value.Raw}
	for _, h := range r.Headers {
		consumed.Headers = append(consumed.Headers, recordbatch.Header{Name: h.Name, Value: h.Value.Raw})
	}
	failure := task.NewPutError(r.Topic, cause)
	disposition, message := s.tolerance.HandleConsumed(from, &consumed, failure)
	switch disposition {
	case task.Dropped:
		s.report.Counters.Update(func(s *task.Stats) { s.Dropped++ })
	case task.DeadLettered:
		if err := s.writeLetter(ctx, message); err != nil {
			return s.forbidCommit(r, fmt.Errorf("writing offset %d of %v to the dead-letter topic %q: %w", r.Offset, from, message.Topic, err))
		}
	default:
		return s.forbidCommit(r, failure)
	}
	s.tolerance.LogSkipped(s.tolerance.ExcerptConsumed(&consumed), disposition, failure)
	return nil
}

func (s *steering) writeLetter(ctx context.Context, message producer.Message) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(s.life.Draining(), cancel)()
	messages := []producer.Message{message}
	s.letters.write(ctx, messages)
	s.report.Counters.Update(func(s *task.Stats) {
		if s.Sink.LettersSent++; messages[0].Err == nil {
			s.DeadLetters++
		} else {
			s.Sink.LettersFailed++
		}
	})
	return messages[0].Err
}

// forbidCommit fails the task, and keeps its last commit from passing r.
func (s *steering) forbidCommit(r connect.Record, err error) error {
	s.progress.steer(connect.TopicPartition{Topic: r.Topic, Partition: r.Partition}, func(p *partitionProgress) bool {
		if p.refusedAt == nil || r.Offset < *p.refusedAt {
			p.refusedAt = &r.Offset
		}
		return true
	})
	s.life.FailOn(err)
	return err
}

// consumedRecord is [connect.SinkRecord.Consumed].
type consumedRecord recordbatch.Record

// Record leaves the topic and the partition out, since the sink has those in Origin.
func (c *consumedRecord) Record() connect.Record {
	r := connect.Record{Key: connect.Bytes(c.Key), Value: connect.Bytes(c.Value), Offset: c.Offset, HasOffset: true, Time: time.UnixMilli(c.Timestamp)}
	for _, h := range c.Headers {
		r.Headers = append(r.Headers, connect.Header{Name: h.Name, Value: connect.Bytes(h.Value)})
	}
	return r
}
