package sink

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/penstock-connect/penstock/connect"
	"github.com/penstock-connect/penstock/internal/kafka"
	"github.com/penstock-connect/penstock/internal/kafka/consumer"
	"github.com/penstock-connect/penstock/runtime/internal/task"
)

// maxBatchBytes ends a batch of large records before max.poll.records does.
const maxBatchBytes = 1 << 20

// putter reads, converts and transforms records, and puts them to the sink.
type putter struct {
	reader   *consumer.Reader
	decoder  *task.Decoder
	sink     *openSink
	queue    *task.InflightQueue[batch]
	progress *progress
	topics   *activeTopics
	report   *task.Reporter
	// finished are records that an earlier delivery finished out of turn.
	finished   map[kafka.TopicPartition]map[int64]bool
	maxRecords int
	tolerate   bool

	// chunk has records left, if any were taken from the reader and fit in no batch yet.
	chunk consumer.Chunk
}

// run puts batches until reading ends. inFlight is the context that Put gets. An
// error fails the task.
func (p *putter) run(reading, inFlight context.Context) error {
	// While a record is being retried, nothing else is in flight that could pass it.
	retrying := p.progress.isRetrying()
	for reading.Err() == nil && p.queue.AwaitRoom(reading) {
		b := newBatch()
		err := p.fill(reading, b)
		if len(b.runs) == 0 {
			if b.recycle(); err != nil {
				return err
			}
			p.reader.Wait(reading)
			continue
		}
		p.put(reading, inFlight, b)
		mustWait := retrying || err != nil || b.hasUnfinished()
		if !p.queue.Push(b, b.size) || mustWait && !p.queue.AwaitEmpty(reading) {
			return nil
		}
		if err != nil && !errors.Is(err, errBadRecord) {
			return err
		}
		retrying = retrying && p.progress.isRetrying()
	}
	return nil
}

// errBadRecord ends a batch at a record that will fail the task.
var errBadRecord = errors.New("a record is at fault")

// fill takes what the reader has, without waiting for more. The batch is good also
// with an error.
func (p *putter) fill(ctx context.Context, b *batch) error {
	b.readAt = time.Now()
	p.report.Status.Await(task.AwaitingConversion)
	defer p.report.Status.Clear(task.AwaitingConversion)
	for p.hasRoom(b) {
		if p.chunk.Records.Len() == 0 {
			var ok bool
			var err error
			if p.chunk, ok, err = p.reader.Next(); !ok {
				return err
			}
			if p.chunk.Reset {
				delete(p.finished, p.chunk.TopicPartition)
			}
		}
		if full, err := p.takeRun(ctx, b); full || err != nil {
			return err
		}
	}
	return nil
}

func (p *putter) hasRoom(b *batch) bool {
	return len(b.entries) < p.maxRecords && len(b.runs) < p.maxRecords && b.size.Bytes < maxBatchBytes
}

// takeRun moves records from the chunk to b, and reports whether some had to stay.
func (p *putter) takeRun(ctx context.Context, b *batch) (full bool, err error) {
	c, first := &p.chunk, len(b.entries)
	finished := p.finished[c.TopicPartition]
	for c.Records.Len() > 0 && p.hasRoom(b) && err == nil {
		b.entries = append(b.entries, entry{consumed: c.Records.First().Copy()})
		e := &b.entries[len(b.entries)-1]
		if e.finished = finished[e.consumed.Offset]; !e.finished {
			if err = p.decode(ctx, b, e); err != nil && !errors.Is(err, errBadRecord) {
				b.entries = b.entries[:len(b.entries)-1]
				break
			}
		}
		b.size.Bytes += sizeOf(&e.consumed) + entryMemory
		c.Records.DropFirst()
	}
	r := run{TopicPartition: c.TopicPartition, entries: len(b.entries) - first, next: c.Next, end: c.End, reset: c.Reset}
	if task.IsConversionOutage(err) {
		err = nil // the next batch starts with this record, and retries it
	}
	if full = c.Records.Len() > 0; !full {
		c.Records.Recycle()
	} else if r.entries == 0 {
		return true, err
	} else {
		r.next = c.Next.After(b.entries[len(b.entries)-1].consumed.Offset)
		c.Buffer.Retain()
	}
	if r.entries > 0 {
		p.topics.add(c.Topic)
	}
	b.runs, b.buffers = append(b.runs, r), append(b.buffers, c.Buffer)
	b.size.Records += int64(max(r.entries, 1))
	return full, err
}

// decode makes a record for the sink of e, unless it is filtered or at fault.
func (p *putter) decode(ctx context.Context, b *batch, e *entry) error {
	b.records = append(b.records, connect.SinkRecord{Origin: connect.TopicPartition(p.chunk.TopicPartition), Consumed: (*consumedRecord)(&e.consumed)})
	last := len(b.records) - 1
	attempt := func() (err error) {
		e.isPut, err = p.decoder.Decode(ctx, p.chunk.TopicPartition, &e.consumed, &b.records[last].Record, &b.headers)
		return err
	}
	err := attempt()
	if err != nil && task.IsConversionOutage(err) && len(b.runs) == 0 && len(b.entries) == 1 {
		err = p.decoder.RetryDecode(ctx, attempt) // no record before it is held up
	}
	if e.isPut {
		return nil
	}
	b.records[last] = connect.SinkRecord{}
	b.records = b.records[:last]
	var atFault bool
	switch e.failure, atFault = errors.AsType[*task.RecordError](err); {
	case err == nil:
		e.finished = true
		p.report.Counters.Update(func(s *task.Stats) { s.Filtered++ })
	case !atFault:
		return err
	case !p.tolerate:
		return errBadRecord
	}
	return nil
}

func (p *putter) put(reading, inFlight context.Context, b *batch) {
	done, began := b.done, time.Now()
	finish := sync.OnceFunc(func() { close(done) })
	p.report.Counters.Update(func(s *task.Stats) {
		s.Polled += int64(len(b.entries))
		s.Sink.Put += int64(len(b.records))
		s.ActiveRecords += int64(len(b.entries))
		s.ActiveBytes += b.size.Bytes
	})
	if len(b.records) == 0 {
		finish()
		return
	}
	p.report.Status.Await(task.AwaitingPut)
	b.putErr = p.sink.put(reading, inFlight, b.records[:len(b.records):len(b.records)], finish)
	p.report.Status.Clear(task.AwaitingPut)
	if b.putErr != nil {
		finish()
	}
	p.report.Counters.Update(func(s *task.Stats) { s.Sink.PutTimes.Observe(began, time.Since(began)) })
}
