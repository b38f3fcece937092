package producer

import (
	"bytes"
	"context"
	"errors"
	"math/rand/v2"
	"reflect"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/penstock-connect/penstock/connect"
	"github.com/penstock-connect/penstock/internal/kafka"
	"github.com/penstock-connect/penstock/internal/kafka/admin"
	"github.com/penstock-connect/penstock/internal/kafka/cluster"
	"github.com/penstock-connect/penstock/internal/kafka/kafkatest"
	"github.com/penstock-connect/penstock/internal/standin"
)

func TestWriterKeepsEveryByte(t *testing.T) {
	for i, codec := range []string{"none", "gzip", "snappy", "lz4", "zstd"} {
		t.Run(codec, func(t *testing.T) {
			r := newWriteRig(t, standin.KafkaOptions{})
			msgs := []Message{
				{Topic: "t", Key: []byte("k"), Value: []byte("v"), Time: time.UnixMilli(1700000000123),
					Headers: []Header{{Value: []byte{}}, {Name: "null"}, {Name: "a", Value: []byte("1")}, {Name: "a", Value: []byte("2")}}},
				{Topic: "t", Key: []byte{}, Time: time.UnixMilli(0)},
				{Topic: "t", Value: []byte{}, Time: time.UnixMilli(1700000000000), Headers: []Header{{Name: strings.Repeat("n", 300), Value: []byte("x")}}},
			}
			r.Must(r.writer(Options{}, "compression.type="+codec).Send(r.Ctx, msgs...))
			var got []Message
			for _, g := range r.read() {
				m := Message{Topic: "t", Key: g.Key, Value: g.Value, Time: time.UnixMilli(g.Timestamp.UnixMilli()), Result: connect.Written, Offset: g.Offset, Deadline: msgs[0].Deadline}
				for _, h := range g.Headers {
					m.Headers = append(m.Headers, Header{Name: h.Key, Value: h.Value})
				}
				if got = append(got, m); int(g.Attrs.CompressionType()) != i || g.ProducerID < 0 {
					t.Errorf("codec %d, producer %d", g.Attrs.CompressionType(), g.ProducerID)
				}
			}
			if !reflect.DeepEqual(got, msgs) {
				t.Errorf("got %+v\nwant %+v", got, msgs)
			}
		})
	}
}

func TestWriterPlacesKeysLikeJava(t *testing.T) {
	r := newWriteRig(t, standin.KafkaOptions{Brokers: 3, Partitions: 7})
	random := rand.NewChaCha8([32]byte{})
	msgs := make([]Message, 2000)
	for i := range msgs {
		msgs[i] = Message{Topic: "t", Partition: -1, Key: make([]byte, i%23)}
		_, _ = random.Read(msgs[i].Key)
	}
	r.Must(r.writer(Options{}).Send(r.Ctx, msgs...))
	records, reference := r.read(), kgo.StickyKeyPartitioner(nil).ForTopic("t")
	if len(records) != len(msgs) {
		t.Fatalf("%d records", len(records))
	}
	for _, record := range records {
		if want := reference.Partition(record, 7); int(record.Partition) != want {
			t.Fatalf("key %x went to %d, want %d", record.Key, record.Partition, want)
		}
	}
}

func TestWriterSpreadsUnkeyedRecordsInRuns(t *testing.T) {
	for property, key := range map[string][]byte{"partitioner.ignore.keys=false": nil, "partitioner.ignore.keys=true": []byte("k")} {
		r := newWriteRig(t, standin.KafkaOptions{Partitions: 4})
		w := r.writer(Options{}, property)
		for range 8 {
			r.Must(w.Send(r.Ctx, slices.Repeat([]Message{{Topic: "t", Partition: -1, Key: key, Value: make([]byte, 1024)}}, 20)...))
		}
		for _, p := range r.Kafka.PartitionInfos("t") {
			if p.HighWatermark != 40 {
				t.Errorf("%s: partition %d has %d records, want 40", property, p.Partition, p.HighWatermark)
			}
		}
	}
}

func TestWriterGrowsBatchesAndSharesRequests(t *testing.T) {
	r := newWriteRig(t, standin.KafkaOptions{Partitions: 3})
	w := r.writer(Options{})
	arrived, release := r.Stall(kmsg.Produce)
	requests := r.Kafka.Fault(kfake.Fault{Keys: []kmsg.Key{kmsg.Produce}, Observe: true, Count: -1})
	waits := []func(){r.start(w, numbered(0, 1))}
	<-arrived
	for i := range 300 {
		waits = append(waits, r.start(w, []Message{{Topic: "t", Partition: int32(i % 3)}}))
	}
	release()
	for _, wait := range waits {
		wait()
	}
	if n := requests.Hits(); n != 2 {
		t.Errorf("%d requests, want 2", n)
	}
}

func TestWriterLingersUntilFull(t *testing.T) {
	r := newWriteRig(t, standin.KafkaOptions{})
	w := r.writer(Options{}, "linger.ms=3600000", "batch.size=1000")
	small := numbered(0, 1)
	small[0].Deadline = time.Now().Add(300 * time.Millisecond)
	small[0].Topic = "other"
	r.start(w, small)()
	r.results(small, "U")

	wait := r.start(w, numbered(0, 1))
	r.start(w, []Message{{Topic: "t", Value: make([]byte, 1000)}})()
	wait()
	r.Must(r.writer(Options{}, "linger.ms=20").Send(r.Ctx, numbered(0, 1)...))
}

func TestAFlushedWriterLingersAgainFromTheNextWrite(t *testing.T) {
	r := newWriteRig(t, standin.KafkaOptions{})
	w := r.writer(Options{}, "linger.ms=3600000")
	flushed, later := numbered(0, 2), numbered(2, 3)
	wait := r.start(w, flushed)
	w.FlushNow()
	wait()
	r.results(flushed, "WW")

	later[0].Deadline = time.Now().Add(300 * time.Millisecond)
	r.start(w, later)()
	r.results(later, "U")
}

func TestWriterFindsRejectedRecords(t *testing.T) {
	poison := func(r *writeRig, code *kerr.Error) {
		r.Kafka.Fault(kfake.Fault{Keys: []kmsg.Key{kmsg.Produce}, Err: code, Count: -1, When: func(request kmsg.Request) bool {
			produce, _ := request.(*kmsg.ProduceRequest)
			return bytes.Contains(produce.Topics[0].Partitions[0].Records, []byte("poison"))
		}})
	}
	for name, c := range map[string]struct {
		spoil func(*writeRig, *Message)
		words []string
	}{
		"over max.request.size": {func(_ *writeRig, m *Message) { m.Value = make([]byte, 2<<20) }, []string{"2097240 bytes", "1048576", "producer.override.max.request.size", "t-0"}},
		"over the topic's limit": {func(r *writeRig, m *Message) {
			m.Value = make([]byte, 6000)
			r.Must(admin.SetTopicConfig(r.Ctx, r.Client, "t", map[string]string{"max.message.bytes": "5000"}))
		}, []string{"max.message.bytes", `"t"`}},
		"before 1970":   {func(_ *writeRig, m *Message) { m.Time = time.UnixMilli(-5) }, []string{"timestamp -5"}},
		"microseconds":  {func(_ *writeRig, m *Message) { m.Time = time.UnixMilli(17e14) }, []string{"timestamp"}},
		"invalid":       {func(r *writeRig, m *Message) { m.Value = []byte("poison"); poison(r, kerr.InvalidRecord) }, []string{"t-0"}},
		"bad timestamp": {func(r *writeRig, m *Message) { m.Value = []byte("poison"); poison(r, kerr.InvalidTimestamp) }, []string{"t-0"}},
	} {
		for _, skip := range []bool{false, true} {
			t.Run(name+"/skip="+strconv.FormatBool(skip), func(t *testing.T) {
				r := newWriteRig(t, standin.KafkaOptions{})
				r.Must(r.Kafka.CreateTopic("t", 1, nil))
				w, msgs := r.writer(Options{SkipRejected: skip}), numbered(0, 10)
				c.spoil(r, &msgs[5])
				r.start(w, msgs[:9])()
				r.start(w, msgs[9:])()
				kafkatest.Mentions(t, msgs[5].Err, c.words...)
				if skip {
					r.results(msgs, "WWWWWRWWWW")
					r.holds(slices.Delete(msgs, 5, 6)...)
				} else {
					r.results(msgs, "WWWWWRUUUU")
					r.holds(msgs[:5]...)
				}
			})
		}
	}
}

func TestWriterLearnsATopicsLimit(t *testing.T) {
	r := newWriteRig(t, standin.KafkaOptions{})
	r.Must(r.Kafka.CreateTopic("t", 1, map[string]string{"max.message.bytes": "20000"}))
	w, msgs := r.writer(Options{}), numbered(0, 40000)
	r.Must(w.Send(r.Ctx, msgs[:20000]...))
	limit := w.topics["t"].batchLimit
	r.Must(w.Send(r.Ctx, msgs[20000:]...))
	if limit < 10000 || limit > 100000 || w.topics["t"].batchLimit < 10000 {
		t.Errorf("the limit went to %d, then %d", limit, w.topics["t"].batchLimit)
	}
	r.holds(msgs...)
}

func TestWriterFollowsAGrowingTopic(t *testing.T) {
	t.Parallel()
	r := newWriteRig(t, standin.KafkaOptions{})
	w := r.writer(Options{}, "metadata.max.age.ms=10")
	r.Must(w.Send(r.Ctx, numbered(0, 1)...))
	r.Must(admin.GrowTopic(r.Ctx, r.Client, "t", 2))
	r.Until("a keyed record in the new partition", func() bool {
		r.Must(w.Send(r.Ctx, Message{Topic: "t", Partition: -1, Key: []byte(time.Now().String())}))
		return r.Kafka.PartitionInfo("t", 1).HighWatermark > 0
	})

	w = r.writer(Options{SkipRejected: true})
	r.Must(w.Send(r.Ctx, numbered(0, 1)...))
	r.Must(admin.GrowTopic(r.Ctx, r.Client, "t", 3))
	msgs := []Message{{Topic: "t", Partition: 2}, {Topic: "t", Partition: 9}, {Topic: "t"}, {Topic: "t", Partition: 9}}
	r.start(w, msgs)()
	r.results(msgs, "WUWU")
	if kafkatest.Mentions(t, msgs[1].Err, "partition 9", "3 partitions"); connect.IsRetriable(msgs[1].Err) {
		t.Error("a missing partition needs a person")
	}
}

func TestWriterWaitsForAMissingTopic(t *testing.T) {
	t.Parallel()
	r := newWriteRig(t, standin.KafkaOptions{NoAutoCreate: true})
	r.Must(r.Kafka.CreateTopic("other", 1, nil))
	w, msgs := r.writer(Options{}), numbered(0, 3)
	wait := r.start(w, msgs)
	r.awaitTrouble(`topic "t"`)
	kafkatest.Mentions(t, *r.trouble.Load(), "topic.creation.default.partitions")
	r.Must(w.Send(r.Ctx, Message{Topic: "other"}))
	if err := admin.Writable(r.Ctx, r.Client, "t"); !errors.Is(err, kafka.ErrUnknownTopic) || *r.trouble.Load() == nil {
		t.Errorf("Writable: %v; trouble: %v", err, *r.trouble.Load())
	}
	r.Must(r.Kafka.CreateTopic("t", 1, nil))
	wait()
	r.awaitTrouble("")
	r.holds(msgs...)
	r.Must(admin.Writable(r.Ctx, r.Client, "t"))
}

func TestWriterAllocatesPerRequestNotPerRecord(t *testing.T) {
	r := newWriteRig(t, standin.KafkaOptions{Partitions: 4, Extra: []kfake.Opt{kfake.BlackholeProduce()}})
	w, msgs := r.writer(Options{}), numbered(0, 20000)
	for i := range msgs {
		msgs[i].Partition, msgs[i].Key, msgs[i].Headers = -1, msgs[i].Value, []Header{{Name: "h", Value: msgs[i].Value}}
	}
	// The count includes the stand-in's own.
	if each := testing.AllocsPerRun(5, func() { r.start(w, msgs)() }) / float64(len(msgs)); each > 0.05 {
		t.Errorf("%.3f allocations per record", each)
	}
	r.results(msgs, strings.Repeat("W", len(msgs)))
}

func TestIdleWriterAndClientHoldNoGoroutine(t *testing.T) {
	r := newWriteRig(t, standin.KafkaOptions{Brokers: 3, Partitions: 6}, "connections.max.idle.ms=20")
	w := r.writer(Options{}, "connections.max.idle.ms=20")
	running := func() int {
		stacks := make([]byte, 4<<20)
		stacks = stacks[:runtime.Stack(stacks, true)]
		return bytes.Count(stacks, []byte(").responseReceiver(")) + bytes.Count(stacks, []byte("(*Writer).run")) + bytes.Count(stacks, []byte("go-metrics"))
	}
	for range 2 {
		r.Must(w.Send(r.Ctx, Message{Topic: "t", Partition: 1}, Message{Topic: "t", Partition: 2}))
		r.Until("all goroutines to end", func() bool { return running() == 0 })
	}
}

func BenchmarkWriter(b *testing.B) {
	for _, size := range []int{100, 1024} {
		b.Run(strconv.Itoa(size), func(b *testing.B) {
			broker, err := standin.StartKafka(standin.KafkaOptions{Partitions: 8, Extra: []kfake.Opt{kfake.BlackholeProduce()}})
			if err != nil {
				b.Fatal(err)
			}
			defer broker.Close()
			client, err := cluster.NewClient(&kafka.Settings{Servers: []string{broker.Addr()}}, nil)
			if err != nil {
				b.Fatal(err)
			}
			defer client.Close()
			w := NewWriter(client, new(Settings), Options{CreateTopic: func(ctx context.Context, topic string) error { return admin.AutoCreateTopic(ctx, client, topic) }})
			defer w.Close()
			msgs := make([]Message, 8192)
			for i := range msgs {
				msgs[i] = Message{Topic: "t", Partition: -1, Key: []byte(strconv.Itoa(i)), Value: make([]byte, size)}
			}
			b.ReportAllocs()
			for b.Loop() {
				for i := range msgs {
					msgs[i].Partition = -1
				}
				if err := w.Send(b.Context(), msgs...); err != nil {
					b.Fatal(err)
				}
			}
			b.ReportMetric(float64(b.Elapsed().Nanoseconds())/float64(b.N*len(msgs)), "ns/record")
		})
	}
}

func TestLargeRecordsAreLimitedByTheirTopicUnlessTheUserSetALimit(t *testing.T) {
	r := newWriteRig(t, standin.KafkaOptions{})
	r.Must(r.Kafka.CreateTopic("t", 1, map[string]string{"max.message.bytes": "3000000"}))
	for property, want := range map[string]string{"linger.ms=0": "WWRW", "max.request.size=1048576": "WRRW"} {
		msgs := numbered(0, 4)
		msgs[1].Value, msgs[2].Value = make([]byte, 2<<20), make([]byte, 4<<20)
		r.start(r.writer(Options{LargeRecords: true, SkipRejected: true}, property), msgs)()
		r.results(msgs, want)
	}
}
