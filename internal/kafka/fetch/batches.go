package fetch

import (
	"cmp"
	"errors"
	"slices"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/penstock-connect/penstock/internal/kafka/recordbatch"
)

// read fills p, whose Next is the offset asked for, from one partition of a
// reply. It stops at a batch that cannot be read, and says why.
func (p *PartitionReply) read(answer *kmsg.FetchResponseTopicPartition, readCommitted bool, decoder *recordbatch.Decoder) (err error) {
	p.End, p.Preferred = answer.HighWatermark, answer.PreferredReadReplica
	var aborted abortFilter
	if readCommitted {
		p.End, aborted = answer.LastStableOffset, newAbortFilter(answer.AbortedTransactions)
	}
	log, first := answer.RecordBatches, p.Next
	p.Records.records = make([]recordbatch.Record, 0, countRecords(log))
	for len(log) > 0 {
		var batch recordbatch.Batch
		if batch, err = recordbatch.Parse(log); errors.Is(err, recordbatch.ErrPartial) {
			// The log holds nothing between the last whole batch and this one.
			p.Next, err = max(p.Next, batch.FirstOffset), nil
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

// countRecords says how many records to make room for. The headers are not yet
// verified, so it believes no more than one record for each byte.
func countRecords(log []byte) (count int) {
	for {
		batch, err := recordbatch.Parse(log)
		if err != nil {
			return count
		}
		log, count = log[len(batch.Bytes):], count+min(max(int(batch.Count), 0), len(batch.Bytes))
	}
}

// add takes the records of one batch, unless they are hidden, and moves Next past it.
func (p *PartitionReply) add(batch *recordbatch.Batch, aborted *abortFilter, decoder *recordbatch.Decoder) (err error) {
	if err := batch.Verify(); err != nil {
		return err
	}
	records, before := p.Records.records, p.Records.Len()
	size, count := len(batch.Bytes), int(batch.Count)
	if hidden := aborted.hides(batch); batch.Control() || !hidden && batch.LastOffset >= p.Next {
		if records, size, err = decoder.Append(records, batch); err != nil {
			return err
		}
		count = len(records) - before
	}
	unwanted := countBefore(records[before:], p.Next)
	if batch.Control() {
		if unwanted = count; count > 0 && recordbatch.IsAbortMarker(&records[before]) {
			delete(aborted.open, batch.ProducerID)
		}
	}
	p.Records.records = slices.Delete(records, before, before+unwanted)
	p.Size, p.Largest, p.Count = p.Size+int64(size), max(p.Largest, int64(size)), p.Count+int64(count)
	if batch.LastOffset < p.Next {
		return nil
	}
	if n := len(p.Epochs); n == 0 || p.Epochs[n-1].Epoch != batch.LeaderEpoch {
		p.Epochs = append(p.Epochs, EpochStart{batch.LeaderEpoch, max(batch.FirstOffset, p.Next)})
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
