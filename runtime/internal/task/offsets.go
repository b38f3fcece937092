package task

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"sync"

	"github.com/penstock-connect/penstock/connect"
	"github.com/penstock-connect/penstock/runtime/internal/plugin"
)

// positions follows, for each source partition, the end of its unbroken run of
// records that are done.
type positions struct {
	places map[*connect.Partition]*place
	moved  []*place
	// blocked says that some partition has a record which is not done, so that
	// only reopening the source gets it further.
	blocked bool
}

type place struct {
	at             connect.Position
	moved, blocked bool
}

// fold takes in b's records, and reports whether an entry without a record gave
// a partition its first position. With assumeDone it ignores their outcomes.
func (p *positions) fold(b *batch, assumeDone bool) (first bool) {
	var partition *connect.Partition
	var current *place
	for i := range b.records {
		r := &b.records[i]
		if r.Position.Partition == nil {
			continue
		}
		if r.Position.Partition != partition {
			partition = r.Position.Partition
			current = p.placeOf(partition)
		}
		switch {
		case current.blocked:
		case assumeDone || b.outcomes[i].Result.Done():
			first = first || r.PositionOnly && current.at.Partition == nil
			current.at = r.Position
			p.markMoved(current)
		case !partition.Informational:
			current.blocked, p.blocked = true, true
		}
	}
	return first
}

func (p *positions) placeOf(partition *connect.Partition) *place {
	if p.places == nil {
		p.places = map[*connect.Partition]*place{}
	}
	found := p.places[partition]
	if found == nil {
		found = new(place)
		p.places[partition] = found
	}
	return found
}

func (p *positions) markMoved(at *place) {
	if !at.moved {
		at.moved, p.moved = true, append(p.moved, at)
	}
}

// take returns the positions that moved since the last take. Once there are
// many partitions, it forgets those that have nothing left to store.
func (p *positions) take() []connect.Position {
	if len(p.places) > minRemembered {
		maps.DeleteFunc(p.places, func(_ *connect.Partition, at *place) bool { return !at.moved && !at.blocked })
	}
	taken := make([]connect.Position, len(p.moved))
	for i, at := range p.moved {
		taken[i], at.moved = at.at, false
	}
	p.moved = p.moved[:0]
	return taken
}

// putBack has the next take return those partitions again.
func (p *positions) putBack(taken []connect.Position) {
	for _, position := range taken {
		p.markMoved(p.places[position.Partition])
	}
}

func render(taken []connect.Position) (changes []connect.OffsetChange, err error) {
	err = plugin.Guard("Partition.Offset", func() error {
		for _, at := range taken {
			changes = append(changes, connect.OffsetChange{Partition: at.Partition.Key, Offset: at.Partition.Offset(at)})
		}
		return nil
	})
	return changes, err
}

// keeper stores settled positions and tells the source of them. Under
// exactly-once a transaction has stored them already, and it only tells.
type keeper struct {
	*session
	ctx         context.Context
	cancel      context.CancelFunc
	stopped     chan struct{}
	due, urgent bell
	stored      bell // wakes awaitRoom
	// flushing is held for a whole flush, so that flushes stay in order.
	flushing chan struct{}

	mu        sync.Mutex
	positions positions
}

func newKeeper(s *session) *keeper {
	k := &keeper{
		session: s, stopped: make(chan struct{}),
		due: newBell(), stored: newBell(), urgent: newBell(), flushing: make(chan struct{}, 1),
	}
	k.ctx, k.cancel = context.WithCancel(context.Background())
	return k
}

func (k *keeper) fold(b *batch) {
	k.mu.Lock()
	defer k.mu.Unlock()
	// A first position, such as a resolved "latest", must not wait: after a
	// crash it would be resolved anew, past the records in between.
	first := k.positions.fold(b, false)
	if len(k.positions.moved) == 0 {
		return
	}
	if k.due.ring(); first || k.exactlyOnce() || len(k.positions.moved) >= minRemembered/2 {
		k.urgent.ring()
	}
}

// awaitRoom holds polling up while too many partitions have offsets to store.
// It returns false if ctx ends first.
func (k *keeper) awaitRoom(ctx context.Context) bool {
	for {
		k.mu.Lock()
		full := len(k.positions.moved) >= minRemembered
		k.mu.Unlock()
		if !full {
			return true
		}
		if !waitFor(ctx, k.stored) {
			return false
		}
	}
}

func (k *keeper) blocked() bool {
	k.mu.Lock()
	defer k.mu.Unlock()
	return k.positions.blocked
}

// run has a timer only while there is something to store.
func (k *keeper) run() {
	defer close(k.stopped)
	for waitFor(k.ctx, k.due) && sleep(k.ctx, k.spec.Worker.FlushInterval, k.urgent) {
		err := k.retry(k.ctx, storing, func() error {
			return within(k.ctx, k.spec.Worker.FlushTimeout, k.flush)
		})
		if err != nil && k.ctx.Err() == nil {
			k.failOn(err)
			return
		}
	}
}

func (k *keeper) stop() {
	k.cancel()
	plugin.AwaitReturn(k.stopped)
}

// flushOnce is one attempt from Run's goroutine, within the flush timeout.
func (k *keeper) flushOnce(ctx context.Context) error {
	return within(ctx, k.spec.Worker.FlushTimeout, func(ctx context.Context) error {
		err := plugin.Call(ctx, "storing offsets", func() error { return k.flush(ctx) })
		if errors.Is(err, plugin.ErrAbandoned) {
			return connect.Retriable(err) // the next attempt waits for this one
		}
		return err
	})
}

func (k *keeper) flush(ctx context.Context) error {
	select {
	case k.flushing <- struct{}{}:
		defer func() { <-k.flushing }()
	case <-ctx.Done():
		return fmt.Errorf("storing offsets: an earlier attempt has not ended: %w", ctx.Err())
	}
	k.mu.Lock()
	taken := k.positions.take()
	k.mu.Unlock()
	if len(taken) == 0 {
		return nil
	}
	if err := k.store(ctx, taken); err != nil {
		k.mu.Lock()
		defer k.mu.Unlock()
		k.positions.putBack(taken)
		k.due.ring()
		return err
	}
	k.stored.ring()
	committer, ok := k.source.(connect.Committer)
	if !ok {
		return nil
	}
	return plugin.Guard("Committed", func() error { committer.Committed(ctx, taken); return nil })
}

func (k *keeper) store(ctx context.Context, taken []connect.Position) error {
	if k.exactlyOnce() {
		return nil
	}
	changes, err := render(taken)
	if err == nil {
		err = k.opts.Offsets.Store(ctx, changes)
	}
	if k.countCommit(err); err != nil {
		return fmt.Errorf("storing offsets: %w", err)
	}
	return nil
}

func (t *Task) countCommit(err error) {
	t.count(func(s *Stats) {
		if err == nil {
			s.OffsetCommits++
		} else {
			s.OffsetCommitFailures++
		}
	})
}
