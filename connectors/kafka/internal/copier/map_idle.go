package copier

import (
	"context"
	"time"

	"github.com/penstock-connect/penstock/connectors/kafka/internal/mapstore"
	"github.com/penstock-connect/penstock/internal/signal"
)

// gatherChecksFor lets the tasks that start together share one read of the map.
const gatherChecksFor = 200 * time.Millisecond

// isUpToDate reports whether the map already says all that opening it would write.
// A task with nothing to copy then need not claim its partitions yet. Any fault gives
// false, since opening the map reports it.
func (k *mapKeeper) isUpToDate(ctx context.Context, c *clusters) bool {
	ctx, cancel := context.WithTimeout(ctx, openMapTimeout)
	defer cancel()
	if !signal.Sleep(ctx, time.Until(signal.NextBeat(time.Now(), gatherChecksFor))) || c.chooseTarget(ctx) != nil {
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
