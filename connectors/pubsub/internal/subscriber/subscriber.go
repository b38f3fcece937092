// Package subscriber speaks Pub/Sub's streaming pull: it keeps streams open,
// renews leases, and sends acks and nacks. It knows nothing of Kafka.
package subscriber

import (
	"log/slog"
	"sync/atomic"
	"time"

	"github.com/penstock-connect/penstock/connectors/pubsub/internal/conn"
	"github.com/penstock-connect/penstock/internal/fault"
)

const (
	// DefaultLease is short, since it is how long messages wait after a crash.
	DefaultLease = 30 * time.Second
	// exactlyOnceLease is the default under exactly-once delivery, where a late ack is refused.
	exactlyOnceLease = 60 * time.Second
)

// Settings say what to pull, and how much at a time.
type Settings struct {
	// Subscription is the full path.
	Subscription string
	Streams      int
	// MaxMessages and MaxBytes are the flow-control limits of all streams together.
	MaxMessages, MaxBytes int64
	// Widen raises MaxBytes while the round trip is long.
	Widen bool
	// ReadAhead, if set, returns the task's share of memory, which lowers those limits.
	ReadAhead func() int64
	// Lease is how long a lease is taken or renewed for. 0 picks the subscription's default.
	Lease time.Duration
	// MaxExtension is how long after receipt a lease is still renewed.
	MaxExtension time.Duration
}

// Handler takes what one session pulls. Each stream calls it on a goroutine of its own.
type Handler interface {
	// Received gets one response's messages, in order, and must see that each is
	// acked or nacked. While it blocks, that stream is not read.
	Received(s *Session, deliveries []*Delivery, ordered bool)
	// StreamsEnded follows the last Received. Once it returns, the session ends
	// as soon as every delivery has had its ack or nack.
	StreamsEnded()
	// Acked tells whether Pub/Sub took these acks. One that failed may be retried, and told again.
	Acked(deliveries []*Delivery, confirmed bool)
	// Failed gives an error that retries will not cure. It must stop the session.
	Failed(error)
}

// Counts are a Subscriber's totals over all its sessions.
type Counts struct {
	Received, Acks, FailedAcks, Nacks atomic.Int64
}

// Subscriber pulls from one subscription for one task, in one session at a time.
type Subscriber struct {
	settings Settings
	dialer   *conn.Dialer
	log      *slog.Logger
	faults   *fault.Tracker[any]
	counts   Counts
	// hasWorked says that this task or an earlier one has pulled from the subscription.
	hasWorked atomic.Bool
}

// New returns a Subscriber that reports its retriable errors to faults. It
// retries a refusal for longer if the subscription has worked before.
func New(settings Settings, dialer *conn.Dialer, log *slog.Logger, faults *fault.Tracker[any], hasWorked bool) *Subscriber {
	s := &Subscriber{settings: settings, dialer: dialer, log: log, faults: faults}
	s.hasWorked.Store(hasWorked)
	return s
}

// Counts returns the running totals.
func (sub *Subscriber) Counts() *Counts { return &sub.counts }

// ClearOldFaults ends the report of a failed ack or lease that no other call has followed.
func (sub *Subscriber) ClearOldFaults(now time.Time) {
	sub.faults.ClearFunc(func(source any, f fault.Fault) bool {
		_, isCall := source.(callFault)
		return isCall && now.Sub(f.Last) > maxCallFaultAge
	})
}
