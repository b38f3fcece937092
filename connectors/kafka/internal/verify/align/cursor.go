package align

import (
	"fmt"
	"math"
	"sort"

	"github.com/penstock-connect/penstock/internal/kafka/recordbatch"
)

// cursor walks a log, and decodes a batch only when one of its records is asked
// for. After an error it acts as if the log had ended.
type cursor struct {
	log Log
	err error
	// position is the offset before which every record has been passed.
	position int64
	// intactFrom is the offset from which a record lost to compaction is an ErrCleaned.
	intactFrom int64

	chunk     Chunk
	chunkFrom int64
	batch     int // the next of chunk's batches

	decoder recordbatch.Decoder
	records []recordbatch.Record // of the batch before that
	record  int                  // the next of records
}

func newCursor(log Log) cursor { return cursor{log: log, intactFrom: math.MaxInt64} }

// seek reads nothing again that the cursor still holds.
func (c *cursor) seek(offset int64) {
	c.position = offset
	if n := len(c.records); n > 0 && c.records[0].Offset <= offset && offset <= c.records[n-1].Offset {
		c.findRecord()
		return
	}
	c.dropRecords()
	if offset < c.chunkFrom || offset > c.chunk.Next {
		c.chunk, c.chunkFrom = Chunk{Next: offset}, offset
	}
	c.batch = sort.Search(len(c.chunk.Batches), func(i int) bool { return c.chunk.Batches[i].LastOffset >= offset })
}

func (c *cursor) findRecord() {
	c.record = sort.Search(len(c.records), func(i int) bool { return c.records[i].Offset >= c.position })
}

func (c *cursor) dropRecords() {
	clear(c.records)
	c.records, c.record = c.records[:0], 0
}

// nextBatch returns the first batch that has not been decoded or passed, or nil.
func (c *cursor) nextBatch() *recordbatch.Batch {
	for c.err == nil {
		if c.batch < len(c.chunk.Batches) {
			return &c.chunk.Batches[c.batch]
		}
		next, err := c.log.Read(c.chunk.Next)
		if c.err = err; err != nil || next.Next <= c.chunk.Next {
			break
		}
		c.dropRecords()
		c.chunk, c.chunkFrom, c.batch = next, c.chunk.Next, 0
		if next.Cleaned > c.intactFrom {
			c.err = ErrCleaned
		}
	}
	return nil
}

// peek returns the next record, or nil at the end. It is valid until the cursor
// next decodes or seeks.
func (c *cursor) peek() *recordbatch.Record {
	for c.record == len(c.records) {
		batch := c.nextBatch()
		if batch == nil {
			return nil
		}
		c.dropRecords()
		var err error
		if c.records, _, err = c.decoder.Append(c.records, batch); err != nil {
			c.err = fmt.Errorf("the batch at offset %d cannot be read: %w", batch.FirstOffset, err)
		}
		c.batch++
		c.findRecord()
	}
	return &c.records[c.record]
}

// peekBefore is peek, but returns nil for a record at or after until.
func (c *cursor) peekBefore(until int64) *recordbatch.Record {
	if r := c.peek(); r != nil && r.Offset < until {
		return r
	}
	return nil
}

// pass moves past the record that peek returned.
func (c *cursor) pass() {
	c.position = c.records[c.record].Offset + 1
	c.record++
}

// peekBatch returns the next batch if the cursor is at its start and it has a
// record at each of its offsets, and else nil.
func (c *cursor) peekBatch() *recordbatch.Batch {
	if c.record < len(c.records) {
		return nil
	}
	if b := c.nextBatch(); b != nil && b.FirstOffset >= c.position && int64(b.Count) == b.LastOffset-b.FirstOffset+1 {
		return b
	}
	return nil
}

// passBatch moves past the batch that peekBatch returned.
func (c *cursor) passBatch() {
	c.dropRecords()
	c.position = c.chunk.Batches[c.batch].LastOffset + 1
	c.batch++
}
