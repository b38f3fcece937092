// Package tail reads a whole topic from its start and keeps following it. That is
// how state is loaded from a compacted topic, such as the worker's configs.
package tail

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/penstock-connect/penstock/connect"
	"github.com/penstock-connect/penstock/internal/fault"
	"github.com/penstock-connect/penstock/internal/kafka"
	"github.com/penstock-connect/penstock/internal/kafka/cluster"
	"github.com/penstock-connect/penstock/internal/kafka/fetch"
	"github.com/penstock-connect/penstock/internal/signal"
)

const (
	fetchBytes        = 1 << 20
	longPoll          = 10 * time.Second
	firstRetryDelay   = 50 * time.Millisecond
	longestRetryDelay = 2 * time.Second
)

// Record is a record of a [Reader]. Its bytes are valid only during the callback.
type Record struct {
	Partition  int32
	Offset     int64
	Time       time.Time
	Key, Value []byte

	fetched fetch.Record
}

// Header returns the value of the first header with that name, or nil.
func (r Record) Header(name string) []byte {
	if r.fetched == (fetch.Record{}) {
		return nil
	}
	for i := range r.fetched.Headers() {
		if found, value := r.fetched.Header(i); found == name {
			return value
		}
	}
	return nil
}

// Reader follows every partition of a topic from its start.
type Reader struct {
	client        *cluster.Client
	topic         string
	readCommitted bool
	outdated      signal.Wakeup // asks Run to find the leaders again

	applying sync.Mutex
	apply    func(Record)

	faults fault.Tracker[int32] // by broker; NoBroker for the topic's metadata

	mu       sync.Mutex
	followed cluster.Topic   // as Run last found it
	next     map[int32]int64 // of every partition known to Run
	changed  signal.Change   // notified when next or faults changes
}

// NewReader returns a Reader that passes each record to apply, one at a time.
func NewReader(c *cluster.Client, topic string, readCommitted bool, apply func(Record)) *Reader {
	return &Reader{
		client: c, topic: topic, readCommitted: readCommitted, apply: apply,
		outdated: signal.NewWakeup(),
		next:     map[int32]int64{},
	}
}

// Run reads until ctx ends, and retries after every error.
func (r *Reader) Run(ctx context.Context) {
	backoff := signal.Backoff{First: firstRetryDelay, Longest: longestRetryDelay}
	for ctx.Err() == nil {
		began := time.Now()
		if r.round(ctx, &backoff); time.Since(began) > 2*longestRetryDelay {
			backoff.Reset()
		}
	}
}

// round reads from the present leaders. After one of them fails it reads on from
// the others for the length of the backoff, so that they are not held up.
func (r *Reader) round(ctx context.Context, backoff *signal.Backoff) {
	ctx, stop := context.WithCancel(ctx)
	var readers sync.WaitGroup
	defer readers.Wait()
	defer stop()

	leaders, err := r.findLeaders(ctx)
	failed := make(chan struct{}, len(leaders)+1)
	fail := func(broker int32, err error) {
		if ctx.Err() == nil {
			r.update(func() { r.faults.Set(broker, fmt.Errorf("reading topic %s: %w", r.topic, err)) })
		}
		failed <- struct{}{}
	}
	if err != nil {
		fail(cluster.NoBroker, err)
	}
	for broker, wants := range leaders {
		readers.Go(func() { fail(broker, r.follow(ctx, broker, wants)) })
	}
	readers.Go(func() { r.watchLeaders(ctx) })
	select {
	case <-ctx.Done():
	case <-r.outdated:
	case <-failed:
		backoff.Wait(ctx)
	}
}

// watchLeaders looks for new leaders until ctx ends, because a fenced leader
// answers fetches with no error and no records.
func (r *Reader) watchLeaders(ctx context.Context) {
	for signal.Sleep(ctx, time.Until(signal.NextBeat(time.Now(), cluster.FenceCheckInterval))) {
		if r.client.BrokerCount() < 2 && r.leadersAreLive() {
			continue // a lone broker has nobody to replace it
		}
		if topics, err := r.client.RecheckTopics(ctx, []string{r.topic}); err == nil && len(topics) == 1 {
			r.restartIfMoved(topics[0])
		}
	}
}

func (r *Reader) leadersAreLive() bool {
	r.mu.Lock()
	partitions := r.followed.Partitions
	r.mu.Unlock()
	return !slices.ContainsFunc(partitions, func(p cluster.Partition) bool { return !r.client.IsLive(p.Leader) })
}

// restartIfMoved starts a new round if topic has other partitions or leaders than Run follows.
func (r *Reader) restartIfMoved(topic cluster.Topic) {
	r.mu.Lock()
	defer r.mu.Unlock()
	sameLeader := func(a, b cluster.Partition) bool { return a.Leader == b.Leader }
	if followed := r.followed.Partitions; followed != nil && !slices.EqualFunc(followed, topic.Partitions, sameLeader) {
		r.outdated.Notify()
	}
}

// findLeaders returns what to ask of each broker, and an error too if some
// partition has no leader.
func (r *Reader) findLeaders(ctx context.Context) (map[int32][]fetch.PartitionRequest, error) {
	topic, err := r.client.Topic(ctx, r.topic)
	if err != nil {
		return nil, err
	}
	leaders := map[int32][]fetch.PartitionRequest{}
	r.update(func() {
		r.followed = topic
		for _, p := range topic.Partitions {
			offset := r.next[p.ID]
			r.next[p.ID] = offset
			if p.Leader < 0 {
				err = connect.Retriable(fmt.Errorf("partition %d has no leader", p.ID))
				continue
			}
			want := fetch.PartitionRequest{
				TopicPartition: kafka.TopicPartition{Topic: r.topic, Partition: p.ID}, Offset: offset, MaxBytes: fetchBytes, LeaderEpoch: p.LeaderEpoch,
			}
			leaders[p.Leader] = append(leaders[p.Leader], want)
		}
		r.faults.ClearFunc(func(broker int32, _ fault.Fault) bool {
			return leaders[broker] == nil && (broker != cluster.NoBroker || err == nil)
		})
	})
	return leaders, err
}

// follow reads from one broker until an error.
func (r *Reader) follow(ctx context.Context, broker int32, wants []fetch.PartitionRequest) error {
	fetcher := fetch.NewFetcher(r.client, broker)
	defer fetcher.Close()
	// The first request does not wait, so that a recovery shows at once.
	request := fetch.Request{Partitions: wants, ReadCommitted: r.readCommitted, MinBytes: 1, MaxBytes: fetchBytes}
	for ; ; request.MaxWait = longPoll {
		reply, err := fetcher.Fetch(ctx, request)
		for i := range reply.Partitions {
			if partErr := r.take(ctx, &wants[i], &reply.Partitions[i]); partErr != nil {
				err = partErr
			}
		}
		r.update(func() {
			for _, want := range wants {
				r.next[want.Partition] = want.Offset
			}
			if err == nil {
				r.faults.Set(broker, nil)
			}
		})
		if err != nil {
			return err
		}
	}
}

// take applies what was fetched and moves want past it.
func (r *Reader) take(ctx context.Context, want *fetch.PartitionRequest, part *fetch.PartitionReply) error {
	if errors.Is(part.Err, fetch.ErrOutOfRange) {
		starts, err := r.client.ListOffsets(ctx, map[kafka.TopicPartition]int64{want.TopicPartition: cluster.Earliest}, false)
		if err == nil {
			want.Offset = starts[want.TopicPartition]
		}
		return err
	}
	r.applying.Lock()
	defer r.applying.Unlock()
	for ; part.Records.Len() > 0; part.Records.DropFirst() {
		record := part.Records.First()
		r.apply(Record{Partition: want.Partition, Offset: record.Offset(), Time: record.Time(), Key: record.Key(), Value: record.Value(), fetched: record})
	}
	want.Offset = part.Next
	return part.Err
}

func (r *Reader) update(change func()) {
	r.mu.Lock()
	defer r.mu.Unlock()
	change()
	r.changed.Notify()
}

// Trouble returns why the Reader cannot read now, or nil.
func (r *Reader) Trouble() error { return r.faults.Oldest().Cause }

// ReadToEnd returns once Run has applied all that the topic holds now, which
// means waiting for open transactions. It retries retriable errors until ctx
// ends, and then names the cause.
func (r *Reader) ReadToEnd(ctx context.Context) error {
	ends, err := r.awaitEnds(ctx)
	for err == nil {
		changed, behind := r.behind(ends)
		if behind == nil {
			return nil
		}
		if trouble := r.Trouble(); trouble != nil {
			if behind = trouble; !connect.IsRetriable(trouble) {
				return trouble
			}
		}
		select {
		case <-changed:
		case <-ctx.Done():
			err = connect.Retriable(fmt.Errorf("%w: %w", ctx.Err(), behind))
		}
	}
	return fmt.Errorf("reading topic %s to its end: %w", r.topic, err)
}

func (r *Reader) awaitEnds(ctx context.Context) (map[kafka.TopicPartition]int64, error) {
	var cause error
	backoff := signal.Backoff{First: firstRetryDelay, Longest: longestRetryDelay}
	for {
		ends, err := r.listEnds(ctx)
		if err == nil || ctx.Err() == nil && !connect.IsRetriable(err) {
			return ends, err
		}
		if ctx.Err() == nil {
			cause = err
		}
		if !backoff.Wait(ctx) {
			return nil, connect.Retriable(fmt.Errorf("%w: %w", ctx.Err(), cmp.Or(cause, r.Trouble(), err)))
		}
	}
}

func (r *Reader) listEnds(ctx context.Context) (map[kafka.TopicPartition]int64, error) {
	// A fenced leader would give an old end, and the caller would act on old state.
	topic, err := r.client.CheckedTopic(ctx, r.topic)
	if err != nil {
		return nil, err
	}
	r.restartIfMoved(topic)
	all := make([]kafka.TopicPartition, len(topic.Partitions))
	for i, p := range topic.Partitions {
		all[i] = kafka.TopicPartition{Topic: r.topic, Partition: p.ID}
	}
	return r.client.EndOffsets(ctx, map[string]cluster.Topic{r.topic: topic}, all, false)
}

// behind says what is still to be read, if anything, and returns a channel
// that closes when that may have changed.
func (r *Reader) behind(ends map[kafka.TopicPartition]int64) (<-chan struct{}, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for tp, end := range ends {
		if next := r.next[tp.Partition]; next < end {
			return r.changed.Next(), fmt.Errorf("partition %d is read up to offset %d of %d; a transaction may be open", tp.Partition, next, end)
		}
	}
	return nil, nil
}
