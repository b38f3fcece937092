// Package recordbatch reads and writes the format in which Kafka stores records:
// record batches, and the message sets that came before Kafka 0.11. It works on
// bytes alone, with no I/O, clock or goroutine.
//
// To read a log, [Parse] takes one batch off its front, [Batch.Verify] checks
// the checksum and a [Decoder] gives the records. To write, a [Builder] encodes
// records and [Stamp] adds the producer and the checksum.
package recordbatch

import (
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
)

// Where the fields of a batch's header start. The old formats have the first
// offset, the length and the magic byte in the same places.
const (
	lengthAt          = 8
	leaderEpochAt     = 12
	magicAt           = 16
	checksumAt        = 17
	attributesAt      = 21
	lastOffsetDeltaAt = 23
	firstTimestampAt  = 27
	maxTimestampAt    = 35
	producerIDAt      = 43
	producerEpochAt   = 51
	sequenceAt        = 53
	countAt           = 57

	// HeaderSize is the size of a batch with no records.
	HeaderSize = 61
	// The length field counts the bytes after itself.
	lengthEnd = lengthAt + 4
)

// The bits of a batch's attributes.
const (
	codecBits        = 0x07
	logAppendTimeBit = 0x08
	transactionalBit = 0x10
	controlBit       = 0x20
	deleteHorizonBit = 0x40
)

// Magic is the version of the format that Kafka has written since 0.11.
const Magic = 2

// ErrPartial means that the bytes end inside a batch, as a fetch reply may.
var ErrPartial = errors.New("the batch is cut short")

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

// Batch is a record batch, or one message in an old format, which may wrap many
// compressed ones. Its records are still encoded.
type Batch struct {
	// Bytes is the whole batch, uncopied.
	Bytes []byte
	Magic int8
	// FirstOffset and LastOffset bound the records, of which compaction may have
	// removed any. An old message tells only its last offset, and has that in both.
	FirstOffset, LastOffset int64
	// Count is the number of records. It is 1 for an old message.
	Count int32
	// LeaderEpoch and ProducerID are -1 if there is none.
	LeaderEpoch int32
	ProducerID  int64

	attributes int16
}

// Codec returns how the records are compressed.
func (b *Batch) Codec() Codec { return Codec(b.attributes & codecBits) }

// Transactional reports whether the batch is part of a transaction.
func (b *Batch) Transactional() bool { return b.attributes&transactionalBit != 0 }

// Control reports whether the batch holds a transaction's marker in place of records.
func (b *Batch) Control() bool { return b.attributes&controlBit != 0 }

// Forwardable reports whether the batch means the same in another log. A broker
// refuses one with gaps. Under LogAppendTime the records hold times that the
// source's readers never see, and a delete horizon is on the source's schedule.
func (b *Batch) Forwardable() bool {
	return b.Magic == Magic && b.Count > 0 && int64(b.Count) == b.LastOffset-b.FirstOffset+1 &&
		b.attributes&(controlBit|logAppendTimeBit|deleteHorizonBit) == 0 && b.Codec() <= Zstd
}

// FirstTimestamp returns the first record's timestamp, unless the batch has a delete
// horizon. It is not for an old message.
func (b *Batch) FirstTimestamp() int64 { return int64At(b.Bytes, firstTimestampAt) }

// MaxTimestamp returns the newest record's timestamp. It is not for an old message.
func (b *Batch) MaxTimestamp() int64 { return int64At(b.Bytes, maxTimestampAt) }

// Parse reads the header of the first batch in log. The next batch starts after
// its Bytes. With [ErrPartial], the header's fields are set if log holds all of
// a record batch's header, and are zero if not.
func Parse(log []byte) (Batch, error) {
	if len(log) <= magicAt {
		return Batch{}, ErrPartial
	}
	magic, size := int8(log[magicAt]), lengthEnd+int64(int32At(log, lengthAt))
	if magic < 0 || magic > Magic {
		return Batch{}, fmt.Errorf("its format version is %d, and only 0 to %d are known", magic, Magic)
	}
	if size < smallestSize[magic] {
		return Batch{}, fmt.Errorf("its size of %d bytes is less than its header takes", size)
	}
	var b Batch
	whole := size <= int64(len(log))
	switch {
	case magic == Magic && len(log) >= HeaderSize:
		b = parseHeader(log)
	case whole:
		b = parseMessageHeader(log)
	}
	if !whole {
		return b, ErrPartial
	}
	b.Bytes = log[:size:size]
	return b, nil
}

// smallestSize is indexed by the magic byte.
var smallestSize = [...]int64{26, 34, HeaderSize}

func parseHeader(log []byte) Batch {
	first := int64At(log, 0)
	return Batch{
		Magic:       Magic,
		FirstOffset: first,
		LastOffset:  first + int64(int32At(log, lastOffsetDeltaAt)),
		Count:       int32At(log, countAt),
		LeaderEpoch: int32At(log, leaderEpochAt),
		ProducerID:  int64At(log, producerIDAt),
		attributes:  int16(binary.BigEndian.Uint16(log[attributesAt:])),
	}
}

// Verify checks the batch's checksum.
func (b *Batch) Verify() error {
	var stored, computed uint32
	if b.Magic == Magic {
		stored, computed = uint32(int32At(b.Bytes, checksumAt)), crc32.Checksum(b.Bytes[attributesAt:], castagnoli)
	} else {
		stored, computed = uint32(int32At(b.Bytes, messageChecksumAt)), crc32.ChecksumIEEE(b.Bytes[magicAt:])
	}
	if stored != computed {
		return fmt.Errorf("its checksum is %08x, but its bytes give %08x", stored, computed)
	}
	return nil
}

func int32At(b []byte, at int) int32 { return int32(binary.BigEndian.Uint32(b[at:])) }

func int64At(b []byte, at int) int64 { return int64(binary.BigEndian.Uint64(b[at:])) }
