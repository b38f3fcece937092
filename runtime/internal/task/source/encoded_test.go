package source

import (
	"context"
	"encoding/binary"
	"fmt"
	"hash/crc32"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/penstock-connect/penstock/connect"
	"github.com/penstock-connect/penstock/internal/standin"
)

var byteArrays = properties{
	"key.converter": byteArrayConverter, "value.converter": byteArrayConverter, "header.converter": byteArrayConverter,
}

const byteArrayConverter = "org.apache.kafka.connect.converters.ByteArrayConverter"

// encoded returns one entry for topic "t" that holds these values, encoded by another library.
func encoded(values ...string) connect.Record {
	now := time.Now().UnixMilli()
	batch := kmsg.RecordBatch{
		Magic: 2, LastOffsetDelta: int32(len(values) - 1), NumRecords: int32(len(values)),
		FirstTimestamp: now, MaxTimestamp: now, ProducerID: -1, ProducerEpoch: -1, FirstSequence: -1,
	}
	for i, value := range values {
		record := kmsg.Record{OffsetDelta: int32(i), Value: []byte(value), Headers: []kmsg.Header{{Key: "h", Value: []byte("kept")}}}
		record.Length = int32(len(record.AppendTo(nil)) - 1)
		batch.Records = record.AppendTo(batch.Records)
	}
	raw := batch.AppendTo(nil)
	binary.BigEndian.PutUint32(raw[8:], uint32(len(raw)-12))
	binary.BigEndian.PutUint32(raw[17:], crc32.Checksum(raw[21:], crc32.MakeTable(crc32.Castagnoli)))
	return connect.Record{Topic: "t", HasPartition: true, Encoded: raw}
}

func TestEncodedAndDecodedEntriesKeepTheirOrder(t *testing.T) {
	bothModes(t, func(t *testing.T, mode properties) {
		r := onBroker(t, standin.KafkaOptions{}, mode) // with no converter named, unlike the tests below
		r.source.feed("a", slices.Concat(
			numbered(0, 2), []connect.Record{encoded(numbers(2, 50)...)}, numbered(50, 51), []connect.Record{encoded(numbers(51, 54)...)})...)
		r.start().untilStored("a", 54)
		r.stop()
		r.wantValues("t", numbers(0, 54)...)
		if s := r.Stats(); s.Polled != 54 || s.Written != 54 || s.Latency.Count != 54 {
			t.Errorf("stats: %+v", s)
		}
		if o := r.source.items[2].outcomes[0]; o.Result != connect.Written || o.Partition != 0 || o.Offset != 2 && !r.exactlyOnce() {
			t.Errorf("the first batch's outcome: %+v", o)
		}
	})
}

func TestToleranceAppliesToEachRecordOfAnEncodedBatch(t *testing.T) {
	large := string(tooLarge.Value.Raw)
	start := func(t *testing.T, layers ...properties) *brokerRun {
		r := onBroker(t, standin.KafkaOptions{}, append(layers, byteArrays)...)
		_ = r.broker.CreateTopic("t", 1, properties{"max.message.bytes": "2000"})
		r.source.feed("a", encoded("0", large, "1", "2"), encoded("3", "4"))
		r.start()
		return r
	}
	t.Run("dead letter", func(t *testing.T) {
		bothModes(t, func(t *testing.T, mode properties) {
			r := start(t, mode, properties{"errors.tolerance": "all", "errors.deadletterqueue.topic.name": "dead"})
			r.untilStored("a", 6)
			r.stop()
			r.wantValues("t", numbers(0, 5)...)
			r.wantValues("dead", large)
			if h := headersOf(r.read("dead")[0]); h["h"] != "kept" || h["source.offset"] != `{"next":2}` || h["topic"] != "t" {
				t.Errorf("headers: %v", h)
			}
			if s := r.Stats(); s.Written != 5 || s.DeadLetters != 1 || s.Failures != 1 {
				t.Errorf("stats: %+v", s)
			}
			wantEqual(t, "results", r.source.results(), connect.Skipped, connect.Written)
		})
	})
	t.Run("dropped", func(t *testing.T) {
		r := start(t, properties{"errors.tolerance": "all"})
		r.untilStored("a", 6)
		r.stop()
		r.wantValues("t", numbers(0, 5)...)
		if s := r.Stats(); s.Written != 5 || s.Dropped != 1 || strings.Count(r.logText(), "dropped a record") != 1 {
			t.Errorf("stats: %+v; log: %s", s, r.logText())
		}
	})
	t.Run("not tolerated", func(t *testing.T) {
		bothModes(t, func(t *testing.T, mode properties) {
			r := start(t, mode)
			_ = r.wantFailure(`topic "t"`, `{"next":2}`)
			written := 1 // the record before the refused one, unless it is aborted
			if r.exactlyOnce() {
				written = 0
			}
			if next := r.offsets.get("a"); next != int64(written) || len(r.read("t")) != written {
				t.Errorf("the offset is %d, and %d records were written", next, len(r.read("t")))
			}
		})
	})
}

func TestEncodedBatchesAreRefusedWhereRecordsAreNeeded(t *testing.T) {
	for name, given := range map[string]properties{
		"a transform": {
			"transforms": "x", "transforms.x.type": "org.apache.kafka.connect.transforms.DropHeaders", "transforms.x.headers": "h",
		},
		"key.converter":    {"key.converter": "org.apache.kafka.connect.storage.StringConverter"},
		"value.converter":  {"value.converter": "org.apache.kafka.connect.json.JsonConverter"},
		"header.converter": {"header.converter": "org.apache.kafka.connect.storage.SimpleHeaderConverter"},
	} {
		t.Run(name, func(t *testing.T) {
			r := onBroker(t, standin.KafkaOptions{}, byteArrays, given, properties{"errors.tolerance": "all"})
			r.source.feed("a", encoded("0"))
			r.start()
			_ = r.wantFailure("needs its records")
			if r.source.env.AcceptsEncoded {
				t.Error("the source was told that it may return encoded batches")
			}
		})
	}
}

func TestNewTopicsOfAPollArePreparedTogether(t *testing.T) {
	const topics = 20
	r, k := inMemory(t, nil)
	r.source.defaults.PreparesConcurrently = true
	var entered atomic.Int32
	all := make(chan struct{})
	r.source.hook = func(ctx context.Context, call string) error {
		if !strings.HasPrefix(call, "PrepareTopic") {
			return nil
		}
		n := entered.Add(1)
		if n == topics {
			close(all)
		}
		select {
		case <-all:
		case <-ctx.Done():
			t.Errorf("%s did not overlap the others", call)
		}
		if call == "PrepareTopic t7 t7" && n <= topics {
			return errOutage
		}
		return nil
	}
	for i := range topics {
		r.source.feed("a", connect.Record{Topic: fmt.Sprint("t", i)})
	}
	r.start().untilDone(topics)
	r.stop()
	if calls := entered.Load(); calls != topics+1 || len(k.log) != topics {
		t.Errorf("%d calls of PrepareTopic, and %d records", calls, len(k.log))
	}
}

func TestADeadLetterKeepsItsRecordsCodec(t *testing.T) {
	r, k := inMemory(t, properties{"errors.tolerance": "all", "errors.deadletterqueue.topic.name": "dead"})
	r.source.feed("a", connect.Record{Topic: "no good", Compression: connect.CompressionZstd})
	r.start().untilDone(1)
	r.stop()
	wantEqual(t, "codec", []connect.Compression{connect.Compression(k.topic("dead")[0].Codec)}, connect.CompressionZstd)
}
