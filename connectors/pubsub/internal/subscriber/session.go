package subscriber

import (
	"context"
	"crypto/rand"
	"fmt"
	"log/slog"
	"net/url"
	"sync"
	"sync/atomic"
	"time"

	pb "cloud.google.com/go/pubsub/v2/apiv1/pubsubpb"
	"golang.org/x/sync/errgroup"
	"google.golang.org/grpc"
	"google.golang.org/grpc/metadata"

	"github.com/penstock-connect/penstock/connectors/pubsub/internal/conn"
	"github.com/penstock-connect/penstock/internal/fault"
)

// streamsPerConnection leaves room for acks within the 100 calls that Pub/Sub takes at once on a connection.
const streamsPerConnection = 25

// Session pulls on connections of its own, from Start until Stop. It ends in
// steps: the streams are read to their end; leases are renewed until every
// delivery has had its ack or nack; those are sent; and only then is it done.
type Session struct {
	// The Subscriber's, which outlast the session.
	settings  Settings
	dialer    *conn.Dialer
	log       *slog.Logger
	faults    *fault.Tracker[any]
	counts    *Counts
	hasWorked *atomic.Bool

	handler Handler
	conns   []*grpc.ClientConn
	client  pb.SubscriberClient // on the first connection
	// clientID lets Pub/Sub hand a broken stream's ordering keys to its successor.
	clientID      string
	leases        *leases
	calls         errgroup.Group // of the flushes
	leaseFailures fault.Tracker[callFault]

	stopCtx, abortCtx context.Context
	stop, abort       context.CancelFunc
	done              chan struct{}
}

// Start opens the streams. Call it only once the Session that it last returned is done.
func (sub *Subscriber) Start(handler Handler) (*Session, error) {
	s := &Session{
		settings: sub.settings, dialer: sub.dialer, log: sub.log, faults: sub.faults, counts: &sub.counts, hasWorked: &sub.hasWorked,
		handler: handler, clientID: rand.Text(), leases: newLeases(sub.settings, &sub.counts), done: make(chan struct{}),
	}
	for len(s.conns)*streamsPerConnection < s.settings.Streams {
		c, err := s.dialer.Dial(grpc.WithStaticStreamWindowSize(s.settings.streamWindow()))
		if err != nil {
			s.disconnect()
			return nil, fmt.Errorf("connect to Pub/Sub: %w", err)
		}
		s.conns = append(s.conns, c)
	}
	s.calls.SetLimit(maxConcurrentCalls)
	s.client = pb.NewSubscriberClient(s.conns[0])
	routed := metadata.AppendToOutgoingContext(context.Background(),
		"x-goog-request-params", "subscription="+url.QueryEscape(s.settings.Subscription))
	s.abortCtx, s.abort = context.WithCancel(routed)
	s.stopCtx, s.stop = context.WithCancel(s.abortCtx)
	go s.run()
	return s, nil
}

func (s *Session) run() {
	var flushing, pulling sync.WaitGroup
	flushing.Go(func() {
		for s.leases.awaitFlush(s.abortCtx) {
			s.send(s.leases.nextFlush(time.Now()))
		}
	})
	for i := range s.settings.Streams {
		pulling.Go((&stream{session: s, conn: s.conns[i%len(s.conns)]}).run)
	}
	pulling.Wait()
	s.handler.StreamsEnded()
	s.leases.close()
	flushing.Wait()
	_ = s.calls.Wait()
	s.abort()
	s.disconnect()
	close(s.done)
}

// receive leases a response's messages and gives them to the handler.
func (s *Session) receive(r *response) {
	if len(r.deliveries) == 0 {
		return
	}
	now, deliveries := time.Now(), make([]*Delivery, len(r.deliveries))
	for i := range r.deliveries {
		d := &r.deliveries[i]
		d.Received, d.Size, deliveries[i] = now, d.Content.Size(), d
	}
	s.leases.hold(r)
	s.counts.Received.Add(int64(len(deliveries)))
	if r.exactlyOnce {
		deliveries = s.confirmLeases(deliveries, r.ordered)
	}
	s.handler.Received(s, deliveries, r.ordered)
}

func (s *Session) disconnect() {
	for _, c := range s.conns {
		_ = c.Close()
	}
}

// MaxBytes returns that of the settings, widened if they allow it.
func (s *Session) MaxBytes() int64 { return s.leases.maxBytes() }

// Stop closes the streams. Messages that are already on their way still reach the handler.
func (s *Session) Stop() { s.stop() }

// IsStopped reports whether Stop or Abort was called.
func (s *Session) IsStopped() bool { return s.stopCtx.Err() != nil }

// Abort cancels every stream and call. Acks and nacks that were not sent are dropped.
func (s *Session) Abort() { s.abort() }

// Context ends with Abort, or when the session is done. A handler's waits should end with it.
func (s *Session) Context() context.Context { return s.abortCtx }

// Done is closed once the session has ended and closed its connections.
func (s *Session) Done() <-chan struct{} { return s.done }

// IsDone reports whether Done is closed.
func (s *Session) IsDone() bool {
	select {
	case <-s.done:
		return true
	default:
		return false
	}
}

// Await reports whether the session was done within the timeout.
func (s *Session) Await(ctx context.Context, timeout time.Duration) bool {
	select {
	case <-s.done:
		return true
	case <-ctx.Done():
	case <-time.After(timeout):
	}
	return false
}
