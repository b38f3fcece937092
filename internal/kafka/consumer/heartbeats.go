package consumer

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/penstock-connect/penstock/connect"
	"github.com/penstock-connect/penstock/internal/kafka"
	"github.com/penstock-connect/penstock/internal/signal"
)

// heartbeats keeps the session alive from a sync until the next join, also while the
// owner finishes its records.
type heartbeats struct {
	// stable ends when the member must join again, and its cause says why.
	stable  context.Context
	stop    context.CancelFunc
	stopped chan struct{}
}

func (m *Member) startHeartbeats(ctx context.Context) *heartbeats {
	ctx, stop := context.WithCancel(ctx)
	stable, rejoin := context.WithCancelCause(ctx)
	h := &heartbeats{stable: stable, stop: stop, stopped: make(chan struct{})}
	go func() {
		defer close(h.stopped)
		defer m.faults.Set(heartbeating, nil)
		rejoin(m.sendHeartbeats(ctx, rejoin))
	}()
	return h
}

func (m *Member) stopHeartbeats() {
	if h := m.heartbeats; h != nil {
		h.stop()
		<-h.stopped
		m.heartbeats = nil
	}
}

// sendHeartbeats returns once ctx ends or the session is over.
func (m *Member) sendHeartbeats(ctx context.Context, rejoin func(cause error)) error {
	session := m.settings.sessionTimeout
	for signal.Sleep(ctx, time.Until(signal.NextBeat(time.Now(), m.settings.heartbeatInterval))) {
		sent := time.Now()
		// An attempt that hangs must leave time to find a coordinator that has moved.
		attempt, cancel := context.WithTimeout(ctx, session/2)
		err := m.member.Heartbeat(attempt)
		cancel()
		switch {
		case ctx.Err() != nil:
		case err == nil || errors.Is(err, kafka.ErrRebalancing):
			m.answered = sent
			if m.faults.Set(heartbeating, nil); err != nil {
				rejoin(err)
			}
		case errors.Is(err, kafka.ErrEvicted) || !connect.IsRetriable(err):
			return err
		case time.Since(m.answered) >= session:
			m.faults.SetSince(joining, err, m.answered)
			return fmt.Errorf("%w: %w", kafka.ErrEvicted, err)
		default:
			m.faults.Set(heartbeating, err)
		}
	}
	return ctx.Err()
}
