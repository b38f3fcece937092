package offsetmap

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
)

const (
	// DefaultMaxBytes is the default of [Config.MaxBytes].
	DefaultMaxBytes = 8 << 20
	// MinBytes is the least MaxBytes that is of use.
	MinBytes = 1 << 10

	// maxChainBytes keeps a snapshot well within Kafka's default record size.
	maxChainBytes = 512 << 10
	maxSegments   = 4096 // between two snapshots
	maxTombstones = 4096 // in one flush
)

// ErrFenced means that the map does not take this writer's records, as when
// another task has claimed one of its partitions. The task must store no more
// offsets, and start again.
var ErrFenced = errors.New("the offset map is no longer this task's to write")

// Config sets a [Writer] up.
type Config struct {
	// Owner is a random number, new for each Writer.
	Owner uint64
	// Transactional says that each flush is written in the transaction of the
	// records and offsets that it describes.
	Transactional bool
	// MaxBytes bounds the spans of all partitions together; 0 is the default. Each
	// partition gets 64 bytes at least.
	MaxBytes int
}

// Start says where a task begins in one partition.
type Start struct {
	// Next is the first source offset to read. It is 0 for the log's start, wherever that is.
	Next int64
	// TargetEnd is the target's high watermark, listed after the map was read. It
	// is 0 if the topic does not exist yet.
	TargetEnd int64
	// SourceID and TargetID are the topics' ids, or "" if not known.
	SourceID, TargetID string
}

// Writer decides what one run of a task writes to the map's topic. It is not safe
// for concurrent use, nor are its partitions.
//
// The task writes [Writer.Claim], reads the map to its end, and calls
// [Writer.Begin] for each partition before it copies. From then on it writes
// [Writer.Flush] and calls [Writer.Confirm], in turn.
type Writer struct {
	config     Config
	partitions []*Partition
	byID       map[ID]*Partition // never changes
	size       int               // of all encoded spans

	dirty       []*Partition
	unconfirmed []Record
	flushed     []*Partition // in unconfirmed
	untidy      []*Partition // those whose outdated keys may be deleted now
}

// NewWriter returns a Writer of these partitions.
func NewWriter(config Config, ids []ID) *Writer {
	config.MaxBytes = max(cmp.Or(config.MaxBytes, DefaultMaxBytes), 2*leastChainBytes*len(ids))
	w := &Writer{config: config, byID: make(map[ID]*Partition, len(ids))}
	for _, id := range ids {
		p := &Partition{writer: w, id: id, prefix: id.keyPrefix()}
		w.partitions, w.byID[id] = append(w.partitions, p), p
	}
	return w
}

// Has reports whether id is one of the Writer's. Any goroutine may call it.
func (w *Writer) Has(id ID) bool { return w.byID[id] != nil }

// Claim returns the records that take the partitions over from earlier tasks. If
// writing them fails, use a new Writer.
//
// A transactional Writer has none. Its claims are in its flushes, which a task
// that was replaced cannot commit.
func (w *Writer) Claim() []Record {
	if w.config.Transactional {
		return nil
	}
	records := make([]Record, len(w.partitions))
	for i, p := range w.partitions {
		records[i] = p.claim()
	}
	return records
}

// Begin takes a partition's chain over from m, which was read to its end after the
// claims were written.
func (w *Writer) Begin(m *Map, id ID, start Start) (*Partition, error) {
	p := w.byID[id]
	if p == nil || p.begun || start.Next < 0 || start.TargetEnd < 0 {
		return nil, fmt.Errorf("the offset map of %s-%d cannot begin at source offset %d and target offset %d",
			id.Topic, id.Partition, start.Next, start.TargetEnd)
	}
	e := m.lookUp(p.prefix)
	if !w.config.Transactional && !e.isOwnedBy(w.config.Owner) {
		return nil, p.fenced()
	}
	at := point{start.Next, start.TargetEnd}
	if e != nil && e.hasChain && e.chain.Describes(start.SourceID, start.TargetID) && e.chain.next.target <= at.target {
		p.chain = *e.chain.clone()
		p.chain.void = p.chain.void && at.source > p.chain.start
		p.chain.resume(at)
	} else {
		p.restart(at)
	}
	if e != nil {
		for suffix := range e.keys {
			if suffix.owner != w.config.Owner {
				p.outdated = append(p.outdated, suffix)
			}
		}
		slices.SortFunc(p.outdated, func(a, b keySuffix) int { return cmp.Or(cmp.Compare(a.owner, b.owner), cmp.Compare(a.slot, b.slot)) })
	}
	p.begun, p.needsSnapshot = true, true
	p.chain.others = p.chain.others || !w.config.Transactional
	p.Identify(start.SourceID, start.TargetID)
	p.changed()
	return p, nil
}

func (p *Partition) fenced() error {
	return fmt.Errorf("%w: another task has claimed %s-%d", ErrFenced, p.id.Topic, p.id.Partition)
}

// Dirty reports whether Flush would return records.
func (w *Writer) Dirty() bool { return w.Retrying() || len(w.dirty) > 0 || len(w.untidy) > 0 }

// Retrying reports whether the last flush is unconfirmed. Flush then returns the
// same records again, which say nothing of what was copied since.
func (w *Writer) Retrying() bool { return len(w.unconfirmed) > 0 }

// Flush returns the records to write, in order. Do not change them.
func (w *Writer) Flush() []Record {
	if w.Retrying() {
		return w.unconfirmed
	}
	var records []Record
	for len(w.untidy) > 0 && len(records) < maxTombstones {
		p := w.untidy[0]
		records = append(records, Record{Key: p.outdated[0].key(p.prefix)})
		if p.outdated = p.outdated[1:]; len(p.outdated) == 0 {
			p.outdated, w.untidy = nil, w.untidy[1:]
		}
	}
	for _, p := range w.dirty {
		records = p.flush(records)
	}
	w.unconfirmed, w.flushed, w.dirty = records, w.dirty, w.flushed[:0]
	return records
}

// Confirm ends a flush whose records are written. m was read to its end after
// that. Only once Confirm has returned nil may the task store the offsets that it
// had reached when it called Flush.
//
// A transactional Writer needs no m: call Confirm after the commit, and drop the
// Writer after an abort.
func (w *Writer) Confirm(m *Map) error {
	if !w.config.Transactional {
		for _, p := range w.partitions {
			switch e := m.lookUp(p.prefix); {
			case !e.isOwnedBy(w.config.Owner):
				return p.fenced()
			case e.sequence != p.sequence:
				return fmt.Errorf("%w: what it wrote on %s-%d was not read back", ErrFenced, p.id.Topic, p.id.Partition)
			}
		}
	}
	for _, p := range w.flushed {
		if p.sequence == 1 && len(p.outdated) > 0 {
			w.untidy = append(w.untidy, p)
		}
	}
	w.unconfirmed, w.flushed = nil, w.flushed[:0]
	return nil
}

// shrink thins the largest chains to one size, until a quarter of MaxBytes is free.
func (w *Writer) shrink() {
	total := func(limit int) (sum int) {
		for _, p := range w.partitions {
			sum += min(p.counted, limit)
		}
		return sum
	}
	limit := maxChainBytes
	for limit > leastChainBytes && total(limit) > w.config.MaxBytes/4*3 {
		limit = max(limit/8*7, leastChainBytes)
	}
	for _, p := range w.partitions {
		if p.counted > limit {
			p.thin(limit)
		}
	}
}
