package kafka

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strconv"
	"sync"
	"time"

	"github.com/penstock-connect/penstock/connect"
	"github.com/penstock-connect/penstock/connectors/kafka/microbatch"
	"github.com/penstock-connect/penstock/internal/kafka"
)

// pollBytes is the size at which a poll takes no further chunk.
const pollBytes = 512 << 10

// task turns a reader's chunks into records.
type task struct {
	*engine
	link        *link
	reader      *microbatch.Reader // nil with no partition to read
	streams     map[microbatch.TopicPartition]*stream
	byPartition map[*connect.Partition]*stream

	// Only Poll uses these.
	marks   bool // startMark is yet to be polled
	batch   *microbatch.Batch
	scratch []microbatch.Record
	used    int // of scratch

	// Only Committed uses these.
	uncopied   map[kafka.TopicPartition]int64
	groupFails bool

	mu      sync.Mutex
	pending []pending // in the order they settle
}

// stream is one partition of a task.
type stream struct {
	name        kafka.TopicPartition
	label       string // the partition number, for metrics
	destination string
	partition   connect.Partition

	// The task's lock guards these.
	unsettled int64 // offsets polled and not yet written
	traffic   traffic
}

// pending is a polled chunk.
type pending struct {
	stream  *stream
	left    int // entries to be settled
	offsets int64
	newest  time.Time
	ends    *microbatch.Batch // the batch that is done with this chunk
}

// Open starts a task on the partitions that Plan gave it.
func (e *engine) Open(ctx context.Context, env connect.Env) (connect.SourceTask, error) {
	partitions, err := parsePartitions(e.task[partitionsKey])
	if err != nil {
		return nil, fmt.Errorf("%s%s: %w", taskPrefix, partitionsKey, err)
	}
	t := &task{
		engine: e, marks: e.task[firstStartsKey] != "", uncopied: map[kafka.TopicPartition]int64{},
		streams: map[microbatch.TopicPartition]*stream{}, byPartition: map[*connect.Partition]*stream{},
	}
	for _, tp := range partitions {
		s := &stream{name: tp, label: strconv.Itoa(int(tp.Partition)), destination: e.rename(tp.Topic)}
		s.partition = connect.Partition{Key: e.key(tp), Offset: e.render, Describe: func(at connect.Position) string {
			return fmt.Sprintf("source topic %q, partition %d, offset %d", tp.Topic, tp.Partition, at.Index-1)
		}}
		t.streams[microbatch.TopicPartition(tp)], t.byPartition[&s.partition] = s, s
	}
	if t.link, err = e.link(env); err != nil {
		return nil, err
	}
	if err := t.openReader(ctx, partitions); err != nil {
		t.link.close()
		return nil, t.explain(err)
	}
	return t, nil
}

func (t *task) openReader(ctx context.Context, partitions []kafka.TopicPartition) error {
	if len(partitions) == 0 {
		return nil
	}
	stored, err := t.readOffsets(ctx, t.link.env, partitions)
	if err != nil {
		return err
	}
	unstarted := slices.DeleteFunc(slices.Clone(partitions), func(tp kafka.TopicPartition) bool {
		_, ok := stored[microbatch.TopicPartition(tp)]
		return ok
	})
	starts, err := t.taskStarts(ctx, t.link.source, unstarted)
	if err != nil {
		return err
	}
	config := t.readerConfig(t.link.env, partitions, starts)
	config.Store = stored
	t.reader, err = microbatch.Open(ctx, config)
	return err
}

func (t *task) explain(err error) error {
	if errors.Is(err, microbatch.ErrDataLoss) {
		return fmt.Errorf("%w. %s", err, t.lossAdvice)
	}
	return err
}

// Poll waits for one chunk, and adds those that are ready too.
func (t *task) Poll(ctx context.Context, dst []connect.Record) (n int, err error) {
	if t.marks {
		t.marks, dst[0] = false, connect.Record{PositionOnly: true, Position: connect.Position{Partition: startMark()}}
		t.track(pending{stream: new(stream), left: 1}, new(microbatch.Chunk))
		return 1, nil
	}
	if t.reader == nil {
		<-ctx.Done()
		return 0, ctx.Err()
	}
	if dst = dst[:min(len(dst), t.pollRecords)]; len(t.scratch) < len(dst) {
		t.scratch = make([]microbatch.Record, len(dst))
	}
	for n == 0 {
		chunk, err := t.nextChunk(ctx, t.scratch[:len(dst)])
		if err != nil {
			return 0, t.explain(err)
		}
		for size, more := 0, true; more; {
			n += t.emit(dst[n:], &chunk)
			if size += chunk.Bytes; size >= pollBytes {
				break
			}
			chunk, more = t.batch.ReadReady(t.scratch[:len(dst)-n])
		}
	}
	return n, nil
}

func (t *task) nextChunk(ctx context.Context, scratch []microbatch.Record) (chunk microbatch.Chunk, err error) {
	for {
		if t.batch == nil {
			if t.batch, err = t.reader.Next(ctx); err != nil {
				return chunk, err
			}
		}
		chunk, err = t.batch.Read(ctx, scratch)
		if err != io.EOF && !errors.Is(err, microbatch.ErrTimeout) { //nolint:errorlint // a broken connection wraps EOF
			return chunk, err
		}
		t.endBatch()
	}
}

// endBatch has the batch count as done once its last record has settled.
func (t *task) endBatch() {
	clear(t.scratch[:t.used]) // an idle task must not keep fetches alive
	batch := t.batch
	t.batch, t.used = nil, 0
	t.mu.Lock()
	defer t.mu.Unlock()
	if n := len(t.pending); n > 0 {
		t.pending[n-1].ends = batch
	} else {
		batch.Done()
	}
}

// emit writes a chunk's entries to dst, and returns how many there are.
func (t *task) emit(dst []connect.Record, chunk *microbatch.Chunk) int {
	s, records := t.streams[chunk.TopicPartition], chunk.Records
	at := connect.Position{Partition: &s.partition, Index: chunk.Until, Label: cmp.Or(chunk.TopicID, chunk.Fingerprint)}
	if len(records) == 0 {
		if at.Index < t.behind { // the dialect cannot say it
			return 0
		}
		dst[0] = connect.Record{PositionOnly: true, Position: at}
		t.track(pending{stream: s, left: 1, offsets: chunk.Until - chunk.From}, chunk)
		return 1
	}
	count := 0
	for i := range records {
		count += len(records[i].Headers)
	}
	headers := make([]connect.Header, 0, count)
	dst = dst[:len(records)]
	clear(dst)
	for i := range records {
		from, to := &records[i], &dst[i]
		to.Topic, to.Partition, to.HasPartition, to.Time = s.destination, s.name.Partition, true, from.Time
		to.Key.Schema, to.Key.Raw = connect.OptionalBytes, from.Key
		to.Value.Schema, to.Value.Raw = t.schemaOf(from.Value), from.Value
		to.Position.Partition, to.Position.Index, to.Position.Label = at.Partition, from.Offset+1, at.Label
		if len(from.Headers) > 0 {
			first := len(headers)
			for _, h := range from.Headers {
				headers = append(headers, connect.Header{Name: h.Name, Value: connect.Data{Schema: t.schemaOf(h.Value), Raw: h.Value}})
			}
			to.Headers = headers[first:len(headers):len(headers)]
		}
	}
	t.used = max(t.used, len(records))
	t.track(pending{stream: s, left: len(records), offsets: chunk.Until - chunk.From, newest: records[len(records)-1].Time}, chunk)
	return len(records)
}

func (d *dialect) schemaOf(value []byte) *connect.Schema {
	if value == nil {
		return connect.OptionalBytes
	}
	return d.schema
}

func (t *task) track(p pending, chunk *microbatch.Chunk) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.pending = append(t.pending, p)
	p.stream.unsettled += p.offsets
	if len(chunk.Records) > 0 {
		p.stream.traffic.polled(len(chunk.Records), chunk.Bytes, p.newest)
	}
}

// Settle only counts: the worker stores the positions, and reopens the task
// after a record that was not written.
func (t *task) Settle(outcomes []connect.Outcome) {
	t.mu.Lock()
	defer t.mu.Unlock()
	for len(outcomes) > 0 && len(t.pending) > 0 {
		p := &t.pending[0]
		n := min(p.left, len(outcomes))
		done := outcomes[n-1].Result.Done()
		if p.left, outcomes = p.left-n, outcomes[n:]; p.left > 0 {
			return
		}
		if done {
			p.stream.unsettled -= p.offsets
			p.stream.traffic.written(p.newest)
		}
		if p.ends != nil {
			p.ends.Done()
		}
		*p, t.pending = pending{}, t.pending[1:]
	}
}

func (t *task) Close(context.Context) (err error) {
	if t.reader != nil {
		err = t.reader.Close()
	}
	t.link.close()
	return err
}
