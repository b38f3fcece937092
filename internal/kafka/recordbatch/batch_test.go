package recordbatch

import (
	"bytes"
	"encoding/binary"
	"errors"
	"hash/crc32"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/klauspost/compress/s2"
	"github.com/pierrec/lz4/v4"
	"github.com/twmb/franz-go/pkg/kmsg"
)

var sample = []Record{
	{Offset: 0, Timestamp: 1700000000123, Key: []byte("k"), Value: bytes.Repeat([]byte("value"), 40),
		Headers: []Header{{"", []byte{}}, {"null", nil}, {"a", []byte("1")}, {"a", []byte("2")}}},
	{Offset: 1, Timestamp: 0, Key: []byte{}},
	{Offset: 2, Timestamp: 1700000000999, Value: []byte{}, Headers: []Header{{strings.Repeat("n", 300), []byte("x")}}},
}

var compressions = []Compression{{None, 0}, {Gzip, -1}, {Snappy, 0}, {LZ4, 0}, {Zstd, 3}}

func build(t testing.TB, c Compression, records ...Record) []byte {
	t.Helper()
	var b Builder
	b.Begin(c)
	for _, r := range records {
		b.Add(r.Timestamp, r.Key, r.Value, r.Headers)
	}
	batch, err := b.End()
	if err != nil {
		t.Fatal(err)
	}
	Stamp(batch, Producer{ID: 7, Epoch: 3, Sequence: 11})
	return batch
}

// withRecords returns the sample's header around other bytes, with a good checksum.
func withRecords(t testing.TB, codec Codec, encoded []byte) []byte {
	batch := append(build(t, Compression{}, sample...)[:HeaderSize], encoded...)
	batch[attributesAt+1] = byte(codec)
	return repaired(batch)
}

// repaired gives one batch the length and the checksum that its bytes call for.
func repaired(batch []byte) []byte {
	if len(batch) < attributesAt {
		return batch
	}
	binary.BigEndian.PutUint32(batch[lengthAt:], uint32(len(batch)-lengthEnd))
	if batch[magicAt] == Magic {
		binary.BigEndian.PutUint32(batch[checksumAt:], crc32.Checksum(batch[attributesAt:], castagnoli))
	} else {
		binary.BigEndian.PutUint32(batch[messageChecksumAt:], crc32.ChecksumIEEE(batch[magicAt:]))
	}
	return batch
}

// message encodes one message of an old format with franz-go.
func message(magic, attributes int8, r Record) []byte {
	if magic == 0 {
		return repaired((&kmsg.MessageV0{Offset: r.Offset, Attributes: attributes, Key: r.Key, Value: r.Value}).AppendTo(nil))
	}
	return repaired((&kmsg.MessageV1{Offset: r.Offset, Magic: 1, Attributes: attributes, Timestamp: r.Timestamp, Key: r.Key, Value: r.Value}).AppendTo(nil))
}

func compressed(t testing.TB, codec Codec, plain ...[]byte) []byte {
	data, err := appendCompressed(nil, slices.Concat(plain...), compressions[codec])
	if err != nil {
		t.Fatal(err)
	}
	return data
}

// readAll reads every whole batch of log.
func readAll(log []byte) (records []Record, err error) {
	var d Decoder
	for {
		b, err := Parse(log)
		if errors.Is(err, ErrPartial) {
			return records, nil
		}
		if err == nil {
			err = b.Verify()
		}
		if err == nil {
			records, _, err = d.Append(records, &b)
		}
		if err != nil {
			return records, err
		}
		log = log[len(b.Bytes):]
	}
}

func checkRead(t *testing.T, name string, log []byte, want []Record) {
	t.Helper()
	if got, err := readAll(log); err != nil || !reflect.DeepEqual(got, want) {
		t.Errorf("%s: got %+v, %v\nwant %+v", name, got, err, want)
	}
}

func TestBuiltBatchesHaveKafkasHeader(t *testing.T) {
	for _, c := range compressions {
		batch := build(t, c, sample...)
		checkRead(t, c.Codec.String(), batch, sample)
		Stamp(batch, Producer{ID: 8, Epoch: 4, Sequence: 12, Transactional: true})
		var got kmsg.RecordBatch
		if err := got.ReadFrom(batch); err != nil {
			t.Fatal(err)
		}
		want := kmsg.RecordBatch{
			Length: int32(len(batch) - 12), PartitionLeaderEpoch: -1, Magic: 2, CRC: got.CRC, Attributes: 0x10 | int16(c.Codec), LastOffsetDelta: 2,
			FirstTimestamp: 1700000000123, MaxTimestamp: 1700000000999, ProducerID: 8, ProducerEpoch: 4, FirstSequence: 12, NumRecords: 3, Records: got.Records,
		}
		if !reflect.DeepEqual(got, want) {
			t.Errorf("got %+v\nwant %+v", got, want)
		}
		checkRead(t, c.Codec.String()+", stamped again", batch, sample)
	}
}

func TestABuilderKeepsEarlierBatchesUntilReset(t *testing.T) {
	var b Builder
	for range 2 {
		var batches [][]byte
		for _, c := range compressions {
			b.Begin(c)
			b.Add(5, nil, bytes.Repeat([]byte{byte(c.Codec)}, 1000), nil)
			batch, err := b.End()
			if err != nil {
				t.Fatal(err)
			}
			Stamp(batch, Producer{})
			batches = append(batches, batch)
		}
		for i, batch := range batches {
			checkRead(t, Codec(i).String(), batch, []Record{{Timestamp: 5, Value: bytes.Repeat([]byte{byte(i)}, 1000)}})
		}
		b.Reset()
	}
}

func TestEveryPrefixOfABatchIsPartial(t *testing.T) {
	for _, batch := range [][]byte{build(t, Compression{}, sample...), message(0, 0, sample[0]), message(1, 0, sample[0])} {
		for size := range batch {
			if _, err := Parse(batch[:size]); !errors.Is(err, ErrPartial) {
				t.Fatalf("magic %d, %d bytes: %v", batch[magicAt], size, err)
			}
		}
	}
}

func TestOldMessageFormats(t *testing.T) {
	at := func(offset, timestamp int64) Record {
		return Record{Offset: offset, Timestamp: timestamp, Value: []byte("v")}
	}
	checkRead(t, "plain", slices.Concat(message(0, 0, at(4, 0)), message(1, 0, at(5, 1500))), []Record{at(4, -1), at(5, 1500)})
	for _, codec := range []Codec{Gzip, Snappy, LZ4} {
		absolute := compressed(t, codec, message(0, 0, at(7, 0)), message(0, 0, at(9, 0)))
		checkRead(t, "magic 0", message(0, int8(codec), Record{Offset: 9, Value: absolute}), []Record{at(7, -1), at(9, -1)})

		wrapper := Record{Offset: 9, Timestamp: 2000, Value: compressed(t, codec, message(1, 0, at(0, 1500)), message(1, 0, at(2, 1600)))}
		checkRead(t, "magic 1", message(1, int8(codec), wrapper), []Record{at(7, 1500), at(9, 1600)})
		checkRead(t, "log append time", message(1, int8(codec)|logAppendTimeBit, wrapper), []Record{at(7, 2000), at(9, 2000)})
	}

	frame := compressed(t, LZ4, message(0, 0, at(3, 0)))
	frame[6] = 0x1a // the checksum that Kafka 0.9 computes for this header
	checkRead(t, "LZ4 of Kafka 0.9", message(0, int8(LZ4), Record{Offset: 3, Value: frame}), []Record{at(3, -1)})
}

func TestFramingsOfOtherProducers(t *testing.T) {
	plain := build(t, Compression{}, sample...)[HeaderSize:]
	checkRead(t, "bare snappy", withRecords(t, Snappy, s2.EncodeSnappy(nil, plain)), sample)
	for _, codec := range []Codec{Gzip, Snappy, Zstd} {
		checkRead(t, "two streams of "+codec.String(), withRecords(t, codec, slices.Concat(compressed(t, codec, plain[:50]), compressed(t, codec, plain[50:]))), sample)
	}

	var frame bytes.Buffer
	w := lz4.NewWriter(&frame)
	err := w.Apply(lz4.BlockChecksumOption(true), lz4.ChecksumOption(true), lz4.SizeOption(uint64(len(plain))), lz4.BlockSizeOption(lz4.Block4Mb))
	_, writeErr := w.Write(plain)
	if err = errors.Join(err, writeErr, w.Close()); err != nil {
		t.Fatal(err)
	}
	checkRead(t, "LZ4 with every option", withRecords(t, LZ4, frame.Bytes()), sample)

	// A zstd frame with a window of 128 MiB, and one last block that is stored.
	header := binary.LittleEndian.AppendUint32([]byte("\x28\xb5\x2f\xfd\x00\x88"), uint32(len(plain))<<3|1)
	checkRead(t, "zstd at level 22", withRecords(t, Zstd, append(header[:9], plain...)), sample)
}

func TestDamageIsNamed(t *testing.T) {
	good := build(t, Compression{}, sample...)
	plain := good[HeaderSize:]
	changed := func(at int, value byte) []byte {
		batch := slices.Clone(good)
		batch[at] = value
		return batch
	}
	wrapping := func(inner []byte) []byte {
		return message(1, int8(Gzip), Record{Offset: 1, Value: compressed(t, Gzip, inner)})
	}
	for _, c := range []struct {
		log  []byte
		want string
	}{
		{changed(len(good)-1, 'y'), "checksum"},
		{changed(magicAt, 3), "format version is 3"},
		{changed(lengthAt, 0xff), "less than its header"},
		{repaired(changed(countAt, 0x7f)), "claims"},
		{repaired(changed(countAt+3, 2)), "follow its 2 records"},
		{withRecords(t, None, plain[:len(plain)-1]), "length"},
		{withRecords(t, Gzip, plain), "as gzip"},
		{withRecords(t, Snappy, plain), "as snappy"},
		{withRecords(t, LZ4, plain), "as lz4"},
		{withRecords(t, LZ4, compressed(t, LZ4, plain)[:30]), "as lz4"},
		{withRecords(t, Zstd, plain), "as zstd"},
		{withRecords(t, 6, plain), "codec 6"},
		{wrapping(nil), "no message"},
		{wrapping(good), "itself a batch"},
		{wrapping(message(1, 0, sample[0])[:40]), "length"},
		{wrapping(message(1, 0, sample[2])), "before that of its last"},
	} {
		if records, err := readAll(c.log); err == nil || !strings.Contains(err.Error(), c.want) || len(records) > 0 {
			t.Errorf("want %q, got %d records and %v", c.want, len(records), err)
		}
	}
}

func TestDecompressionIsBounded(t *testing.T) {
	zeros := make([]byte, MaxDecompressedSize+1)
	for _, codec := range []Codec{Gzip, Snappy, LZ4, Zstd} {
		if _, err := readAll(withRecords(t, codec, compressed(t, codec, zeros))); !errors.Is(err, ErrTooLarge) {
			t.Errorf("%v: %v", codec, err)
		}
	}
}

func TestDecodingAllocatesPerBatchNotPerRecord(t *testing.T) {
	log := build(t, Compression{}, slices.Repeat(sample, 1000)...)
	if n := testing.AllocsPerRun(3, func() { _, _ = readAll(log) }); n > 30 {
		t.Errorf("%v allocations for 3,000 records", n)
	}
}

func BenchmarkDecode(b *testing.B) {
	records := slices.Repeat([]Record{{Key: make([]byte, 16), Value: make([]byte, 100)}}, 500)
	for _, c := range compressions {
		log := build(b, c, records...)
		b.Run(c.Codec.String(), func(b *testing.B) {
			b.ReportAllocs()
			for b.Loop() {
				if _, err := readAll(log); err != nil {
					b.Fatal(err)
				}
			}
			b.ReportMetric(float64(b.Elapsed().Nanoseconds())/float64(b.N*len(records)), "ns/record")
		})
	}
}
