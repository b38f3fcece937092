package pubsub

import (
	"context"
	"crypto/rand"
	"fmt"
	"net/url"
	"sync"
	"time"

	pb "cloud.google.com/go/pubsub/v2/apiv1/pubsubpb"
	"google.golang.org/grpc"
	"google.golang.org/grpc/metadata"
)

// session is one spell of pulling, on a connection of its own. It stops in
// steps: the streams are read to their end and what they still bring is
// nacked; leases are renewed until the polled messages settle; the last acks
// and nacks go out; and only then is it done.
type session struct {
	task   *task
	conn   *grpc.ClientConn
	client pb.SubscriberClient
	// clientID lets Pub/Sub hand a broken stream's ordering keys to its successor.
	clientID string
	leases   *leases
	lines    *lines

	stopping context.Context
	stop     context.CancelFunc
	severed  context.Context // ends whatever still waits
	sever    context.CancelFunc
	done     chan struct{}
}

func startSession(t *task) (*session, error) {
	conn, err := t.dial()
	if err != nil {
		return nil, fmt.Errorf("connect to Pub/Sub: %w", err)
	}
	s := &session{
		task: t, conn: conn, client: pb.NewSubscriberClient(conn), clientID: rand.Text(),
		leases: newLeases(t.engine), lines: newLines(), done: make(chan struct{}),
	}
	routed := metadata.AppendToOutgoingContext(context.Background(), "x-goog-request-params", "subscription="+url.QueryEscape(t.path()))
	s.severed, s.sever = context.WithCancel(routed)
	s.stopping, s.stop = context.WithCancel(s.severed)
	go s.run()
	return s, nil
}

func (s *session) run() {
	var answering, pulling sync.WaitGroup
	answering.Go(func() {
		for s.leases.awaitRound(s.severed) {
			s.send(s.leases.nextRound(time.Now()))
		}
	})
	for range s.task.streams {
		pulling.Go((&stream{session: s}).run)
	}
	pulling.Wait()
	s.lines.running.Wait()
	s.leases.close()
	answering.Wait()
	s.sever()
	_ = s.conn.Close()
	close(s.done)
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
