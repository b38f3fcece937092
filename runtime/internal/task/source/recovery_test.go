package source

import (
	"context"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"github.com/penstock-connect/penstock/connect"
	"github.com/penstock-connect/penstock/runtime/internal/task"
)

// failingRepeatedly returns a run whose Kafka looks writable, yet fails every write
// until fixed. Three writes have failed by then.
func failingRepeatedly(t *testing.T, given properties, prepare func(*run)) (r *run, fixed *atomic.Bool) {
	r, k := inMemory(t, given)
	fixed = new(atomic.Bool)
	k.nextResult = func() (connect.Result, bool) {
		if fixed.Load() {
			return connect.Written, true
		}
		return connect.Unsent, false
	}
	prepare(r)
	r.source.feed("a", numbered(0, 1)...)
	r.start().until("three writes have failed", func() bool { return r.Stats().Undelivered >= 3 })
	r.untilTrouble("the broker is down")
	return r, fixed
}

func TestARepeatedWriteFailureShowsUntilARecordIsWritten(t *testing.T) {
	for _, support := range []string{"disabled", "enabled"} {
		t.Run(support, func(t *testing.T) {
			r, fixed := failingRepeatedly(t, properties{"worker.exactly.once.source.support": support}, func(r *run) { r.reportSilenceAfter = time.Hour })
			var from int
			r.locked(func() { from = len(r.statuses) })
			failed := r.Stats().Undelivered
			r.until("two more have failed", func() bool { return r.Stats().Undelivered >= failed+2 })
			r.locked(func() {
				if slices.ContainsFunc(r.statuses[from:], func(s task.Status) bool { return s.Trouble == nil }) {
					t.Errorf("the task showed as healthy while it wrote nothing: %v", r.statuses[from:])
				}
			})
			fixed.Store(true)
			r.untilDone(1)
			r.untilHealthy(false)
			r.stop()
		})
	}
}

func TestARepeatedWriteFailureClearsWhenThereIsNothingToWrite(t *testing.T) {
	var idle atomic.Bool
	r, _ := failingRepeatedly(t, nil, func(r *run) {
		r.reportSilenceAfter = 50 * time.Millisecond
		r.source.hook = func(ctx context.Context, call string) error {
			if call == "Poll" && idle.Load() {
				<-ctx.Done()
				return ctx.Err()
			}
			return nil
		}
	})
	idle.Store(true)
	r.untilHealthy(false)
	r.stop()
}

func TestAReopenedSourceStartsWithNoNotices(t *testing.T) {
	r, k := inMemory(t, nil)
	shown := properties{}
	r.options.OnNotice = func(subject, text string) { r.locked(func() { shown[subject] = text }) }
	r.start().untilHealthy(false)
	first := r.source.env
	first.Notice("topic", "it is missing")
	r.locked(func() { wantText(t, shown["topic"], "it is missing") })
	k.down.Store(true)
	r.source.feed("a", numbered(0, 1)...)
	r.untilTrouble("down")
	k.down.Store(false)
	r.untilDone(1)
	first.Notice("topic", "from the closed source")
	r.locked(func() { wantEqual(t, "notice", []string{shown["topic"]}, "") })
	r.stop()
}
