package copier

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/penstock-connect/penstock/connect"
	"github.com/penstock-connect/penstock/connectors/kafka/internal/mapstore"
	"github.com/penstock-connect/penstock/connectors/kafka/internal/offsetmap"
	"github.com/penstock-connect/penstock/connectors/kafka/microbatch"
	"github.com/penstock-connect/penstock/internal/kafka"
)

// recheckTopicsEvery is how often a task that writes asks whether its
// destinations, or the map, were made anew.
const recheckTopicsEvery = 30 * time.Second

// mapKeeper writes one task's part of the offset map. See map_open.go for its start.
type mapKeeper struct {
	mapAccess
	// reading closes once the task's reader is open.
	reading <-chan struct{}
	// opening ends once the map is open, or the task goes on without it.
	opening    context.Context
	endOpening context.CancelFunc
	// replaced is set before opening ends. The task must then neither write nor store.
	replaced error
	resumed  *resumption // nil if the task claims at its start
	// Neither gains or loses an entry. The lock guards what may change in them.
	chains       map[*taskPartition]*keptChain
	destinations map[string]*keptDestination

	// flushing is held for a whole flush under at-least-once, and guards these.
	flushing chan struct{}
	follower *mapstore.Follower // nil under exactly-once
	fenced   error
	failing  bool

	mu           sync.Mutex
	outage       error             // why the opening has not ended
	writer       *offsetmap.Writer // nil unless the map is open
	runs         polledRuns
	mapID        string
	checked      time.Time // when all topic ids were last asked for
	unidentified bool      // some destination is suspect
	uncommitted  bool      // the open transaction has a flush
}

// keptChain is a source partition's part of the map.
type keptChain struct {
	id          offsetmap.ID
	destination *keptDestination
	// start is where the task began to read, in the topic with startID if that is known.
	start   int64
	startID string
	// early sums up the offsets that were passed before the map was open. None was
	// written, unless the worker failed to call PrepareTopic first.
	early      *placement
	earlyWrite bool

	writer    *offsetmap.Partition
	targetEnd int64 // of its latest copy
}

func (c *keptChain) target() kafka.TopicPartition {
	return kafka.TopicPartition{Topic: c.id.TargetTopic, Partition: c.id.Partition}
}

func (c *keptChain) passEarly(p placement) {
	if c.early != nil && c.early.topicID == p.topicID {
		p.start = min(p.start, c.early.start)
	}
	c.early, c.earlyWrite = &p, c.earlyWrite || p.written() > 0
}

// isOpen reports whether the task keeps the map by now.
func (k *mapKeeper) isOpen() bool { return k.opening.Err() != nil && k.writer != nil }

// keptDestination is a destination topic, before transforms.
type keptDestination struct {
	chains []*keptChain
	id     string
	// known says that the topic was found, and suspect that it must be looked up again.
	known, suspect bool
	prepared       bool
	// void says that a transform has moved some of its records.
	void bool
}

// mappedTask is a task that keeps the offset map. Others are no
// [connect.Precommitter], which costs a transaction two more round trips.
type mappedTask struct{ *task }

func (t mappedTask) BeforeStore(ctx context.Context) error { return t.keeper.flush(ctx) }

func (t mappedTask) BeforeCommit(ctx context.Context, polls [][]connect.Outcome) []connect.Record {
	k := t.keeper
	for _, outcomes := range polls {
		k.place(outcomes)
	}
	if !k.isOpen() {
		return nil
	}
	k.checkTopics(ctx)
	k.mu.Lock()
	defer k.mu.Unlock()
	records := k.writer.Flush()
	k.uncommitted = len(records) > 0
	return k.records(records)
}

func (k *mapKeeper) polled(p *taskPartition, chunk *microbatch.Chunk) {
	if k.resumed != nil && p != nil {
		k.resumed.polled.Store(true)
	}
	k.mu.Lock()
	defer k.mu.Unlock()
	k.runs.add(p, chunk)
}

// settled takes final outcomes. After a transaction that failed, the worker
// commits no other before it reopens the task.
func (k *mapKeeper) settled(outcomes []connect.Outcome) {
	if !k.env.ExactlyOnce {
		k.place(outcomes)
		return
	}
	k.mu.Lock()
	defer k.mu.Unlock()
	if k.uncommitted && len(outcomes) > 0 && outcomes[0].Result.Done() {
		k.uncommitted = false
		_ = k.writer.Confirm(nil) // with no map to compare, it finds no fault
	}
}

func (k *mapKeeper) place(outcomes []connect.Outcome) {
	k.mu.Lock()
	defer k.mu.Unlock()
	k.runs.place(outcomes, func(p placement) {
		chain := k.chains[p.partition]
		if k.writer == nil {
			if k.opening.Err() == nil {
				chain.passEarly(p)
			}
			return
		}
		if p.moved {
			k.void(p.partition.destination, "to other partitions")
		}
		chain.writer.Identify(p.topicID, "")
		chain.writer.Advance(p.start)
		if p.written() == 0 {
			chain.writer.Advance(p.until)
			return
		}
		d := chain.destination
		if d.void {
			chain.writer.Copied(p.from, -1, p.written())
			return
		}
		chain.writer.Copied(p.from, p.target, p.written())
		if !d.known || p.target >= 0 && p.target < chain.targetEnd {
			d.suspect, k.unidentified = true, true
		}
		if p.target >= 0 {
			chain.targetEnd = p.target + p.written()
		}
	})
}

// prepared is told of a topic that is ready for records, at first and after it was
// deleted. None is written until it has returned nil, so none before the map is open.
func (k *mapKeeper) prepared(ctx context.Context, polled, final string) error {
	if err := k.awaitOpening(ctx); err != nil || !k.isOpen() {
		return err
	}
	k.mu.Lock()
	d := k.destinations[polled]
	if final != polled {
		k.void(polled, fmt.Sprintf("to topic %q", final))
	}
	lookUp := d != nil && final == polled && (d.prepared || !d.known)
	if d != nil {
		d.prepared = true
	}
	k.mu.Unlock()
	if !lookUp {
		return nil
	}
	if topic, err := k.target.Topic(ctx, final); err == nil { // else checkTopics sees to it
		k.mu.Lock()
		defer k.mu.Unlock()
		k.identify(topic.Name, topic.ID)
	}
	return nil
}

// void has the map give no answer for a destination's source topics. The caller holds the lock.
func (k *mapKeeper) void(destination, where string) {
	d := k.destinations[destination]
	if d == nil || d.void {
		return
	}
	d.void = true
	for _, chain := range d.chains {
		chain.writer.Void()
	}
	k.env.Notice("offset map and transforms", fmt.Sprintf("a transform sends records for topic %q %s, so the offset map is void for that topic, "+
		"and consumer groups cannot be moved exactly. Rename topics by the connector's own settings, or set offset.map.enabled=false", destination, where))
}

// identify takes a destination's id. The caller holds the lock.
func (k *mapKeeper) identify(destination, id string) {
	d := k.destinations[destination]
	if d == nil {
		return
	}
	if d.known, d.suspect = true, false; d.id != id {
		d.id = id
		for _, chain := range d.chains {
			chain.writer.Identify("", id)
		}
	}
}

// checkTopics asks for the ids that are in doubt, and now and then for all. A
// failure is harmless: readers do not use a chain whose ids are out of date.
func (k *mapKeeper) checkTopics(ctx context.Context) {
	names := k.topicsToCheck()
	if len(names) == 0 {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, time.Second)
	defer cancel()
	topics, _ := k.target.TopicsNamed(ctx, names)
	k.mu.Lock()
	defer k.mu.Unlock()
	for _, topic := range topics {
		if topic.Name != k.settings.Topic {
			k.identify(topic.Name, topic.ID)
		} else if topic.ID != k.mapID {
			k.reopen(mapstore.ErrRemade)
		}
	}
}

func (k *mapKeeper) topicsToCheck() (names []string) {
	k.mu.Lock()
	defer k.mu.Unlock()
	all := time.Since(k.checked) >= recheckTopicsEvery
	if !all && !k.unidentified {
		return nil
	}
	if k.unidentified = false; all {
		k.checked, names = time.Now(), append(names, k.settings.Topic)
	}
	for name, d := range k.destinations {
		if !d.void && (all || d.suspect) {
			names = append(names, name)
		}
	}
	return names
}

// flush makes all that has settled durable, under at-least-once. It returns an
// error only if offsets must not be stored yet.
func (k *mapKeeper) flush(ctx context.Context) error {
	// Offsets that were only passed, as by a filter, would leave a hole in the map. A
	// first offset cannot wait, since a resolved "latest" must be stored at once.
	if k.resumed != nil && k.resumed.polled.Load() {
		if err := k.awaitOpening(ctx); err != nil {
			return err
		}
	}
	if !k.isOpen() { // if it is still opening, nothing has been copied
		return nil
	}
	select {
	case k.flushing <- struct{}{}:
		defer func() { <-k.flushing }()
	case <-ctx.Done():
		return connect.Retriable(fmt.Errorf("an earlier write to the offset map has not ended: %w", ctx.Err()))
	}
	if k.fenced != nil {
		return k.fenced
	}
	switch err := k.writeAndConfirm(ctx); {
	case err == nil:
		if k.failing {
			k.failing = false
			k.env.Notice(mapSubject, "")
		}
	case errors.Is(err, offsetmap.ErrFenced):
		k.fenced = connect.Retriable(k.describe(err))
		k.reopen(err)
		return k.fenced
	case errors.Is(err, mapstore.ErrRemade): // withholding the offsets would only double records
		k.reopen(err)
	case isOutage(ctx, err):
		return connect.Retriable(k.describe(err))
	default:
		k.failing = true
		k.noteLack(err)
	}
	return nil
}

// isBehind reports whether a flush has something to write.
func (k *mapKeeper) isBehind() bool {
	k.mu.Lock()
	defer k.mu.Unlock()
	return k.writer != nil && k.writer.Dirty()
}

// writeAndConfirm reads its records back, which shows whether another task has
// claimed the partitions.
func (k *mapKeeper) writeAndConfirm(ctx context.Context) error {
	k.checkTopics(ctx)
	for repeat := true; repeat; {
		k.mu.Lock()
		repeat = k.writer.Retrying() // what has settled since needs a flush of its own
		records := k.writer.Flush()
		k.mu.Unlock()
		if len(records) == 0 {
			return nil
		}
		if err := k.write(ctx, records); err != nil {
			return err
		}
		err := k.follower.CatchUp(ctx)
		if err != nil {
			return err
		}
		k.follower.View(func(m *offsetmap.Map) {
			k.mu.Lock()
			defer k.mu.Unlock()
			err = k.writer.Confirm(m)
		})
		if err != nil {
			return err
		}
	}
	return nil
}

func (k *mapKeeper) close() {
	if k.follower != nil {
		k.follower.Close()
	}
}
