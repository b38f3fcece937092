package copier

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"sync"
	"time"

	"github.com/penstock-connect/penstock/connect"
	"github.com/penstock-connect/penstock/connectors/kafka/internal/mapstore"
	"github.com/penstock-connect/penstock/connectors/kafka/internal/offsetmap"
	"github.com/penstock-connect/penstock/connectors/kafka/microbatch"
	"github.com/penstock-connect/penstock/internal/kafka"
	"github.com/penstock-connect/penstock/internal/kafka/cluster"
	"github.com/penstock-connect/penstock/internal/signal"
)

const (
	mapSubject = "offset map"
	// A task that the map has reopened maxReopens times within reopenWindow goes on without it.
	maxReopens, reopenWindow = 4, 10 * time.Minute
	mapCheckTimeout          = 30 * time.Second
)

// mapAccess is a task's way to the offset map's topic.
type mapAccess struct {
	settings *OffsetMap
	env      connect.Env
	target   *cluster.Client
	reopens  *reopenHistory
}

// reopenHistory outlives a task's sessions. Two connectors of one name that share
// a map would otherwise fence each other for ever, and never store an offset.
type reopenHistory struct {
	mu    sync.Mutex
	times [maxReopens]time.Time // the latest first
	cause error
}

// tooOften returns the latest cause if there have been too many, and else nil.
func (h *reopenHistory) tooOften() error {
	h.mu.Lock()
	defer h.mu.Unlock()
	if time.Since(h.times[maxReopens-1]) > reopenWindow {
		return nil
	}
	return fmt.Errorf("the task had to start over %d times, the last because %v; if another connector of this name writes that map, "+ //nolint:errorlint // it must not pass for an outage
		"give one of them its own offset.map.topic", maxReopens, h.cause)
}

func (a *mapAccess) reopen(cause error) {
	h := a.reopens
	h.mu.Lock()
	copy(h.times[1:], h.times[:])
	h.times[0], h.cause = time.Now(), cause
	h.mu.Unlock()
	a.env.Bookkeeper.Reopen(a.describe(cause))
}

func (a *mapAccess) describe(err error) error {
	return fmt.Errorf("the offset map in topic %q: %w", a.settings.Topic, err)
}

// isOutage tells an error that is worth waiting for from one that only the user can mend.
func isOutage(ctx context.Context, err error) bool {
	return !errors.Is(err, kafka.ErrTooFewBrokers) && !errors.Is(err, kafka.ErrDenied) &&
		(ctx.Err() != nil || connect.IsRetriable(err) || errors.Is(err, offsetmap.ErrFenced) ||
			errors.Is(err, mapstore.ErrMissing) || errors.Is(err, mapstore.ErrRemade))
}

func (a *mapAccess) noteLack(cause error) {
	fix := ""
	if errors.Is(cause, kafka.ErrDenied) {
		fix = " The producer needs Write on that topic, and the admin client Read, and Create while it is missing."
	}
	a.env.Notice(mapSubject, fmt.Sprintf("the offset map in topic %q is not written, so consumer groups cannot be moved exactly; the copy goes on. "+
		"The cause: %v.%s To do without the map, set offset.map.enabled=false", a.settings.Topic, cause, fix))
}

func (a *mapAccess) records(from []offsetmap.Record) []connect.Record {
	records := make([]connect.Record, len(from))
	for i, r := range from {
		records[i] = connect.Record{Topic: a.settings.Topic, HasPartition: true, Bookkeeping: true, Key: connect.Bytes(r.Key), Value: connect.Bytes(r.Value)}
	}
	return records
}

func (a *mapAccess) write(ctx context.Context, records []offsetmap.Record) error {
	err := a.env.Bookkeeper.Write(ctx, a.records(records))
	return kafka.NeedsRight(err, "Write", "topic", a.settings.Topic)
}

// createAndWrite creates the map's topic, and writes records to it. With none it
// writes a tombstone, since a transaction must not be the first to meet a denial.
func (a *mapAccess) createAndWrite(ctx context.Context, records []offsetmap.Record) error {
	err := mapstore.Create(ctx, a.env.Topics, a.settings.Topic, int16(a.settings.Replication))
	if errors.Is(err, kafka.ErrTooFewBrokers) {
		return fmt.Errorf("offset.map.topic.replication.factor is %d: %w", a.settings.Replication, err)
	} else if err != nil {
		return err
	}
	if len(records) == 0 {
		nobodys := offsetmap.NewWriter(offsetmap.Config{}, []offsetmap.ID{{Connector: a.env.Connector, Topic: "-", TargetTopic: "-"}}).Claim()
		records = []offsetmap.Record{{Key: nobodys[0].Key}}
	}
	return a.write(ctx, records)
}

// readStart is where a task begins to read a partition.
type readStart struct {
	partition *taskPartition
	microbatch.Offset
}

// open claims the partitions in the map, and reads what it has of them. Nothing
// may be copied before it returns.
func (a *mapAccess) open(ctx context.Context, starts []readStart) (_ *mapKeeper, err error) {
	if err := a.reopens.tooOften(); err != nil {
		return nil, err
	}
	ids := make([]offsetmap.ID, len(starts))
	for i, start := range starts {
		p := start.partition
		ids[i] = offsetmap.ID{Connector: a.env.Connector, Topic: p.name.Topic, Partition: p.name.Partition, TargetTopic: p.destination}
	}
	k := &mapKeeper{
		mapAccess: *a, flushing: make(chan struct{}, 1), checked: time.Now(),
		chains: map[*taskPartition]*keptChain{}, destinations: map[string]*keptDestination{},
		writer: offsetmap.NewWriter(offsetmap.Config{Owner: rand.Uint64(), Transactional: a.env.ExactlyOnce, MaxBytes: a.settings.MaxBytes}, ids),
	}
	if err := a.createAndWrite(ctx, k.writer.Claim()); err != nil {
		return nil, err
	}
	follower := mapstore.Follow(a.target, a.settings.Topic, k.writer.Has)
	defer func() {
		if err != nil || a.env.ExactlyOnce { // a transaction does the fencing
			follower.Close()
		} else {
			k.follower = follower
		}
	}()
	if err := follower.CatchUp(ctx); err != nil {
		return nil, kafka.NeedsRight(err, "Read", "topic", a.settings.Topic)
	}
	topics, ends, err := a.lookUpTargets(ctx, starts)
	if err != nil {
		return nil, err
	}
	k.mapID = topics[a.settings.Topic].ID
	follower.View(func(m *offsetmap.Map) {
		for i := 0; i < len(starts) && err == nil; i++ {
			err = k.begin(m, ids[i], starts[i], topics, ends)
		}
	})
	if err != nil {
		return nil, err
	}
	return k, nil
}

func (k *mapKeeper) begin(m *offsetmap.Map, id offsetmap.ID, start readStart, topics map[string]cluster.Topic, ends map[kafka.TopicPartition]int64) (err error) {
	d := k.destinations[id.TargetTopic]
	if d == nil {
		topic, exists := topics[id.TargetTopic]
		d = &keptDestination{id: topic.ID, known: exists}
		k.destinations[id.TargetTopic] = d
	}
	chain := &keptChain{destination: d, targetEnd: ends[kafka.TopicPartition{Topic: id.TargetTopic, Partition: id.Partition}]}
	k.chains[start.partition], d.chains = chain, append(d.chains, chain)
	chain.writer, err = k.writer.Begin(m, id, offsetmap.Start{Next: start.Next, TargetEnd: chain.targetEnd, SourceID: start.TopicID, TargetID: d.id})
	return err
}

// lookUpTargets returns the map's topic, the destinations that exist, and where their partitions end.
func (a *mapAccess) lookUpTargets(ctx context.Context, starts []readStart) (map[string]cluster.Topic, map[kafka.TopicPartition]int64, error) {
	names := []string{a.settings.Topic}
	for _, start := range starts {
		names = append(names, start.partition.destination)
	}
	slices.Sort(names)
	found, err := a.target.TopicsNamed(ctx, slices.Compact(names))
	if err != nil {
		return nil, nil, err
	}
	topics := map[string]cluster.Topic{}
	for _, topic := range found {
		topics[topic.Name] = topic
	}
	if _, exists := topics[a.settings.Topic]; !exists {
		return nil, nil, mapstore.ErrMissing
	}
	latest := map[kafka.TopicPartition]int64{}
	for _, start := range starts {
		if p := start.partition; int(p.name.Partition) < len(topics[p.destination].Partitions) {
			latest[kafka.TopicPartition{Topic: p.destination, Partition: p.name.Partition}] = cluster.Latest
		}
	}
	ends, err := a.target.ListOffsets(ctx, latest, false)
	return topics, ends, err
}

// awaitUsable reopens a task that runs without the map, once nothing is lacking.
func (a *mapAccess) awaitUsable(ctx context.Context, starts []readStart) {
	for backoff := (signal.Backoff{First: 2 * time.Second, Longest: time.Minute}); backoff.Wait(ctx); {
		attempt, cancel := context.WithTimeout(ctx, mapCheckTimeout)
		err := a.check(attempt, starts)
		outage := isOutage(attempt, err)
		if cancel(); err == nil {
			a.reopen(errors.New("it has become usable"))
			return
		} else if !outage {
			a.noteLack(err)
		}
	}
}

// check needs all that open does, and claims nothing.
func (a *mapAccess) check(ctx context.Context, starts []readStart) error {
	if err := a.reopens.tooOften(); err != nil {
		return err
	}
	if err := a.createAndWrite(ctx, nil); err != nil {
		return err
	}
	if _, err := mapstore.Read(ctx, a.target, a.settings.Topic, func(offsetmap.ID) bool { return false }); err != nil {
		return kafka.NeedsRight(err, "Read", "topic", a.settings.Topic)
	}
	_, _, err := a.lookUpTargets(ctx, starts)
	return err
}

// openMap sets t.keeper, or says in a notice why the task goes on without the map.
func (t *task) openMap(ctx context.Context, reopens *reopenHistory, stored storedOffsets, planned map[kafka.TopicPartition]int64) error {
	c := t.clusters
	if !t.settings.Map.Enabled || c.env.Bookkeeper == nil {
		return nil
	}
	if err := c.chooseTarget(ctx); err != nil {
		return err
	}
	starts, err := t.readStarts(ctx, stored, planned)
	if err != nil {
		return err
	}
	access := &mapAccess{settings: &t.settings.Map, env: c.env, target: c.target, reopens: reopens}
	switch t.keeper, err = access.open(ctx, starts); {
	case err == nil:
	case isOutage(ctx, err):
		return connect.Retriable(access.describe(err))
	default:
		access.noteLack(err)
		t.background.Go(func() { access.awaitUsable(t.life, starts) })
	}
	return nil
}

// readStarts takes the id of a source topic from the stored offset if that has
// one, since the offset is a place in that topic.
func (t *task) readStarts(ctx context.Context, stored storedOffsets, planned map[kafka.TopicPartition]int64) ([]readStart, error) {
	names := make([]kafka.TopicPartition, 0, len(t.partitions))
	for _, p := range t.partitions {
		names = append(names, p.name)
	}
	names = sortPartitions(names)
	topics, err := t.clusters.source.TopicsNamed(ctx, topicNames(names))
	if err != nil {
		return nil, err
	}
	ids := map[string]string{}
	for _, topic := range topics {
		ids[topic.Name] = topic.ID
	}
	starts := make([]readStart, len(names))
	for i, tp := range names {
		offset, isStored := stored[microbatch.TopicPartition(tp)]
		if offset.TopicID = cmp.Or(offset.TopicID, ids[tp.Topic]); !isStored {
			offset.Next = planned[tp]
		}
		starts[i] = readStart{t.partitions[microbatch.TopicPartition(tp)], offset}
	}
	return starts, nil
}
