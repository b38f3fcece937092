package source

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/penstock-connect/penstock/connect"
	"github.com/penstock-connect/penstock/internal/signal"
	"github.com/penstock-connect/penstock/runtime/internal/plugin"
	"github.com/penstock-connect/penstock/runtime/internal/task"
)

type commitSettings struct {
	interval, timeout time.Duration
	exactlyOnce       bool
}

// offsetCommitter stores the offsets of settled records, and then tells the
// source. Under exactly-once the [transactionCommitter] has stored them already,
// and this only tells the source.
type offsetCommitter struct {
	settings     commitSettings
	offsets      OffsetStore
	listener     connect.Committer    // nil if the source does not want to know
	precommitter connect.Precommitter // nil if it has no records of its own
	life         *task.Lifetime
	report       *task.Reporter

	cancel context.CancelFunc
	done   chan struct{}
	// due starts the interval, and dueNow ends it early.
	due, dueNow signal.Wakeup
	stored      signal.Wakeup // wakes awaitRoom
	// committing is held for a whole commit, so that commits stay in order.
	committing chan struct{}

	mu        sync.Mutex
	positions positions
}

func newOffsetCommitter(offsets OffsetStore, source connect.SourceTask, dueNow signal.Wakeup,
	life *task.Lifetime, report *task.Reporter, s commitSettings,
) *offsetCommitter {
	c := &offsetCommitter{
		settings: s, offsets: offsets, life: life, report: report, done: make(chan struct{}),
		due: signal.NewWakeup(), dueNow: dueNow, stored: signal.NewWakeup(), committing: make(chan struct{}, 1),
	}
	c.listener, _ = source.(connect.Committer)
	c.precommitter, _ = source.(connect.Precommitter)
	return c
}

func (c *offsetCommitter) start() {
	ctx, cancel := context.WithCancel(context.Background())
	c.cancel = cancel
	go c.run(ctx)
}

func (c *offsetCommitter) stop() {
	c.cancel()
	plugin.AwaitReturn(c.done)
}

// add takes the positions of a settled batch.
func (c *offsetCommitter) add(b *batch) {
	c.mu.Lock()
	defer c.mu.Unlock()
	// A first position, such as a resolved "latest", must not wait: after a
	// crash it would be resolved again, past the records in between.
	first := c.positions.advance(b, false)
	if len(c.positions.moved) == 0 {
		return
	}
	if c.due.Notify(); first || c.settings.exactlyOnce || len(c.positions.moved) >= minRemembered/2 {
		c.dueNow.Notify()
	}
}

// awaitRoom holds polling up while too many partitions have offsets to commit.
// It returns false if ctx ends first.
func (c *offsetCommitter) awaitRoom(ctx context.Context) bool {
	for {
		c.mu.Lock()
		full := len(c.positions.moved) >= minRemembered
		c.mu.Unlock()
		if !full {
			return true
		}
		if !signal.Wait(ctx, c.stored) {
			return false
		}
	}
}

// isBlocked reports whether a partition cannot advance until the source is reopened.
func (c *offsetCommitter) isBlocked() bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.positions.blocked
}

// run has a timer only while there is something to commit.
func (c *offsetCommitter) run(ctx context.Context) {
	defer close(c.done)
	for signal.Wait(ctx, c.due) && c.awaitInterval(ctx) {
		err := c.report.Retry(ctx, task.CommittingOffsets, func() error {
			return task.WithTimeout(ctx, c.settings.timeout, c.commit)
		})
		if err != nil && ctx.Err() == nil {
			c.life.FailOn(err)
			return
		}
	}
}

// awaitInterval reports whether ctx lives.
func (c *offsetCommitter) awaitInterval(ctx context.Context) bool {
	select {
	case <-c.dueNow: // saves a timer for each transaction
		return ctx.Err() == nil
	default:
	}
	select {
	case <-time.After(c.settings.interval):
	case <-c.dueNow:
	case <-ctx.Done():
	}
	return ctx.Err() == nil
}

// commitOnce is one attempt from Run's goroutine, within the flush timeout.
func (c *offsetCommitter) commitOnce(ctx context.Context) error {
	return task.WithTimeout(ctx, c.settings.timeout, func(ctx context.Context) error {
		err := plugin.Call(ctx, "storing offsets", func() error { return c.commit(ctx) })
		if errors.Is(err, plugin.ErrAbandoned) {
			return connect.Retriable(err) // the next attempt waits for this one
		}
		return err
	})
}

func (c *offsetCommitter) commit(ctx context.Context) error {
	select {
	case c.committing <- struct{}{}:
		defer func() { <-c.committing }()
	case <-ctx.Done():
		return fmt.Errorf("storing offsets: an earlier attempt has not ended: %w", ctx.Err())
	}
	c.mu.Lock()
	taken := c.positions.take()
	c.mu.Unlock()
	if len(taken) == 0 {
		return nil
	}
	if err := c.store(ctx, taken); err != nil {
		c.mu.Lock()
		defer c.mu.Unlock()
		c.positions.putBack(taken)
		c.due.Notify()
		return err
	}
	if c.stored.Notify(); c.listener == nil {
		return nil
	}
	return plugin.Guard("Committed", func() error { c.listener.Committed(ctx, taken); return nil })
}

func (c *offsetCommitter) store(ctx context.Context, taken []connect.Position) error {
	if c.settings.exactlyOnce {
		return nil
	}
	changes, err := offsetsOf(taken)
	if err == nil && c.precommitter != nil {
		// Settle has seen every record up to these positions: see [settler.settle].
		err = plugin.Guard("BeforeStore", func() error { return c.precommitter.BeforeStore(ctx) })
	}
	if err == nil {
		err = c.offsets.Store(ctx, changes)
	}
	if c.report.Counters.CountCommit(err); err != nil {
		return fmt.Errorf("storing offsets: %w", err)
	}
	return nil
}
