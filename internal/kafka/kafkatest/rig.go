// Package kafkatest is the rig that the tests of the Kafka client share.
package kafkatest

import (
	"context"
	"maps"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/penstock-connect/penstock/internal/kafka"
	"github.com/penstock-connect/penstock/internal/kafka/cluster"
	"github.com/penstock-connect/penstock/internal/signal"
	"github.com/penstock-connect/penstock/internal/standin"
)

// Rig is a stand-in cluster and a client of it, which end with the test.
type Rig struct {
	*testing.T
	Kafka  *standin.Kafka
	Client *cluster.Client
	// Ctx ends after a minute, so that a test that hangs fails.
	Ctx context.Context
}

// New starts a Rig whose client has the given name=value properties.
func New(t *testing.T, o standin.KafkaOptions, properties ...string) *Rig {
	r := &Rig{T: t}
	var err error
	r.Kafka, err = standin.StartKafka(o)
	r.Must(err)
	t.Cleanup(r.Kafka.Close)
	r.Client = r.NewClient(properties...)
	var cancel context.CancelFunc
	r.Ctx, cancel = context.WithTimeout(context.Background(), time.Minute)
	t.Cleanup(cancel)
	return r
}

// NewWithLog starts a Rig that has the topic "log".
func NewWithLog(t *testing.T, brokers int, partitions int32) *Rig {
	r := New(t, standin.KafkaOptions{Brokers: brokers})
	r.Must(r.Kafka.CreateTopic("log", partitions, nil))
	return r
}

// NewClient returns another client of the stand-in, with name=value properties.
func (r *Rig) NewClient(properties ...string) *cluster.Client {
	r.Helper()
	values := map[string]string{"bootstrap.servers": r.Kafka.Addr()}
	maps.Copy(values, Properties(properties...))
	settings, err := kafka.ParseSettings(values)
	r.Must(err)
	client, err := cluster.NewClient(settings, nil)
	r.Must(err)
	r.Cleanup(client.Close)
	return client
}

// Must fails the test on an error.
func (r *Rig) Must(err error) {
	r.Helper()
	if err != nil {
		r.Fatal(err)
	}
}

// Fault answers the next count requests of a kind with an error; -1 is all of them.
func (r *Rig) Fault(key kmsg.Key, err *kerr.Error, count int) *kfake.FaultHandle {
	return r.Kafka.Fault(kfake.Fault{Keys: []kmsg.Key{key}, Err: err, Count: count})
}

// Stall holds the next request of a kind. It returns a channel that is closed
// when one has come, and a function that lets it go on.
func (r *Rig) Stall(key kmsg.Key) (arrived chan struct{}, release func()) {
	arrived = make(chan struct{})
	held, release := context.WithCancel(r.Ctx)
	r.Cleanup(release)
	r.Kafka.ControlKey(int16(key), func(kmsg.Request) (kmsg.Response, error, bool) {
		r.Kafka.DropControl()
		select {
		case <-arrived:
		default:
			close(arrived)
			r.Kafka.SleepControl(func() { <-held.Done() })
		}
		return nil, nil, false
	})
	return arrived, release
}

// Until waits for a condition.
func (r *Rig) Until(what string, condition func() bool) {
	r.Helper()
	for !condition() {
		if !signal.Sleep(r.Ctx, 5*time.Millisecond) {
			r.Fatalf("waited in vain for %s", what)
		}
	}
}

// Producer returns an independent client that writes to the topic "log".
func (r *Rig) Producer(options ...kgo.Opt) *kgo.Client {
	options = append(options, kgo.SeedBrokers(r.Kafka.Addr()), kgo.DefaultProduceTopic("log"),
		kgo.RecordPartitioner(kgo.ManualPartitioner()), kgo.ProducerLinger(0), kgo.MetadataMinAge(10*time.Millisecond))
	client, err := kgo.NewClient(options...)
	r.Must(err)
	r.Cleanup(client.Close)
	return client
}

// Put writes one record to the topic "log".
func (r *Rig) Put(producer *kgo.Client, partition int32, value string) {
	r.Helper()
	r.Must(producer.ProduceSync(r.Context(), &kgo.Record{Partition: partition, Value: []byte(value)}).FirstErr())
}

// Properties turns name=value pairs into a map.
func Properties(properties ...string) map[string]string {
	values := map[string]string{}
	for _, property := range properties {
		name, value, _ := strings.Cut(property, "=")
		values[name] = value
	}
	return values
}

// Mentions fails the test unless err has all the words.
func Mentions(t *testing.T, err error, words ...string) {
	t.Helper()
	for _, word := range words {
		if err == nil || !strings.Contains(err.Error(), word) {
			t.Fatalf("the error should mention %q: %v", word, err)
		}
	}
}
