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

// streamsPerConnection leaves room for acks within the 100 calls that Pub/Sub takes at once on a connection.
const streamsPerConnection = 25

// session is one spell of pulling, on connections of its own. It stops in
// steps: the streams are read to their end and what they still bring is
// nacked; leases are renewed until the polled messages settle; the last acks
// and nacks go out; and only then is it done.
type session struct {
	task   *task
	conns  []*grpc.ClientConn
	client pb.SubscriberClient // on the first connection
	// clientID lets Pub/Sub hand a broken stream's ordering keys to its successor.
	clientID string
	leases   *leases
	lines    *lines

	stopping context.Context
	stop     context.CancelFunc
	severed  context.Context // ends whatever still waits
	sever    context.CancelFunc
	done     chan struct{}

	mu                 sync.Mutex
	leasesFailingSince time.Time
}

func startSession(t *task) (*session, error) {
	s := &session{task: t, clientID: rand.Text(), leases: newLeases(t.engine), lines: newLines(), done: make(chan struct{})}
	for len(s.conns)*streamsPerConnection < t.streams {
		conn, err := t.dialer.dial()
		if err != nil {
			s.disconnect()
			return nil, fmt.Errorf("connect to Pub/Sub: %w", err)
		}
		s.conns = append(s.conns, conn)
	}
	s.client = pb.NewSubscriberClient(s.conns[0])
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
	for i := range s.task.streams {
		pulling.Go((&stream{session: s, puller: pb.NewSubscriberClient(s.conns[i%len(s.conns)])}).run)
	}
	pulling.Wait()
	s.lines.running.Wait()
	s.leases.close()
	answering.Wait()
	s.sever()
	s.disconnect()
	close(s.done)
}

func (s *session) disconnect() {
	for _, conn := range s.conns {
		_ = conn.Close()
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
