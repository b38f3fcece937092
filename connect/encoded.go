package connect

import "encoding/binary"

// EncodedBatch is one whole record batch in Kafka's v2 format, header included.
// A source may return one only if [Env.AcceptsEncoded].
//
// The source has verified its CRC. It holds at least one record, its offsets have
// no gaps, and it is not a control batch and has neither LogAppendTime nor a
// delete horizon.
//
// From Poll until its outcome is settled the bytes are the worker's, which
// rewrites the header in place. So they are never polled twice. After a Written
// outcome the source may reuse them; after any other it must drop them.
type EncodedBatch []byte

// These are places in a batch's header. The codec is in the low bits of its byte.
const batchCodecAt, batchCountAt, batchHeaderSize = 22, 57, 61

// Count returns the number of records in b, or 0 if b is too short to be a batch.
func (b EncodedBatch) Count() int {
	if len(b) < batchHeaderSize {
		return 0
	}
	return int(int32(binary.BigEndian.Uint32(b[batchCountAt:])))
}

// Compression returns b's codec.
func (b EncodedBatch) Compression() Compression {
	if len(b) < batchHeaderSize {
		return CompressionNone
	}
	return Compression(b[batchCodecAt] & 7)
}

// Compression is a codec of Kafka's, by its number in a batch's attributes.
type Compression uint8

// The codecs that compression.type can name.
const (
	CompressionNone Compression = iota
	CompressionGzip
	CompressionSnappy
	CompressionLZ4
	CompressionZstd
)
