// Package microbatch reads Kafka in planned ranges of offsets, with rate
// limits, backpressure, prefetch and splitting of skewed ranges.
//
// [Open] a [Reader], take each [Batch] with [Reader.Next], go through its
// records, and commit it. Each partition's records come in order. The reader
// outlasts passing faults, and never passes over data without saying so.
package microbatch

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/penstock-connect/penstock/connect"
	"github.com/penstock-connect/penstock/connectors/kafka/internal/origin"
	"github.com/penstock-connect/penstock/connectors/kafka/internal/plan"
	"github.com/penstock-connect/penstock/internal/kafka"
	"github.com/penstock-connect/penstock/internal/signal"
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
	config    Config
	settings  kafka.FetchSettings
	client    *kafka.Client
	release   func()
	commits   committer
	life      context.Context
	end       context.CancelFunc
	workers   sync.WaitGroup // the refresher and the fetches
	refresher *metadataRefresher
	wake      chan struct{} // tells a waiting Next or Read to look again

	mu         sync.Mutex
	err        error // why the Reader has ended
	troubles   troubles
	notices    *notices
	partitions []*partition

	batch   *Batch     // being read, or nil
	batches int64      // planned so far
	planned int64      // offsets in the latest batch
	ready   readyQueue // those of the batch with something to hand over
	starved bool       // Next or Read waits for data
	due     time.Time  // of the next batch
	asked   time.Time  // when the survey for the next batch was asked for
	pid     plan.PID
	rate    float64 // offsets per second; 0 is no limit

	pool      pool
	routes    map[routeKey]*route
	held      int64   // memory of the replies that queues keep alive
	reserved  int64   // memory expected of the fetches under way
	expansion float64 // memory per byte fetched
	sampled   bool    // some records have been fetched
	caution   int     // single-batch fetches to make after an unreadable reply
}

// Open finds the subscription's partitions and where to start in them. The
// context bounds this call, not the Reader.
func Open(ctx context.Context, config Config) (*Reader, error) {
	if err := config.check(); err != nil {
		return nil, err
	}
	config.fillDefaults()
	r := &Reader{
		config: config, wake: make(chan struct{}, 1), troubles: troubles{report: config.OnTrouble},
		routes: map[routeKey]*route{}, expansion: firstExpansion,
	}
	err := connect.Parse(r.settings.Declare, config.Client, nil).Err()
	if err == nil {
		r.client, r.release, err = origin.Connect(&r.settings.Settings)
	}
	if err != nil {
		return nil, fmt.Errorf("microbatch: Client: %w", err)
	}
	r.life, r.end = context.WithCancel(context.Background())
	r.pool.init(r.client, config.Pool, &r.mu)
	r.refresher, r.notices = newMetadataRefresher(r), newNotices(&config, time.Now())
	if r.commits.store = config.Store; config.Group != "" {
		r.commits.store = groupStore{r.client, config.Group}
	}
	if b := config.Backpressure; b != nil {
		r.rate = b.InitialRate
		r.pid = plan.PID{Proportional: b.Proportional, Integral: b.Integral, Derived: b.Derived, MinRate: b.MinRate, Interval: config.Interval}
	}
	if err := r.refresher.first(ctx); err != nil {
		return nil, errors.Join(err, r.Close())
	}
	r.workers.Go(func() { r.refresher.run(r.life) })
	return r, nil
}

// Close waits for commits under way, and returns the error of the last one.
func (r *Reader) Close() error {
	r.mu.Lock()
	r.fail(ErrClosed)
	r.mu.Unlock()
	r.workers.Wait()
	err := r.commits.close()
	r.release()
	return err
}

// fail ends the Reader, unless it has ended already.
func (r *Reader) fail(err error) {
	if r.err == nil {
		r.err = err
		r.end()
		r.pool.close()
		r.notices.withdraw()
		r.signal()
	}
}

func (r *Reader) continuous() bool { return r.config.Interval == 0 }

func (r *Reader) signal() { signal.Ring(r.wake) }

// wait lets go of the lock until a signal, or until the deadline if there is one.
func (r *Reader) wait(ctx context.Context, reason activity, deadline time.Time) error {
	var expiry <-chan time.Time
	if !deadline.IsZero() {
		timer := time.NewTimer(time.Until(deadline))
		defer timer.Stop()
		expiry = timer.C
	}
	r.notices.enter(reason, time.Now())
	r.mu.Unlock()
	select {
	case <-r.wake:
	case <-expiry:
	case <-ctx.Done():
	}
	r.mu.Lock()
	r.notices.enter(elsewhere, time.Now())
	if r.err != nil {
		return r.err
	}
	return ctx.Err()
}

// awaitData is wait for a caller with nothing to hand over, whose needs are
// fetched whatever the bounds on prefetch.
func (r *Reader) awaitData(ctx context.Context, deadline time.Time) error {
	r.starved = true
	defer func() { r.starved = false }()
	r.dispatch()
	return r.wait(ctx, awaitingSource, deadline)
}

// Next blocks until a batch is due and has records or new positions in it.
// Whatever was not read of the previous batch is planned again. After an error
// other than the context's, the Reader can only be closed.
func (r *Reader) Next(ctx context.Context) (*Batch, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.endBatch()
	for r.err == nil {
		var began time.Time
		var late time.Duration
		var err error
		if !r.continuous() {
			if began, late, err = r.awaitTurn(ctx); err != nil {
				return nil, err
			}
		}
		if r.batch = r.plan(); r.batch != nil {
			r.batch.began, r.batch.late, r.batch.lookAround = began, late, r.due
			r.dispatch()
			return r.batch, nil
		}
		if r.continuous() {
			if err = r.awaitData(ctx, time.Time{}); err != nil {
				return nil, err
			}
		} else {
			r.due = signal.NextBeat(began, r.config.Interval) // idle readers share their surveys
		}
	}
	return nil, r.err
}

// awaitTurn waits until a batch is due and the partitions' ends are fresh.
func (r *Reader) awaitTurn(ctx context.Context) (began time.Time, late time.Duration, err error) {
	for err == nil && time.Now().Before(r.due) {
		err = r.wait(ctx, awaitingInterval, r.due)
	}
	began = time.Now()
	if err == nil && !r.due.IsZero() {
		late = began.Sub(r.due)
		// A cancelled call leaves its survey to the next, or a caller whose
		// deadline is shorter than a survey would never get a batch.
		if r.asked.IsZero() {
			r.asked = began
			r.refresher.request(beforeBatch)
		}
		for err == nil && r.refresher.finished.Before(r.asked) {
			err = r.wait(ctx, awaitingSource, time.Time{})
		}
	}
	if err == nil {
		r.due, r.asked = began.Add(r.config.Interval), time.Time{}
	}
	return began, late, err
}

// toPlan returns how many offsets of p a batch could take, and whether p belongs in one.
func (r *Reader) toPlan(p *partition) (offsets int64, wanted bool) {
	offsets = p.end - p.position
	if r.continuous() {
		offsets = p.lanes[0].next - p.position
	}
	return offsets, offsets > 0 && p.leader != noBroker || p.moved
}

// lags reports whether any partition has records waiting.
func (r *Reader) lags() bool {
	return slices.ContainsFunc(r.partitions, func(p *partition) bool { return p.lag() > 0 })
}

// plan returns the next batch, or nil if it would hold nothing.
func (r *Reader) plan() *Batch {
	var chosen []*partition
	var lags []int64
	for _, p := range r.partitions {
		if lag, wanted := r.toPlan(p); wanted {
			chosen, lags = append(chosen, p), append(lags, lag)
		}
	}
	if chosen == nil {
		r.troubles.set(stalled, nil)
		return nil
	}
	sizes := plan.Sizes(lags, plan.Limits{
		Max: r.config.MaxRatePerPartition, Min: r.config.MinRatePerPartition, Rate: r.rate, Interval: r.config.Interval,
	})
	pieces := plan.Pieces(sizes, r.config.MaxSizeRatio)
	r.batches, r.planned, r.notices.limited = r.batches+1, 0, false
	b := &Batch{reader: r, number: r.batches, parts: make([]part, len(chosen)), unfinished: len(chosen)}
	for i, p := range chosen {
		p.until, p.part = p.position+sizes[i], &b.parts[i]
		*p.part = part{partition: p, from: p.position, until: p.until, pieces: pieces[i]}
		r.planned += sizes[i]
		r.notices.limited = r.notices.limited || sizes[i] < lags[i]
		r.review(p)
	}
	return b
}

// endBatch gives up what is left of the batch being read.
func (r *Reader) endBatch() {
	if r.batch == nil {
		return
	}
	for i := range r.batch.parts {
		p := r.batch.parts[i].partition
		p.part, p.until, p.listed = nil, p.position, false
	}
	r.batch, r.ready = nil, readyQueue{}
}
