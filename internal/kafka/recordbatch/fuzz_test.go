package recordbatch

import (
	"bytes"
	"math"
	"reflect"
	"slices"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// readWithFranz reads a log with franz-go's decoder.
func readWithFranz(log []byte) (records []Record, err error) {
	options := kgo.ProcessFetchPartitionOpts{KeepControlRecords: true, Offset: math.MinInt64}
	part, _ := kgo.ProcessFetchPartition(options, &kmsg.FetchResponseTopicPartition{RecordBatches: log}, kgo.DefaultDecompressor(), nil)
	for _, r := range part.Records {
		record := Record{Offset: r.Offset, Timestamp: r.Timestamp.UnixMilli(), Key: r.Key, Value: r.Value}
		if r.Timestamp.IsZero() {
			record.Timestamp = -1
		}
		for _, h := range r.Headers {
			record.Headers = append(record.Headers, Header{h.Key, h.Value})
		}
		records = append(records, record)
	}
	return records, part.Err
}

// franzCanHold reports whether franz-go keeps all of records as they are. It
// drops those whose offsets do not rise, and holds times in nanoseconds.
func franzCanHold(b *Batch, records []Record) bool {
	next := int64(0)
	for _, r := range records {
		tooFar := b.Magic == Magic && r.Offset-b.FirstOffset > math.MaxInt32
		if r.Offset < next || r.Offset == math.MaxInt64 || tooFar || r.Timestamp < -1 || r.Timestamp > math.MaxInt64/1_000_000 {
			return false
		}
		next = r.Offset + 1
	}
	return b.FirstOffset >= 0
}

// FuzzDecodeAgreesWithFranz changes one batch and repairs its checksum, so that
// the decoders get past it. Each refuses some damage that the other reads past,
// so they are compared where both read the batch.
func FuzzDecodeAgreesWithFranz(f *testing.F) {
	for _, c := range compressions {
		f.Add(build(f, c, sample...))
	}
	for magic := range int8(2) {
		f.Add(message(magic, 0, sample[0]))
		for _, codec := range []Codec{Gzip, Snappy, LZ4} {
			f.Add(message(magic, int8(codec), Record{Offset: 9, Value: compressed(f, codec, message(magic, 0, sample[0]), message(magic, 0, sample[1]))}))
		}
	}
	f.Fuzz(func(t *testing.T, batch []byte) {
		_, _ = readAll(batch) // must not panic as it is, either
		batch = repaired(slices.Clone(batch))
		ours, err := readAll(batch)
		b, _ := Parse(batch)
		if err != nil || len(ours) == 0 || !franzCanHold(&b, ours) {
			return
		}
		theirs, err := readWithFranz(batch)
		if err != nil || len(theirs) < len(ours) && b.Magic == Magic && !isCanonical(t, &b, ours) {
			return
		}
		if b.Magic != Magic && b.Codec() != None && b.attributes&logAppendTimeBit != 0 && len(theirs) == len(ours) {
			for i := range theirs {
				theirs[i].Timestamp = ours[i].Timestamp // unlike Java, franz-go ignores the wrapper's time
			}
		}
		if !reflect.DeepEqual(ours, theirs) {
			t.Errorf("we read %+v\nfranz-go %+v", ours, theirs)
		}
	})
}

// isCanonical reports whether b's records take no more bytes than they need.
// franz-go stops at a number that is padded beyond five bytes.
func isCanonical(t *testing.T, b *Batch, records []Record) bool {
	plain, err := decompress(b.Codec(), b.Bytes[HeaderSize:])
	return err == nil && len(plain) <= len(build(t, Compression{}, records...))-HeaderSize
}

// FuzzBuiltBatchesReadTheSame covers the other direction: both decoders must
// accept every batch that is built, and give back what went in.
func FuzzBuiltBatchesReadTheSame(f *testing.F) {
	for codec := range uint8(len(compressions)) {
		f.Add([]byte("key|value|name|x\n|null\nnull||a|null|b|"), uint32(5), codec)
	}
	f.Fuzz(func(t *testing.T, text []byte, time uint32, codec uint8) {
		var records []Record
		size := HeaderSize
		for i, line := range bytes.Split(text, []byte("\n")) {
			parts := append(bytes.Split(line, []byte("|")), nil)
			for j := range parts {
				if parts[j] = append([]byte{}, parts[j]...); string(parts[j]) == "null" {
					parts[j] = nil
				}
			}
			r := Record{Offset: int64(i), Timestamp: int64(time * uint32(i+1)), Key: parts[0], Value: parts[1]}
			for rest := parts[2:]; len(rest) >= 2; rest = rest[2:] {
				r.Headers = append(r.Headers, Header{string(rest[0]), rest[1]})
			}
			records, size = append(records, r), size+MaxRecordSize(r.Key, r.Value, r.Headers)
		}
		c := compressions[int(codec)%len(compressions)]
		batch := build(t, c, records...)
		checkRead(t, "our decoder", batch, records)
		if theirs, err := readWithFranz(batch); err != nil || !reflect.DeepEqual(theirs, records) {
			t.Errorf("franz-go read %+v, %v\nwant %+v", theirs, err, records)
		}
		if c.Codec == None && len(batch) > size {
			t.Errorf("the batch has %d bytes, above its bound of %d", len(batch), size)
		}
	})
}
