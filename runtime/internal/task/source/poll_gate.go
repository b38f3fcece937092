package source

import (
	"context"
	"sync"

	"github.com/penstock-connect/penstock/runtime/internal/plugin"
)

// pollGate keeps Poll from overlapping the calls that a source is promised
// between polls. An idle Poll may block for ever, so such a call cancels it.
type pollGate struct {
	turn chan struct{} // full while a call runs

	mu         sync.Mutex
	waiting    int // calls of betweenPolls
	pollCtx    context.Context
	cancelPoll context.CancelFunc
}

func newPollGate() *pollGate {
	return &pollGate{turn: make(chan struct{}, 1), cancelPoll: func() {}}
}

// poll runs call in its turn. It reports whether the error may be no more than
// the answer to being cancelled, through ctx or by betweenPolls.
func (g *pollGate) poll(ctx context.Context, call func(context.Context) error) (interrupted bool, err error) {
	if err := g.enter(ctx); err != nil {
		return true, err
	}
	defer g.leave()
	ctx = g.contextForPoll(ctx)
	err = plugin.Guard("Poll", func() error { return call(ctx) })
	return plugin.Interrupted(ctx, err), err
}

// contextForPoll reuses one context until it ends, so that a poll allocates none.
func (g *pollGate) contextForPoll(parent context.Context) context.Context {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.pollCtx == nil || g.pollCtx.Err() != nil {
		g.pollCtx, g.cancelPoll = context.WithCancel(parent)
	}
	if g.waiting > 0 {
		g.cancelPoll()
	}
	return g.pollCtx
}

// betweenPolls cancels a running Poll, and runs call once that has returned.
func (g *pollGate) betweenPolls(ctx context.Context, name string, call func() error) error {
	g.addWaiting(1)
	err := g.enter(ctx)
	g.addWaiting(-1)
	if err != nil {
		return err
	}
	defer g.leave()
	return plugin.Guard(name, call)
}

func (g *pollGate) addWaiting(n int) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.waiting += n; n > 0 {
		g.cancelPoll()
	}
}

// enter takes a free turn even if ctx has ended.
func (g *pollGate) enter(ctx context.Context) error {
	select {
	case g.turn <- struct{}{}:
		return nil
	default:
	}
	select {
	case g.turn <- struct{}{}:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

func (g *pollGate) leave() { <-g.turn }
