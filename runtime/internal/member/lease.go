package member

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/penstock-connect/penstock/connect"
	"github.com/penstock-connect/penstock/internal/kafka"
	"github.com/penstock-connect/penstock/internal/kafka/group"
	"github.com/penstock-connect/penstock/internal/signal"
)

// retrySoon is the wait after a heartbeat that got no answer.
const retrySoon = 200 * time.Millisecond

var errLeaseOver = errors.New("no answer from the group coordinator within session.timeout.ms")

func (m *Member) leaseLeft() time.Duration {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.opts.SessionTimeout - time.Since(m.contact)
}

// renew extends the lease from the time at which an answered request was sent.
func (m *Member) renew(sent time.Time, stable bool) {
	m.mu.Lock()
	if sent.After(m.contact) {
		m.contact = sent
	}
	if stable {
		m.confirmed = sent
	}
	m.mu.Unlock()
	if stable {
		m.Changed.Notify()
	}
}

// withLease runs work, and cancels it if the lease runs out meanwhile. A member
// with no lease gets as long to hear from the coordinator.
func (m *Member) withLease(ctx context.Context, work func(context.Context) error) error {
	if view := m.View(); view.Rounds == 0 || view.Lost != nil {
		m.renew(time.Now(), false)
	}
	leased, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	_, stop := alongside(ctx, func(ctx context.Context) {
		for left := m.leaseLeft(); left > 0; left = m.leaseLeft() {
			if !signal.Sleep(ctx, left) {
				return
			}
		}
		cancel(errLeaseOver)
	})
	defer stop()
	err := work(leased)
	if !errors.Is(context.Cause(leased), errLeaseOver) {
		return err
	}
	if err == nil || errors.Is(err, context.Canceled) {
		return connect.Retriable(errLeaseOver)
	}
	return connect.Retriable(fmt.Errorf("%w: %s", errLeaseOver, err.Error()))
}

// heartbeatDuring keeps the session alive until wait returns. It ends early when
// the group rebalances, unless the member is already about to join.
func (m *Member) heartbeatDuring(ctx context.Context, wait func(context.Context), joining bool) error {
	due, stop := alongside(ctx, wait)
	defer stop()
	first, asked := time.Duration(0), m.heartbeatNow
	if joining {
		first, asked = m.opts.HeartbeatInterval, nil
	}
	timer := time.NewTimer(first)
	defer timer.Stop()
	var unanswered error
	for {
		select {
		case <-due:
			return cmp.Or(unanswered, ctx.Err())
		case <-asked:
		case <-timer.C:
		}
		sent := time.Now()
		// A stalled connection is dropped in time to try another within the lease.
		attempt, cancel := context.WithTimeout(ctx, m.opts.SessionTimeout/2)
		err := m.session.Heartbeat(attempt)
		cancel()
		switch {
		case err == nil || errors.Is(err, kafka.ErrRebalancing):
			m.renew(sent, err == nil)
			if unanswered = nil; err != nil && !joining {
				return err
			}
			timer.Reset(m.opts.HeartbeatInterval)
		case errors.Is(err, kafka.ErrEvicted):
			return err
		case ctx.Err() == nil:
			unanswered = connect.Retriable(err)
			timer.Reset(retrySoon)
		}
	}
}

// watchRound renews the lease during a round. The coordinator holds a join for
// as long as any member is late, and no heartbeat can be sent meanwhile; that
// it still lists this worker shows that the wait is not an outage.
func (m *Member) watchRound(ctx context.Context) {
	ticker := time.NewTicker(m.opts.HeartbeatInterval)
	defer ticker.Stop()
	for {
		select {
		case <-ticker.C:
		case <-ctx.Done():
			return
		}
		sent := time.Now()
		described, err := m.opts.Coordinator.Describe(ctx)
		id := m.id.Load()
		if err == nil && (len(m.View().Owned) == 0 || id != nil &&
			slices.ContainsFunc(described.Members, func(other group.MemberInfo) bool { return other.ID == *id })) {
			m.renew(sent, false)
		}
	}
}

// alongside runs work on a goroutine. stop cancels it and waits for it.
func alongside(ctx context.Context, work func(context.Context)) (done <-chan struct{}, stop func()) {
	ctx, cancel := context.WithCancel(ctx)
	ended := make(chan struct{})
	go func() {
		defer close(ended)
		work(ctx)
	}()
	return ended, func() { cancel(); <-ended }
}
