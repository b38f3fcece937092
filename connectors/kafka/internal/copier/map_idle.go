package copier

import (
	"context"
	"errors"
	"maps"
	"slices"
	"sync/atomic"
	"time"

	"github.com/penstock-connect/penstock/connectors/kafka/internal/mapstore"
	"github.com/penstock-connect/penstock/connectors/kafka/microbatch"
	"github.com/penstock-connect/penstock/internal/kafka"
	"github.com/penstock-connect/penstock/internal/signal"
)

// gatherChecksFor lets the tasks that start together share one read of the map.
const gatherChecksFor = 200 * time.Millisecond

var errOffsetsMoved = errors.New("another task has stored offsets since this one started")

// resumption is what a [mapKeeper] needs if its task has stored offsets for all its
// partitions, and so may claim them late.
type resumption struct {
	format *Format
	// prompt says that the claim follows the task's start at once, and that the map's topic exists.
	prompt atomic.Bool
	// polled says that a partition has progressed, so the map is being opened.
	polled atomic.Bool
}

// resumeMap opens the map of a task with stored offsets, unless it can wait for a record.
func (t *task) resumeMap() {
	k := t.keeper
	ctx, cancel := context.WithTimeout(t.life, openMapTimeout)
	defer cancel()
	// These round trips pass while the reader opens.
	topicFound := t.clusters.chooseTarget(ctx) == nil && k.create(ctx) == nil
	k.resumed.prompt.Store(topicFound)
	if !signal.Wait(t.life, k.reading) {
		return
	}
	hasLag := slices.ContainsFunc(t.reader.Stats().Partitions, func(p microbatch.PartitionStats) bool { return p.Lag > 0 })
	if topicFound && !hasLag {
		k.resumed.prompt.Store(false)
		if k.isUpToDate(ctx, t.clusters) {
			k.env.Log.Debug("The offset map is up to date, so it is opened when a record comes")
			return
		}
	}
	t.beginBookkeeping()
}

// prepareClaim creates the map's topic. Before a late claim it also reads the stored
// offsets again: a task that was replaced meanwhile would cut its successor's map short.
func (k *mapKeeper) prepareClaim(ctx context.Context) error {
	if k.resumed == nil {
		return k.create(ctx)
	}
	if k.resumed.prompt.Swap(false) {
		return nil
	}
	starts := map[kafka.TopicPartition]int64{}
	for p, chain := range k.chains {
		starts[p.name] = chain.start
	}
	stored, err := readOffsets(ctx, k.env, k.resumed.format, slices.Collect(maps.Keys(starts)))
	if err != nil {
		return err
	}
	for tp, start := range starts {
		if offset, found := stored[microbatch.TopicPartition(tp)]; !found || offset.Next != start {
			return errOffsetsMoved
		}
	}
	return k.create(ctx)
}

// isUpToDate reports whether the map already says all that opening it would write.
// A task with nothing to copy then need not claim its partitions yet. Any fault gives
// false, since opening the map reports it.
func (k *mapKeeper) isUpToDate(ctx context.Context, c *clusters) bool {
	if !signal.Sleep(ctx, time.Until(signal.NextBeat(time.Now(), gatherChecksFor))) {
		return false
	}
	ids := k.ids()
	m, err := mapstore.ReadShared(ctx, c.target, k.settings.Topic, ids)
	if err != nil {
		return false
	}
	found, err := k.lookUpTargets(ctx, c.target)
	if err != nil {
		return false
	}
	found.sourceIDs = topicIDs(ctx, c.source, ids)
	for _, chain := range k.chains {
		if !m.EndsAt(chain.id, found.startOf(chain)) {
			return false
		}
	}
	return true
}
