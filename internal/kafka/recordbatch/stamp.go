package recordbatch

import (
	"encoding/binary"
	"hash/crc32"
	"math/bits"
)

// Producer says who writes a batch. Brokers recognize a duplicate by it.
type Producer struct {
	ID    int64
	Epoch int16
	// Sequence is the number of the batch's first record.
	Sequence      int32
	Transactional bool
}

// Stamp makes a record batch ready for a produce request by p, and computes its
// checksum. It changes the header alone, so the records may be compressed.
func Stamp(batch []byte, p Producer) {
	setProducer(batch, p)
	binary.BigEndian.PutUint32(batch[checksumAt:], crc32.Checksum(batch[attributesAt:], castagnoli))
}

// Restamp is [Stamp] for a batch whose checksum is right. It corrects the checksum
// for the new header without reading the records, so a broker still refuses records
// that were damaged after they were verified.
func Restamp(batch []byte, p Producer) {
	// A CRC is linear: a change in the header changes the whole's checksum by the
	// change in the header's own, times x to the power of the bits that follow.
	change := crc32.Checksum(batch[attributesAt:HeaderSize], castagnoli)
	setProducer(batch, p)
	change ^= crc32.Checksum(batch[attributesAt:HeaderSize], castagnoli)
	for rest := uint32(len(batch) - HeaderSize); rest != 0; rest &= rest - 1 {
		change = multiply(change, byteShifts[bits.TrailingZeros32(rest)])
	}
	binary.BigEndian.PutUint32(batch[checksumAt:], binary.BigEndian.Uint32(batch[checksumAt:])^change)
}

func setProducer(batch []byte, p Producer) {
	const noLeaderEpoch = 0xffffffff
	attributes := binary.BigEndian.Uint16(batch[attributesAt:]) &^ transactionalBit
	if p.Transactional {
		attributes |= transactionalBit
	}
	binary.BigEndian.PutUint64(batch, 0) // the broker assigns the offsets
	binary.BigEndian.PutUint32(batch[leaderEpochAt:], noLeaderEpoch)
	binary.BigEndian.PutUint16(batch[attributesAt:], attributes)
	binary.BigEndian.PutUint64(batch[producerIDAt:], uint64(p.ID))
	binary.BigEndian.PutUint16(batch[producerEpochAt:], uint16(p.Epoch))
	binary.BigEndian.PutUint32(batch[sequenceAt:], uint32(p.Sequence))
}

// byteShifts[i] is x to the power of the bits in 1<<i bytes.
var byteShifts = func() (powers [32]uint32) {
	powers[0] = 1 << (31 - 8)
	for i := 1; i < len(powers); i++ {
		powers[i] = multiply(powers[i-1], powers[i-1])
	}
	return powers
}()

// multiply multiplies two polynomials modulo CRC-32C's. The top bit is the constant term.
func multiply(a, b uint32) (product uint32) {
	for ; a != 0; a <<= 1 {
		product ^= b & -(a >> 31)
		b = b>>1 ^ crc32.Castagnoli&-(b&1)
	}
	return product
}
