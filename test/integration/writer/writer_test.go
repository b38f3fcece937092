//go:build integration

// Package writer_test checks the Kafka client against three real brokers.
package writer_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"log"
	"math/rand/v2"
	"os"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/penstock-connect/penstock/connect"
	"github.com/penstock-connect/penstock/internal/kafka"
	"github.com/penstock-connect/penstock/internal/kafka/admin"
	"github.com/penstock-connect/penstock/internal/kafka/cluster"
	"github.com/penstock-connect/penstock/internal/kafka/producer"
	"github.com/penstock-connect/penstock/test/rig"
)

var brokers *rig.Kafka

func TestMain(m *testing.M) {
	var err error
	brokers, err = rig.StartKafka(rig.KafkaOptions{Brokers: 3, Proxied: true, Properties: map[string]string{
		"transaction.abort.timed.out.transaction.cleanup.interval.ms": "500",
	}})
	if err != nil {
		log.Fatal(err)
	}
	os.Exit(rig.Finish(m.Run(), brokers))
}

// fixture is a client and a topic of one test's own.
type fixture struct {
	*testing.T
	ctx     context.Context
	client  *cluster.Client
	topic   string
	trouble atomic.Pointer[error]
}

func newFixture(t *testing.T, partitions int32, config map[string]string) *fixture {
	f := newFixtureOn(t, brokers)
	if partitions > 0 {
		_, err := admin.CreateTopic(f.ctx, f.client, admin.TopicSpec{Name: f.topic, Partitions: partitions, Replication: 3, Config: config})
		rig.Check(t, err)
	}
	return f
}

func newFixtureOn(t *testing.T, on *rig.Kafka) *fixture {
	f := &fixture{T: t, topic: rig.Name("t")}
	var cancel context.CancelFunc
	f.ctx, cancel = context.WithTimeout(t.Context(), rig.Patience)
	t.Cleanup(cancel)
	settings, err := kafka.ParseSettings(map[string]string{"bootstrap.servers": on.Bootstrap()})
	rig.Check(t, err)
	f.client, err = cluster.NewClient(settings, nil)
	rig.Check(t, err)
	t.Cleanup(f.client.Close)
	return f
}

func (f *fixture) writer(o producer.Options, properties map[string]string) *producer.Writer {
	var settings producer.Settings
	rig.Check(f, connect.Parse(settings.Declare, properties, nil).Err())
	o.Trouble = func(err error) { f.trouble.Store(&err) }
	w := producer.NewWriter(f.client, &settings, o)
	f.Cleanup(w.Close)
	return w
}

func (f *fixture) autoCreate(ctx context.Context, topic string) error {
	return admin.AutoCreateTopic(ctx, f.client, topic)
}

// numbered returns keyed messages with the values from up to to.
func (f *fixture) numbered(from, to int) (msgs []producer.Message) {
	for i := from; i < to; i++ {
		msgs = append(msgs, producer.Message{Topic: f.topic, Partition: -1, Key: []byte(strconv.Itoa(i % 64)), Value: []byte(strconv.Itoa(i))})
	}
	return msgs
}

// holds checks that the topic has each of want once, in order within its partition.
func (f *fixture) holds(want []producer.Message) {
	f.Helper()
	place := map[string]int{}
	for i, m := range want {
		place[string(m.Value)] = i + 1
	}
	rig.Eventually(f, time.Minute, func() error { // markers follow a commit a moment later
		records, err := brokers.Read(f.topic, rig.ReadCommitted)
		if err != nil || len(records) != len(want) {
			return errors.Join(err, fmt.Errorf("%d records, want %d", len(records), len(want)))
		}
		last := map[int32]int{}
		for _, r := range records {
			if place[string(r.Value)] <= last[r.Partition] {
				return fmt.Errorf("%.20s at %d of partition %d is unwanted or out of order", r.Value, r.Offset, r.Partition)
			}
			last[r.Partition] = place[string(r.Value)]
		}
		return nil
	})
}

func (f *fixture) awaitTrouble(text string) {
	f.Helper()
	rig.Eventually(f, rig.Patience, func() error {
		told := f.trouble.Load()
		if told == nil {
			return errors.New("no trouble was reported")
		}
		if got := fmt.Sprint(*told); !strings.Contains(got, text) {
			return fmt.Errorf("the trouble is %q, want %q", got, text)
		}
		return nil
	})
}

func TestEveryCodecAndATopicMadeByTheBroker(t *testing.T) {
	t.Parallel()
	f := newFixture(t, 0, nil)
	codecs, at := []string{"none", "gzip", "snappy", "lz4", "zstd"}, time.UnixMilli(time.Now().UnixMilli())
	for i, codec := range codecs {
		msgs := f.numbered(5000*i, 5000*(i+1))
		for j := range msgs {
			msgs[j].Time, msgs[j].Headers = at.Add(-time.Duration(j)*time.Millisecond), []producer.Header{{Name: codec, Value: msgs[j].Value}}
		}
		rig.Check(t, f.writer(producer.Options{CreateTopic: f.autoCreate}, map[string]string{"compression.type": codec}).Send(f.ctx, msgs...))
	}
	records, err := brokers.WaitRecords(f.topic, 25000, rig.ReadCommitted)
	rig.Check(t, err)
	for i, r := range records {
		if string(r.Value) != strconv.Itoa(i) || int(r.Attrs.CompressionType()) != i/5000 || at.Sub(r.Timestamp).Milliseconds() != int64(i%5000) ||
			r.Headers[0].Key != codecs[i/5000] || !bytes.Equal(r.Headers[0].Value, r.Value) {
			t.Fatalf("record %d is %+v", i, r)
		}
	}
}

func TestOnlyGuiltyRecordsAreRejected(t *testing.T) {
	t.Parallel()
	f := newFixture(t, 1, map[string]string{"cleanup.policy": "compact", "max.message.bytes": "10000", "message.timestamp.after.max.ms": "3600000"})
	msgs := f.numbered(0, 3000)
	msgs[100].Key, msgs[1500].Time, msgs[2900].Value = nil, time.Now().Add(48*time.Hour), make([]byte, 20000)
	_ = f.writer(producer.Options{SkipRejected: true}, nil).Send(f.ctx, msgs...)
	for i, m := range msgs {
		if guilty := i == 100 || i == 1500 || i == 2900; producer.IsRejected(m.Err) != guilty || (m.Result == connect.Written) == guilty {
			t.Fatalf("message %d: %v, %v", i, m.Result, m.Err)
		}
	}
	f.holds(slices.DeleteFunc(msgs, func(m producer.Message) bool { return m.Err != nil }))
}

func TestTenMegabyteRecord(t *testing.T) {
	t.Parallel()
	f := newFixture(t, 1, map[string]string{"max.message.bytes": "11000000"})
	msgs := f.numbered(0, 3)
	msgs[1].Value = make([]byte, 10_000_000)
	_, _ = rand.NewChaCha8([32]byte{}).Read(msgs[1].Value)
	rig.Check(t, f.writer(producer.Options{}, map[string]string{"max.request.size": "11000000"}).Send(f.ctx, msgs...))
	f.holds(msgs)
}

func TestWritesGoOnInATopicMadeAnew(t *testing.T) {
	t.Parallel()
	f := newFixture(t, 1, nil)
	w := f.writer(producer.Options{}, nil)
	rig.Check(t, w.Send(f.ctx, f.numbered(0, 10)...))
	_, err := brokers.Admin.DeleteTopic(f.ctx, f.topic)
	rig.Check(t, err)
	rig.Check(t, brokers.CreateTopic(f.topic, 1, nil))
	msgs := f.numbered(10, 20)
	rig.Check(t, w.Send(f.ctx, msgs...))
	f.holds(msgs)
}

func TestADeletedTopicIsCreatedByTheWritersOwnerAndOffsetsAreTold(t *testing.T) {
	t.Parallel()
	f := newFixture(t, 0, nil)
	w := f.writer(producer.Options{CreateTopic: func(ctx context.Context, topic string) error {
		_, err := admin.CreateTopic(ctx, f.client, admin.TopicSpec{Name: topic, Partitions: 2, Replication: 3, Config: map[string]string{"cleanup.policy": "compact"}})
		return err
	}}, map[string]string{"batch.size": "500"})
	rig.Check(t, w.Send(f.ctx, f.numbered(0, 100)...))
	_, err := brokers.Admin.DeleteTopic(f.ctx, f.topic)
	rig.Check(t, err)
	rig.Eventually(t, rig.Patience, func() error { // or its old leaders may still take the records
		topics, err := f.client.ConfirmTopics(f.ctx, []string{f.topic})
		if len(topics) > 0 {
			return errors.New("the topic is still there")
		}
		return err
	})
	msgs := f.numbered(100, 200)
	rig.Check(t, w.Send(f.ctx, msgs...))
	f.holds(msgs)
	if config, _, err := admin.TopicConfig(f.ctx, f.client, f.topic); err != nil || config["cleanup.policy"] != "compact" {
		t.Errorf("the new topic's cleanup.policy is %q: %v", config["cleanup.policy"], err)
	}
	records, err := brokers.Read(f.topic, rig.ReadCommitted)
	rig.Check(t, err)
	for _, r := range records {
		if i, _ := strconv.Atoi(string(r.Value)); msgs[i-100].Partition != r.Partition || msgs[i-100].Offset != r.Offset {
			t.Fatalf("%+v is at %d of partition %d", msgs[i-100], r.Offset, r.Partition)
		}
	}
}

func TestCommitAbortAndFencing(t *testing.T) {
	t.Parallel()
	f := newFixture(t, 6, nil)
	options := producer.Options{TransactionalID: f.topic}
	old := f.writer(options, map[string]string{"transaction.timeout.ms": "600000"})
	rig.Check(t, old.InitTransactions(f.ctx))
	var committed []producer.Message
	for round := range 12 {
		msgs := f.numbered(100*round, 100*round+100)
		rig.Check(t, old.Send(f.ctx, msgs...))
		if round%3 == 1 {
			rig.Check(t, old.Abort(f.ctx))
			continue
		}
		rig.Check(t, old.Commit(f.ctx))
		committed = append(committed, msgs...)
	}
	rig.Check(t, old.Send(f.ctx, f.numbered(2000, 2100)...))
	successor := f.writer(options, nil)
	rig.Check(t, successor.InitTransactions(f.ctx))
	for _, err := range []error{old.Send(f.ctx, f.numbered(2100, 2200)...), old.Commit(f.ctx)} {
		if !errors.Is(err, kafka.ErrFenced) || errors.Is(err, producer.ErrTransactionExpired) || connect.IsRetriable(err) {
			t.Errorf("the old writer got %v", err)
		}
	}
	msgs := f.numbered(3000, 3100)
	rig.Check(t, successor.Send(f.ctx, msgs...))
	rig.Check(t, successor.Commit(f.ctx))
	rig.Check(t, successor.Send(f.ctx, f.numbered(4000, 4100)...))
	rig.Check(t, producer.Fence(f.ctx, f.client, f.topic))
	if err := successor.Commit(f.ctx); !errors.Is(err, kafka.ErrFenced) {
		t.Errorf("Commit after FenceProducer: %v", err)
	}
	f.holds(append(committed, msgs...))
}

func TestAnExpiredTransactionSaysSo(t *testing.T) {
	t.Parallel()
	f := newFixture(t, 1, nil)
	w := f.writer(producer.Options{TransactionalID: f.topic}, map[string]string{"transaction.timeout.ms": "2000"})
	rig.Check(t, w.InitTransactions(f.ctx))
	var err error
	rig.Eventually(t, rig.Patience, func() error {
		if err = w.Send(f.ctx, f.numbered(0, 1)...); err == nil {
			return errors.New("the transaction is still open")
		}
		return nil
	})
	if !errors.Is(err, kafka.ErrFenced) || !errors.Is(err, producer.ErrTransactionExpired) {
		t.Fatal(err)
	}
	f.holds(nil)
}
