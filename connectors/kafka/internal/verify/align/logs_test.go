package align

import (
	"encoding/binary"
	"fmt"
	"math/rand/v2"
	"slices"
	"sort"
	"testing"

	"github.com/penstock-connect/penstock/internal/kafka/recordbatch"
)

type record = recordbatch.Record

// fakeLog is a log whose records have their offsets already.
type fakeLog struct {
	start, end int64
	batches    []recordbatch.Batch
	cleaned    []int64 // the offsets that compaction has removed, in order
	perChunk   int
	reads      int
}

// newLog batches records with consecutive offsets, up to size of them at a time.
func newLog(records []record, start, end int64, size int, codec recordbatch.Codec) *fakeLog {
	l := &fakeLog{start: start, end: end, perChunk: 3}
	for len(records) > 0 {
		n := 1
		for n < min(size, len(records)) && records[n].Offset == records[0].Offset+int64(n) {
			n++
		}
		l.batches, records = append(l.batches, encode(records[:n], codec)), records[n:]
	}
	return l
}

func encode(records []record, codec recordbatch.Codec) recordbatch.Batch {
	var builder recordbatch.Builder
	builder.Begin(recordbatch.Compression{Codec: codec})
	for _, r := range records {
		builder.Add(r.Timestamp, r.Key, r.Value, r.Headers)
	}
	encoded, err := builder.End()
	if err != nil {
		panic(err)
	}
	binary.BigEndian.PutUint64(encoded, uint64(records[0].Offset))
	batch, err := recordbatch.Parse(encoded)
	if err != nil {
		panic(err)
	}
	return batch
}

func (l *fakeLog) Read(offset int64) (Chunk, error) {
	if offset < l.start {
		return Chunk{}, fmt.Errorf("offset %d is before the log's start, %d", offset, l.start)
	} else if offset >= l.end {
		return Chunk{Next: offset}, nil
	}
	l.reads++
	rest := l.batches[sort.Search(len(l.batches), func(i int) bool { return l.batches[i].LastOffset >= offset }):]
	chunk := Chunk{Batches: rest, Next: l.end}
	if len(rest) > l.perChunk {
		chunk.Batches, chunk.Next = rest[:l.perChunk], rest[l.perChunk-1].LastOffset+1
	}
	if i, _ := slices.BinarySearch(l.cleaned, chunk.Next); i > 0 && l.cleaned[i-1] >= offset {
		chunk.Cleaned = l.cleaned[i-1] + 1
	}
	return chunk, nil
}

// numbered returns the records with offsets from 0 on.
func numbered(records []record) []record {
	records = slices.Clone(records)
	for i := range records {
		records[i].Offset = int64(i)
	}
	return records
}

// spaced is numbered, but with offsets left out as for markers and aborted records.
func spaced(random *rand.Rand, records []record) (_ []record, end int64) {
	records = slices.Clone(records)
	gaps := random.IntN(2) == 0
	for i := range records {
		records[i].Offset = end
		if end++; gaps && random.IntN(10) == 0 {
			end += 1 + random.Int64N(3)
		}
	}
	return records, end
}

func randomLog(random *rand.Rand, records []record, start, end int64) *fakeLog {
	l := newLog(records, start, end, []int{1, 7, 7, 50}[random.IntN(4)], []recordbatch.Codec{recordbatch.None, recordbatch.None, recordbatch.Snappy}[random.IntN(3)])
	l.perChunk = 1 + random.IntN(5)
	return l
}

// inputOf is for a connector that has stored the source's end.
func inputOf(source, target *fakeLog) Input {
	return Input{Source: source, Target: target, SourceStart: source.start, TargetStart: target.start, Goal: source.end, Position: source.end}
}

func compare(t testing.TB, in Input) Result {
	t.Helper()
	result, err := Compare(in)
	if err != nil {
		t.Fatal(err)
	}
	return result
}

// distinct returns records that differ from all others in key, value and timestamp.
func distinct(from, until int) (records []record) {
	for i := from; i < until; i++ {
		records = append(records, record{Timestamp: int64(1000 + i), Key: fmt.Appendf(nil, "k%d", i), Value: fmt.Appendf(nil, "v%d", i)})
	}
	return records
}
