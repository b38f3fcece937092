package fetch

import (
	"fmt"

	"github.com/penstock-connect/penstock/internal/kafka/recordbatch"
)

// A Decoder keeps this many slices for reuse, each of at most this many records.
const (
	spareSlices  = 2
	largestSpare = 4096
)

// Decoder decodes the batches of an encoded [Reply], one at a time. It reuses
// the slices that hold records, but never the bytes they point to. The zero
// Decoder is ready.
type Decoder struct {
	decoder recordbatch.Decoder
	spare   [][]recordbatch.Record
}

// Decode returns the batch's records in [from, until), and the memory that they
// take beyond the batch's. Its error is [ErrUnreadable].
func (d *Decoder) Decode(batch *recordbatch.Batch, from, until int64) (_ Records, memory int64, err error) {
	var all []recordbatch.Record
	if last := len(d.spare) - 1; last >= 0 {
		all, d.spare = d.spare[last], d.spare[:last]
	}
	d.decoder.Memory = 0
	if all, _, err = d.decoder.Append(all, batch); err != nil {
		return Records{}, 0, fmt.Errorf("%w: %w", ErrUnreadable, err)
	}
	wanted := Records{records: all, whole: all}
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

// Recycle empties records that Decode returned. Their keys, values and headers stay valid.
func (d *Decoder) Recycle(records *Records) {
	if whole := records.whole; whole != nil && cap(whole) <= largestSpare && len(d.spare) < spareSlices {
		clear(whole)
		d.spare = append(d.spare, whole[:0])
	}
	*records = Records{}
}

// Forget drops what the Decoder shares with the records that it has returned.
func (d *Decoder) Forget() { d.decoder = recordbatch.Decoder{} }
