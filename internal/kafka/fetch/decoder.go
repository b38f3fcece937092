package fetch

import (
	"fmt"
	"sync"

	"github.com/penstock-connect/penstock/internal/kafka/recordbatch"
)

// largestSpare is the most records of a slice that is kept for reuse.
const largestSpare = 16 << 10

var spareRecords = sync.Pool{New: func() any { return new([]recordbatch.Record) }}

// Decoder decodes the batches of an encoded [Reply], one at a time. It reuses
// the slices that hold records, but never the bytes they point to. The zero
// Decoder is ready, and a used one shares some memory with its last records.
type Decoder struct{ decoder recordbatch.Decoder }

// Decode returns the batch's records in [from, until), and the memory that they
// take beyond the batch's. Its error is [ErrUnreadable].
func (d *Decoder) Decode(batch *recordbatch.Batch, from, until int64) (_ Records, memory int64, err error) {
	spare, _ := spareRecords.Get().(*[]recordbatch.Record)
	d.decoder.Memory = 0
	all, _, err := d.decoder.Append(*spare, batch)
	if err != nil {
		return Records{}, 0, fmt.Errorf("%w: %w", ErrUnreadable, err)
	}
	*spare = all
	wanted := Records{records: all, whole: spare}
	if from > batch.FirstOffset || until <= batch.LastOffset || batch.Magic != recordbatch.Magic {
		wanted.records = all[countBefore(all, from):]
		wanted.DropFrom(until)
	}
	// Whoever holds records counts only their size, so a few must not keep a large batch alive.
	if 3*wanted.Len() < len(all) {
		wanted.Detach()
	}
	return wanted, d.decoder.Memory, nil
}

// Recycle empties records that a [Decoder] returned, of which no copy may be
// left. Their keys, values and headers stay valid.
func (r *Records) Recycle() {
	if whole := r.whole; whole != nil && cap(*whole) <= largestSpare {
		clear(*whole)
		*whole = (*whole)[:0]
		spareRecords.Put(whole)
	}
	*r = Records{}
}
