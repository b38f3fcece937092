package task

import (
	"context"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"github.com/penstock-connect/penstock/connect"
)

// relapsing returns a run whose Kafka looks writable, yet fails every write
// until mended. It has relapsed by then.
func relapsing(t *testing.T, given settings, prepare func(*run)) (r *run, mended *atomic.Bool) {
	r, k := inMemory(t, given)
	mended = new(atomic.Bool)
	k.mishap = func() (connect.Result, bool) {
		if mended.Load() {
			return connect.Written, true
		}
		return connect.Unsent, false
	}
	prepare(r)
	r.source.feed("a", numbered(0, 1)...)
	r.start().until("three writes have failed", func() bool { return r.Stats().Undelivered >= 3 })
	r.untilTrouble("the broker is down")
	return r, mended
}

func TestARelapseShowsUntilARecordIsWritten(t *testing.T) {
	for _, support := range []string{"disabled", "enabled"} {
		t.Run(support, func(t *testing.T) {
			r, mended := relapsing(t, settings{"worker.exactly.once.source.support": support}, func(r *run) { r.board.stall = time.Hour })
			var from int
			r.locked(func() { from = len(r.statuses) })
			failed := r.Stats().Undelivered
			r.until("two more have failed", func() bool { return r.Stats().Undelivered >= failed+2 })
			r.locked(func() {
				if slices.ContainsFunc(r.statuses[from:], func(s Status) bool { return s.Trouble == nil }) {
					t.Errorf("the task showed as well while it wrote nothing: %v", r.statuses[from:])
				}
			})
			mended.Store(true)
			r.untilDone(1)
			r.untilWell(false)
			r.stop()
		})
	}
}

func TestARelapseClearsWhenThereIsNothingToWrite(t *testing.T) {
	var idle atomic.Bool
	r, _ := relapsing(t, nil, func(r *run) {
		r.board.stall = 50 * time.Millisecond
		r.source.hook = func(ctx context.Context, call string) error {
			if call == "Poll" && idle.Load() {
				<-ctx.Done()
				return ctx.Err()
			}
			return nil
		}
	})
	idle.Store(true)
	r.untilWell(false)
	r.stop()
}
