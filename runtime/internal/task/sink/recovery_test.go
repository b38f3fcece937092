package sink

import (
	"context"
	"sync/atomic"
	"testing"

	"github.com/penstock-connect/penstock/connect"
	"github.com/penstock-connect/penstock/internal/kafka"
	"github.com/penstock-connect/penstock/internal/kafka/admin"
	"github.com/penstock-connect/penstock/runtime/internal/task"
)

func TestTheStatusClearsHoweverTheSinkRecovers(t *testing.T) {
	t.Run("it seeks back and then fails", func(t *testing.T) {
		b, s, failing := newBench(t, 1), new(script), yes()
		b.write(0, "a")
		s.put = func(_ context.Context, records []connect.SinkRecord, done func()) error {
			if failing.Load() {
				s.consumer.Seek(map[connect.TopicPartition]int64{first: 0})
				return errDown
			}
			s.finish(records)
			done()
			return nil
		}
		r := b.start(s)
		r.awaitText(r.trouble, "is down")
		failing.Store(false)
		b.await("map[log-0:1]", b.committed)
		b.await("<nil>", r.trouble)
	})
	t.Run("it fails after writing every record", func(t *testing.T) {
		b, s := newBench(t, 1), new(script)
		b.write(0, "a")
		s.put = func(_ context.Context, records []connect.SinkRecord, _ func()) error {
			s.finish(records)
			return errDown
		}
		r := b.start(s)
		b.await("map[log-0:1]", b.committed)
		r.SetPaused(true)
		b.await("true", r.paused)
		if r.report.Status.Has(task.Putting) {
			t.Error("the task is held up, with no record to offer again")
		}
	})
	t.Run("it loses the partitions that it could not make durable", func(t *testing.T) {
		b := newBench(t, 1)
		b.write(0, "a")
		r := b.start(&script{preCommit: func(map[connect.TopicPartition]int64) (map[connect.TopicPartition]int64, error) { return nil, errDown }})
		r.awaitText(r.trouble, "is down")
		b.deleteLog()
		b.await("0", r.owns)
		b.await("<nil>", r.trouble)
	})
}

// A seek ends the delivery, which must not cost the retry its backoff.
func TestASinkThatSeeksAndFailsIsRetriedWithBackoff(t *testing.T) {
	b, s := newBench(t, 1), new(script)
	b.write(0, "a")
	var puts atomic.Int64
	s.put = func(_ context.Context, _ []connect.SinkRecord, _ func()) error {
		puts.Add(1)
		s.consumer.Seek(map[connect.TopicPartition]int64{first: 0})
		return errDown
	}
	r := b.start(s)
	b.Until("three calls", func() bool { return puts.Load() > 3 })
	if retries := r.Stats().Retries; retries < 3 {
		t.Errorf("%d backoffs in %d calls", retries, puts.Load())
	}
}

// Kafka deletes a topic's offsets with it. Committed again, they would pass over the new topic's first records.
func TestAStopDoesNotCommitTheOffsetsOfADeletedTopicAgain(t *testing.T) {
	b := newBench(t, 1)
	b.write(0, "a", "b")
	r := b.start(new(script), "consumer.override.metadata.max.age.ms=60000")
	b.await("map[log-0:2]", b.committed)
	r.SetPaused(true)
	b.await("true", r.paused)
	b.deleteLog()
	b.create("log", 1)
	b.producer = b.Producer()
	b.write(0, "c", "d", "e")
	b.await("map[]", b.committed)
	r.stop()
	b.await("map[]", b.committed)
	b.await("c d e", b.start(new(script)).inOrder)
}

func TestATopicMadeAnewInAPauseIsNoticedAlsoIfNothingWasReadBefore(t *testing.T) {
	b := newBench(t, 1)
	b.write(0, "a", "b")
	b.Must(admin.CommitGroupOffsets(b.Ctx, b.Client, "connect-c", map[kafka.TopicPartition]int64{{Topic: "log"}: 2}))
	r := b.start(new(script), "consumer.override.metadata.max.age.ms=60000")
	b.await("1", r.owns)
	r.SetPaused(true)
	b.await("true", r.paused)
	b.deleteLog()
	b.create("log", 1)
	b.producer = b.Producer()
	b.write(0, "c", "d", "e")
	r.SetPaused(false)
	r.awaitText(r.inOrder, "e")
	if got := r.inOrder(); got != "c d e" {
		t.Errorf("the sink got %q", got)
	}
}
