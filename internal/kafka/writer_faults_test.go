package kafka

import (
	"context"
	"errors"
	"io"
	"math/rand/v2"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/penstock-connect/penstock/connect"
	"github.com/penstock-connect/penstock/internal/standin"
)

func TestWriterSurvivesMixedFaults(t *testing.T) {
	t.Parallel()
	r := newWriteRig(t, standin.KafkaOptions{Brokers: 3, Partitions: 5})
	w, msgs := r.writer(WriterOptions{}, "batch.size=400", "max.request.size=1000"), numbered(0, 6000)
	random := rand.New(rand.NewPCG(1, 2))
	codes := []*kerr.Error{
		kerr.NotLeaderForPartition, kerr.RequestTimedOut, kerr.NotEnoughReplicas, kerr.NotEnoughReplicasAfterAppend,
		kerr.KafkaStorageError, kerr.UnknownTopicOrPartition,
	}
	previous := func() {}
	for chunk := range slices.Chunk(msgs, 100) {
		for i := range chunk {
			chunk[i].Partition = random.Int32N(5)
		}
		r.fault(kmsg.Produce, codes[random.IntN(len(codes))], 1+random.IntN(2))
		switch random.IntN(4) {
		case 0:
			r.kafka.ShufflePartitionLeaders()
		case 1:
			r.kafka.ControlKey(int16(kmsg.Produce), func(kmsg.Request) (kmsg.Response, error, bool) { return nil, io.EOF, true })
		case 2:
			r.fault(kmsg.Metadata, kerr.LeaderNotAvailable, 2)
		}
		wait := r.start(w, chunk)
		previous()
		previous = wait
	}
	previous()
	records, last := r.read(), map[int32]int{}
	for _, record := range records {
		n, _ := strconv.Atoi(string(record.Value))
		if before, seen := last[record.Partition]; seen && n <= before || msgs[n].Partition != record.Partition || msgs[n].Err != nil {
			t.Fatalf("record %d follows %d in partition %d (%v)", n, before, record.Partition, msgs[n].Err)
		}
		last[record.Partition] = n
	}
	if len(records) != len(msgs) {
		t.Errorf("%d records, want %d", len(records), len(msgs))
	}
}

func TestWriterStartsAfreshWhenForgotten(t *testing.T) {
	for _, code := range []*kerr.Error{kerr.UnknownProducerID, kerr.OutOfOrderSequenceNumber} {
		r := newWriteRig(t, standin.KafkaOptions{})
		w, msgs := r.writer(WriterOptions{}), numbered(0, 9)
		r.ok(w.Send(r.ctx, msgs[:3]...))
		r.fault(kmsg.Produce, code, 1)
		r.ok(w.Send(r.ctx, msgs[3:6]...))
		r.ok(w.Send(r.ctx, msgs[6:]...))
		r.holds(msgs...)
		if records := r.read(); records[0].ProducerID == records[3].ProducerID {
			t.Errorf("%v: the producer id is the same", code)
		}
	}
}

// A batch lands unconfirmed and its retry is refused. If the next record took
// over its sequence number, the broker would drop that one as a duplicate.
func TestRejectionAfterADoubtfulTryLosesNothing(t *testing.T) {
	r := newWriteRig(t, standin.KafkaOptions{})
	w, msgs := r.writer(WriterOptions{SkipRejected: true}), numbered(0, 2)
	r.fault(kmsg.Produce, kerr.NotEnoughReplicasAfterAppend, 1)
	r.fault(kmsg.Produce, kerr.InvalidTimestamp, 1)
	r.start(w, msgs[:1])()
	r.start(w, msgs[1:])()
	r.results(msgs, "?W")
	r.holds(msgs...)
}

func TestDeadlineTellsUnsentFromUnknown(t *testing.T) {
	t.Parallel()
	r := newWriteRig(t, standin.KafkaOptions{Partitions: 2})
	w, msgs := r.writer(WriterOptions{}), numbered(0, 6)
	msgs[4].Partition = 1
	arrived, release := r.stall(kmsg.Produce)
	first := r.start(w, msgs[:2])
	<-arrived
	w.mu.Lock() // the deadline starts only now, however slow the machine
	msgs[1].Deadline = time.Now().Add(100 * time.Millisecond)
	w.watch.expiry = msgs[1].Deadline
	w.mu.Unlock()
	second := r.start(w, msgs[2:5])
	first()
	second()
	r.start(w, msgs[5:])()
	release()
	r.results(msgs, "??UUWU")
	for _, i := range []int{0, 2, 5} {
		if err := msgs[i].Err; !errors.Is(err, ErrTimedOut) || !connect.IsRetriable(err) {
			t.Errorf("message %d: %v", i, err)
		}
	}
}

func TestDeadlineNamesTheCause(t *testing.T) {
	t.Parallel()
	r := newWriteRig(t, standin.KafkaOptions{})
	w, msgs := r.writer(WriterOptions{}), numbered(0, 4)
	fault := r.fault(kmsg.Produce, kerr.NotEnoughReplicas, -1)
	wait := r.start(w, msgs[:2])
	r.awaitTrouble("in-sync replicas")
	msgs[2].Deadline = time.Now()
	r.start(w, msgs[2:])()
	mentions(t, msgs[2].Err, "in time", "t-0", "in-sync replicas")
	fault.Remove()
	wait()
	r.results(msgs, "WWUU")
	r.awaitTrouble("")
	r.holds(msgs[:2]...)
}

func TestWriterOutlivesItsBroker(t *testing.T) {
	t.Parallel()
	r := newWriteRig(t, standin.KafkaOptions{})
	r.kafka.Close()
	w, msgs := r.writer(WriterOptions{}), numbered(0, 2)
	wait := r.start(w, msgs)
	r.awaitTrouble("cannot reach broker " + r.kafka.Addr())
	w.Close()
	wait()
	r.results(msgs, "UU")
}

func TestWriterReconnectsAfterTheRequestTimeout(t *testing.T) {
	t.Parallel()
	r := newWriteRig(t, standin.KafkaOptions{})
	w, msgs := r.writer(WriterOptions{}, "request.timeout.ms=300"), numbered(0, 4)
	_, release := r.stall(kmsg.Produce)
	r.ok(w.Send(r.ctx, msgs[:2]...))
	release() // the first try lands now, as a duplicate
	r.ok(w.Send(r.ctx, msgs[2:]...))
	r.holds(msgs...)
}

func TestWriterLeavesAStalledFormerLeader(t *testing.T) {
	t.Parallel()
	r := newWriteRig(t, standin.KafkaOptions{Brokers: 2})
	w, msgs := r.writer(WriterOptions{}, "request.timeout.ms=3600000"), numbered(0, 2)
	arrived, _ := r.stall(kmsg.Produce)
	wait := r.start(w, msgs)
	<-arrived
	r.ok(r.kafka.MoveTopicPartition("t", 0, 1-r.kafka.LeaderFor("t", 0)))
	wait()
	r.results(msgs, "WW")
}

func TestSilenceIsTrouble(t *testing.T) {
	r := newWriteRig(t, standin.KafkaOptions{})
	w := r.writer(WriterOptions{})
	arrived, release := r.stall(kmsg.Produce)
	wait := r.start(w, numbered(0, 1))
	<-arrived
	w.mu.Lock()
	w.senders[0].busySince = time.Now().Add(-reportSilenceAfter)
	w.mu.Unlock()
	r.awaitTrouble("no answer from broker 0")
	release()
	wait()
	r.awaitTrouble("")
}

func TestCloseAndCancelArePrompt(t *testing.T) {
	for _, cancelled := range []bool{false, true} {
		r := newWriteRig(t, standin.KafkaOptions{})
		w, msgs := r.writer(WriterOptions{}, "request.timeout.ms=3600000", "batch.size=0"), numbered(0, 3)
		arrived, _ := r.stall(kmsg.Produce)
		ctx, cancel := context.WithCancel(r.ctx)
		end := w.Close
		if cancelled {
			end = cancel
		}
		go func() { <-arrived; end() }()
		if err := w.Send(ctx, msgs[:2]...); errors.Is(err, context.Canceled) != cancelled || errors.Is(err, ErrTimedOut) {
			t.Errorf("cancelled %v: %v", cancelled, err)
		}
		r.start(w, msgs[2:])()
		r.results(msgs, "?UU")
		cancel()
	}
}

func TestDeniedWritesAreNeverSkipped(t *testing.T) {
	for _, key := range []kmsg.Key{kmsg.Metadata, kmsg.Produce} {
		r := newWriteRig(t, standin.KafkaOptions{})
		r.ok(r.kafka.CreateTopic("t", 1, nil))
		r.fault(key, kerr.TopicAuthorizationFailed, -1)
		msgs := numbered(0, 2)
		err := r.writer(WriterOptions{SkipRejected: true}).Send(r.ctx, msgs...)
		r.results(msgs, "UU")
		if mentions(t, err, "Write"); !errors.Is(err, ErrDenied) || connect.IsRetriable(err) {
			t.Errorf("%v: %v", key.Name(), err)
		}
	}
}

func TestTransactionsCommitAndAbort(t *testing.T) {
	r := newWriteRig(t, standin.KafkaOptions{Brokers: 3})
	w, msgs := r.writer(WriterOptions{TransactionalID: "id"}), numbered(0, 6)
	mentions(t, w.Send(r.ctx, msgs[0]), "InitTransactions")
	r.fault(kmsg.InitProducerID, kerr.CoordinatorLoadInProgress, 2)
	r.ok(w.InitTransactions(r.ctx))
	r.ok(w.Commit(r.ctx))
	r.ok(w.Abort(r.ctx))
	r.ok(w.Send(r.ctx, msgs[:2]...))
	r.kafka.RehashCoordinators()
	r.fault(kmsg.EndTxn, kerr.CoordinatorNotAvailable, 2)
	r.ok(w.Commit(r.ctx))
	r.fault(kmsg.AddPartitionsToTxn, kerr.ConcurrentTransactions, 3)
	r.ok(w.Send(r.ctx, msgs[2:4]...))
	r.ok(w.Abort(r.ctx))
	r.fault(kmsg.Produce, kerr.RequestTimedOut, 1)
	r.ok(w.Send(r.ctx, msgs[4:]...))
	r.ok(w.Commit(r.ctx))
	r.holds(slices.Delete(msgs, 2, 4)...)
}

func TestTheNextTransactionDoesNotWaitOutTheRetryBackoff(t *testing.T) {
	r := newWriteRig(t, standin.KafkaOptions{})
	w, msgs := r.writer(WriterOptions{TransactionalID: "id"}), numbered(0, 2)
	r.ok(w.InitTransactions(r.ctx))
	r.ok(w.Send(r.ctx, msgs[0]))
	r.ok(w.Commit(r.ctx))
	w.mu.Lock()
	w.settings.backoff, w.settings.maxBackoff = time.Hour, time.Hour
	w.mu.Unlock()
	r.fault(kmsg.AddPartitionsToTxn, kerr.ConcurrentTransactions, 3)
	r.ok(w.Send(r.ctx, msgs[1]))
	r.ok(w.Commit(r.ctx))
	r.holds(msgs...)
}

func TestAFailedTransactionCannotCommit(t *testing.T) {
	r := newWriteRig(t, standin.KafkaOptions{Partitions: 2})
	w, msgs := r.writer(WriterOptions{TransactionalID: "id"}), numbered(0, 3)
	r.ok(w.InitTransactions(r.ctx))
	r.kafka.Fault(kfake.Fault{Keys: []kmsg.Key{kmsg.Produce}, Partitions: []int32{1}, Err: kerr.OutOfOrderSequenceNumber})
	msgs[1].Partition = 1
	for i := range msgs {
		r.start(w, msgs[i:i+1])()
	}
	r.results(msgs, "WUU")
	if err := w.Commit(r.ctx); !connect.IsRetriable(err) {
		t.Errorf("Commit: %v", err)
	}
	r.ok(w.Abort(r.ctx))
	r.holds()
}

func TestFencedWriters(t *testing.T) {
	for name, next := range map[string]func(*writeRig, *Writer) error{
		"write":         func(r *writeRig, w *Writer) error { return w.Send(r.ctx, Message{Topic: "t"}) },
		"new partition": func(r *writeRig, w *Writer) error { return w.Send(r.ctx, Message{Topic: "t", Partition: 1}) },
		"commit":        func(r *writeRig, w *Writer) error { return w.Commit(r.ctx) },
	} {
		r := newWriteRig(t, standin.KafkaOptions{Partitions: 2})
		w := r.writer(WriterOptions{TransactionalID: "id"}, "transaction.timeout.ms=600000")
		r.ok(w.InitTransactions(r.ctx))
		r.ok(w.Send(r.ctx, numbered(0, 1)...))
		r.ok(r.client.FenceProducer(r.ctx, "id"))
		if err := next(r, w); !errors.Is(err, ErrFenced) || connect.IsRetriable(err) || errors.Is(err, ErrTransactionExpired) {
			t.Errorf("%s: %v", name, err)
		}
	}
}
