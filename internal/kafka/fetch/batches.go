package fetch

import (
	"cmp"
	"errors"
	"slices"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/penstock-connect/penstock/internal/kafka/recordbatch"
)

// read fills p, whose Next is the offset asked for, from one partition of a
// reply. It stops at a batch that cannot be read, and says why. With no decoder
// it leaves the batches encoded.
func (p *PartitionReply) read(answer *kmsg.FetchResponseTopicPartition, readCommitted bool, decoder *recordbatch.Decoder) (err error) {
	p.End, p.Preferred = answer.HighWatermark, answer.PreferredReadReplica
	var aborted abortFilter
	if readCommitted {
		p.End, aborted = answer.LastStableOffset, newAbortFilter(answer.AbortedTransactions)
	}
	log, first := answer.RecordBatches, p.Next
	if batches, records := count(log); decoder == nil {
		p.Batches = make([]recordbatch.Batch, 0, batches)
	} else {
		p.Records.records = make([]recordbatch.Record, 0, records)
	}
	for len(log) > 0 {
		var batch recordbatch.Batch
		if batch, err = recordbatch.Parse(log); errors.Is(err, recordbatch.ErrPartial) {
			// The log holds nothing between the last whole batch and this one.
			if err = nil; batch.FirstOffset > p.Next {
				p.Next, p.Cleaned = batch.FirstOffset, batch.FirstOffset
			}
			break
		}
		if err == nil {
			err = p.add(&batch, &aborted, decoder)
		}
		if err != nil {
			break
		}
		log, first = log[len(batch.Bytes):], min(first, batch.FirstOffset)
	}
	p.Span = p.Next - first
	return err
}

// count says how many batches and records to make room for. The headers are not
// yet verified, so it believes no more than one record for each byte.
func count(log []byte) (batches, records int) {
	for ; ; batches++ {
		batch, err := recordbatch.Parse(log)
		if err != nil {
			return batches, records
		}
		log, records = log[len(batch.Bytes):], records+min(max(int(batch.Count), 0), len(batch.Bytes))
	}
}

// add takes one batch or its records, unless they are hidden, and moves Next past it.
func (p *PartitionReply) add(batch *recordbatch.Batch, aborted *abortFilter, decoder *recordbatch.Decoder) (err error) {
	if err := batch.Verify(); err != nil {
		return err
	}
	switch hidden := aborted.hides(batch); {
	case batch.Control():
		err = aborted.readMarker(batch)
	case hidden || batch.LastOffset < p.Next || batch.Count == 0:
	case decoder == nil:
		p.Batches = append(p.Batches, *batch)
	default:
		before := p.Records.Len()
		var records []recordbatch.Record
		records, _, err = decoder.Append(p.Records.records, batch)
		p.Records.records = slices.Delete(records, before, before+countBefore(records[before:], p.Next))
	}
	if err != nil {
		return err
	}
	size := int64(len(batch.Bytes))
	p.Size, p.Largest = p.Size+size, max(p.Largest, size)
	if batch.LastOffset < p.Next {
		return nil
	}
	if n := len(p.Epochs); n == 0 || p.Epochs[n-1].Epoch != batch.LeaderEpoch {
		p.Epochs = append(p.Epochs, EpochStart{batch.LeaderEpoch, max(batch.FirstOffset, p.Next)})
	}
	switch {
	case batch.Magic != recordbatch.Magic && batch.Codec() != recordbatch.None: // it does not tell where it starts
	case int64(batch.Count) <= batch.LastOffset-batch.FirstOffset:
		p.Cleaned = batch.LastOffset + 1
	case batch.FirstOffset > p.Next:
		p.Cleaned = batch.FirstOffset
	}
	p.Next = batch.LastOffset + 1
	return nil
}

type abortedTransaction = kmsg.FetchResponseTopicPartitionAbortedTransaction

// abortFilter follows one reply's batches to tell which were aborted.
type abortFilter struct {
	ahead []abortedTransaction // by first offset
	open  map[int64]bool       // by producer, until its abort marker
}

func newAbortFilter(aborted []abortedTransaction) abortFilter {
	if len(aborted) == 0 {
		return abortFilter{}
	}
	slices.SortFunc(aborted, func(a, b abortedTransaction) int { return cmp.Compare(a.FirstOffset, b.FirstOffset) })
	return abortFilter{ahead: aborted, open: map[int64]bool{}}
}

func (a *abortFilter) hides(batch *recordbatch.Batch) bool {
	for len(a.ahead) > 0 && a.ahead[0].FirstOffset <= batch.LastOffset {
		a.open[a.ahead[0].ProducerID] = true
		a.ahead = a.ahead[1:]
	}
	return batch.Transactional() && a.open[batch.ProducerID]
}

// readMarker ends the aborted transaction that a control batch ends, if any.
func (a *abortFilter) readMarker(batch *recordbatch.Batch) error {
	if !a.open[batch.ProducerID] {
		return nil
	}
	var decoder recordbatch.Decoder
	markers, _, err := decoder.Append(nil, batch)
	if len(markers) > 0 && recordbatch.IsAbortMarker(&markers[0]) {
		delete(a.open, batch.ProducerID)
	}
	return err
}
