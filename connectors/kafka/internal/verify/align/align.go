// Package align compares a partition's log with its copy, in bounded memory. It is
// pure: records come from a [Log], and it has no clock or goroutine.
//
// Both logs are read in step while they agree. After a mismatch, search.go finds
// the nearest place where they agree again, and gaps.go explains the records in
// between. start.go decides where trimmed logs begin to overlap. Where compaction
// has removed records, keys.go compares each key's last record instead.
//
// Only the bytes decide whether records match. Where many records are identical, a
// fault may be placed at another of them, or be given another kind.
package align

import (
	"cmp"
	"errors"
	"hash/maphash"
	"math"

	"github.com/penstock-connect/penstock/internal/kafka/recordbatch"
)

// Log reads one partition, up to an end that is fixed.
type Log interface {
	// Read returns what lies at offset and after, or a Chunk whose Next is offset
	// at the end. A Chunk stays valid until Read returns another that is not the end.
	Read(offset int64) (Chunk, error)
}

// Chunk is a stretch of a log.
type Chunk struct {
	// Batches leave out markers and aborted records. The first may start early.
	Batches []recordbatch.Batch
	// Next is where the stretch ends.
	Next int64
	// Cleaned, unless 0, says that compaction has removed records of the stretch, all before it.
	Cleaned int64
}

// Input is a partition and its copy.
type Input struct {
	Source, Target Log
	// SourceStart and TargetStart are the log start offsets.
	SourceStart, TargetStart int64
	// Goal is the source offset up to which the copy must have the records.
	Goal int64
	// Position is the source offset up to which the connector says that it has copied, or 0.
	Position int64
	// ExpiredBefore is the timestamp before which the source's retention may delete a record.
	ExpiredBefore int64

	// IgnoreTime leaves timestamps out of the comparison.
	IgnoreTime bool
	// Compacted says that either log may have lost records to compaction.
	Compacted bool
	// StartsLate says that the copy may have begun at any source offset.
	StartsLate bool

	// Locate, if set, gives the offset map's target offset for a source record.
	Locate func(source int64) (target int64, ok bool)
	// ExtendSource, if set, moves the end of Source to the present.
	ExtendSource func() error

	// Window bounds the records, and Keys the keys, that are remembered at once.
	// 0 is the default.
	Window, Keys int
}

const (
	defaultWindow = 1 << 15
	defaultKeys   = 200_000
	// cleanerRaces is how often a comparison starts again because compaction went on.
	cleanerRaces = 5
)

// ErrCleaned means that compaction kept removing records while they were compared.
var ErrCleaned = errors.New("compaction kept removing records during the comparison")

// offsets is a place in both logs.
type offsets struct{ source, target int64 }

// comparison is the state that outlasts one pass over the logs.
type comparison struct {
	Input
	source, target cursor
	seed           maphash.Seed
	// timed says that timestamps are part of a record's id. A copier gives a record
	// that has none the present time, so the first such record ends that.
	timed bool
	// from is where the logs are compared record by record. Compaction has removed none after it.
	from offsets
}

// Compare compares a log with its copy. Its errors are those of the logs, or [ErrCleaned].
func Compare(in Input) (Result, error) {
	in.Window, in.Keys = cmp.Or(in.Window, defaultWindow), cmp.Or(in.Keys, defaultKeys)
	c := &comparison{Input: in, seed: maphash.MakeSeed(), timed: !in.IgnoreTime, from: offsets{in.SourceStart, in.TargetStart}}
	for range cleanerRaces {
		c.source, c.target = newCursor(in.Source), newCursor(in.Target)
		if in.Compacted {
			c.source.intactFrom, c.target.intactFrom = c.from.source, c.from.target
		}
		best := c.bestPass()
		err := c.err()
		if errors.Is(err, ErrCleaned) {
			if err := c.skipCleaned(); err != nil {
				return Result{}, err
			}
			continue
		}
		if err == nil && c.byKey() {
			err = c.compareKeys(best)
		}
		return best.result(), err
	}
	return Result{}, ErrCleaned
}

// err returns a log's own error rather than ErrCleaned.
func (c *comparison) err() error {
	if errors.Is(c.source.err, ErrCleaned) {
		return cmp.Or(c.target.err, c.source.err)
	}
	return cmp.Or(c.source.err, c.target.err)
}

// byKey reports whether the logs' first records are compared by key.
func (c *comparison) byKey() bool { return c.from != offsets{c.SourceStart, c.TargetStart} }

func (c *comparison) seek(to offsets) {
	c.source.seek(to.source)
	c.target.seek(to.target)
}

func (c *comparison) position() offsets { return offsets{c.source.position, c.target.position} }

// skipCleaned moves from past all that compaction has touched.
func (c *comparison) skipCleaned() error {
	source, err := findCleaned(c.Source, c.from.source)
	if err != nil {
		return err
	}
	target, err := findCleaned(c.Target, c.from.target)
	c.from = offsets{source.until, target.until}
	if target.until > c.TargetStart && !target.recordsFollow {
		c.from.source = source.end // any of its records may be among the target's cleaned ones
	}
	return err
}

type cleanedPart struct {
	until, end    int64
	recordsFollow bool
}

func findCleaned(log Log, from int64) (cleanedPart, error) {
	part, last := cleanedPart{until: from, end: from}, int64(math.MinInt64)
	for {
		chunk, err := log.Read(part.end)
		if err != nil || chunk.Next <= part.end {
			part.recordsFollow = last >= part.until
			return part, err
		}
		part.until, part.end = max(part.until, chunk.Cleaned), chunk.Next
		if n := len(chunk.Batches); n > 0 {
			last = chunk.Batches[n-1].LastOffset
		}
	}
}
