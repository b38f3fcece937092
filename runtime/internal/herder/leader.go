package herder

import (
	"context"
	"fmt"
	"time"

	"github.com/penstock-connect/penstock/internal/kafka/producer"
	"github.com/penstock-connect/penstock/runtime/internal/member"
	"github.com/penstock-connect/penstock/runtime/internal/state"
	"github.com/penstock-connect/penstock/runtime/internal/wire"
)

const (
	// settleTimeout is how long a request waits for a rebalance. Clients such
	// as Terraform's give up after ten seconds.
	settleTimeout = 8 * time.Second
	writeTimeout  = 20 * time.Second
)

// leadership lets the leader make one write at a time.
type leadership struct {
	turn chan struct{} // holds a token while a write is under way, and guards the rest

	writer LeaderWriter
	term   int // in which writer was made
}

func (l *leadership) dropWriter() {
	if l.writer != nil {
		l.writer.Close()
		l.writer = nil
	}
}

func (l *leadership) close() {
	l.turn <- struct{}{}
	l.dropWriter()
	<-l.turn
}

// Turn is the leader's sole access to the config topic.
type Turn struct {
	// Snapshot has all that was written before the turn, and in it.
	Snapshot state.Snapshot
	herder   *Herder
}

// Lead runs write if this worker is the leader, and otherwise names the leader
// in an [ElsewhereError]. Once begun, a write outlives its caller's ctx.
func (h *Herder) Lead(ctx context.Context, write func(context.Context, *Turn) error) error {
	if _, err := h.awaitLeadership(ctx); err != nil {
		return err
	}
	select {
	case h.leader.turn <- struct{}{}:
		defer func() { <-h.leader.turn }()
	case <-time.After(writeTimeout):
		return ErrRebalancing
	case <-ctx.Done():
		return ctx.Err()
	}
	view, err := h.awaitLeadership(ctx)
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), writeTimeout)
	defer cancel()
	if err := h.claimWriter(ctx, view.Term); err != nil {
		return err
	}
	if err := h.catchUp(ctx); err != nil {
		return err
	}
	return write(ctx, &Turn{Snapshot: h.opts.Configs.Snapshot(), herder: h})
}

func (h *Herder) catchUp(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, settleTimeout)
	defer cancel()
	return h.opts.Configs.CatchUp(ctx)
}

func (h *Herder) awaitLeadership(ctx context.Context) (member.View, error) {
	view, err := h.awaitView(ctx, func(v member.View) bool { return v.LeaderURL != "" })
	if err == nil && !view.Leader {
		err = &ElsewhereError{URL: view.LeaderURL, Role: "leader"}
	}
	return view, err
}

// awaitView waits briefly for a view that will do.
func (h *Herder) awaitView(ctx context.Context, good func(member.View) bool) (view member.View, err error) {
	ctx, cancel := context.WithTimeout(ctx, settleTimeout)
	defer cancel()
	switch err := h.Member.Changed.Await(ctx, func() bool { view = h.Member.View(); return good(view) }); {
	case err == nil:
		return view, nil
	case view.Lost != nil:
		return view, fmt.Errorf("this worker cannot reach Kafka: %w", view.Lost)
	default:
		return view, ErrRebalancing
	}
}

// claimWriter fences earlier leaders, which also ends their open transactions.
func (h *Herder) claimWriter(ctx context.Context, term int) error {
	if !h.opts.FencedLeader || h.leader.writer != nil && h.leader.term == term {
		return nil
	}
	h.leader.dropWriter()
	// A deposed leader must not fence its successor.
	confirm, cancel := context.WithTimeout(ctx, settleTimeout)
	defer cancel()
	if h.Member.Confirm(confirm) != nil || !h.Member.View().Leader {
		return ErrRebalancing
	}
	writer, err := h.opts.NewLeaderWriter(ctx)
	if err != nil {
		return err
	}
	h.leader.writer, h.leader.term = writer, term
	return nil
}

// Append writes entries and reads them back into the turn's Snapshot.
func (t *Turn) Append(ctx context.Context, entries ...wire.ConfigEntry) error {
	h := t.herder
	if !h.Member.View().Leader {
		return ErrRebalancing
	}
	write := h.opts.Configs.Append
	if h.leader.writer != nil {
		write = h.leader.writer.Append
	}
	if err := h.appendWith(ctx, write, entries); err != nil {
		h.leader.dropWriter()
		return err
	}
	t.Snapshot = h.opts.Configs.Snapshot()
	return nil
}

// Append writes entries that any worker may write, and reads them back.
func (h *Herder) Append(ctx context.Context, entries ...wire.ConfigEntry) error {
	if err := h.catchUp(ctx); err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), writeTimeout)
	defer cancel()
	return h.appendWith(ctx, h.opts.Configs.Append, entries)
}

func (h *Herder) appendWith(ctx context.Context, write func(context.Context, ...wire.ConfigEntry) error, entries []wire.ConfigEntry) error {
	err := write(ctx, entries...)
	if producer.IsRejected(err) {
		return fmt.Errorf("%w: %w", ErrTooLarge, err)
	}
	if err == nil {
		err = h.opts.Configs.CatchUp(ctx)
	}
	if err != nil {
		return fmt.Errorf("%w: %w", ErrOutcomeUnknown, err)
	}
	return nil
}

// CommitTasks replaces a connector's tasks, on the leader.
func (h *Herder) CommitTasks(ctx context.Context, name string, tasks []map[string]string) error {
	return h.Lead(ctx, func(ctx context.Context, turn *Turn) error {
		c, exists := turn.Snapshot.Connector(name)
		switch {
		case !exists:
			return ErrNotFound
		case c.Target == wire.Stopped && len(tasks) > 0:
			return ErrStopped
		case c.HasTasks(tasks):
			return nil
		}
		var entries []wire.ConfigEntry
		for i, config := range tasks {
			entries = append(entries, wire.ConfigEntry{Kind: wire.KindTask, Name: name, Task: i, Properties: config})
		}
		return turn.Append(ctx, append(entries, wire.ConfigEntry{Kind: wire.KindCommit, Name: name, Count: len(tasks)})...)
	})
}
