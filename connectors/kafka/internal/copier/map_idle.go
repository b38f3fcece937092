package copier

import (
	"context"
	"slices"
	"time"

	"github.com/penstock-connect/penstock/connectors/kafka/internal/mapstore"
	"github.com/penstock-connect/penstock/connectors/kafka/microbatch"
	"github.com/penstock-connect/penstock/internal/signal"
)

// gatherChecksFor lets the tasks that start together share one read of the map.
const gatherChecksFor = 200 * time.Millisecond

// resumeMap opens the map of a task with stored offsets, unless it can wait for a record.
func (t *task) resumeMap() {
	k := t.keeper
	ctx, cancel := context.WithTimeout(t.life, openMapTimeout)
	defer cancel()
	// These round trips pass while the reader opens.
	exists := t.clusters.chooseTarget(ctx) == nil && k.create(ctx) == nil
	if k.justCreated.Store(exists); !signal.Wait(t.life, k.reading) {
		return
	}
	hasLag := slices.ContainsFunc(t.reader.Stats().Partitions, func(p microbatch.PartitionStats) bool { return p.Lag > 0 })
	if !exists || hasLag || !k.isUpToDate(ctx, t.clusters) {
		t.beginBookkeeping()
		return
	}
	k.justCreated.Store(false)
	k.env.Log.Debug("The offset map is up to date, so it is opened when a record comes")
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
