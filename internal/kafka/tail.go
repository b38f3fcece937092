package kafka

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
	"github.com/penstock-connect/penstock/internal/signal"
)

const (
	tailFetchBytes = 1 << 20
	tailLongPoll   = 10 * time.Second
	tailFirstDelay = 50 * time.Millisecond
	tailLastDelay  = 2 * time.Second
)

// LogRecord is a record of a [Tail]. Its bytes are valid only during the callback.
type LogRecord struct {
	Partition  int32
	Offset     int64
	Time       time.Time
	Key, Value []byte
}

// Tail follows every partition of a topic from its start.
type Tail struct {
	client        *Client
	topic         string
	readCommitted bool
	outdated      signal.Wakeup // asks Run to find the leaders again

	applying sync.Mutex
	apply    func(LogRecord)

	faults fault.Tracker[int32] // by broker; noBroker for the topic's metadata

	mu       sync.Mutex
	followed Topic           // as Run last found it
	next     map[int32]int64 // of every partition known to Run
	changed  signal.Change   // notified when next or faults changes
}

const noBroker = -1

// NewTail returns a Tail that passes each record to apply, one at a time.
func (c *Client) NewTail(topic string, readCommitted bool, apply func(LogRecord)) *Tail {
	return &Tail{
		client: c, topic: topic, readCommitted: readCommitted, apply: apply,
		outdated: signal.NewWakeup(),
		next:     map[int32]int64{},
	}
}

// Run reads until ctx ends, and retries after every error.
func (t *Tail) Run(ctx context.Context) {
	backoff := signal.Backoff{First: tailFirstDelay, Longest: tailLastDelay}
	for ctx.Err() == nil {
		began := time.Now()
		if t.round(ctx, &backoff); time.Since(began) > 2*tailLastDelay {
			backoff.Reset()
		}
	}
}

// round reads from the present leaders. After one of them fails it reads on from
// the others for the length of the backoff, so that they are not held up.
func (t *Tail) round(ctx context.Context, backoff *signal.Backoff) {
	ctx, stop := context.WithCancel(ctx)
	var readers sync.WaitGroup
	defer readers.Wait()
	defer stop()

	leaders, err := t.findLeaders(ctx)
	failed := make(chan struct{}, len(leaders)+1)
	fail := func(broker int32, err error) {
		if ctx.Err() == nil {
			t.update(func() { t.faults.Set(broker, fmt.Errorf("reading topic %s: %w", t.topic, err)) })
		}
		failed <- struct{}{}
	}
	if err != nil {
		fail(noBroker, err)
	}
	for broker, wants := range leaders {
		readers.Go(func() { fail(broker, t.follow(ctx, broker, wants)) })
	}
	readers.Go(func() { t.watchLeaders(ctx) })
	select {
	case <-ctx.Done():
	case <-t.outdated:
	case <-failed:
		backoff.Wait(ctx)
	}
}

// watchLeaders looks for new leaders until ctx ends, because a fenced leader
// answers fetches with no error and no records.
func (t *Tail) watchLeaders(ctx context.Context) {
	for signal.Sleep(ctx, time.Until(signal.NextBeat(time.Now(), fenceCheckInterval))) {
		if t.client.brokerCount() < 2 && t.leadersAreLive() {
			continue // a lone broker has nobody to replace it
		}
		if topics, err := t.client.RecheckTopics(ctx, []string{t.topic}); err == nil && len(topics) == 1 {
			t.restartIfMoved(topics[0])
		}
	}
}

func (t *Tail) leadersAreLive() bool {
	t.mu.Lock()
	partitions := t.followed.Partitions
	t.mu.Unlock()
	return !slices.ContainsFunc(partitions, func(p Partition) bool { return !t.client.isLive(p.Leader) })
}

// restartIfMoved starts a new round if topic has other partitions or leaders than Run follows.
func (t *Tail) restartIfMoved(topic Topic) {
	t.mu.Lock()
	defer t.mu.Unlock()
	sameLeader := func(a, b Partition) bool { return a.Leader == b.Leader }
	if followed := t.followed.Partitions; followed != nil && !slices.EqualFunc(followed, topic.Partitions, sameLeader) {
		t.outdated.Notify()
	}
}

// findLeaders returns what to ask of each broker, and an error too if some
// partition has no leader.
func (t *Tail) findLeaders(ctx context.Context) (map[int32][]Want, error) {
	topic, err := t.client.Topic(ctx, t.topic)
	if err != nil {
		return nil, err
	}
	leaders := map[int32][]Want{}
	t.update(func() {
		t.followed = topic
		for _, p := range topic.Partitions {
			offset := t.next[p.ID]
			t.next[p.ID] = offset
			if p.Leader < 0 {
				err = connect.Retriable(fmt.Errorf("partition %d has no leader", p.ID))
				continue
			}
			want := Want{TopicPartition{t.topic, p.ID}, offset, tailFetchBytes, p.LeaderEpoch}
			leaders[p.Leader] = append(leaders[p.Leader], want)
		}
		t.faults.ClearFunc(func(broker int32, _ fault.Fault) bool {
			return leaders[broker] == nil && (broker != noBroker || err == nil)
		})
	})
	return leaders, err
}

// follow reads from one broker until a fault.
func (t *Tail) follow(ctx context.Context, broker int32, wants []Want) error {
	fetcher := t.client.NewFetcher(broker)
	defer fetcher.Close()
	// The first request does not wait, so that a recovery shows at once.
	request := FetchRequest{Wants: wants, ReadCommitted: t.readCommitted, MinBytes: 1, MaxBytes: tailFetchBytes}
	for ; ; request.MaxWait = tailLongPoll {
		reply, err := fetcher.Fetch(ctx, request)
		for i := range reply.Parts {
			if partErr := t.take(ctx, &wants[i], &reply.Parts[i]); partErr != nil {
				err = partErr
			}
		}
		t.update(func() {
			for _, want := range wants {
				t.next[want.Partition] = want.Offset
			}
			if err == nil {
				t.faults.Set(broker, nil)
			}
		})
		if err != nil {
			return err
		}
	}
}

// take applies what was fetched and moves want past it.
func (t *Tail) take(ctx context.Context, want *Want, part *Fetched) error {
	if errors.Is(part.Err, ErrOutOfRange) {
		starts, err := t.client.ListOffsets(ctx, map[TopicPartition]int64{want.TopicPartition: Earliest}, false)
		if err == nil {
			want.Offset = starts[want.TopicPartition]
		}
		return err
	}
	t.applying.Lock()
	defer t.applying.Unlock()
	for ; part.Records.Len() > 0; part.Records.DropFirst() {
		r := part.Records.First()
		t.apply(LogRecord{Partition: want.Partition, Offset: r.Offset(), Time: r.Time(), Key: r.Key(), Value: r.Value()})
	}
	want.Offset = part.Next
	return part.Err
}

func (t *Tail) update(change func()) {
	t.mu.Lock()
	defer t.mu.Unlock()
	change()
	t.changed.Notify()
}

// Trouble returns why the Tail cannot read now, or nil.
func (t *Tail) Trouble() error { return t.faults.Oldest().Cause }

// ReadToEnd returns once Run has applied all that the topic holds now, which
// means waiting for open transactions. It retries retriable errors until ctx
// ends, and then names the cause.
func (t *Tail) ReadToEnd(ctx context.Context) error {
	ends, err := t.awaitEnds(ctx)
	for err == nil {
		changed, behind := t.behind(ends)
		if behind == nil {
			return nil
		}
		if trouble := t.Trouble(); trouble != nil {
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
	return fmt.Errorf("reading topic %s to its end: %w", t.topic, err)
}

func (t *Tail) awaitEnds(ctx context.Context) (map[TopicPartition]int64, error) {
	var cause error
	backoff := signal.Backoff{First: tailFirstDelay, Longest: tailLastDelay}
	for {
		ends, err := t.listEnds(ctx)
		if err == nil || ctx.Err() == nil && !connect.IsRetriable(err) {
			return ends, err
		}
		if ctx.Err() == nil {
			cause = err
		}
		if !backoff.Wait(ctx) {
			return nil, connect.Retriable(fmt.Errorf("%w: %w", ctx.Err(), cmp.Or(cause, t.Trouble(), err)))
		}
	}
}

func (t *Tail) listEnds(ctx context.Context) (map[TopicPartition]int64, error) {
	// A fenced leader would give an old end, and the caller would act on old state.
	reply, err := t.client.currentMetadata(ctx, []string{t.topic}, withOne)
	if err != nil {
		return nil, err
	}
	topic, err := topicIn(reply, t.topic)
	if err != nil {
		return nil, err
	}
	t.restartIfMoved(topic)
	all := make([]TopicPartition, len(topic.Partitions))
	for i, p := range topic.Partitions {
		all[i] = TopicPartition{t.topic, p.ID}
	}
	return t.client.EndOffsets(ctx, map[string]Topic{t.topic: topic}, all, false)
}

// behind says what is still to be read, if anything, and returns a channel
// that closes when that may have changed.
func (t *Tail) behind(ends map[TopicPartition]int64) (<-chan struct{}, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	for tp, end := range ends {
		if next := t.next[tp.Partition]; next < end {
			return t.changed.Next(), fmt.Errorf("partition %d is read up to offset %d of %d; a transaction may be open", tp.Partition, next, end)
		}
	}
	return nil, nil
}
