package producer

import (
	"bytes"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/penstock-connect/penstock/internal/kafka/kafkatest"
	"github.com/penstock-connect/penstock/internal/kafka/recordbatch"
	"github.com/penstock-connect/penstock/internal/standin"
)

// encoded returns one message that holds records as a batch from another cluster.
func encoded(t *testing.T, codec recordbatch.Codec, records ...Message) Message {
	var builder recordbatch.Builder
	builder.Begin(recordbatch.Compression{Codec: codec, Level: 1})
	for _, m := range records {
		builder.Add(max(m.Time.UnixMilli(), 1), m.Key, m.Value, m.Headers)
	}
	batch, err := builder.End()
	if err != nil {
		t.Fatal(err)
	}
	recordbatch.Stamp(batch, recordbatch.Producer{ID: 987654, Epoch: 3, Sequence: 77, Transactional: true})
	return Message{Topic: "t", Partition: records[0].Partition, Encoded: batch}
}

// padded returns numbered messages with size more bytes, which do not compress.
func padded(from, to, size int) []Message {
	msgs, random := numbered(from, to), rand.NewChaCha8([32]byte{byte(from)})
	for i := range msgs {
		msgs[i].Key = make([]byte, size)
		_, _ = random.Read(msgs[i].Key)
	}
	return msgs
}

func encodedInRuns(t *testing.T, codec recordbatch.Codec, records []Message, each int) (msgs []Message) {
	for run := range slices.Chunk(records, each) {
		msgs = append(msgs, encoded(t, codec, run...))
	}
	return msgs
}

// refuseBatches answers with code when refused says so of a request's first batch.
func (r *writeRig) refuseBatches(code *kerr.Error, refused func(recordbatch.Batch) bool) {
	r.Kafka.Fault(kfake.Fault{Keys: []kmsg.Key{kmsg.Produce}, Err: code, Count: -1, When: func(request kmsg.Request) bool {
		produce, _ := request.(*kmsg.ProduceRequest)
		batch, _ := recordbatch.Parse(produce.Topics[0].Partitions[0].Records)
		return refused(batch)
	}})
}

// watchBatches returns a function that lists the first batch of each request so far.
func (r *writeRig) watchBatches() func() []recordbatch.Batch {
	var mu sync.Mutex
	var batches []recordbatch.Batch
	r.Kafka.ControlKey(int16(kmsg.Produce), func(request kmsg.Request) (kmsg.Response, error, bool) {
		produce, _ := request.(*kmsg.ProduceRequest)
		batch, _ := recordbatch.Parse(slices.Clone(produce.Topics[0].Partitions[0].Records))
		mu.Lock()
		defer mu.Unlock()
		batches = append(batches, batch)
		return nil, nil, false
	})
	return func() []recordbatch.Batch {
		mu.Lock()
		defer mu.Unlock()
		return batches
	}
}

// nearby keeps a busy machine from passing for a long link.
func nearby(w *Writer) *Writer {
	w.noteRoundTrip(time.Microsecond)
	return w
}

func TestBatchesAreForwardedAsTheyAre(t *testing.T) {
	for codec := range recordbatch.Zstd + 1 {
		r := newWriteRig(t, standin.KafkaOptions{})
		records, sent := padded(0, 80, 4000), r.watchBatches()
		msgs := encodedInRuns(t, codec, records, 10)
		r.Must(nearby(r.writer(Options{})).Send(r.Ctx, msgs...))
		r.holds(records...)
		if len(sent()) != len(msgs) {
			t.Fatalf("%v: %d batches became %d", codec, len(msgs), len(sent()))
		}
		for i, b := range sent() {
			if !bytes.Equal(b.Bytes[recordbatch.HeaderSize:], msgs[i].Encoded[recordbatch.HeaderSize:]) || b.Transactional() || msgs[i].Offset != int64(10*i) {
				t.Errorf("%v: batch %d was changed, or has the offset %d", codec, i, msgs[i].Offset)
			}
		}
	}
}

func TestABacklogOfPlainBatchesIsMerged(t *testing.T) {
	for _, test := range []struct {
		codec            recordbatch.Codec
		size, each, want int
	}{
		{recordbatch.None, 4000, 15, 1},
		{recordbatch.None, 4000, 60, 4}, // large enough already
		{recordbatch.None, 200, 300, 16},
		{recordbatch.LZ4, 4000, 15, 16},
	} {
		r := newWriteRig(t, standin.KafkaOptions{})
		records, sent := padded(0, 960_000/test.size, test.size), r.watchBatches()
		msgs := encodedInRuns(t, test.codec, records, test.each)
		r.Must(nearby(r.writer(Options{})).Send(r.Ctx, msgs...))
		r.holds(records...)
		if last := msgs[len(msgs)-1].Offset; len(sent()) != test.want || last != int64(len(records)-test.each) {
			t.Errorf("%v: %d batches became %d, want %d; the last has the offset %d", test.codec, len(msgs), len(sent()), test.want, last)
		}
	}
}

func TestPlainBatchesWaitOnlyBehindALargeOne(t *testing.T) {
	r := newWriteRig(t, standin.KafkaOptions{})
	w, records := nearby(r.writer(Options{}, "linger.ms=3600000")), padded(0, 30*15, 4000)
	msgs := encodedInRuns(t, recordbatch.None, records, 15) // nine fill half a batch
	r.Must(w.Send(r.Ctx, msgs[:4]...))

	_, release := r.Stall(kmsg.Produce)
	r.start(w, msgs[4:6])
	r.awaitInFlight(w, 2)
	r.start(w, msgs[6:18])
	r.awaitInFlight(w, 3)
	r.start(w, msgs[18:21])
	w.mu.Lock()
	if s := w.senders[0]; s.inFlight != 3 || w.growthLeft(s, time.Now()) == 0 {
		t.Errorf("three batches do not wait behind a merged one; %d requests are in flight", s.inFlight)
	}
	w.mu.Unlock()
	wait := r.start(w, msgs[21:])
	r.awaitInFlight(w, 4)
	release()
	wait()
	r.holds(records...)
}

func TestSmallBatchesAreMergedWithRecordsInTheirCodec(t *testing.T) {
	for codec := range recordbatch.Zstd + 1 {
		r := newWriteRig(t, standin.KafkaOptions{})
		records, sent := numbered(0, 300), r.watchBatches()
		for i := range records {
			records[i].Time, records[i].Codec = time.UnixMilli(1700000000000+int64(i*7919%1000)), codec
			records[i].Headers = []Header{{Name: "h", Value: records[i].Value}}
		}
		msgs := slices.Concat(encodedInRuns(t, codec, records[:150], 3), records[150:153], encodedInRuns(t, codec, records[153:], 3))
		r.Must(r.writer(Options{}).Send(r.Ctx, msgs...))
		r.holds(records...)
		if got := sent(); len(got) != 1 || got[0].Codec() != codec || got[0].MaxTimestamp() < 1700000000990 || msgs[len(msgs)-1].Offset != 297 {
			t.Errorf("%v: %d batches, the first in %v; the last offset is %d", codec, len(got), got[0].Codec(), msgs[len(msgs)-1].Offset)
		}
		for i, got := range r.read() {
			if !got.Timestamp.Equal(records[i].Time) || !bytes.Equal(got.Headers[0].Value, got.Value) {
				t.Fatalf("%v: record %d has the time %v and the headers %v", codec, i, got.Timestamp, got.Headers)
			}
		}
	}
}

func TestMergingCountsDecompressedBytes(t *testing.T) {
	r := newWriteRig(t, standin.KafkaOptions{})
	records, sent := numbered(0, 9), r.watchBatches()
	for i := range records {
		records[i].Key = make([]byte, 400_000)
	}
	r.Must(r.writer(Options{}).Send(r.Ctx, encodedInRuns(t, recordbatch.Zstd, records, 1)...))
	r.holds(records...)
	if len(sent()) != 5 {
		t.Errorf("%d batches, want 5 of up to two records", len(sent()))
	}
}

func TestANamedCodecReplacesTheSources(t *testing.T) {
	for name, want := range map[string]recordbatch.Codec{"none": recordbatch.None, "gzip": recordbatch.Gzip} {
		r := newWriteRig(t, standin.KafkaOptions{})
		records, sent := numbered(0, 12), r.watchBatches()
		for i := range records[4:8] {
			records[4+i].Key = make([]byte, 600_000) // too much for one batch, once decompressed
		}
		msgs := encodedInRuns(t, recordbatch.Zstd, records, 4)
		r.Must(r.writer(Options{}, "compression.type="+name).Send(r.Ctx, msgs...))
		r.holds(records...)
		if slices.ContainsFunc(sent(), func(b recordbatch.Batch) bool { return b.Codec() != want }) || msgs[1].Offset != 4 || msgs[1].Parts != nil {
			t.Errorf("%s: a batch has another codec, or the offset is %d", name, msgs[1].Offset)
		}
	}
}

func TestACodecThatTheTargetRefusesIsDroppedUnlessItWasNamed(t *testing.T) {
	r := newWriteRig(t, standin.KafkaOptions{})
	r.refuseBatches(kerr.UnsupportedCompressionType, func(b recordbatch.Batch) bool { return b.Codec() == recordbatch.Zstd })
	records := padded(0, 30, 2000)
	r.Must(r.writer(Options{}).Send(r.Ctx, encodedInRuns(t, recordbatch.Zstd, records, 10)...))
	r.holds(records...)
	kafkatest.Mentions(t, r.writer(Options{}, "compression.type=zstd").Send(r.Ctx, numbered(0, 1)...), "Kafka error 76")
}

func TestABatchThatIsTooLargeIsSplit(t *testing.T) {
	for _, property := range []string{"linger.ms=0", "max.request.size=9000"} {
		r := newWriteRig(t, standin.KafkaOptions{})
		r.Must(r.Kafka.CreateTopic("t", 1, map[string]string{"max.message.bytes": "10000"}))
		w, records := r.writer(Options{TransactionalID: "id"}, property), padded(0, 200, 1000)
		r.Must(w.InitTransactions(r.Ctx))
		r.Must(w.Send(r.Ctx, encodedInRuns(t, recordbatch.LZ4, records, 40)...))
		r.Must(w.Commit(r.Ctx))
		r.holds(records...)
		if w.decodedMemory != 0 {
			t.Errorf("%d bytes of decoded batches are still counted", w.decodedMemory)
		}
	}
}

func TestARefusedRecordIsFoundInsideABatch(t *testing.T) {
	for name, spoiled := range map[string][]byte{"by the broker": []byte("poison"), "by the writer": make([]byte, 2<<20)} {
		for _, skip := range []bool{false, true} {
			t.Run(name+"/skip="+strconv.FormatBool(skip), func(t *testing.T) {
				r := newWriteRig(t, standin.KafkaOptions{})
				r.refuseBatches(kerr.InvalidRecord, func(b recordbatch.Batch) bool { return bytes.Contains(b.Bytes, []byte("poison")) })
				records := padded(0, 40, 10_000)
				records[17].Value = spoiled
				msgs := encodedInRuns(t, recordbatch.None, records, 5)
				r.start(nearby(r.writer(Options{SkipRejected: skip})), msgs)()
				if skip {
					r.results(msgs, "WWWRWWWW")
					r.results(msgs[3].Parts, "WWRWW")
					r.holds(slices.Delete(records, 17, 18)...)
				} else {
					r.results(msgs, "WWWRUUUU")
					r.results(msgs[3].Parts, "WWRUU")
					r.holds(records[:17]...)
				}
			})
		}
	}
}

func TestABatchThatNobodyCanReadFailsItsPartition(t *testing.T) {
	r := newWriteRig(t, standin.KafkaOptions{})
	r.refuseBatches(kerr.CorruptMessage, func(b recordbatch.Batch) bool { return bytes.Contains(b.Bytes, []byte("garbage")) })
	records := numbered(0, 6)
	msgs := encodedInRuns(t, recordbatch.LZ4, records, 2)
	copy(msgs[1].Encoded[recordbatch.HeaderSize:], "garbage")
	r.start(nearby(r.writer(Options{SkipRejected: true})), msgs)()
	r.results(msgs, "WUU")
	kafkatest.Mentions(t, msgs[1].Err, "t-0", "does not decompress")
	r.holds(records[:2]...)
}

func TestPartitionsTakeTurnsToDecode(t *testing.T) {
	r := newWriteRig(t, standin.KafkaOptions{Partitions: 6})
	w, records := r.writer(Options{}, "compression.type=lz4"), numbered(0, 60)
	for i := range records {
		records[i].Partition, records[i].Key = int32(i/10), make([]byte, 900_000)
	}
	r.Kafka.ControlKey(int16(kmsg.Produce), func(kmsg.Request) (kmsg.Response, error, bool) {
		w.mu.Lock()
		defer w.mu.Unlock()
		if w.decodedMemory > 2*maxDecoded {
			t.Errorf("%d bytes are held decoded", w.decodedMemory)
		}
		return nil, nil, false
	})
	msgs := encodedInRuns(t, recordbatch.Zstd, records, 10)
	r.start(w, msgs)()
	r.results(msgs, strings.Repeat("W", 6))
}

func TestOrdinaryBatchesAreMergedOnlyWhenTheyBackUpOnALongLink(t *testing.T) {
	for name, c := range map[string]struct {
		roundTrip     time.Duration
		batches, want int
	}{
		"a busy broker": {10 * time.Millisecond, 20, 1},
		"a few waiting": {100 * time.Millisecond, 4, 1},
		"a backlog":     {100 * time.Millisecond, 20, 20},
	} {
		w := &Writer{maxRecordSize: largestRequest}
		w.noteRoundTrip(c.roundTrip)
		p := &partitionWriter{topic: &topicWriter{batchLimit: 1_000_000}}
		for range c.batches {
			p.queue.push(entry{msg: &Message{}, size: 20_000, records: 64, encoded: true, codec: recordbatch.Zstd})
		}
		for range 100 {
			p.queue.push(entry{size: 900_000, records: 1, codec: recordbatch.Zstd})
		}
		if got := w.nextBatch(new(brokerSender), p).messages; got != c.want {
			t.Errorf("%s: %d messages share a batch, want %d", name, got, c.want)
		}
	}
}

func TestABacklogOfMixedCodecsIsMergedNearbyOnlyUnderADeadline(t *testing.T) {
	for name, c := range map[string]struct {
		deadline      time.Time
		batches, want int
	}{
		"no deadline":   {time.Time{}, 20, 1},
		"a few waiting": {time.Now().Add(time.Minute), 4, 1},
		"a backlog":     {time.Now().Add(time.Minute), 20, 20},
	} {
		w := &Writer{maxRecordSize: largestRequest}
		p := &partitionWriter{topic: &topicWriter{batchLimit: 1_000_000}}
		codecs := []recordbatch.Codec{recordbatch.Zstd, recordbatch.None}
		for i := range c.batches {
			p.queue.push(entry{msg: &Message{Deadline: c.deadline}, size: 500, records: 4, encoded: true, codec: codecs[i%2]})
		}
		if got := w.nextBatch(new(brokerSender), p).messages; got != c.want {
			t.Errorf("%s: %d messages share a batch, want %d", name, got, c.want)
		}
	}
}
