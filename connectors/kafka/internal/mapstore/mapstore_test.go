package mapstore

import (
	"context"
	"errors"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/penstock-connect/penstock/connect"
	"github.com/penstock-connect/penstock/connectors/kafka/internal/offsetmap"
	"github.com/penstock-connect/penstock/internal/kafka"
	"github.com/penstock-connect/penstock/internal/kafka/kafkatest"
	"github.com/penstock-connect/penstock/internal/standin"
)

var orders = offsetmap.ID{Connector: "c", Topic: "orders", TargetTopic: "A.orders"}

// writeUpTo writes a chain that ends at source offset end to the topic "log".
func writeUpTo(r *kafkatest.Rig, producer *kgo.Client, end int64) {
	r.Helper()
	w := offsetmap.NewWriter(offsetmap.Config{Owner: uint64(end), Transactional: true}, []offsetmap.ID{orders})
	p, err := w.Begin(nil, orders, offsetmap.Start{})
	r.Must(err)
	p.Copied(0, 0, end)
	for _, record := range w.Flush() {
		r.Must(producer.ProduceSync(r.Ctx, &kgo.Record{Key: record.Key, Value: record.Value}).FirstErr())
	}
}

func expectEnd(r *kafkatest.Rig, f *Follower, want int64) {
	r.Helper()
	r.Must(f.CatchUp(r.Ctx))
	var got int64
	if f.View(func(m *offsetmap.Map) { got = m.Chain(orders).End() }); got != want {
		r.Fatalf("the chain ends at %d, want %d", got, want)
	}
}

func TestAFollowerWaitsForItsTopicAndRestsWhenIdle(t *testing.T) {
	r := kafkatest.New(t, standin.KafkaOptions{Brokers: 1})
	f := Follow(r.Client, "log", nil)
	f.linger = time.Millisecond
	defer f.Close()
	if err := f.CatchUp(r.Ctx); !errors.Is(err, ErrMissing) {
		t.Fatalf("with no topic: %v", err)
	}
	r.Must(r.Kafka.CreateTopic("log", 1, nil))
	expectEnd(r, f, 0)
	producer := r.Producer()
	for end := range int64(3) {
		writeUpTo(r, producer, end+1)
		expectEnd(r, f, end+1)
		r.Until("the reader to stop", func() bool {
			f.runMu.Lock()
			defer f.runMu.Unlock()
			return f.stop == nil
		})
	}

	r.Must(r.Kafka.DeleteTopic("log"))
	r.Must(r.Kafka.CreateTopic("log", 1, nil))
	if err := f.CatchUp(r.Ctx); !errors.Is(err, ErrRemade) || !connect.IsRetriable(err) {
		t.Fatalf("with a new topic: %v", err)
	}
}

func TestOnlyCommittedRecordsCount(t *testing.T) {
	r := kafkatest.NewWithLog(t, 1, 1)
	f := Follow(r.Client, "log", nil)
	defer f.Close()
	writeUpTo(r, r.Producer(), 5)
	producer := r.Producer(kgo.TransactionalID("t"))
	r.Must(producer.BeginTransaction())
	writeUpTo(r, producer, 9)

	brief, cancel := context.WithTimeout(r.Ctx, 100*time.Millisecond)
	defer cancel()
	if err := f.CatchUp(brief); !connect.IsRetriable(err) {
		t.Fatalf("with an open transaction: %v", err)
	}
	r.Must(producer.EndTransaction(r.Ctx, kgo.TryAbort))
	expectEnd(r, f, 5)
}

func TestReadKeepsOnlyWhatIsAskedFor(t *testing.T) {
	r := kafkatest.NewWithLog(t, 1, 1)
	writeUpTo(r, r.Producer(), 5)
	for _, keep := range []bool{true, false} {
		m, err := Read(r.Ctx, r.Client, "log", func(offsetmap.ID) bool { return keep })
		if r.Must(err); (m.Chain(orders) != nil) != keep {
			t.Errorf("with keep=%v the chain is %v", keep, m.Chain(orders))
		}
	}
}

func TestADenialNamesTheRightAndEndsWithIt(t *testing.T) {
	r := kafkatest.NewWithLog(t, 1, 1)
	writeUpTo(r, r.Producer(), 5)
	f := Follow(r.Client, "log", nil)
	defer f.Close()
	denial := r.Fault(kmsg.Fetch, kerr.TopicAuthorizationFailed, -1)
	err := f.CatchUp(r.Ctx)
	if kafkatest.Mentions(t, err, `grant Read on topic "log"`); !errors.Is(err, kafka.ErrDenied) || errors.Is(err, ErrMissing) {
		t.Fatal(err)
	}
	denial.Remove()
	r.Until("the right to be noticed", func() bool { return f.CatchUp(r.Ctx) == nil })
	expectEnd(r, f, 5)
}

// fixedSegments is a service that takes no setting but cleanup.policy.
type fixedSegments struct {
	connect.Topics
	created connect.Topic
}

func (s *fixedSegments) Create(_ context.Context, topic connect.Topic) error {
	if len(topic.Config) > 1 {
		return kafka.ErrSettingRefused
	}
	s.created = topic
	return nil
}

func TestCreateDoesWithoutARefusedSetting(t *testing.T) {
	var service fixedSegments
	err := Create(t.Context(), &service, "map", 0)
	if got := service.created; err != nil || got.Partitions != 1 || !got.Bookkeeping || got.Config["cleanup.policy"] != "compact" {
		t.Errorf("created %+v: %v", got, err)
	}
}
