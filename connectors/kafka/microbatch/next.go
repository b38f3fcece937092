package microbatch

import (
	"context"
	"time"

	"github.com/penstock-connect/penstock/connectors/kafka/internal/plan"
	"github.com/penstock-connect/penstock/internal/kafka/fetch"
	"github.com/penstock-connect/penstock/internal/signal"
)

// Next blocks until a batch is due and has records or new positions in it.
// Whatever was not read of the previous batch is planned again. After an error
// other than the context's, the Reader can only be closed.
func (r *Reader) Next(ctx context.Context) (*Batch, error) {
	r.state.mu.Lock()
	defer r.state.mu.Unlock()
	r.endBatch()
	for r.state.err == nil {
		var began time.Time
		var late time.Duration
		var err error
		if !r.state.continuous {
			if began, late, err = r.awaitDue(ctx); err != nil {
				return nil, err
			}
		}
		if r.batch = r.plan(); r.batch != nil {
			r.batch.began, r.batch.late, r.batch.nextCheck = began, late, r.due
			r.prefetcher.startFetches()
			return r.batch, nil
		}
		if r.state.continuous {
			if err = r.awaitRecords(ctx, time.Time{}); err != nil {
				return nil, err
			}
		} else {
			r.due = signal.NextBeat(began, r.config.Interval) // idle readers then refresh together
		}
	}
	return nil, r.state.err
}

// awaitDue waits until a batch is due and the partitions' ends are fresh.
func (r *Reader) awaitDue(ctx context.Context) (began time.Time, late time.Duration, err error) {
	for err == nil && time.Now().Before(r.due) {
		err = r.wait(ctx, awaitingInterval, r.due)
	}
	began = time.Now()
	if err == nil && !r.due.IsZero() {
		late = began.Sub(r.due)
		// A cancelled call leaves its refresh to the next, or a caller whose
		// deadline is shorter than a refresh would never get a batch.
		if r.refreshAsked.IsZero() {
			r.refreshAsked = began
			r.state.requestRefresh(refreshForBatch)
		}
		for err == nil && r.state.refreshed.Before(r.refreshAsked) {
			err = r.wait(ctx, awaitingSource, time.Time{})
		}
	}
	if err == nil {
		r.due, r.refreshAsked = began.Add(r.config.Interval), time.Time{}
	}
	return began, late, err
}

// toPlan returns how many offsets of p a batch could take, and whether p belongs in one.
func (r *Reader) toPlan(p *partition) (offsets int64, wanted bool) {
	offsets = p.end - p.position
	if r.state.continuous {
		offsets = max(p.ranges[0].next-p.position, 0)
	}
	return offsets, offsets > 0 && p.leader != noBroker || p.moved
}

// plan returns the next batch, or nil if it would hold nothing.
func (r *Reader) plan() *Batch {
	var chosen []*partition
	var lags []int64
	for _, p := range r.state.partitions {
		if lag, wanted := r.toPlan(p); wanted {
			chosen, lags = append(chosen, p), append(lags, lag)
		}
	}
	if chosen == nil {
		r.clearTimeout()
		return nil
	}
	sizes := plan.Sizes(lags, plan.Limits{
		Max: r.config.MaxRatePerPartition, Min: r.config.MinRatePerPartition, Rate: r.rate, Interval: r.config.Interval,
	})
	pieces := plan.Pieces(sizes, r.config.MaxSizeRatio)
	r.batches, r.batchSize, r.notices.limited = r.batches+1, 0, false
	b := &Batch{reader: r, number: r.batches, parts: make([]batchPart, len(chosen))}
	r.state.unfinished = len(chosen)
	for i, p := range chosen {
		p.until, p.part = p.position+sizes[i], &b.parts[i]
		*p.part = batchPart{partition: p, from: p.position, until: p.until, pieces: pieces[i]}
		r.batchSize += sizes[i]
		r.notices.limited = r.notices.limited || sizes[i] < lags[i]
		r.state.partitionChanged(p)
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
		p.part, p.until, p.isReady = nil, p.position, false
	}
	r.batch, r.state.unfinished, r.state.ready = nil, 0, readyQueue{}
	r.state.decoder = fetch.Decoder{} // an idle reader must not keep a fetch alive
}

func (r *Reader) clearTimeout() {
	if r.timedOut {
		r.timedOut = false
		r.state.faults.Set(faultSource{pollTimeout: true}, nil)
	}
}
