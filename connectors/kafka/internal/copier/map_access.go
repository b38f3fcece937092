package copier

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/penstock-connect/penstock/connect"
	"github.com/penstock-connect/penstock/connectors/kafka/internal/mapstore"
	"github.com/penstock-connect/penstock/connectors/kafka/internal/offsetmap"
	"github.com/penstock-connect/penstock/internal/kafka"
	"github.com/penstock-connect/penstock/internal/kafka/cluster"
)

const (
	mapSubject = "offset map"
	// A task that the map has reopened maxReopens times within reopenWindow goes on without it.
	maxReopens, reopenWindow = 4, 10 * time.Minute
)

// mapAccess is a task's way to the offset map's topic.
type mapAccess struct {
	settings  *OffsetMap
	env       connect.Env
	target    *cluster.Client // set before the map is opened
	reopens   *reopenHistory
	reopening atomic.Bool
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
	if a.reopening.Swap(true) {
		return
	}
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

// create creates the map's topic, unless it exists.
func (a *mapAccess) create(ctx context.Context) error {
	err := mapstore.Create(ctx, a.env.Topics, a.settings.Topic, int16(a.settings.Replication))
	if errors.Is(err, kafka.ErrTooFewBrokers) {
		return fmt.Errorf("offset.map.topic.replication.factor is %d: %w", a.settings.Replication, err)
	}
	return err
}

// writeOrProbe writes records. With none it writes a tombstone, since a
// transaction must not be the first to meet a denial.
func (a *mapAccess) writeOrProbe(ctx context.Context, records []offsetmap.Record) error {
	if len(records) == 0 {
		records = []offsetmap.Record{{Key: []byte("probe")}}
	}
	return a.write(ctx, records)
}
