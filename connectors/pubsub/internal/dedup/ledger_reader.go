package dedup

import (
	"encoding/json"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"time"

	"github.com/penstock-connect/penstock/internal/kafka/tail"
)

// ledgerReader rebuilds a ledger from its topic's records.
type ledgerReader struct {
	ledger  *ledger
	log     *slog.Logger
	batches map[int64]*Batch
	damaged map[int64]error
}

func newLedgerReader(l *ledger, log *slog.Logger) *ledgerReader {
	return &ledgerReader{ledger: l, log: log, batches: map[int64]*Batch{}, damaged: map[int64]error{}}
}

func (r *ledgerReader) apply(record tail.Record) {
	l := r.ledger
	var key ledgerKey
	if err := json.Unmarshal(record.Key, &key); err != nil {
		r.log.Warn("Skipped a record that is not a ledger entry", "topic", l.topic, "partition", record.Partition, "offset", record.Offset)
		return
	}
	if (Owner{key.Connector, key.Subscription}) != l.owner {
		return
	}
	l.next = max(l.next, key.Batch+1)
	delete(r.batches, key.Batch)
	delete(r.damaged, key.Batch)
	if record.Value == nil {
		return
	}
	batch := &Batch{number: key.Batch}
	r.batches[key.Batch] = batch
	if err := r.decode(record.Value, batch); err != nil {
		r.damaged[key.Batch] = fmt.Errorf("cannot read the entry at partition %d, offset %d: %w", record.Partition, record.Offset, err)
	}
}

func (r *ledgerReader) decode(value []byte, batch *Batch) error {
	var entry ledgerEntry
	err := json.Unmarshal(value, &entry)
	if err != nil {
		return err
	}
	if batch.ids, err = entry.refs(); err != nil {
		return err
	}
	batch.clock, batch.unacked = time.Duration(entry.Clock)*time.Millisecond, len(entry.IDs)
	r.ledger.hasOldEntries = r.ledger.hasOldEntries || entry.Checksums == nil
	for _, number := range entry.Acked {
		if earlier := r.batches[number]; earlier != nil {
			earlier.unacked = 0
		}
	}
	r.ledger.first, r.ledger.clock = entry.First, batch.clock
	return nil
}

func (r *ledgerReader) finish(hasOffset bool) error {
	l := r.ledger
	if !hasOffset {
		l.first = l.next
	} else if len(r.batches) == 0 {
		r.log.Warn("The ledger is empty, so redeliveries of messages written before now will be written again", "topic", l.topic)
	}
	for _, number := range slices.Sorted(maps.Keys(r.batches)) {
		switch {
		case number < l.first:
			l.obsolete = append(l.obsolete, number)
		case r.damaged[number] != nil:
			return fmt.Errorf("%w; to go on without the ledger's IDs, stop the connector and reset its offsets", r.damaged[number])
		default:
			l.committed(r.batches[number])
		}
	}
	l.lastWrite = time.Now()
	return nil
}
