package kafka

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"runtime"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/penstock-connect/penstock/connect"
)

// randomLog mixes codecs, compaction, transactions and LogAppendTime, and ends
// with a plain record.
func randomLog(random *rand.Rand, batches, largestValue int) *scriptedLog {
	log, open := new(scriptedLog), map[int64]int64{}
	noise := make([]byte, 2*largestValue)
	_, _ = rand.NewChaCha8([32]byte{byte(random.Int())}).Read(noise)
	field := func(largest int) []byte {
		if random.IntN(8) == 0 {
			return nil
		}
		return noise[random.IntN(largestValue):][:random.IntN(largest)]
	}
	endTransaction := func(producer int64) {
		commit := byte(random.IntN(2))
		if commit == 0 {
			log.aborted = append(log.aborted, abortedRange{producer, open[producer], log.end})
		}
		delete(open, producer)
		body, _ := encodeRecords(codecs[0], kmsg.Record{Key: []byte{0, 0, 0, commit}, Value: make([]byte, 6)})
		log.add(kmsg.RecordBatch{Attributes: transactional | control, ProducerID: producer, NumRecords: 1, Records: body})
	}
	for range batches {
		batch := kmsg.RecordBatch{ProducerID: random.Int64N(4), LastOffsetDelta: random.Int32N(30), FirstTimestamp: 1e12 + log.end}
		compacted := random.IntN(6) == 0
		var records []kmsg.Record
		for delta := range batch.LastOffsetDelta + 1 {
			if !compacted || random.IntN(3) == 0 {
				record := kmsg.Record{OffsetDelta: delta, TimestampDelta64: random.Int64N(100), Key: field(8), Value: field(largestValue)}
				for range random.IntN(3) {
					record.Headers = append(record.Headers, kmsg.Header{Key: strconv.Itoa(random.IntN(3)), Value: field(8)})
				}
				records, batch.MaxTimestamp = append(records, record), max(batch.MaxTimestamp, batch.FirstTimestamp+record.TimestampDelta64)
			}
		}
		batch.Records, batch.Attributes = encodeRecords(codecs[random.IntN(len(codecs))], records...)
		switch batch.NumRecords = int32(len(records)); random.IntN(12) {
		case 0:
			batch.Attributes, batch.MaxTimestamp = batch.Attributes|logAppendTime, 2e12+log.end
		case 1:
			batch.Attributes |= deleteHorizon
		}
		if batch.ProducerID >= 2 {
			if _, begun := open[batch.ProducerID]; !begun {
				open[batch.ProducerID] = log.end
			}
			batch.Attributes |= transactional
		}
		if log.add(batch); batch.ProducerID >= 2 && random.IntN(2) == 0 {
			endTransaction(batch.ProducerID)
		}
		if random.IntN(15) == 0 {
			log.end += random.Int64N(20) // compaction took whole batches
		}
	}
	for producer := range int64(4) {
		if _, begun := open[producer]; begun {
			endTransaction(producer)
		}
	}
	body, _ := encodeRecords(codecs[0], kmsg.Record{})
	log.add(kmsg.RecordBatch{ProducerID: -1, NumRecords: 1, Records: body, FirstTimestamp: 1e12, MaxTimestamp: 1e12})
	return log
}

// unpack returns the records of an entry, with their offsets in the source.
func (w *world) unpack(entry *connect.Record) []*kgo.Record {
	if entry.Encoded == nil {
		record := &kgo.Record{Offset: entry.Position.Index - 1, Timestamp: entry.Time, Key: entry.Key.Raw, Value: entry.Value.Raw}
		for _, h := range entry.Headers {
			record.Headers = append(record.Headers, kgo.RecordHeader{Key: h.Name, Value: h.Value.Raw})
		}
		return []*kgo.Record{record}
	}
	records := w.readIndependently(&kmsg.FetchResponseTopicPartition{RecordBatches: slices.Clone(entry.Encoded)}, 0)
	attributes, lastOffsetDelta := binary.BigEndian.Uint16(entry.Encoded[21:]), binary.BigEndian.Uint32(entry.Encoded[23:])
	if attributes&(logAppendTime|control|deleteHorizon) != 0 || int(lastOffsetDelta)+1 != len(records) || records[len(records)-1].Offset+1 != entry.Position.Index {
		w.t.Fatalf("forwarded %d records with attributes %x, last delta %d, position %d", len(records), attributes, lastOffsetDelta, entry.Position.Index)
	}
	return records
}

// copyLogs copies until every log's end is stored. It looks at forwarded bytes only
// as they are settled, some polls later, and at decoded ones only at the end.
func (r *running) copyLogs(logs []*scriptedLog) [][]*kgo.Record {
	copied, positions := make([][]*kgo.Record, len(logs)), make([]int64, len(logs))
	var unsettled [][]connect.Record
	for deadline := time.Now().Add(patience); !slices.EqualFunc(positions, logs, func(at int64, log *scriptedLog) bool { return at == log.end }); {
		entries, err := r.poll(20 * time.Millisecond)
		if !errors.Is(err, context.DeadlineExceeded) || time.Now().After(deadline) {
			must(r.w.t, err)
		}
		for unsettled = append(unsettled, entries); len(unsettled) > 5 || err != nil && len(unsettled) > 0; unsettled = unsettled[1:] {
			for _, entry := range unsettled[0] {
				partition := entry.Position.Partition.Key.Get("partition").(int64)
				if entry.Position.Index < positions[partition] {
					r.w.t.Fatalf("the position went back from %d to %d", positions[partition], entry.Position.Index)
				}
				if positions[partition] = entry.Position.Index; !entry.PositionOnly {
					copied[entry.Partition] = append(copied[entry.Partition], r.w.unpack(&entry)...)
					clear(entry.Encoded) // the worker may write to them
				}
			}
			r.write(unsettled[0])
		}
	}
	return copied
}

func TestForwardedAndDecodedCopiesHoldWhatAnotherClientReads(t *testing.T) {
	t.Parallel()
	for seed := range uint64(12) {
		for _, forward := range []bool{true, false} {
			t.Run(fmt.Sprintf("seed %d, forward %v", seed, forward), func(t *testing.T) {
				random := rand.New(rand.NewPCG(seed, 0))
				pick := func(choices ...string) string { return choices[random.IntN(len(choices))] }
				logs, far := make([]*scriptedLog, 1+seed%3), seed < 4
				w := newWorld(t, 1, int32(len(logs)), settings{"batch.interval.ms": pick("0", "1", "1"), "source.cluster.max.poll.records": pick("7", "500")})
				if seed%4 == 3 {
					w.memoryShare = func() int64 { return 200_000 }
				}
				batches, largestValue := 60, 1000
				if far {
					w.moveSourceAway(12*time.Millisecond, int32(len(logs)))
					batches, largestValue = 300/len(logs), 5000
				} else if w.set(settings{
					"consumer.prefetch.queueCapacity": pick("", "", "0"), "source.cluster.max.partition.fetch.bytes": pick("", "9000"),
					"offsetRange.maxSizeRatio": pick("", "1.1"),
				}); w.settings["batch.interval.ms"] != "0" {
					w.set(settings{"maxRatePerPartition": pick("", "47", "101")})
				}
				starts := make([]int64, len(logs))
				for p := range logs {
					logs[p], starts[p] = randomLog(random, batches, largestValue), random.Int64N(100)
					w.store(ownKey("in", int64(p)), connect.Fields{{Name: "next_offset", Value: starts[p]}})
				}
				w.serve(logs...)
				w.acceptsEncoded = forward
				r := w.run()
				for p, got := range r.copyLogs(logs) {
					var whole kmsg.FetchResponseTopicPartition
					logs[p].read(&whole, starts[p], math.MaxInt, true)
					want := w.readIndependently(&whole, starts[p])
					for i := range min(len(got), len(want)) {
						wantEqual(t, fmt.Sprint("a record of partition ", p), summary(got[i]), summary(want[i]))
					}
					wantEqual(t, "records", len(got), len(want))
				}
				wantEqual(t, "some were forwarded", r.metric(forwardedMetric) > 0, forward)
				wantEqual(t, "lag, records and memory left", r.metric(lagMetric)+r.metric(prefetchedMetric)+r.metric(prefetchedBytesMetric), 0)
			})
		}
	}
}

// uniformLog has that many batches of the same records.
func uniformLog(batches int, codec kgo.CompressionCodec, values ...[]byte) *scriptedLog {
	log, records := new(scriptedLog), make([]kmsg.Record, len(values))
	for i, value := range values {
		records[i] = kmsg.Record{OffsetDelta: int32(i), Value: value}
	}
	body, attributes := encodeRecords(codec, records...)
	for range batches {
		log.add(kmsg.RecordBatch{Attributes: attributes, ProducerID: -1, LastOffsetDelta: int32(len(values) - 1), NumRecords: int32(len(values)), Records: body})
	}
	return log
}

func TestOnlyTheBatchesThatAStartOrARateCapCutsAreDecoded(t *testing.T) {
	w := newWorld(t, 1, 1, settings{"maxRatePerPartition": "50", "batch.interval.ms": onlyOneBatch})
	w.acceptsEncoded = true
	w.serve(uniformLog(10, kgo.ZstdCompression(), make([][]byte, 10)...))
	w.store(ownKey("in", 0), connect.Fields{{Name: "next_offset", Value: int64(8)}})
	r := w.run()
	var sizes []int
	for _, entry := range r.copyTo(58) {
		if sizes = append(sizes, entry.Encoded.Count()); entry.Encoded == nil {
			wantEqual(t, "codec", entry.Compression, connect.CompressionZstd)
		}
	}
	wantEqual(t, "records in each encoded entry", sizes, []int{0, 0, 10, 10, 10, 10, 0, 0, 0, 0, 0, 0, 0, 0})
	wantEqual(t, "forwarded and lag", []float64{r.metric(forwardedMetric), r.metric(lagMetric)}, []float64{40, 42})
}

func TestADamagedBatchIsNotForwarded(t *testing.T) {
	w := newWorld(t, 1, 1, nil)
	log := uniformLog(20, kgo.NoCompression(), []byte("value"))
	log.batches[12].bytes[68] ^= 1
	w.acceptsEncoded = true
	w.serve(log)
	wantError(t, w.run().failure(), "in-0 at offset 12", "checksum")
	wantEqual(t, "offset", w.nextOffset("in", 0), 12)
}

func TestABatchThatDoesNotDecompressFailsTheTaskWhenItIsReached(t *testing.T) {
	bothModes(t, func(t *testing.T, interval string) {
		w := newWorld(t, 1, 1, settings{"batch.interval.ms": interval})
		log := uniformLog(12, kgo.ZstdCompression(), []byte("value"))
		log.add(kmsg.RecordBatch{Attributes: 4, NumRecords: 1, Records: []byte("not zstd")})
		w.serve(log)
		wantError(t, w.run().failure(), "in-0 at offset 12", "cannot be read", "does not decompress")
		wantEqual(t, "offset", w.nextOffset("in", 0), 12)
	})
}

func TestBytesThatWereNotWrittenAreNeverReused(t *testing.T) {
	w := newWorld(t, 1, 1, settings{"source.cluster.max.partition.fetch.bytes": "100000"})
	log := uniformLog(100, kgo.NoCompression(), make([]byte, 40_000))
	w.acceptsEncoded = true
	w.serve(log)
	r := w.run()
	var kept []connect.EncodedBatch
	for len(kept) < len(log.batches) {
		entries, err := r.poll(patience)
		must(t, err)
		for _, entry := range entries {
			if !entry.PositionOnly {
				kept = append(kept, entry.Encoded)
			}
		}
		r.Settle(slices.Repeat([]connect.Outcome{{Result: connect.Skipped}}, len(entries)))
	}
	for i, batch := range kept {
		wantEqual(t, "first offset", binary.BigEndian.Uint64(batch), uint64(i))
	}
}

// The test is not parallel, since it measures the whole heap.
func TestBatchesWaitCompressed(t *testing.T) {
	const partitions, batches, each = 40, 2, 4 // 275 MiB in all, and 3.4 MiB a batch
	w := startWorld(t, 1, partitions, settings{"source.cluster.max.poll.records": "1", "batch.interval.ms": onlyOneBatch})
	log := uniformLog(batches, kgo.ZstdCompression(), slices.Repeat([][]byte{make([]byte, 900_000)}, each)...)
	w.serve(slices.Repeat([]*scriptedLog{log}, partitions)...)
	heap := func() int64 {
		var stats runtime.MemStats
		runtime.GC()
		runtime.ReadMemStats(&stats)
		return int64(stats.HeapAlloc)
	}
	before, r := heap(), w.run()
	for copied := range partitions * batches * each {
		if r.copy(1); r.metric(prefetchedBytesMetric) > 16<<20 || copied%64 == 40 && heap()-before > 48<<20 {
			t.Fatalf("after %d records, the task counts %v bytes and the heap has grown by %d", copied, r.metric(prefetchedBytesMetric), heap()-before)
		}
	}
	wantEqual(t, "lag", r.metric(lagMetric), 0)
}
