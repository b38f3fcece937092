package producer

import (
	"encoding/binary"
	"errors"
	"fmt"
	"math"
	"time"

	"github.com/penstock-connect/penstock/connect"
	"github.com/penstock-connect/penstock/internal/kafka/recordbatch"
)

// Header is a record header. A nil Value is null.
type Header = recordbatch.Header

// Message is a record to write, and then what became of it.
type Message struct {
	Topic string
	// Partition -1 picks one by murmur2 of the key, or in turns for a nil key.
	// Once the message is Written, it is the partition that holds it.
	Partition  int32
	Key, Value []byte
	Headers    []Header
	// Time is now if zero.
	Time time.Time
	// Deadline is when the writer gives up. Zero means never.
	Deadline time.Time
	// Codec compresses the record, unless compression.type is set.
	Codec recordbatch.Codec
	// Encoded, if set, takes the place of Key, Value, Headers, Time and Codec. It
	// is one whole batch that is [recordbatch.Batch.Forwardable], with a checksum
	// that was verified, and Partition must not be -1. The Writer rewrites its header.
	Encoded []byte

	// Result is Written, Unsent or Unknown. Err is nil only with Written.
	Result connect.Result
	Err    error
	// Offset is where a Written message is in its partition. It is -1 if the
	// broker only said that it had the message already. For Encoded it is the
	// first record's, and also -1 if the records are not next to one another.
	Offset int64
	// Parts is set if Encoded had to be decoded and was not Written in one run of
	// offsets. It has each record, in order, with its own result. Result and Err are
	// those of the first that failed, if any did.
	Parts []Message
}

// ErrTimedOut means that a message's Deadline passed. It is retriable, and
// comes with the last cause.
var ErrTimedOut = errors.New("not written to Kafka in time")

// IsRejected reports whether the record itself is at fault: too large, invalid,
// with a bad timestamp, or without a key on a compacted topic.
func IsRejected(err error) bool { return errors.As(err, new(rejection)) }

type rejection struct{ error }

func (r rejection) Unwrap() error { return r.error }

// heldBack is the error of messages that would leave a hole if they were
// written after one that failed with cause. They are never at fault themselves.
func heldBack(cause error) error {
	if r, ok := errors.AsType[rejection](cause); ok {
		return fmt.Errorf("held back, since an earlier record was refused: %w", r.error)
	}
	return cause
}

// lastMillis is the latest timestamp that is written, in the year 2262. Clients
// that hold times in nanoseconds cannot read a later one, which is most likely
// in the wrong unit.
const lastMillis = math.MaxInt64 / int64(time.Millisecond)

// murmur2 is the hash by which Kafka's Java clients place keys.
func murmur2(key []byte) uint32 {
	const seed, m = 0x9747b28c, 0x5bd1e995
	h := seed ^ uint32(len(key))
	for ; len(key) >= 4; key = key[4:] {
		k := binary.LittleEndian.Uint32(key) * m
		h = h*m ^ (k^k>>24)*m
	}
	if len(key) > 0 {
		for i, b := range key {
			h ^= uint32(b) << (8 * i)
		}
		h *= m
	}
	h = (h ^ h>>13) * m
	return h ^ h>>15
}
