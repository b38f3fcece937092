// Package microbatch reads Kafka in planned ranges of offsets, with rate
// limits, backpressure, prefetch and splitting of skewed ranges.
//
// [Open] a [Reader], take each [Batch] with [Reader.Next], go through its
// records, and commit it. Each partition's records come in order. The reader
// retries what can be retried, and never skips data without saying so.
package microbatch

import (
	"context"
	"errors"
	"fmt"
	"math"
	"sync"
	"time"

	"github.com/penstock-connect/penstock/connect"
	"github.com/penstock-connect/penstock/connectors/kafka/internal/origin"
	"github.com/penstock-connect/penstock/connectors/kafka/internal/plan"
	"github.com/penstock-connect/penstock/internal/kafka/cluster"
	"github.com/penstock-connect/penstock/internal/kafka/fetch"
)

// Errors of a [Reader], for errors.Is.
var (
	// ErrDataLoss says that records were removed before they were read, or that
	// the log no longer is the one that was being read. It ends the Reader.
	ErrDataLoss = errors.New("data loss")
	// ErrTimeout ends a batch whose data did not come within the PollTimeout.
	// What was read can be committed, and the next batch takes up the rest.
	ErrTimeout = errors.New("planned records did not arrive in time")
	// ErrClosed says that the Reader is closed.
	ErrClosed = errors.New("the reader is closed")
)

// Reader reads one subscription. One goroutine at a time takes and reads its
// batches; any may commit them, ask for Stats or call Close.
type Reader struct {
	// Three parts work on the state: a metadataRefresher finds the partitions and
	// their ends, the prefetcher queues their records, and the Reader itself plans
	// batches and hands the records over. Only the Reader calls the others.
	config        Config // never changes
	state         *state
	prefetcher    *prefetcher
	commits       *committer
	refreshing    sync.WaitGroup
	releaseClient func()
	timer         *time.Timer // of wait, which an idle reader calls each interval

	// The state's lock guards the rest.
	notices      *notices
	batch        *Batch    // being read, or nil
	batches      int64     // planned so far
	batchSize    int64     // offsets in the latest batch
	timedOut     bool      // a batch did, and no record has come since
	due          time.Time // of the next batch
	refreshAsked time.Time // when the refresh for the next batch was asked for
	pid          plan.PID
	rate         float64 // offsets per second; 0 is no limit
}

// Open finds the subscription's partitions and where to start in them. The
// context bounds this call, not the Reader.
func Open(ctx context.Context, config Config) (*Reader, error) {
	if err := config.check(); err != nil {
		return nil, err
	}
	unbounded := wantsHeadroom(config)
	config = config.withDefaults()
	r := &Reader{config: config, timer: time.NewTimer(math.MaxInt64), notices: newNotices(config.OnNotice, config.NoticeAfter, config.Interval)}
	var settings fetch.Settings
	var client *cluster.Client
	err := connect.Parse(settings.Declare, config.Client, nil).Err()
	if err == nil {
		client, r.releaseClient, err = origin.Connect(&settings.Connection)
	}
	if err != nil {
		return nil, fmt.Errorf("microbatch: Client: %w", err)
	}
	if b := config.Backpressure; b != nil {
		r.rate = b.InitialRate
		r.pid = plan.PID{Proportional: b.Proportional, Integral: b.Integral, Derived: b.Derived, MinRate: b.MinRate, Interval: config.Interval}
	}
	if r.commits = (&committer{store: config.Store}); config.Group != "" {
		r.commits.store = groupStore{client, config.Group}
	}
	life, cancel := context.WithCancel(context.Background())
	r.state = newState(config.Interval == 0, config.OnTrouble, cancel)
	r.prefetcher = newPrefetcher(life, r.state, newConnectionPool(client, config.Pool, &r.state.mu), config, settings)
	r.prefetcher.headroom.allowed = unbounded
	refresher := newMetadataRefresher(r.state, client, r.commits, refreshSettings{
		subscription: config.Subscription, start: config.Start, interval: settings.RefreshInterval(config.RefreshInterval),
		retries: config.Retries, readCommitted: settings.ReadCommitted(), skipLostData: config.SkipLostData, log: config.Log,
	})
	if err := refresher.first(ctx); err != nil {
		return nil, errors.Join(err, r.Close())
	}
	r.refreshing.Go(func() { refresher.run(life, r.afterRefresh) })
	return r, nil
}

// afterRefresh is called with the lock held.
func (r *Reader) afterRefresh() {
	r.notices.update(r.state.partitions, time.Now())
	r.notices.updateThrottle(r.prefetcher.throttles.latest(), time.Now())
	if !r.state.hasLag() {
		r.prefetcher.headroom.release()
	}
	r.prefetcher.dropUnusedConsumers()
	r.prefetcher.startFetches()
}

// Close waits for commits under way, and returns the error of the last one.
func (r *Reader) Close() error {
	r.state.mu.Lock()
	r.state.fail(ErrClosed)
	r.prefetcher.pool.close()
	r.prefetcher.headroom.release()
	r.notices.withdraw()
	r.state.mu.Unlock()
	r.refreshing.Wait()
	r.prefetcher.running.Wait()
	err := r.commits.close()
	r.releaseClient()
	return err
}

// wait lets go of the lock until the caller is woken, or until the deadline if there is one.
func (r *Reader) wait(ctx context.Context, reason activity, deadline time.Time) error {
	s := r.state
	var expiry <-chan time.Time
	if !deadline.IsZero() {
		r.timer.Reset(time.Until(deadline))
		defer r.timer.Stop()
		expiry = r.timer.C
	}
	r.notices.enter(reason, time.Now())
	s.mu.Unlock()
	select {
	case <-s.wakeCaller:
	case <-expiry:
	case <-ctx.Done():
	}
	s.mu.Lock()
	r.notices.enter(elsewhere, time.Now())
	if s.err != nil {
		return s.err
	}
	return ctx.Err()
}

// awaitRecords is wait for a caller with nothing to hand over. What it needs is
// fetched whatever the bounds on prefetch.
func (r *Reader) awaitRecords(ctx context.Context, deadline time.Time) error {
	r.state.callerWaits = true
	defer func() { r.state.callerWaits = false }()
	r.prefetcher.startFetches()
	return r.wait(ctx, awaitingSource, deadline)
}
