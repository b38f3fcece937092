package recordbatch

import (
	"encoding/binary"
	"math/bits"
)

// recordOverhead is the most that a record's length, attributes, time and offset take.
const recordOverhead = 21

// MaxRecordSize is an upper bound on what a record adds to a batch. It is the
// estimate that Java's producer checks against max.request.size.
func MaxRecordSize(key, value []byte, headers []Header) int {
	return recordOverhead + contentSize(key, value, headers)
}

func contentSize(key, value []byte, headers []Header) int {
	size := sizeWithLength(len(key)) + sizeWithLength(len(value)) + varintSize(int64(len(headers)))
	for i := range headers {
		size += sizeWithLength(len(headers[i].Name)) + sizeWithLength(len(headers[i].Value))
	}
	return size
}

func sizeWithLength(n int) int { return varintSize(int64(n)) + n }

func varintSize(n int64) int { return (bits.Len64(uint64(n<<1^n>>63)|1) + 6) / 7 }

// Builder encodes batches, one after another, in buffers that it reuses. The
// zero Builder is ready.
type Builder struct {
	// When a buffer grows, earlier batches stay valid in the old one.
	batches []byte
	plain   []byte // the records of a batch that will be compressed

	compression                  Compression
	start, count                 int
	firstTimestamp, maxTimestamp int64
}

// Begin starts a batch.
func (b *Builder) Begin(c Compression) {
	b.compression, b.start, b.count = c, len(b.batches), 0
	b.batches, b.plain = append(b.batches, make([]byte, HeaderSize)...), b.plain[:0]
}

// Add encodes a record whose timestamp is in epoch milliseconds.
func (b *Builder) Add(timestamp int64, key, value []byte, headers []Header) {
	if b.count == 0 {
		b.firstTimestamp, b.maxTimestamp = timestamp, timestamp
	}
	buffer := b.records()
	timeDelta, offsetDelta := timestamp-b.firstTimestamp, int64(b.count)
	length := 1 + varintSize(timeDelta) + varintSize(offsetDelta) + contentSize(key, value, headers)
	dst := append(binary.AppendVarint(*buffer, int64(length)), 0) // no attributes
	dst = binary.AppendVarint(binary.AppendVarint(dst, timeDelta), offsetDelta)
	dst = appendNullable(appendNullable(dst, key), value)
	dst = binary.AppendVarint(dst, int64(len(headers)))
	for _, h := range headers {
		dst = append(binary.AppendVarint(dst, int64(len(h.Name))), h.Name...)
		dst = appendNullable(dst, h.Value)
	}
	*buffer, b.count, b.maxTimestamp = dst, b.count+1, max(b.maxTimestamp, timestamp)
}

// records returns the buffer that records are appended to.
func (b *Builder) records() *[]byte {
	if b.compression.Codec == None {
		return &b.batches
	}
	return &b.plain
}

func appendNullable(dst, bytes []byte) []byte {
	if bytes == nil {
		return binary.AppendVarint(dst, -1)
	}
	return append(binary.AppendVarint(dst, int64(len(bytes))), bytes...)
}

// Size returns the size of the batch so far, before compression.
func (b *Builder) Size() int { return len(b.batches) - b.start + len(b.plain) }

// Discard drops the batch that was begun.
func (b *Builder) Discard() { b.batches = b.batches[:b.start] }

// End returns the batch, which needs a [Stamp] before it is sent. It is valid
// until Reset.
func (b *Builder) End() (batch []byte, err error) {
	if b.compression.Codec != None {
		if b.batches, err = appendCompressed(b.batches, b.plain, b.compression); err != nil {
			return nil, err
		}
	}
	batch = b.batches[b.start:len(b.batches):len(b.batches)]
	binary.BigEndian.PutUint32(batch[lengthAt:], uint32(len(batch)-lengthEnd))
	batch[magicAt] = Magic
	binary.BigEndian.PutUint16(batch[attributesAt:], uint16(b.compression.Codec))
	binary.BigEndian.PutUint32(batch[lastOffsetDeltaAt:], uint32(b.count-1))
	binary.BigEndian.PutUint64(batch[firstTimestampAt:], uint64(b.firstTimestamp))
	binary.BigEndian.PutUint64(batch[maxTimestampAt:], uint64(b.maxTimestamp))
	binary.BigEndian.PutUint32(batch[countAt:], uint32(b.count))
	return batch, nil
}

// Reset lets later batches overwrite those built so far.
func (b *Builder) Reset() { b.batches = b.batches[:0] }
