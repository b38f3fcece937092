package microbatch_test

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"log"
	"maps"
	"os"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"pgregory.net/rapid"

	"github.com/penstock-connect/penstock/connectors/kafka/microbatch"
	"github.com/penstock-connect/penstock/internal/standin"
)

var (
	cluster  *standin.Kafka
	brokers  string
	producer *kgo.Client
)

func TestMain(m *testing.M) {
	var err error
	if cluster, err = standin.StartKafka(standin.KafkaOptions{Brokers: 2}); err != nil {
		log.Fatal(err)
	}
	brokers = cluster.Addr()
	producer, err = kgo.NewClient(kgo.SeedBrokers(brokers), kgo.RecordPartitioner(kgo.ManualPartitioner()),
		kgo.ProducerLinger(0), kgo.ProducerBatchMaxBytes(2048), kgo.MetadataMinAge(10*time.Millisecond))
	if err != nil {
		log.Fatal(err)
	}
	err = errors.Join(cluster.CreateTopic("orders", 1, nil), put("orders", 0, "tea", "cake"), flag.Set("rapid.seed", "3"), flag.Set("rapid.checks", "40"))
	if err != nil {
		log.Fatal(err)
	}
	// Most tests only wait. The command line, parsed later, still wins.
	if err := flag.Set("test.parallel", "16"); err != nil {
		log.Fatal(err)
	}
	os.Exit(m.Run())
}

func put(topic string, partition int32, values ...string) error {
	var records []*kgo.Record
	for _, value := range values {
		records = append(records, &kgo.Record{Topic: topic, Partition: partition, Value: []byte(value)})
	}
	return producer.ProduceSync(context.Background(), records...).FirstErr()
}

type failer interface {
	Helper()
	Fatal(...any)
	Cleanup(func())
	Context() context.Context
}

func must(t failer, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

var topics int

// newTopic makes a topic whose first partition holds the values.
func newTopic(t failer, partitions int32, values ...string) string {
	topics++
	name := fmt.Sprintf("topic%d.", topics)
	must(t, errors.Join(cluster.CreateTopic(name, partitions, nil), put(name, 0, values...)))
	return name
}

func open(t failer, config microbatch.Config) *microbatch.Reader {
	t.Helper()
	if config.Client == nil {
		config.Client = map[string]string{}
	}
	config.Client["bootstrap.servers"] = brokers
	reader, err := microbatch.Open(t.Context(), config)
	must(t, err)
	t.Cleanup(func() { reader.Close() })
	return reader
}

func next(t failer, reader *microbatch.Reader) *microbatch.Batch {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), 30*time.Second)
	defer cancel()
	batch, err := reader.Next(ctx)
	must(t, err)
	return batch
}

// read takes batches until it has seen these values, and returns the last batch.
func read(t *testing.T, reader *microbatch.Reader, want string) *microbatch.Batch {
	t.Helper()
	var got string
	for {
		batch := next(t, reader)
		for record, err := range batch.Records(t.Context()) {
			must(t, err)
			if got += string(record.Value); got == want {
				return batch
			} else if !strings.HasPrefix(want, got) {
				t.Fatalf("read %q, want %q", got, want)
			}
		}
	}
}

func TestACommitCoversOnlyWhatWasSeen(t *testing.T) {
	config := microbatch.Config{Subscription: microbatch.Topics(newTopic(t, 1, "a", "b", "c", "d")), Group: "seen", Interval: time.Millisecond}
	first := open(t, config)
	read(t, first, "ab").CommitAsync(nil)
	read(t, first, "cd")
	must(t, first.Close())
	if _, err := first.Next(t.Context()); !errors.Is(err, microbatch.ErrClosed) {
		t.Errorf("after Close: %v", err)
	}
	read(t, open(t, config), "cd")
}

type memoryStore struct {
	sync.Mutex
	offsets map[microbatch.TopicPartition]microbatch.Offset
	err     error
}

func (s *memoryStore) Load(context.Context, []microbatch.TopicPartition) (map[microbatch.TopicPartition]microbatch.Offset, error) {
	s.Lock()
	defer s.Unlock()
	return maps.Clone(s.offsets), nil
}

func (s *memoryStore) Save(_ context.Context, offsets map[microbatch.TopicPartition]microbatch.Offset) error {
	s.Lock()
	defer s.Unlock()
	if s.err == nil {
		maps.Copy(s.offsets, offsets)
	}
	return s.err
}

func TestCommitsNeverGoBackAndMakeUpForFailures(t *testing.T) {
	topic := newTopic(t, 1, "a", "b")
	store := &memoryStore{offsets: map[microbatch.TopicPartition]microbatch.Offset{}, err: errors.New("down")}
	reader := open(t, microbatch.Config{Subscription: microbatch.Topics(topic), Store: store, Interval: time.Millisecond, MaxRatePerPartition: 1})
	first, second := read(t, reader, "a"), read(t, reader, "b")
	if err := second.Commit(t.Context()); !errors.Is(err, store.err) {
		t.Fatalf("with the store down: %v", err)
	}
	store.err = nil
	must(t, first.Commit(t.Context()))
	if got := store.offsets[microbatch.TopicPartition{Topic: topic}]; got.Next != 2 || got.TopicID == "" {
		t.Errorf("stored %+v", got)
	}
}

func TestPatternsFindNewTopicsFromTheirStart(t *testing.T) {
	old := newTopic(t, 1, "old")
	reader := open(t, microbatch.Config{
		Subscription:    microbatch.Pattern(func(topic string) bool { return strings.HasPrefix(topic, old) }),
		Start:           microbatch.Start{Latest: true},
		RefreshInterval: 20 * time.Millisecond,
	})
	must(t, put(old, 0, "a"))
	read(t, reader, "a")
	must(t, errors.Join(cluster.CreateTopic(old+"new", 2, nil), put(old+"new", 1, "b", "c")))
	read(t, reader, "bc")
}

func TestStarts(t *testing.T) {
	topic := newTopic(t, 2, "a", "b")
	tp := microbatch.TopicPartition{Topic: topic}
	must(t, put(topic, 1, "unassigned"))
	read(t, open(t, microbatch.Config{Subscription: microbatch.Assign(tp), Start: microbatch.Start{Offsets: map[microbatch.TopicPartition]int64{tp: 1}}}), "b")
	later := open(t, microbatch.Config{Subscription: microbatch.Assign(tp), Start: microbatch.Start{Time: time.Now().Add(time.Hour)}})
	must(t, put(topic, 0, "c"))
	read(t, later, "c")
}

func TestBadConfigs(t *testing.T) {
	orders := microbatch.Topics("orders")
	for want, config := range map[string]microbatch.Config{
		"Subscription":      {},
		"bootstrap.servers": {Subscription: orders},
		"Group and Store":   {Subscription: orders, Group: "g", Store: new(memoryStore)},
		"Interval":          {Subscription: orders, Backpressure: microbatch.DefaultBackpressure()},
		"MaxSizeRatio":      {Subscription: orders, MaxSizeRatio: 1},
		"negative":          {Subscription: orders, Pool: microbatch.Pool{MaxSize: -1}},
	} {
		if _, err := microbatch.Open(t.Context(), config); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want an error on %s", err, want)
		}
	}
}

// Whatever the limits, ranges follow each other, and hold exactly their records in order.
func TestRangesAndRecordsAgree(t *testing.T) {
	sizes := []int64{3000, 0, 40, 400, 7}
	topic := newTopic(t, int32(len(sizes)))
	for p, size := range sizes {
		must(t, put(topic, int32(p), strings.Fields(strings.Repeat("0123456789abcdefghijklmnopqrstuvwxyz ", int(size)))...))
	}
	rapid.Check(t, func(t *rapid.T) {
		config := microbatch.Config{
			Client:       map[string]string{"max.partition.fetch.bytes": rapid.SampledFrom([]string{"1", "3000", "1000000"}).Draw(t, "fetch")},
			Subscription: microbatch.Topics(topic),
			Interval:     rapid.SampledFrom([]time.Duration{0, 1, 1, 1}).Draw(t, "interval"),
			MaxSizeRatio: rapid.SampledFrom([]float64{0, 1.01, 1.5}).Draw(t, "ratio"),
			Prefetch: microbatch.Prefetch{
				Records: rapid.SampledFrom([]int{-1, 1, 200, 0}).Draw(t, "records"), Bytes: rapid.SampledFrom([]int64{1, 100_000, 0}).Draw(t, "bytes"),
			},
			Pool: microbatch.Pool{MaxSize: rapid.IntRange(2, 6).Draw(t, "pool")},
		}
		if config.Interval > 0 {
			config.MaxRatePerPartition = rapid.SampledFrom([]int64{0, 333, 2000}).Draw(t, "rate")
		}
		reader := open(t, config)
		planned, seen := make([]int64, len(sizes)), make([]int64, len(sizes))
		for !slices.Equal(seen, sizes) {
			batch := next(t, reader)
			for _, r := range batch.Ranges() {
				if r.From != planned[r.Partition] || config.MaxRatePerPartition > 0 && r.Until-seen[r.Partition] > config.MaxRatePerPartition {
					t.Fatalf("%v after %v", batch.Ranges(), seen)
				}
				planned[r.Partition] = r.Until
			}
			for record, err := range batch.Records(t.Context()) {
				if must(t, err); record.Offset != seen[record.Partition] {
					t.Fatalf("offset %d of partition %d after %v", record.Offset, record.Partition, seen)
				}
				seen[record.Partition]++
			}
			if stats := reader.Stats(); !slices.Equal(seen, planned) || stats.Consumers > config.Pool.MaxSize {
				t.Fatalf("read %v of %v, with %+v", seen, planned, stats)
			}
		}
		if stats := reader.Stats(); stats.PrefetchedBytes != 0 || stats.PrefetchedRecords != 0 {
			t.Fatalf("left over: %+v", stats)
		}
	})
}
