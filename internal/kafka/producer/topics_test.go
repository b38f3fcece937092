package producer

import (
	"bytes"
	"context"
	"errors"
	"strconv"
	"sync/atomic"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kmsg"
	"github.com/twmb/franz-go/pkg/kversion"

	"github.com/penstock-connect/penstock/connect"
	"github.com/penstock-connect/penstock/internal/kafka"
	"github.com/penstock-connect/penstock/internal/kafka/admin"
	"github.com/penstock-connect/penstock/internal/kafka/cluster"
	"github.com/penstock-connect/penstock/internal/kafka/kafkatest"
	"github.com/penstock-connect/penstock/internal/standin"
)

func brokersOf(versions *kversion.Versions) standin.KafkaOptions {
	return standin.KafkaOptions{Extra: []kfake.Opt{kfake.MaxVersions(versions)}}
}

func TestWritesNeverLetABrokerCreateATopic(t *testing.T) {
	t.Parallel()
	r := newWriteRig(t, standin.KafkaOptions{})
	w := NewWriter(r.Client, new(Settings), Options{Trouble: func(err error) { r.trouble.Store(&err) }})
	defer w.Close()
	r.start(w, numbered(0, 1))
	r.awaitTrouble("does not exist")
	if err := admin.Writable(r.Ctx, r.Client, "t"); !errors.Is(err, kafka.ErrUnknownTopic) || r.Kafka.TopicInfo("t") != nil {
		t.Errorf("the topic was created; Writable says %v", err)
	}
}

func TestADeletedTopicIsCreatedAgainByTheWritersOwner(t *testing.T) {
	for _, versions := range []*kversion.Versions{kversion.Stable(), kversion.V2_4_0(), kversion.V2_1_0()} {
		r := newWriteRig(t, brokersOf(versions))
		var partitions, calls atomic.Int32
		partitions.Store(5)
		w := r.writer(Options{CreateTopic: func(ctx context.Context, topic string) error {
			defer calls.Add(1)
			_, err := admin.CreateTopic(ctx, r.Client, admin.TopicSpec{Name: topic, Partitions: partitions.Load(), Replication: 1})
			return err
		}})
		r.Must(w.Send(r.Ctx, numbered(0, 3)...))
		r.Until("the creation to end", func() bool { return calls.Load() > 0 }) // or it would wait for the deleted topic
		r.Must(r.Kafka.DeleteTopic("t"))
		partitions.Store(2)
		msgs := numbered(3, 6)
		r.Must(w.Send(r.Ctx, msgs...))
		r.holds(msgs...)
		for i := range 20 {
			r.Must(w.Send(r.Ctx, Message{Topic: "t", Partition: -1, Key: []byte(strconv.Itoa(i))}))
		}
		if n := len(r.Kafka.PartitionInfos("t")); n != 2 {
			t.Errorf("the topic has %d partitions, want 2", n)
		}
	}
}

func TestCreatingATopicHoldsUpNoOtherAndShowsItsErrors(t *testing.T) {
	t.Parallel()
	r := newWriteRig(t, standin.KafkaOptions{})
	errs := make(chan error)
	w := r.writer(Options{CreateTopic: func(ctx context.Context, topic string) error {
		if topic != "t" {
			return admin.AutoCreateTopic(ctx, r.Client, topic)
		}
		select {
		case err := <-errs:
			return err
		case <-ctx.Done():
			return ctx.Err()
		}
	}})
	msgs := numbered(0, 2)
	wait := r.start(w, msgs)
	r.Must(w.Send(r.Ctx, Message{Topic: "other"}))
	errs <- connect.Retriable(errors.New("too few brokers"))
	r.awaitTrouble("too few brokers")
	errs <- errors.New("a setting is refused")
	wait()
	r.results(msgs, "UU")
	if kafkatest.Mentions(t, msgs[1].Err, "a setting is refused"); connect.IsRetriable(msgs[1].Err) {
		t.Error("the refusal needs a person")
	}
}

func TestWriterForgetsUnusedTopicsAndLosesNothingWhenOneReturns(t *testing.T) {
	r := newWriteRig(t, standin.KafkaOptions{})
	w, msgs := r.writer(Options{}, "metadata.max.idle.ms=0"), numbered(0, 2)
	r.Must(w.Send(r.Ctx, msgs[:1]...))
	for i := range 3 * keptTopics {
		r.Must(w.Send(r.Ctx, Message{Topic: "daily-" + strconv.Itoa(i)}))
	}
	w.mu.Lock()
	kept, remembered := len(w.topics), w.topics["t"] != nil
	w.mu.Unlock()
	if kept > keptTopics || remembered {
		t.Errorf("the writer keeps %d topics; the first among them: %v", kept, remembered)
	}
	r.Must(w.Send(r.Ctx, msgs[1:]...)) // at sequence 0, like the first
	r.holds(msgs...)
}

func TestATransactionalWriterWithTooManyUnusedTopicsAsksForANewOne(t *testing.T) {
	r := newWriteRig(t, standin.KafkaOptions{})
	w, msgs := r.writer(Options{TransactionalID: "id"}), numbered(0, 2)
	r.Must(w.InitTransactions(r.Ctx))
	w.mu.Lock()
	for i := range keptTransactionalTopics {
		w.topics[strconv.Itoa(i)] = new(topicWriter)
	}
	w.mu.Unlock()
	r.Must(w.Send(r.Ctx, msgs[:1]...))
	r.Must(w.Commit(r.Ctx))
	if err := w.Send(r.Ctx, msgs[1:]...); !connect.IsRetriable(err) {
		t.Errorf("the next write gave %v", err)
	}
	r.results(msgs, "WU")
	r.holds(msgs[:1]...)
}

func TestWriterNeverReturnsToTheLeaderOfAnOlderEpoch(t *testing.T) {
	r := newWriteRig(t, standin.KafkaOptions{})
	for _, c := range []struct {
		id, laterID string
		laterEpoch  int32
		failing     bool
		want        int32
	}{
		{"a", "a", 6, false, 2},
		{"a", "a", 4, true, 1},
		{"a", "b", 0, false, 2}, // the topic was made anew
		{"", "", 4, false, 1},
		{"", "", 4, true, 2},   // it may have been, and the known leader fails
		{"", "", -1, false, 2}, // brokers before 2.4 give no epoch
	} {
		w, topic := r.writer(Options{}), new(topicWriter)
		w.applyMetadata(topic, cluster.Topic{ID: c.id, Partitions: []cluster.Partition{{Leader: 1, LeaderEpoch: 5}}}, topic.refreshed)
		if c.failing {
			topic.partitions[0].retry.cause = kafka.ErrIncomplete
		}
		w.applyMetadata(topic, cluster.Topic{ID: c.laterID, Partitions: []cluster.Partition{{Leader: 2, LeaderEpoch: c.laterEpoch}}}, topic.refreshed)
		if got := topic.partitions[0].leader; got != c.want {
			t.Errorf("%+v: the leader is %d", c, got)
		}
	}
}

// Brokers before 2.4 answer CORRUPT_MESSAGE to a record with no key on a compacted topic.
func TestOldBrokersCallAnInvalidRecordCorrupt(t *testing.T) {
	r := newWriteRig(t, brokersOf(kversion.V2_1_0()))
	w, msgs := r.writer(Options{SkipRejected: true}, "compression.type=zstd"), numbered(0, 7)
	r.Fault(kmsg.Produce, kerr.CorruptMessage, 1) // once is damage on the way
	r.Must(w.Send(r.Ctx, msgs[:1]...))
	r.Kafka.Fault(kfake.Fault{Keys: []kmsg.Key{kmsg.Produce}, Err: kerr.CorruptMessage, Count: -1, When: func(request kmsg.Request) bool {
		produce, _ := request.(*kmsg.ProduceRequest)
		return bytes.Contains(produce.Topics[0].Partitions[0].Records, []byte("poison"))
	}})
	msgs[3].Value = []byte("poison")
	r.start(r.writer(Options{SkipRejected: true}), msgs[1:])()
	r.results(msgs, "WWWRWWW")
}

func TestWrittenMessagesSayWhereTheyLanded(t *testing.T) {
	r := newWriteRig(t, standin.KafkaOptions{Partitions: 3})
	w, msgs := r.writer(Options{}, "batch.size=200"), numbered(0, 100)
	for i := range msgs {
		msgs[i].Partition, msgs[i].Key = -1, msgs[i].Value
	}
	r.Fault(kmsg.Produce, kerr.NotEnoughReplicasAfterAppend, 2) // a duplicate has its first offset
	r.Must(w.Send(r.Ctx, msgs...))
	records := r.read()
	for _, record := range records {
		if i, _ := strconv.Atoi(string(record.Value)); msgs[i].Partition != record.Partition || msgs[i].Offset != record.Offset {
			t.Fatalf("%+v is at %d of partition %d", msgs[i], record.Offset, record.Partition)
		}
	}
	if len(records) != len(msgs) {
		t.Errorf("%d records", len(records))
	}
}
