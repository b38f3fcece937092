package pubsub

import (
	"context"
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	"google.golang.org/grpc/codes"

	"github.com/penstock-connect/penstock/connect"
	"github.com/penstock-connect/penstock/connectors/pubsub/internal/dedup"
	"github.com/penstock-connect/penstock/internal/kafka"
	"github.com/penstock-connect/penstock/internal/kafka/admin"
	"github.com/penstock-connect/penstock/internal/kafka/cluster"
	"github.com/penstock-connect/penstock/internal/standin"
	"github.com/penstock-connect/penstock/internal/standin/pubsubfake"
)

// ledgerFixture adds a Kafka stand-in, to which it commits the ledger's records.
type ledgerFixture struct {
	*fixture
	broker   *standin.Kafka
	producer *kgo.Client
	written  []string
}

func newLedgerFixture(t *testing.T, options pubsubfake.SubscriptionOptions, more ...settings) *ledgerFixture {
	broker, err := standin.StartKafka(standin.KafkaOptions{})
	must(t, err)
	t.Cleanup(broker.Close)
	producer, err := kgo.NewClient(kgo.SeedBrokers(broker.Addr()), kgo.AllowAutoTopicCreation(), kgo.ProducerLinger(0))
	must(t, err)
	t.Cleanup(producer.Close)
	f := newFixture(t, options, append(more, settings{"exactly.once.support": "required"})...)
	f.env.ExactlyOnce, f.env.Destination = true, settings{"bootstrap.servers": broker.Addr()}
	f.env.Topics = topics{f.env}
	return &ledgerFixture{fixture: f, broker: broker, producer: producer}
}

// topics creates topics as the worker would.
type topics struct{ env connect.Env }

func (topics) Resolve(topic connect.Topic) (connect.Topic, error) { return topic, nil }

func (c topics) Create(ctx context.Context, topic connect.Topic) error {
	settings, err := kafka.ParseSettings(c.env.Destination)
	if err != nil {
		return err
	}
	client, err := cluster.NewClient(settings, c.env.Log)
	if err != nil {
		return err
	}
	defer client.Close()
	_, err = admin.CreateTopic(ctx, client, admin.TopicSpec{Name: topic.Name, Partitions: topic.Partitions, Replication: 1, Config: topic.Config})
	return err
}

func (f *ledgerFixture) commit(records []connect.Record) {
	for _, r := range records {
		if r.Bookkeeping {
			must(f.t, f.producer.ProduceSync(f.t.Context(), &kgo.Record{Topic: r.Topic, Key: r.Key.Raw, Value: r.Value.Raw}).FirstErr())
		}
	}
	f.written = append(f.written, values(records)...)
	f.hasOffset.Store(true)
}

func (f *ledgerFixture) runUntil(r *running, what string, holds func() bool) {
	f.t.Helper()
	r.pollUntil(what, holds, func(records []connect.Record) {
		f.commit(records)
		r.settleAs(connect.Written, records)
	})
}

func (f *ledgerFixture) drain(r *running) {
	f.t.Helper()
	f.runUntil(r, "an empty subscription", func() bool { return isEmpty(f.stats()) })
}

func TestLedgerCoversAcksLostInACrash(t *testing.T) {
	t.Parallel()
	f := newLedgerFixture(t, plain, settings{"delivered.window.max.ids": "10"})
	f.SetFaults(pubsubfake.Faults{RefuseAcks: codes.PermissionDenied})
	sent := f.sendNumbered(50, "")
	r := f.open()
	f.runUntil(r, "all records", func() bool { return len(f.written) == 50 })
	r.crash()

	// The window turns over many times, and through another crash, before the old leases end.
	f.SetFaults(pubsubfake.Faults{})
	for range 2 {
		f.await("the dead stream's end", func(s pubsubfake.Stats) bool { return s.Streams == 0 })
		r = f.open()
		for range 4 {
			sent = append(sent, f.sendNumbered(20, "")...)
			f.runUntil(r, "the new messages' acks", func() bool { return f.stats().Backlog <= 50 && len(f.written) >= len(sent) })
		}
		r.crash()
	}
	f.await("the dead stream's end", func(s pubsubfake.Stats) bool { return s.Streams == 0 })
	f.Redeliver("p", "s")
	f.drain(f.open())
	equal(t, "records", sorted(f.written), sorted(sent))
}

func TestCommitOfUnknownFate(t *testing.T) {
	t.Parallel()
	for _, landed := range []bool{true, false} {
		f := newLedgerFixture(t, plain)
		sent := f.sendNumbered(1, "")
		r := f.open()
		records, err := r.pollFor(patience, 8)
		must(t, err)
		if landed {
			f.commit(records)
		}
		r.settleAs(connect.Unknown, records)
		r.pollNothingUntil("the session's end", r.Session().IsDone)
		_, _ = r.pollFor(time.Millisecond, 8)
		equal(t, "a new session before the ledger is read", r.Session().IsDone(), true)
		r.close()
		f.drain(f.open())
		equal(t, fmt.Sprint("records, landed ", landed), f.written, sent)
	}
}

func TestExpiredMessageWhoseTransactionCommits(t *testing.T) {
	t.Parallel()
	f := newLedgerFixture(t, plain, oneSecond)
	f.sendNumbered(1, "")
	r := f.open()
	records, err := r.pollFor(patience, 8)
	must(t, err)
	r.pollNothingUntil("the redelivery", r.reaches(receivedMetric, 2))
	r.settleAs(connect.Written, records)
	r.pollNothingUntil("its ack", func() bool { return isEmpty(f.stats()) })
}

func TestResetVoidsTheLedger(t *testing.T) {
	t.Parallel()
	f := newLedgerFixture(t, replayable)
	f.sendNumbered(1, "")
	for _, reset := range []bool{false, false, true, false} {
		if reset {
			f.hasOffset.Store(false)
		}
		r := f.open()
		f.drain(r)
		r.close()
		must(t, f.Replay("p", "s"))
	}
	equal(t, "records", f.written, []string{"m0", "m0"})
}

func TestUnsafeLedgerTopics(t *testing.T) {
	t.Parallel()
	f := newLedgerFixture(t, plain, settings{dedup.LedgerTopicKey: "taken"})
	f.commit([]connect.Record{{Topic: "taken", Bookkeeping: true}})
	_, err := f.tryOpen()
	mentions(t, err, "taken", "cleanup.policy=compact")
	f.env.InternalTopics = []string{"taken"}
	_, err = f.tryOpen()
	mentions(t, err, "worker's own", dedup.LedgerTopicKey)
}

func TestTheLedgerTopicIsCreatedWithoutRefusedSettings(t *testing.T) {
	t.Parallel()
	for _, refusal := range []*kerr.Error{kerr.PolicyViolation, kerr.InvalidConfig} {
		f := newLedgerFixture(t, plain)
		f.refuseCreation(refusal, "segment.bytes")
		sent := f.sendNumbered(1, "")
		r := f.open()
		f.drain(r)
		r.close()
		f.open() // which checks that the topic is compacted
		equal(t, "records", f.written, sent)
	}
}

func TestADenialOnTheLedgerTopicNamesTheRight(t *testing.T) {
	t.Parallel()
	f := newLedgerFixture(t, plain)
	f.refuseCreation(kerr.TopicAuthorizationFailed, "cleanup.policy")
	_, err := f.tryOpen()
	mentions(t, err, "penstock-ledger-c", "Create")

	f = newLedgerFixture(t, plain)
	f.sendNumbered(1, "")
	r := f.open()
	f.drain(r)
	r.close()
	f.broker.ControlKey(int16(kmsg.Fetch), func(request kmsg.Request) (kmsg.Response, error, bool) {
		f.broker.KeepControl()
		reply := request.ResponseKind().(*kmsg.FetchResponse)
		for _, topic := range request.(*kmsg.FetchRequest).Topics {
			denied := kmsg.NewFetchResponseTopicPartition()
			denied.ErrorCode = kerr.TopicAuthorizationFailed.Code
			reply.Topics = append(reply.Topics, kmsg.FetchResponseTopic{
				Topic: topic.Topic, TopicID: topic.TopicID, Partitions: []kmsg.FetchResponseTopicPartition{denied},
			})
		}
		return reply, nil, true
	})
	_, err = f.tryOpen()
	mentions(t, err, "penstock-ledger-c", "Read")
}

// refuseCreation has the broker refuse to create a topic with that setting.
func (f *ledgerFixture) refuseCreation(refusal *kerr.Error, setting string) {
	f.broker.ControlKey(int16(kmsg.CreateTopics), func(request kmsg.Request) (kmsg.Response, error, bool) {
		f.broker.KeepControl()
		topic := request.(*kmsg.CreateTopicsRequest).Topics[0]
		if !slices.ContainsFunc(topic.Configs, func(c kmsg.CreateTopicsRequestTopicConfig) bool { return c.Name == setting }) {
			return nil, nil, false
		}
		reply := request.ResponseKind().(*kmsg.CreateTopicsResponse)
		reply.Topics = []kmsg.CreateTopicsResponseTopic{{Topic: topic.Topic, ErrorCode: refusal.Code}}
		return reply, nil, true
	})
}
