package microbatch_test

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/penstock-connect/penstock/connectors/kafka/microbatch"
	"github.com/penstock-connect/penstock/internal/standin"
)

const timeout = 30 * time.Second

// source is a cluster of one test's own, with the topic "in".
type source struct {
	t       *testing.T
	cluster *standin.Kafka

	mu      sync.Mutex
	trouble error
	log     strings.Builder
}

func newSource(t *testing.T, brokers int, partitions int32, options ...kfake.Opt) *source {
	t.Parallel()
	cluster, err := standin.StartKafka(standin.KafkaOptions{Brokers: brokers, NoAutoCreate: true, Extra: options})
	must(t, err)
	t.Cleanup(cluster.Close)
	must(t, cluster.CreateTopic("in", partitions, nil))
	return &source{t: t, cluster: cluster}
}

func (s *source) client(options ...kgo.Opt) *kgo.Client {
	client, err := kgo.NewClient(append([]kgo.Opt{
		kgo.SeedBrokers(s.cluster.ListenAddrs()...), kgo.DefaultProduceTopic("in"), kgo.RecordPartitioner(kgo.ManualPartitioner()),
		kgo.ProducerLinger(0), kgo.ProducerBatchCompression(kgo.NoCompression()), kgo.ProducerBatchMaxBytes(2048),
	}, options...)...)
	must(s.t, err)
	s.t.Cleanup(client.Close)
	return client
}

// put writes a record for each letter.
func (s *source) put(partition int32, letters string) {
	client := s.client()
	defer client.Close()
	s.send(client, partition, letters)
}

func (s *source) send(client *kgo.Client, partition int32, letters string) {
	var records []*kgo.Record
	for _, letter := range []byte(letters) {
		records = append(records, &kgo.Record{Partition: partition, Value: []byte{letter}})
	}
	must(s.t, client.ProduceSync(s.t.Context(), records...).FirstErr())
}

func (s *source) tryOpen(config microbatch.Config) (*microbatch.Reader, error) {
	if config.Client == nil {
		config.Client = map[string]string{}
	}
	config.Client["bootstrap.servers"] = strings.Join(s.cluster.ListenAddrs(), ",")
	config.Subscription, config.Log = microbatch.Topics("in"), slog.New(slog.NewTextHandler(s, nil))
	config.OnTrouble = func(cause error) {
		s.mu.Lock()
		defer s.mu.Unlock()
		s.trouble = cause
	}
	reader, err := microbatch.Open(s.t.Context(), config)
	if err == nil {
		s.t.Cleanup(func() { reader.Close() })
	}
	return reader, err
}

func (s *source) open(config microbatch.Config) *microbatch.Reader {
	s.t.Helper()
	reader, err := s.tryOpen(config)
	must(s.t, err)
	return reader
}

func (s *source) Write(line []byte) (int, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.log.Write(line)
}

func (s *source) wantNoLoss() {
	s.t.Helper()
	s.mu.Lock()
	defer s.mu.Unlock()
	if strings.Contains(s.log.String(), "data loss") {
		s.t.Error(s.log.String())
	}
}

func (s *source) awaitTrouble(part string) {
	s.t.Helper()
	awaitText(s.t, part, func() string {
		s.mu.Lock()
		defer s.mu.Unlock()
		return fmt.Sprint(s.trouble)
	})
}

// awaitText waits until the text contains part, or for "", is empty.
func awaitText(t *testing.T, part string, text func() string) {
	t.Helper()
	for deadline := time.Now().Add(timeout); ; time.Sleep(2 * time.Millisecond) {
		got := text()
		if got == part || part != "" && strings.Contains(got, part) {
			return
		} else if time.Now().After(deadline) {
			t.Fatalf("got %q, want %q", got, part)
		}
	}
}

func awaitLag(t *testing.T, reader *microbatch.Reader, want int64) {
	t.Helper()
	awaitText(t, fmt.Sprintf("lag %d.", want), func() string {
		var lag int64
		for _, p := range reader.Stats().Partitions {
			lag += p.Lag
		}
		return fmt.Sprintf("lag %d.", lag)
	})
}

// readUntil reads and commits until the values end in suffix, and returns them all.
func readUntil(t *testing.T, reader *microbatch.Reader, suffix string) (values string, err error) {
	ctx, cancel := context.WithTimeout(t.Context(), timeout)
	defer cancel()
	for !strings.HasSuffix(values, suffix) {
		batch, err := reader.Next(ctx)
		if err != nil {
			return values, err
		}
		for record, err := range batch.Records(ctx) {
			if err != nil {
				return values, err
			}
			values += string(record.Value)
		}
		must(t, batch.Commit(ctx))
	}
	return values, nil
}

func wantRead(t *testing.T, reader *microbatch.Reader, want string) {
	t.Helper()
	if got, err := readUntil(t, reader, want[len(want)-1:]); got != want || err != nil {
		t.Fatalf("read %q and %v, want %q", got, err, want)
	}
}

func wantLoss(t *testing.T, err error, part string) {
	t.Helper()
	if !errors.Is(err, microbatch.ErrDataLoss) || !strings.Contains(err.Error(), part) {
		t.Fatalf("got %v, want data loss with %q", err, part)
	}
}

func storeAt(next int64) *memoryStore {
	return &memoryStore{offsets: map[microbatch.TopicPartition]microbatch.Offset{{Topic: "in"}: {Next: next}}}
}

// bothModes runs a test in batches and in continuous mode.
func bothModes(t *testing.T, test func(t *testing.T, interval time.Duration)) {
	t.Parallel()
	t.Run("batches", func(t *testing.T) { test(t, 10*time.Millisecond) })
	t.Run("continuous", func(t *testing.T) { test(t, 0) })
}
