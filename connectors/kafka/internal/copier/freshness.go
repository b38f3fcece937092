package copier

import (
	"context"
	"slices"
	"time"

	"github.com/penstock-connect/penstock/internal/signal"
)

const (
	// A partition is idle once nothing of it has settled for idleAfter, or for
	// idlePerPartition times the number of busy ones, which bounds the rate of writes.
	idleAfter, idlePerPartition = time.Second, 3 * time.Millisecond
	// busyFlushEvery is how old the offset map of a partition that stays busy may get.
	busyFlushEvery = 4 * time.Second
	flushTimeout   = 30 * time.Second
)

// noteProgress marks a partition as busy. The caller holds the task's lock.
func (t *task) noteProgress(p *taskPartition) {
	if p.progressed = true; !p.busy {
		p.busy, t.busy = true, append(t.busy, p)
		t.progress.Notify()
	}
}

// keepFresh has a partition's offset stored soon after it goes idle, and writes
// the map meanwhile. Whoever moves consumers to the copy waits for both. Under
// exactly-once each transaction does that.
func (t *task) keepFresh(ctx context.Context) {
	if t.keeper != nil && !signal.Wait(ctx, t.keeper.opening.Done()) {
		return
	}
	retry := signal.Backoff{First: time.Second, Longest: time.Minute}
	for ctx.Err() == nil {
		t.awaitProgress(ctx, &retry)
		flushed := time.Now()
		busy, _ := t.takeIdle()
		if busy == 0 {
			t.finishMap(ctx)
			continue
		}
		for busy > 0 && signal.Sleep(ctx, max(idleAfter, time.Duration(busy)*idlePerPartition)) {
			var idle bool
			if busy, idle = t.takeIdle(); idle {
				t.clusters.env.Bookkeeper.StoreNow()
			} else if time.Since(flushed) >= busyFlushEvery {
				flushed = t.flushMap(ctx)
			}
		}
		t.flushMap(ctx)
	}
}

// awaitProgress also returns when the map is behind with nothing being copied: at
// the start, and after a failure.
func (t *task) awaitProgress(ctx context.Context, retry *signal.Backoff) {
	if t.keeper != nil && t.keeper.isBehind() {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, retry.Next())
		defer cancel()
	} else {
		retry.Reset()
	}
	signal.Wait(ctx, t.progress)
}

// takeIdle forgets the partitions that have not progressed since its last call.
func (t *task) takeIdle() (busy int, idle bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	before := len(t.busy)
	t.busy = slices.DeleteFunc(t.busy, func(p *taskPartition) bool {
		p.busy, p.progressed = p.progressed, false
		return !p.busy
	})
	return len(t.busy), len(t.busy) < before
}

// finishMap writes what a task with nothing to copy owes the map, and frees the
// connection that reads it back.
func (t *task) finishMap(ctx context.Context) {
	if t.keeper == nil || !t.keeper.isOpen() {
		return
	}
	t.flushMap(ctx)
	t.flushMap(ctx) // earlier owners' keys are deleted only after a first flush
	t.keeper.follower.Rest()
}

// flushMap returns when it began. An error is met again, and shown, when offsets are stored.
func (t *task) flushMap(ctx context.Context) time.Time {
	began := time.Now()
	if t.keeper != nil {
		ctx, cancel := context.WithTimeout(ctx, flushTimeout)
		defer cancel()
		_ = t.keeper.flush(ctx)
	}
	return began
}
