package copier

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"github.com/penstock-connect/penstock/connect"
	"github.com/penstock-connect/penstock/connectors/kafka/microbatch"
	"github.com/penstock-connect/penstock/internal/kafka"
	"github.com/penstock-connect/penstock/internal/kafka/recordbatch"
	"github.com/penstock-connect/penstock/internal/signal"
)

// pollBytes is the size at which a poll takes no further chunk.
const pollBytes = 512 << 10

// task turns a reader's chunks into records.
type task struct {
	settings   *Settings
	clusters   *clusters
	reader     *microbatch.Reader // nil with no partition to read
	partitions map[microbatch.TopicPartition]*taskPartition
	byKey      map[*connect.Partition]*taskPartition
	ahead      preparedAhead
	keeper     *mapKeeper  // nil without an offset map
	syncs      *syncWriter // nil without offset syncs

	// life bounds the goroutines in background.
	life       context.Context
	end        context.CancelFunc
	background sync.WaitGroup
	progress   signal.Wakeup // wakes keepFresh
	booksBegun sync.Once     // see beginBookkeeping

	// Only Poll uses these.
	markerDue bool // firstStartMarker is yet to be polled
	mapDue    bool // the offset map is yet to get its first transaction
	batch     *microbatch.Batch
	scratch   []microbatch.Record
	used      int // of scratch

	// Only Committed uses these, for Settings.Group.
	uncommitted   map[kafka.TopicPartition]int64
	commitFailing bool

	mu       sync.Mutex
	inFlight []polledChunk    // in the order they settle
	busy     []*taskPartition // see keepFresh
}

// taskPartition is one source partition of a task.
type taskPartition struct {
	name        kafka.TopicPartition
	label       string // the partition number, for metrics
	destination string
	key         connect.Partition
	rerouted    atomic.Bool // a transform has sent one of its topic's records to another

	// The task's lock guards these.
	unwritten        int64 // offsets polled and not yet written
	traffic          traffic
	forwarded        int64 // records polled in encoded batches
	busy, progressed bool  // see keepFresh
}

// polledChunk is a chunk that has not fully settled.
type polledChunk struct {
	partition      *taskPartition
	unsettled      int // entries
	records        int
	release        func() // lets the reader reuse the bytes of encoded batches; nil if it may not
	offsets        int64
	oldest, newest time.Time         // the first and the last record's timestamp
	lastOf         *microbatch.Batch // the batch that is done with this chunk
}

// Open starts a task on the partitions that Plan gave it.
func (s *source) Open(ctx context.Context, env connect.Env) (connect.SourceTask, error) {
	settings := &s.settings
	partitions, err := parsePartitions(settings.task[partitionsKey])
	if err != nil {
		return nil, fmt.Errorf("%s%s: %w", taskPrefix, partitionsKey, err)
	}
	t := &task{
		settings: settings, progress: signal.NewWakeup(), uncommitted: map[kafka.TopicPartition]int64{},
		partitions: map[microbatch.TopicPartition]*taskPartition{}, byKey: map[*connect.Partition]*taskPartition{},
	}
	for _, tp := range partitions {
		p := &taskPartition{name: tp, label: strconv.Itoa(int(tp.Partition)), destination: settings.Destination.Name(tp.Topic)}
		p.key = connect.Partition{Key: settings.Format.Key(tp), Topic: tp.Topic, Offset: settings.Format.render, Describe: func(at connect.Position) string {
			return fmt.Sprintf("source topic %q, partition %d, offset %d", tp.Topic, tp.Partition, at.Index-1)
		}}
		t.partitions[microbatch.TopicPartition(tp)], t.byKey[&p.key] = p, p
	}
	if t.clusters, err = openClusters(settings, env); err != nil {
		return nil, err
	}
	t.life, t.end = context.WithCancel(context.Background())
	if err := t.open(ctx, partitions, &s.reopens); err != nil {
		_ = t.Close(ctx)
		return nil, t.withLossAdvice(err)
	}
	t.markerDue, t.mapDue = settings.task[storesMarkerKey] != "", t.keeper != nil && env.ExactlyOnce
	if env.Bookkeeper != nil && t.reader != nil && settings.Syncs.Enabled {
		t.syncs = startSyncWriter(settings, env)
	}
	if t.keeper != nil {
		return mappedTask{t}, nil
	}
	return t, nil
}

func (t *task) open(ctx context.Context, partitions []kafka.TopicPartition, reopens *reopenHistory) error {
	if len(partitions) == 0 {
		return nil
	}
	env := t.clusters.env
	stored, err := readOffsets(ctx, env, &t.settings.Format, partitions)
	if err != nil {
		return err
	}
	unstarted := slices.DeleteFunc(slices.Clone(partitions), func(tp kafka.TopicPartition) bool {
		_, ok := stored[microbatch.TopicPartition(tp)]
		return ok
	})
	starts, err := t.settings.taskStarts(ctx, t.clusters.source, unstarted)
	if err != nil {
		return err
	}
	config := t.settings.ReaderConfig(env, partitions, starts)
	config.Store = stored
	reading := make(chan struct{})
	if t.settings.Map.Enabled && env.Bookkeeper != nil {
		t.keeper = t.newMapKeeper(reopens, reading, partitions, stored, starts)
	}
	if len(unstarted) > 0 || env.ExactlyOnce {
		t.beginBookkeeping()
	} else if t.keeper != nil {
		t.keeper.resumed = &resumption{format: &t.settings.Format}
		t.background.Go(t.resumeMap)
	}
	if t.reader, err = microbatch.Open(ctx, config); err == nil {
		close(reading)
	}
	return err
}

// beginBookkeeping starts, once, to open the offset map and to keep it and the stored
// offsets fresh. A task that resumes with nothing to copy puts that off until it has
// something, so a restart of many idle tasks writes nothing.
func (t *task) beginBookkeeping() {
	t.booksBegun.Do(func() {
		if t.keeper != nil {
			t.background.Go(func() { t.keeper.run(t.life, t.clusters) })
		}
		if env := &t.clusters.env; env.Bookkeeper != nil && !env.ExactlyOnce {
			t.background.Go(func() { t.keepFresh(t.life) })
		}
	})
}

func (t *task) withLossAdvice(err error) error {
	if errors.Is(err, microbatch.ErrDataLoss) {
		return fmt.Errorf("%w. %s", err, t.settings.LossAdvice)
	}
	return err
}

func (t *task) Poll(ctx context.Context, dst []connect.Record) (int, error) {
	if t.markerDue {
		t.markerDue = false
		return t.emitPosition(dst, connect.Position{Partition: firstStartMarker()}), nil
	}
	if !t.mapDue {
		return t.pollChunks(ctx, dst)
	}
	// Once the map is open, it needs a transaction even if there is nothing to copy.
	if opening := t.keeper.opening; opening.Err() == nil {
		untilOpen, cancel := context.WithCancel(ctx)
		defer cancel()
		defer context.AfterFunc(opening, cancel)()
		if n, err := t.pollChunks(untilOpen, dst); !errors.Is(err, context.Canceled) || opening.Err() == nil {
			return n, err
		}
	}
	t.mapDue = false
	return t.emitPosition(dst, connect.Position{}), nil
}

// emitPosition writes an entry that belongs to no source partition.
func (t *task) emitPosition(dst []connect.Record, at connect.Position) int {
	dst[0] = connect.Record{PositionOnly: true, Position: at}
	t.track(polledChunk{partition: new(taskPartition), unsettled: 1}, new(microbatch.Chunk))
	return 1
}

// pollChunks waits for one chunk, and adds those that are ready too.
func (t *task) pollChunks(ctx context.Context, dst []connect.Record) (n int, err error) {
	if t.reader == nil {
		<-ctx.Done()
		return 0, ctx.Err()
	}
	if dst = dst[:min(len(dst), t.settings.PollRecords)]; len(t.scratch) < len(dst) {
		t.scratch = make([]microbatch.Record, len(dst))
	}
	for n == 0 {
		chunk, err := t.nextChunk(ctx, t.scratch[:len(dst)])
		if err != nil {
			return 0, t.withLossAdvice(err)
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
	if n := len(t.inFlight); n > 0 {
		t.inFlight[n-1].lastOf = batch
	} else {
		batch.Done()
	}
}

// emit writes a chunk's entries to dst, and returns how many there are.
func (t *task) emit(dst []connect.Record, chunk *microbatch.Chunk) int {
	p, records, format := t.partitions[chunk.TopicPartition], chunk.Records, &t.settings.Format
	at := connect.Position{Partition: &p.key, Index: chunk.Until, Label: cmp.Or(chunk.TopicID, chunk.Fingerprint)}
	if len(chunk.Encoded) > 0 {
		return t.emitEncoded(dst, p, at, chunk)
	}
	if len(records) == 0 {
		if at.Index < format.shift() { // no record has been copied, so there is no last offset to store
			return 0
		}
		dst[0] = connect.Record{PositionOnly: true, Position: at}
		t.track(polledChunk{partition: p, unsettled: 1, offsets: chunk.Until - chunk.From}, chunk)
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
		to.Topic, to.Partition, to.HasPartition, to.Time = p.destination, p.name.Partition, true, from.Time
		to.Compression = connect.Compression(chunk.Codec)
		to.Key.Schema, to.Key.Raw = connect.OptionalBytes, from.Key
		to.Value.Schema, to.Value.Raw = format.schemaOf(from.Value), from.Value
		to.Position.Partition, to.Position.Index, to.Position.Label = at.Partition, from.Offset+1, at.Label
		if len(from.Headers) > 0 {
			first := len(headers)
			for _, h := range from.Headers {
				headers = append(headers, connect.Header{Name: h.Name, Value: connect.Data{Schema: format.schemaOf(h.Value), Raw: h.Value}})
			}
			to.Headers = headers[first:len(headers):len(headers)]
		}
	}
	t.used = max(t.used, len(records))
	t.track(polledChunk{
		partition: p, unsettled: len(records), records: len(records), offsets: chunk.Until - chunk.From,
		oldest: records[0].Time, newest: records[len(records)-1].Time,
	}, chunk)
	return len(records)
}

// emitEncoded is emit for a chunk of whole record batches, with an entry for each.
func (t *task) emitEncoded(dst []connect.Record, p *taskPartition, at connect.Position, chunk *microbatch.Chunk) int {
	polled := polledChunk{partition: p, unsettled: len(chunk.Encoded), offsets: chunk.Until - chunk.From, release: chunk.Release}
	polled.oldest = firstTime(chunk.Encoded[0].Bytes)
	dst = dst[:len(chunk.Encoded)]
	clear(dst)
	for i := range dst {
		from, to := &chunk.Encoded[i], &dst[i]
		to.Topic, to.Partition, to.HasPartition, to.Encoded = p.destination, p.name.Partition, true, from.Bytes
		to.Position = at
		to.Position.Index = from.Until
		polled.records, polled.newest = polled.records+int(from.Until-from.From), from.Time
	}
	t.track(polled, chunk)
	return len(dst)
}

// firstTime returns the timestamp of an encoded batch's first record, or zero if it has none.
func firstTime(encoded []byte) time.Time {
	if batch, err := recordbatch.Parse(encoded); err == nil && batch.FirstTimestamp() >= 0 {
		return time.UnixMilli(batch.FirstTimestamp())
	}
	return time.Time{}
}

func (t *task) track(c polledChunk, chunk *microbatch.Chunk) {
	source := t.partitions[chunk.TopicPartition] // nil from emitPosition
	if source != nil {
		t.beginBookkeeping()
	}
	if t.keeper != nil {
		t.keeper.polled(source, chunk)
	}
	if t.syncs != nil {
		t.syncs.polled(source, chunk)
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	t.inFlight = append(t.inFlight, c)
	c.partition.unwritten += c.offsets
	if c.records > 0 {
		c.partition.traffic.polled(&c, chunk.Bytes, time.Now())
	}
	if len(chunk.Encoded) > 0 {
		c.partition.forwarded += int64(c.records)
	}
}

// Settle only takes notes: the worker stores the positions, and reopens the task
// after a record that was not written.
func (t *task) Settle(outcomes []connect.Outcome) {
	if t.keeper != nil {
		t.keeper.settled(outcomes)
	}
	if t.syncs != nil {
		t.syncs.settled(outcomes)
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	for len(outcomes) > 0 && len(t.inFlight) > 0 {
		c := &t.inFlight[0]
		n := min(c.unsettled, len(outcomes))
		done := outcomes[n-1].Result.Done()
		if c.release != nil && slices.ContainsFunc(outcomes[:n], func(o connect.Outcome) bool { return o.Result != connect.Written }) {
			c.release = nil // the worker may still use the bytes
		}
		if c.unsettled, outcomes = c.unsettled-n, outcomes[n:]; c.unsettled > 0 {
			return
		}
		if done {
			c.partition.unwritten -= c.offsets
			c.partition.traffic.written(c, time.Now())
			t.noteProgress(c.partition)
		}
		if c.release != nil {
			c.release()
		}
		if c.lastOf != nil {
			c.lastOf.Done()
		}
		*c, t.inFlight = polledChunk{}, t.inFlight[1:]
	}
}

func (t *task) Close(ctx context.Context) (err error) {
	t.end()
	t.booksBegun.Do(func() {}) // a call that was abandoned must start nothing now
	t.background.Wait()
	if t.syncs != nil {
		t.syncs.close(ctx)
	}
	if t.keeper != nil {
		t.keeper.close()
	}
	if t.reader != nil {
		err = t.reader.Close()
	}
	t.clusters.close()
	return err
}
