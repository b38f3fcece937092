package consumer

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/penstock-connect/penstock/internal/fault"
	"github.com/penstock-connect/penstock/internal/kafka"
	"github.com/penstock-connect/penstock/internal/kafka/cluster"
	"github.com/penstock-connect/penstock/internal/kafka/fetch"
	"github.com/penstock-connect/penstock/internal/kafka/recordbatch"
	"github.com/penstock-connect/penstock/internal/signal"
)

// Position is where reading goes on in a partition.
type Position struct {
	// Offset may be [cluster.Earliest] or [cluster.Latest].
	Offset int64
	// topicID, and the leader epoch of the record before Offset, show whether the log
	// is still the one that was read. They are "" and -1 if unknown.
	topicID string
	epoch   int32
}

// At returns the Position of an offset in whatever log the partition has.
func At(offset int64) Position { return Position{Offset: offset, epoch: -1} }

// After returns the Position after a record of the chunk that p ends.
func (p Position) After(offset int64) Position { return Position{offset + 1, p.topicID, p.epoch} }

// Back returns the Position of an earlier offset in p's log.
func (p Position) Back(offset int64) Position { return Position{offset, p.topicID, -1} }

// Chunk is the records of one Kafka batch. One with none only moves the position.
type Chunk struct {
	kafka.TopicPartition
	Records fetch.Records
	// Next is the position after the chunk, and End where the log ended.
	Next Position
	End  int64
	// Reset says that Next does not follow from the last position: it is where
	// auto.offset.reset starts, or the log has changed.
	Reset bool
	// Buffer holds the records' bytes. The caller is one of its users.
	Buffer *fetch.Buffer
}

// ReaderOptions describe a [Reader]. The functions must not block or call the Reader.
type ReaderOptions struct {
	// ReadAhead returns how many bytes may be fetched and not yet taken.
	ReadAhead func() int64
	// OnTrouble is told what keeps a partition from being read, and the zero Fault
	// when nothing does.
	OnTrouble func(fault.Fault)
	// OnGap is told of records that were lost before they were read.
	OnGap func(partition kafka.TopicPartition, text string)
	// OnFetch is told the size of each reply, and how many brokers are being read from.
	OnFetch func(bytes int64, brokers int)
}

// Reader reads some partitions from given positions, and retries what can be retried.
// To change the partitions or go back, close it and open another. One goroutine at
// a time calls Next.
type Reader struct {
	client   *cluster.Client
	settings *Settings
	options  ReaderOptions
	life     context.Context
	end      context.CancelFunc
	running  sync.WaitGroup
	// arrived wakes Next, and refreshNow the goroutine in leaders.go.
	arrived, refreshNow signal.Wakeup
	faults              fault.Tracker[readSource]
	decoder             fetch.Decoder

	mu         sync.Mutex
	partitions []*partition // sorted
	brokers    map[int32]*broker
	queue      []fetched
	err        error
}

// readSource is a partition, or with no topic, a broker or the metadata.
type readSource kafka.TopicPartition

type partition struct {
	kafka.TopicPartition
	position Position
	// outOfRange says that the leader's log does not hold the position.
	outOfRange bool
	// leader is -1 until it is known, and again after an error.
	leader, leaderEpoch int32
	follower            int32
	followerUntil       time.Time
	// checkedIn is the last leader epoch in which the log was seen to hold what was read.
	checkedIn int32
	// fetchedBy is the broker whose fetch is under way. Its reply counts only while this holds.
	fetchedBy *broker
}

// fetched is one partition's share of a reply.
type fetched struct {
	kafka.TopicPartition
	batches []recordbatch.Batch
	from    int64
	next    Position
	end     int64
	reset   bool
	buffer  *fetch.Buffer
	// lastOf is set in a reply's last share. Taking it lets that broker be asked again.
	lastOf *broker
}

// NewReader starts to read.
func NewReader(client *cluster.Client, s *Settings, starts map[kafka.TopicPartition]Position, o ReaderOptions) *Reader {
	r := &Reader{
		client: client, settings: s, options: o, brokers: map[int32]*broker{},
		arrived: signal.NewWakeup(), refreshNow: signal.NewWakeup(),
	}
	r.faults.Report = o.OnTrouble
	r.life, r.end = context.WithCancel(context.Background())
	for tp, start := range starts {
		r.partitions = append(r.partitions, &partition{TopicPartition: tp, position: start, leader: cluster.NoBroker})
	}
	slices.SortFunc(r.partitions, func(a, b *partition) int { return a.Compare(b.TopicPartition) })
	r.running.Go(r.followLeaders)
	return r
}

// Close stops reading. It may overlap Next, and chunks already taken stay valid.
func (r *Reader) Close() {
	r.mu.Lock()
	r.end()
	r.mu.Unlock()
	r.running.Wait()
	r.faults.Close()
	for _, b := range r.brokers {
		b.fetcher.Close()
	}
}

// Wait returns once Next may have something new, or ctx ends.
func (r *Reader) Wait(ctx context.Context) { signal.Wait(ctx, r.arrived) }

// Next returns the next chunk, or false if none has come. An error is not retriable,
// and follows all that was read before it.
func (r *Reader) Next() (Chunk, bool, error) {
	r.mu.Lock()
	if len(r.queue) == 0 {
		defer r.mu.Unlock()
		return Chunk{}, false, r.err
	}
	f := &r.queue[0]
	chunk := Chunk{TopicPartition: f.TopicPartition, Next: f.next, End: f.end, Reset: f.reset, Buffer: f.buffer}
	if len(f.batches) == 0 {
		r.dropFirst()
		r.mu.Unlock()
		return chunk, true, nil
	}
	batch, from := &f.batches[0], f.from
	chunk.Next.Offset, chunk.Next.epoch = batch.LastOffset+1, batch.LeaderEpoch
	if f.batches = f.batches[1:]; len(f.batches) == 0 && chunk.Next.Offset == f.next.Offset {
		r.dropFirst()
	} else {
		f.buffer.Retain()
	}
	r.mu.Unlock()

	var err error
	if chunk.Records, _, err = r.decoder.Decode(batch, from, batch.LastOffset+1); err != nil {
		return Chunk{}, false, fmt.Errorf("reading %v at offset %d: %w", chunk.TopicPartition, max(from, batch.FirstOffset), err)
	}
	return chunk, true, nil
}

func (r *Reader) dropFirst() {
	b := r.queue[0].lastOf
	r.queue[0] = fetched{}
	if r.queue = r.queue[1:]; b != nil {
		b.queuedReplies--
		r.startFetches()
	}
}

func (r *Reader) enqueue(f fetched) {
	r.queue = append(r.queue, f)
	r.arrived.Notify()
}

// reset moves a partition to another offset, and tells the caller in turn.
func (r *Reader) reset(p *partition, offset int64) {
	p.position, p.outOfRange = p.position.Back(offset), false
	r.enqueue(fetched{TopicPartition: p.TopicPartition, next: p.position, end: offset, reset: true})
}

func (r *Reader) fail(err error) {
	if r.err == nil && r.life.Err() == nil {
		r.err = err
		r.arrived.Notify()
	}
}
