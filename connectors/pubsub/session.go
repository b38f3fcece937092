package pubsub

import (
	"context"
	"fmt"
	"sync"
	"time"

	gpubsub "cloud.google.com/go/pubsub/v2"
	"google.golang.org/api/option"
	"google.golang.org/grpc"

	"github.com/penstock-connect/penstock/connect"
)

const (
	// The client holds this much in callbacks that wait for room or for a
	// first copy. Each one costs two goroutines.
	maxWaitingMessages = 256
	maxWaitingBytes    = 16 << 20
	// streamEndWait is how long a half-closed stream may take to end.
	streamEndWait = time.Second
)

// session is one run of Google's subscriber, on a connection of its own. It
// stops in steps: the streams are read to their end and what they still bring
// is nacked; leases are renewed until the polled messages settle; the last
// acks and nacks go out; and only then is it done.
type session struct {
	task *task
	conn *grpc.ClientConn

	stopping context.Context
	stop     context.CancelFunc
	ended    chan struct{}   // gets a value from each stream that has ended
	released context.Context // tells the subscriber to finish
	severed  context.Context // ends whatever still waits
	sever    context.CancelFunc
	done     chan struct{}

	mu     sync.Mutex
	leases map[string]identity // by ack ID, which the client does not show
}

func startSession(t *task) (*session, error) {
	s := &session{task: t, ended: make(chan struct{}, t.streams), done: make(chan struct{}), leases: map[string]identity{}}
	var err error
	if s.conn, err = t.dial(grpc.WithStreamInterceptor(s.interceptStream), grpc.WithUnaryInterceptor(s.interceptCall)); err != nil {
		return nil, fmt.Errorf("connect to Pub/Sub: %w", err)
	}
	// The client's project is unused, since the subscription goes by its full path.
	client, err := gpubsub.NewClient(context.Background(), "-", option.WithGRPCConn(s.conn), option.WithoutAuthentication())
	if err != nil {
		_ = s.conn.Close()
		return nil, fmt.Errorf("connect to Pub/Sub: %w", err)
	}
	// interceptCall retries instead, and knows when it has given up.
	client.SubscriptionAdminClient.CallOptions.Acknowledge = nil
	client.SubscriptionAdminClient.CallOptions.ModifyAckDeadline = nil

	// ShutdownOptions stay nil: with any, the client drops the acks of a stopping task.
	subscriber := client.Subscriber(t.path())
	subscriber.ReceiveSettings = gpubsub.ReceiveSettings{
		MaxExtension:               t.deadlines.extension,
		MaxDurationPerAckExtension: t.longestLease,
		MaxOutstandingMessages:     int(min(t.maxMessages, maxWaitingMessages)),
		MaxOutstandingBytes:        int(min(t.maxBytes, maxWaitingBytes)),
		NumGoroutines:              t.streams,
	}
	var release context.CancelFunc
	s.severed, s.sever = context.WithCancel(context.Background())
	s.stopping, s.stop = context.WithCancel(s.severed)
	s.released, release = context.WithCancel(s.severed)
	context.AfterFunc(s.severed, func() { _ = s.conn.Close() })
	context.AfterFunc(s.stopping, func() {
		s.awaitStreams()
		release()
	})
	go s.receive(subscriber)
	return s, nil
}

func (s *session) receive(subscriber *gpubsub.Subscriber) {
	defer close(s.done)
	defer s.sever()
	err := subscriber.Receive(s.released, func(_ context.Context, m *gpubsub.Message) { s.task.admit(s, m) })
	if s.stopping.Err() == nil {
		s.task.fail(connect.Retriable(fmt.Errorf("the subscriber of %s ended: %w", s.task.path(), err)))
	}
}

func (s *session) awaitStreams() {
	ctx, cancel := context.WithTimeout(s.severed, streamEndWait+streamEndWait/2)
	defer cancel()
	for range s.task.streams {
		select {
		case <-s.ended:
		case <-ctx.Done():
			return
		}
	}
}

// await reports whether the session was done in time.
func (s *session) await(ctx context.Context, limit time.Duration) bool {
	select {
	case <-s.done:
		return true
	case <-ctx.Done():
	case <-time.After(limit):
	}
	return false
}

func (s *session) isDone() bool {
	select {
	case <-s.done:
		return true
	default:
		return false
	}
}
