package copier

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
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
	// openMapTimeout bounds one attempt, which may wait for a crashed task's transaction.
	openMapTimeout = 2 * time.Minute
	// reportOpeningAfter is how long records wait for the map before the status says why.
	reportOpeningAfter = 3 * time.Second
)

// newMapKeeper does no I/O: see [mapKeeper.run].
func (t *task) newMapKeeper(reopens *reopenHistory, reading <-chan struct{}, partitions []kafka.TopicPartition, stored storedOffsets, planned map[kafka.TopicPartition]int64) *mapKeeper {
	k := &mapKeeper{
		mapAccess: mapAccess{settings: &t.settings.Map, env: t.clusters.env, reopens: reopens},
		reading:   reading, flushing: make(chan struct{}, 1),
		chains: map[*taskPartition]*keptChain{}, destinations: map[string]*keptDestination{},
	}
	for _, tp := range partitions {
		p := t.partitions[microbatch.TopicPartition(tp)]
		if k.chains[p] != nil {
			continue
		}
		start, isStored := stored[microbatch.TopicPartition(tp)]
		if !isStored {
			start.Next = planned[tp]
		}
		d := cmp.Or(k.destinations[p.destination], new(keptDestination))
		chain := &keptChain{
			id:          offsetmap.ID{Connector: k.env.Connector, Topic: tp.Topic, Partition: tp.Partition, TargetTopic: p.destination},
			destination: d, start: start.Next, startID: start.TopicID,
		}
		k.chains[p], k.destinations[p.destination], d.chains = chain, d, append(d.chains, chain)
	}
	k.opening, k.endOpening = context.WithCancel(context.Background())
	return k
}

// run opens the offset map, while the task opens its reader and creates destinations.
// Only the first write waits for it: see [mapKeeper.prepared].
func (k *mapKeeper) run(ctx context.Context, c *clusters) {
	err := k.outlastOutages(ctx, c)
	if errors.Is(err, errOffsetsMoved) {
		k.replaced = connect.Retriable(k.describe(err))
		k.reopen(err)
	}
	if k.endOpening(); err != nil && k.replaced == nil && ctx.Err() == nil {
		k.noteLack(err)
		k.awaitUsable(ctx)
	}
}

func (k *mapKeeper) ids() []offsetmap.ID {
	ids := make([]offsetmap.ID, 0, len(k.chains))
	for _, chain := range k.chains {
		ids = append(ids, chain.id)
	}
	return ids
}

// outlastOutages returns once the map is open, or cannot be opened without the user's help.
func (k *mapKeeper) outlastOutages(ctx context.Context, c *clusters) error {
	for backoff := (signal.Backoff{First: 50 * time.Millisecond, Longest: 10 * time.Second}); ; {
		attempt, cancel := context.WithTimeout(ctx, openMapTimeout)
		err := c.chooseTarget(attempt)
		if err == nil {
			k.target = c.target
			err = k.open(attempt, c.source)
		}
		outage := err != nil && !errors.Is(err, errOffsetsMoved) && isOutage(attempt, err)
		if cancel(); !outage {
			return err
		}
		k.mu.Lock()
		k.outage = err
		k.mu.Unlock()
		if !backoff.Wait(ctx) {
			return err
		}
	}
}

// awaitOpening returns nil once the map is open, or the task goes on without it.
func (k *mapKeeper) awaitOpening(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, reportOpeningAfter)
	defer cancel()
	if signal.Wait(ctx, k.opening.Done()); k.opening.Err() != nil {
		return k.replaced
	}
	k.mu.Lock()
	defer k.mu.Unlock()
	return connect.Retriable(k.describe(cmp.Or(k.outage, errors.New("it has not been read yet: the brokers are slow to answer, or a transaction on it is open"))))
}

// open claims the partitions in the map, and reads what it has of them.
func (k *mapKeeper) open(ctx context.Context, source *cluster.Client) error {
	if err := k.reopens.tooOften(); err != nil {
		return err
	}
	ids := k.ids()
	writer := offsetmap.NewWriter(offsetmap.Config{Owner: rand.Uint64(), Transactional: k.env.ExactlyOnce, MaxBytes: k.settings.MaxBytes}, ids)
	sourceIDs := make(chan map[string]string, 1)
	go func() { sourceIDs <- topicIDs(ctx, source, ids) }()
	follower := mapstore.Follow(k.target, k.settings.Topic, writer.Has)
	found, err := k.claim(ctx, writer, follower)
	if found.sourceIDs = <-sourceIDs; err == nil {
		follower.View(func(m *offsetmap.Map) { err = k.begin(writer, m, found) })
	}
	if err != nil || k.env.ExactlyOnce { // a transaction does the fencing
		follower.Close()
	} else {
		k.follower = follower
	}
	return err
}

// topicIDs may leave ids out: each chunk has its topic's too.
func topicIDs(ctx context.Context, source *cluster.Client, partitions []offsetmap.ID) map[string]string {
	ctx, cancel := context.WithTimeout(ctx, reportOpeningAfter/2)
	defer cancel()
	var names []string
	for _, id := range partitions {
		names = append(names, id.Topic)
	}
	slices.Sort(names)
	topics, _ := source.TopicsNamed(ctx, slices.Compact(names))
	ids := map[string]string{}
	for _, topic := range topics {
		ids[topic.Name] = topic.ID
	}
	return ids
}

// startingState is what the clusters hold before a task copies.
type startingState struct {
	sourceIDs map[string]string
	// targets has the map's topic and the destinations that exist.
	targets map[string]cluster.Topic
	ends    map[kafka.TopicPartition]int64
}

func (s startingState) startOf(chain *keptChain) offsetmap.Start {
	return offsetmap.Start{
		Next: chain.start, TargetEnd: s.ends[chain.target()], TargetID: s.targets[chain.id.TargetTopic].ID,
		// A stored offset is a place in the topic whose id was stored with it.
		SourceID: cmp.Or(chain.startID, s.sourceIDs[chain.id.Topic]),
	}
}

func (k *mapKeeper) claim(ctx context.Context, writer *offsetmap.Writer, follower *mapstore.Follower) (startingState, error) {
	if err := k.prepareClaim(ctx); err != nil {
		return startingState{}, err
	}
	var starting sync.WaitGroup
	defer starting.Wait()
	starting.Go(func() { follower.Start(ctx) })
	// A task that cannot reach its source must not add claims at every try.
	if !signal.Wait(ctx, k.reading) {
		return startingState{}, ctx.Err()
	}
	if err := k.writeOrProbe(ctx, writer.Claim()); err != nil {
		return startingState{}, err
	}
	if err := follower.CatchUp(ctx); err != nil {
		return startingState{}, err
	}
	return k.lookUpTargets(ctx, k.target)
}

func (k *mapKeeper) lookUpTargets(ctx context.Context, target *cluster.Client) (found startingState, err error) {
	names := slices.AppendSeq([]string{k.settings.Topic}, maps.Keys(k.destinations))
	var latest map[kafka.TopicPartition]int64
	// A chain is dropped if its destination is gone, so one broker's word is not enough for that.
	for _, lookUp := range []func(context.Context, []string) ([]cluster.Topic, error){target.TopicsNamed, target.ConfirmTopics} {
		topics, err := lookUp(ctx, names)
		if err != nil {
			return found, err
		}
		found.targets, latest = map[string]cluster.Topic{}, map[kafka.TopicPartition]int64{}
		for _, topic := range topics {
			found.targets[topic.Name] = topic
		}
		gone := false
		for _, chain := range k.chains {
			if tp := chain.target(); int(tp.Partition) < len(found.targets[tp.Topic].Partitions) {
				latest[tp] = cluster.Latest
			} else if chain.start > 0 {
				gone = true
			}
		}
		if !gone {
			break
		}
	}
	if _, exists := found.targets[k.settings.Topic]; !exists {
		return found, mapstore.ErrMissing
	}
	found.ends, err = target.ListOffsets(ctx, latest, false)
	return found, err
}

func (k *mapKeeper) begin(writer *offsetmap.Writer, m *offsetmap.Map, found startingState) (err error) {
	k.mu.Lock()
	defer k.mu.Unlock()
	for name, d := range k.destinations {
		topic, exists := found.targets[name]
		d.id, d.known = topic.ID, exists
	}
	for _, chain := range k.chains {
		start := found.startOf(chain)
		chain.targetEnd = start.TargetEnd
		if chain.writer, err = writer.Begin(m, chain.id, start); err != nil {
			return fmt.Errorf("taking it over: %w", err)
		}
		if early := chain.early; early != nil {
			chain.writer.Identify(early.topicID, "")
			if chain.writer.Advance(early.start); chain.earlyWrite {
				chain.writer.Copied(early.start, -1, early.until-early.start)
			}
			chain.writer.Advance(early.until)
		}
	}
	k.writer, k.mapID, k.checked = writer, found.targets[k.settings.Topic].ID, time.Now()
	return nil
}

// awaitUsable reopens a task that runs without the map, once nothing is lacking.
func (k *mapKeeper) awaitUsable(ctx context.Context) {
	for backoff := (signal.Backoff{First: 2 * time.Second, Longest: time.Minute}); k.target != nil && backoff.Wait(ctx); {
		attempt, cancel := context.WithTimeout(ctx, openMapTimeout)
		err := k.check(attempt)
		outage := isOutage(attempt, err)
		if cancel(); err == nil {
			k.reopen(errors.New("it has become usable"))
			return
		} else if !outage {
			k.noteLack(err)
		}
	}
}

// check needs all that open does, and claims nothing.
func (k *mapKeeper) check(ctx context.Context) error {
	if err := k.reopens.tooOften(); err != nil {
		return err
	}
	if err := k.create(ctx); err != nil {
		return err
	}
	if err := k.writeOrProbe(ctx, nil); err != nil {
		return err
	}
	if _, err := mapstore.Read(ctx, k.target, k.settings.Topic, func(offsetmap.ID) bool { return false }); err != nil {
		return err
	}
	_, err := k.lookUpTargets(ctx, k.target)
	return err
}
