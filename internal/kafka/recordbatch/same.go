package recordbatch

import "bytes"

// SameRecords reports whether two batches are encoded so alike that they must hold
// the same records. Batches that differ here may still decode to the same.
func (b *Batch) SameRecords(other *Batch) bool {
	const meaning = codecBits | logAppendTimeBit
	return b.Magic == Magic && other.Magic == Magic && b.attributes&meaning == other.attributes&meaning &&
		bytes.Equal(b.Bytes[lastOffsetDeltaAt:producerIDAt], other.Bytes[lastOffsetDeltaAt:producerIDAt]) &&
		bytes.Equal(b.Bytes[countAt:], other.Bytes[countAt:])
}
