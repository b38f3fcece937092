package producer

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
	"github.com/penstock-connect/penstock/internal/kafka"
	"github.com/penstock-connect/penstock/internal/kafka/kafkatest"
	"github.com/penstock-connect/penstock/internal/standin"
)

func TestWriterSurvivesMixedFaults(t *testing.T) {
	t.Parallel()
	r := newWriteRig(t, standin.KafkaOptions{Brokers: 3, Partitions: 5})
	w, msgs := r.writer(Options{}, "batch.size=400", "max.request.size=1000"), numbered(0, 6000)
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
		r.Fault(kmsg.Produce, codes[random.IntN(len(codes))], 1+random.IntN(2))
		switch random.IntN(4) {
		case 0:
			r.Kafka.ShufflePartitionLeaders()
		case 1:
			r.Kafka.ControlKey(int16(kmsg.Produce), func(kmsg.Request) (kmsg.Response, error, bool) { return nil, io.EOF, true })
		case 2:
			r.Fault(kmsg.Metadata, kerr.LeaderNotAvailable, 2)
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
		w, msgs := r.writer(Options{}), numbered(0, 9)
		r.Must(w.Send(r.Ctx, msgs[:3]...))
		r.Fault(kmsg.Produce, code, 1)
		r.Must(w.Send(r.Ctx, msgs[3:6]...))
		r.Must(w.Send(r.Ctx, msgs[6:]...))
		r.holds(msgs...)
		if records := r.read(); records[0].ProducerID == records[3].ProducerID {
			t.Errorf("%v: the producer id is the same", code)
		}
	}
}

// A batch lands unconfirmed and its retry is refused. If the next record took
// over its sequence number, the broker would drop that one as a duplicate.
func TestRejectionAfterAnUnconfirmedTryLosesNothing(t *testing.T) {
	r := newWriteRig(t, standin.KafkaOptions{})
	w, msgs := r.writer(Options{SkipRejected: true}), numbered(0, 2)
	r.Fault(kmsg.Produce, kerr.NotEnoughReplicasAfterAppend, 1)
	r.Fault(kmsg.Produce, kerr.InvalidTimestamp, 1)
	r.start(w, msgs[:1])()
	r.start(w, msgs[1:])()
	r.results(msgs, "?W")
	r.holds(msgs...)
}

func TestDeadlineTellsUnsentFromUnknown(t *testing.T) {
	t.Parallel()
	r := newWriteRig(t, standin.KafkaOptions{Partitions: 2})
	w, msgs := r.writer(Options{}), numbered(0, 6)
	msgs[4].Partition = 1
	arrived, release := r.Stall(kmsg.Produce)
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
	w, msgs := r.writer(Options{}), numbered(0, 4)
	fault := r.Fault(kmsg.Produce, kerr.NotEnoughReplicas, -1)
	wait := r.start(w, msgs[:2])
	r.awaitTrouble("in-sync replicas")
	msgs[2].Deadline = time.Now()
	r.start(w, msgs[2:])()
	kafkatest.Mentions(t, msgs[2].Err, "in time", "t-0", "in-sync replicas")
	fault.Remove()
	wait()
	r.results(msgs, "WWUU")
	r.awaitTrouble("")
	r.holds(msgs[:2]...)
}

func TestWriterOutlivesItsBroker(t *testing.T) {
	t.Parallel()
	r := newWriteRig(t, standin.KafkaOptions{})
	r.Kafka.Close()
	w, msgs := r.writer(Options{}), numbered(0, 2)
	wait := r.start(w, msgs)
	r.awaitTrouble("cannot reach broker " + r.Kafka.Addr())
	w.Close()
	wait()
	r.results(msgs, "UU")
}

func TestWriterReconnectsAfterTheRequestTimeout(t *testing.T) {
	t.Parallel()
	r := newWriteRig(t, standin.KafkaOptions{})
	w, msgs := r.writer(Options{}, "request.timeout.ms=300"), numbered(0, 4)
	_, release := r.Stall(kmsg.Produce)
	r.Must(w.Send(r.Ctx, msgs[:2]...))
	release() // the first try lands now, as a duplicate
	r.Must(w.Send(r.Ctx, msgs[2:]...))
	r.holds(msgs...)
}

func TestWriterLeavesAStalledFormerLeader(t *testing.T) {
	t.Parallel()
	r := newWriteRig(t, standin.KafkaOptions{Brokers: 2})
	w, msgs := r.writer(Options{}, "request.timeout.ms=3600000"), numbered(0, 2)
	arrived, _ := r.Stall(kmsg.Produce)
	wait := r.start(w, msgs)
	<-arrived
	r.Must(r.Kafka.MoveTopicPartition("t", 0, 1-r.Kafka.LeaderFor("t", 0)))
	wait()
	r.results(msgs, "WW")
}

func TestSilenceIsTrouble(t *testing.T) {
	r := newWriteRig(t, standin.KafkaOptions{})
	w := r.writer(Options{})
	arrived, release := r.Stall(kmsg.Produce)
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
		w, msgs := r.writer(Options{}, "request.timeout.ms=3600000", "batch.size=0"), numbered(0, 3)
		arrived, _ := r.Stall(kmsg.Produce)
		ctx, cancel := context.WithCancel(r.Ctx)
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
	for _, key := range []kmsg.Key{kmsg.Metadata, kmsg.InitProducerID, kmsg.Produce} {
		r := newWriteRig(t, standin.KafkaOptions{})
		r.Must(r.Kafka.CreateTopic("t", 1, nil))
		r.Fault(key, kerr.TopicAuthorizationFailed, -1)
		msgs := numbered(0, 2)
		err := r.writer(Options{SkipRejected: true}).Send(r.Ctx, msgs...)
		r.results(msgs, "UU")
		if kafkatest.Mentions(t, err, "Write"); !errors.Is(err, kafka.ErrDenied) || connect.IsRetriable(err) {
			t.Errorf("%v: %v", key.Name(), err)
		}
	}
}

func TestTransactionsCommitAndAbort(t *testing.T) {
	r := newWriteRig(t, standin.KafkaOptions{Brokers: 3})
	w, msgs := r.writer(Options{TransactionalID: "id"}), numbered(0, 6)
	kafkatest.Mentions(t, w.Send(r.Ctx, msgs[0]), "InitTransactions")
	r.Fault(kmsg.InitProducerID, kerr.CoordinatorLoadInProgress, 2)
	r.Must(w.InitTransactions(r.Ctx))
	r.Must(w.Commit(r.Ctx))
	r.Must(w.Abort(r.Ctx))
	r.Must(w.Send(r.Ctx, msgs[:2]...))
	r.Kafka.RehashCoordinators()
	r.Fault(kmsg.EndTxn, kerr.CoordinatorNotAvailable, 2)
	r.Must(w.Commit(r.Ctx))
	r.Fault(kmsg.AddPartitionsToTxn, kerr.ConcurrentTransactions, 3)
	r.Must(w.Send(r.Ctx, msgs[2:4]...))
	r.Must(w.Abort(r.Ctx))
	r.Fault(kmsg.Produce, kerr.RequestTimedOut, 1)
	r.Must(w.Send(r.Ctx, msgs[4:]...))
	r.Must(w.Commit(r.Ctx))
	r.holds(slices.Delete(msgs, 2, 4)...)
}

func TestTheNextTransactionDoesNotWaitOutTheRetryBackoff(t *testing.T) {
	r := newWriteRig(t, standin.KafkaOptions{})
	w, msgs := r.writer(Options{TransactionalID: "id"}), numbered(0, 2)
	r.Must(w.InitTransactions(r.Ctx))
	r.Must(w.Send(r.Ctx, msgs[0]))
	r.Must(w.Commit(r.Ctx))
	w.mu.Lock()
	w.settings.Connection.Backoff, w.settings.Connection.MaxBackoff = time.Hour, time.Hour
	w.mu.Unlock()
	r.Fault(kmsg.AddPartitionsToTxn, kerr.ConcurrentTransactions, 3)
	r.Must(w.Send(r.Ctx, msgs[1]))
	r.Must(w.Commit(r.Ctx))
	r.holds(msgs...)
}

func TestAFailedTransactionCannotCommit(t *testing.T) {
	r := newWriteRig(t, standin.KafkaOptions{Partitions: 2})
	w, msgs := r.writer(Options{TransactionalID: "id"}), numbered(0, 3)
	r.Must(w.InitTransactions(r.Ctx))
	r.Kafka.Fault(kfake.Fault{Keys: []kmsg.Key{kmsg.Produce}, Partitions: []int32{1}, Err: kerr.OutOfOrderSequenceNumber})
	msgs[1].Partition = 1
	for i := range msgs {
		r.start(w, msgs[i:i+1])()
	}
	r.results(msgs, "WUU")
	if err := w.Commit(r.Ctx); !connect.IsRetriable(err) {
		t.Errorf("Commit: %v", err)
	}
	r.Must(w.Abort(r.Ctx))
	r.holds()
}

func TestFencedWriters(t *testing.T) {
	for name, next := range map[string]func(*writeRig, *Writer) error{
		"write":         func(r *writeRig, w *Writer) error { return w.Send(r.Ctx, Message{Topic: "t"}) },
		"new partition": func(r *writeRig, w *Writer) error { return w.Send(r.Ctx, Message{Topic: "t", Partition: 1}) },
		"commit":        func(r *writeRig, w *Writer) error { return w.Commit(r.Ctx) },
	} {
		r := newWriteRig(t, standin.KafkaOptions{Partitions: 2})
		w := r.writer(Options{TransactionalID: "id"}, "transaction.timeout.ms=600000")
		r.Must(w.InitTransactions(r.Ctx))
		r.Must(w.Send(r.Ctx, numbered(0, 1)...))
		r.Must(Fence(r.Ctx, r.Client, "id"))
		if err := next(r, w); !errors.Is(err, kafka.ErrFenced) || connect.IsRetriable(err) || errors.Is(err, ErrTransactionExpired) {
			t.Errorf("%s: %v", name, err)
		}
	}
}
