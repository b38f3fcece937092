package microbatch

import (
	"context"
	"errors"
	"fmt"
	"io"
	"iter"
	"time"

	"github.com/penstock-connect/penstock/connectors/kafka/internal/plan"
)

// Range is the offsets [From, Until) of a partition. Compaction and
// transactions leave offsets that hold no record.
type Range struct {
	TopicPartition
	From, Until int64
}

// Record is a Kafka record. Its bytes must not be changed. They stay valid, and
// may keep the whole fetch they came in alive: copy those that are kept for long.
type Record struct {
	TopicPartition
	Offset int64
	// Time is zero for a record with no timestamp.
	Time time.Time
	// Key and Value are nil where they are null.
	Key, Value []byte
	// Headers is valid until the batch is read further.
	Headers []Header
}

// Header is a record header. Names may repeat.
type Header struct {
	Name  string
	Value []byte
}

// EncodedBatch is a record batch in Kafka's format, with its checksum verified.
// It has a record for each offset in [From, Until).
type EncodedBatch struct {
	Bytes       []byte
	From, Until int64
	// Time is the newest record's, or zero if none has one.
	Time time.Time
}

// Chunk is a run of one partition's records. One with no record only moves
// the position: past markers, to a resolved start, or past lost data.
type Chunk struct {
	// Range runs up to where the partition resumes after the chunk.
	Range
	TopicID string
	// Fingerprint is set where TopicID is not; see [Offset].
	Fingerprint string
	Records     []Record
	// Codec is Kafka's number for how the Records were compressed; 0 is not at all.
	Codec int8
	// Encoded may take the place of Records under [Config.KeepEncoded]. The slice is
	// valid until the batch is read further, and the bytes until Release.
	Encoded []EncodedBatch
	// Release comes with Encoded. Calling it, at most once, lets the reader reuse
	// their bytes.
	Release func()
	// Bytes is the size of the records' keys, values and headers, or of Encoded.
	Bytes int
}

// Batch is a set of ranges, whose records stream in as they are read.
type Batch struct {
	reader *Reader
	number int64
	began  time.Time
	late   time.Duration

	// The state's lock guards the rest.
	parts     []batchPart
	offsets   int64 // read so far
	headers   []Header
	encoded   []EncodedBatch
	done      bool
	nextCheck time.Time // when to look for records in the partitions that it is done with
}

// batchPart is a partition's share of a batch.
type batchPart struct {
	partition   *partition
	from, until int64 // as planned
	pieces      int
	read        bool // reached is set
	reached     Offset
}

// Ranges returns what was planned, with a split range as its pieces.
func (b *Batch) Ranges() []Range {
	var ranges []Range
	for i := range b.parts {
		part := &b.parts[i]
		bounds := plan.Cut(part.from, part.until, part.pieces)
		for j := range part.pieces {
			ranges = append(ranges, Range{TopicPartition(part.partition.name), bounds[j], bounds[j+1]})
		}
	}
	return ranges
}

// Records goes through the rest of the batch. An error is the last item.
func (b *Batch) Records(ctx context.Context) iter.Seq2[Record, error] {
	return func(yield func(Record, error) bool) {
		if b.reader.config.KeepEncoded {
			yield(Record{}, errors.New("microbatch: Records would leave out encoded batches: use Read, or do not set KeepEncoded"))
			return
		}
		// One at a time, so that a commit never covers a record not yet seen.
		var one [1]Record
		for {
			switch chunk, err := b.Read(ctx, one[:]); {
			case err == io.EOF: //nolint:errorlint // a broken connection wraps EOF
				return
			case err != nil:
				yield(Record{}, err)
				return
			case len(chunk.Records) > 0 && !yield(one[0], nil):
				return
			}
		}
	}
}

// Read blocks until it can fill the start of dst, which must not be empty,
// with one partition's next records, about 1 MiB of them at most, or return as
// many encoded batches. It returns io.EOF itself at the end of the batch.
// A cancelled call loses nothing.
func (b *Batch) Read(ctx context.Context, dst []Record) (Chunk, error) {
	if len(dst) == 0 {
		return Chunk{}, errors.New("microbatch: Read needs room for a record")
	}
	r := b.reader
	r.state.mu.Lock()
	defer r.state.mu.Unlock()
	var deadline time.Time
	for r.state.err == nil {
		if r.batch != b || r.state.unfinished == 0 {
			return Chunk{}, io.EOF
		}
		if r.config.EndLateBatches && b.holdsOthersUp() {
			r.endBatch()
			return Chunk{}, io.EOF
		}
		if chunk, ok := b.take(dst); ok {
			return chunk, nil
		}
		switch now := time.Now(); {
		case r.state.unfinished == 0 || r.state.err != nil:
			continue
		case deadline.IsZero():
			deadline = now.Add(r.config.PollTimeout)
		case !now.Before(deadline):
			return Chunk{}, b.timeOut()
		}
		if err := r.awaitRecords(ctx, b.wakeAt(deadline)); err != nil {
			return Chunk{}, err
		}
	}
	return Chunk{}, r.state.err
}

// ReadReady is [Batch.Read] that never waits: it reports false instead.
func (b *Batch) ReadReady(dst []Record) (Chunk, bool) {
	r := b.reader
	r.state.mu.Lock()
	defer r.state.mu.Unlock()
	if r.batch != b || len(dst) == 0 {
		return Chunk{}, false
	}
	return b.take(dst)
}

func (b *Batch) timeOut() error {
	r := b.reader
	err := ErrTimeout
	for i := range b.parts {
		if p := b.parts[i].partition; p.part != nil {
			err = fmt.Errorf("%w: waited %v for %v at offset %d", ErrTimeout, r.config.PollTimeout, p.name, p.position)
			break
		}
	}
	r.timedOut = true
	r.state.faults.Set(faultSource{pollTimeout: true}, err)
	r.endBatch()
	return err
}

// Done tells backpressure that the batch is dealt with. A commit implies it.
func (b *Batch) Done() {
	r := b.reader
	r.state.mu.Lock()
	defer r.state.mu.Unlock()
	if b.done || r.config.Backpressure == nil {
		return
	}
	b.done = true
	now := time.Now()
	if rate, ok := r.pid.Observe(plan.Sample{End: now, Count: b.offsets, Took: now.Sub(b.began), Late: b.late}); ok {
		r.rate = rate
	}
}

// Commit stores how far the batch has been read. If ctx ends first, the commit
// still goes on.
func (b *Batch) Commit(ctx context.Context) error {
	result := make(chan error, 1)
	b.CommitAsync(func(err error) { result <- err })
	select {
	case err := <-result:
		return err
	case <-ctx.Done():
		return ctx.Err()
	}
}

// CommitAsync is [Batch.Commit] in the background. It passes the result to
// done, which may be nil and must not commit and wait, or close the Reader. A
// batch never undoes a later one, and a failed commit is made up by the next.
func (b *Batch) CommitAsync(done func(error)) {
	b.Done()
	offsets := map[*commitSlot]Offset{}
	b.reader.state.mu.Lock()
	for i := range b.parts {
		if part := &b.parts[i]; part.read {
			offsets[part.partition.commits] = part.reached
		}
	}
	b.reader.state.mu.Unlock()
	if done == nil {
		done = func(err error) {
			if err != nil {
				b.reader.config.Log.Warn("Cannot commit offsets", "cause", err)
			}
		}
	}
	b.reader.commits.add(b.number, offsets, done)
}
