//go:build integration

package writer_test

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/penstock-connect/penstock/connect"
	"github.com/penstock-connect/penstock/connectors/kafka/microbatch"
	"github.com/penstock-connect/penstock/internal/kafka/fetch"
	"github.com/penstock-connect/penstock/internal/kafka/producer"
	"github.com/penstock-connect/penstock/test/rig"
)

// readValues reads topics from their start until it has that many values, or an error.
func readValues(t *testing.T, from *rig.Kafka, count int, topics ...string) (values []string, err error) {
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	reader, err := microbatch.Open(ctx, microbatch.Config{
		Client: map[string]string{"bootstrap.servers": from.Bootstrap()}, Subscription: microbatch.Topics(topics...),
	})
	rig.Check(t, err)
	defer reader.Close()
	for len(values) < count {
		batch, err := reader.Next(ctx)
		if err != nil {
			return values, err
		}
		for record, err := range batch.Records(ctx) {
			if err != nil {
				return values, err
			}
			values = append(values, string(record.Value))
		}
		batch.Done()
	}
	return values, nil
}

func firstSegment(b *rig.Broker, topic string) string {
	return filepath.Join(b.Dir(), "data", topic+"-0", "00000000000000000000.log")
}

func TestABatchThatDoesNotDecompressFailsAndNamesItsPartition(t *testing.T) {
	t.Parallel()
	f := newFixture(t, 1, nil)
	w := f.writer(producer.Options{}, nil)
	for i := range 3 {
		rig.Check(t, w.Send(f.ctx, f.numbered(i, i+1)...))
	}
	// Brokers refuse to take such a batch, but serve whatever their files hold.
	// So the second of three equal batches is marked as gzip, with a good checksum.
	for _, b := range brokers.Brokers {
		log, err := os.ReadFile(firstSegment(b, f.topic))
		rig.Check(t, err)
		size := len(log) / 3
		batch := log[size : 2*size]
		batch[22] |= 1
		binary.BigEndian.PutUint32(batch[17:], crc32.Checksum(batch[21:], crc32.MakeTable(crc32.Castagnoli)))
		file, err := os.OpenFile(firstSegment(b, f.topic), os.O_WRONLY, 0)
		rig.Check(t, err)
		_, err = file.WriteAt(batch, int64(size))
		rig.Check(t, errors.Join(err, file.Close()))
	}
	values, err := readValues(t, brokers, 3, f.topic)
	if !slices.Equal(values, []string{"0"}) || !errors.Is(err, fetch.ErrUnreadable) || connect.IsRetriable(err) ||
		!strings.Contains(err.Error(), f.topic+"-0 at offset 1") {
		t.Errorf("read %q, and then: %v", values, err)
	}
}

func TestKafka21(t *testing.T) {
	t.Parallel()
	old := rig.NewOldKafka(t, "2.1.1", nil).Kafka
	ctx, cancel := context.WithTimeout(t.Context(), rig.Patience)
	defer cancel()

	t.Run("every codec of the old message formats is read", func(t *testing.T) {
		producer, err := old.Client(kgo.DisableIdempotentWrite(), kgo.ManualFlushing())
		rig.Check(t, err)
		defer producer.Close()
		for magic, format := range []string{"0.9.0", "0.10.2"} {
			for codec, name := range []string{"uncompressed", "gzip", "snappy", "lz4"} {
				topic, want := rig.Name(name), []string{"a", strings.Repeat("b", 100_000), "c"}
				rig.Check(t, old.CreateTopic(topic, 1, map[string]string{"message.format.version": format, "compression.type": name}))
				for range 2 {
					for _, value := range want {
						producer.Produce(ctx, &kgo.Record{Topic: topic, Value: []byte(value)}, nil)
					}
					rig.Check(t, producer.Flush(ctx))
				}
				if log, err := os.ReadFile(firstSegment(old.Brokers[0], topic)); err != nil || len(log) < 18 || int(log[16]) != magic || int(log[17]) != codec {
					t.Fatalf("%s, %s: the log starts with %.18x: %v", format, name, log, err)
				}
				if got, err := readValues(t, old, 6, topic); err != nil || !slices.Equal(got, slices.Repeat(want, 2)) {
					t.Errorf("%s, %s: read %d records: %v", format, name, len(got), err)
				}
			}
		}
	})

	t.Run("only a record with no key is rejected on a compacted topic", func(t *testing.T) {
		f := newFixtureOn(t, old)
		rig.Check(t, old.CreateTopic(f.topic, 1, map[string]string{"cleanup.policy": "compact"}))
		msgs := f.numbered(0, 8)
		msgs[5].Key = nil
		soon, cancel := context.WithTimeout(ctx, time.Minute)
		defer cancel()
		_ = f.writer(producer.Options{SkipRejected: true}, map[string]string{"compression.type": "zstd"}).Send(soon, msgs...)
		if !producer.IsRejected(msgs[5].Err) || msgs[5].Result != connect.Unsent {
			t.Fatalf("the record with no key: %v, %v", msgs[5].Result, msgs[5].Err)
		}
		if got, err := readValues(t, old, 7, f.topic); err != nil || fmt.Sprint(got) != "[0 1 2 3 4 6 7]" {
			t.Errorf("the topic holds %v: %v", got, err)
		}
	})
}
