package pubsub

import (
	"context"
	"errors"
	"fmt"
	"io"
	"sync"
	"time"

	pb "cloud.google.com/go/pubsub/v2/apiv1/pubsubpb"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"
)

const (
	// quietStreamAge is how long a stream must last to count as working with no message.
	quietStreamAge = 2 * time.Second
	// routineStreamAge is how long a stream that ends with no message must have
	// lasted for that to cast no doubt on the next.
	routineStreamAge = 15 * time.Second
	// slowConnection is how long opening a stream may take before it is trouble.
	slowConnection = 3 * time.Second
)

// stream is the one stream that Google's subscriber sees, over a series of
// real ones. Left to itself the subscriber hides some failures for ever, and
// on others drops its leases and pending acks.
type stream struct {
	session *session
	ctx     context.Context
	open    func(context.Context) (grpc.ClientStream, error)
	// doubt adds to quietStreamAge, so that streams which take some seconds
	// to fail do not pass for idle ones. It belongs to RecvMsg.
	doubt time.Duration

	mu         sync.Mutex // serialises sends
	first      *pb.StreamingPullRequest
	live       *attempt
	connecting bool
	failures   int
	ended      sync.Once
}

// attempt is one real stream.
type attempt struct {
	grpc.ClientStream
	cut func()
}

func (s *session) interceptStream(ctx context.Context, desc *grpc.StreamDesc, conn *grpc.ClientConn, method string,
	streamer grpc.Streamer, options ...grpc.CallOption,
) (grpc.ClientStream, error) {
	st := &stream{session: s, ctx: ctx, open: func(ctx context.Context) (grpc.ClientStream, error) {
		return streamer(ctx, desc, conn, method, options...)
	}}
	context.AfterFunc(s.stopping, st.halfClose)
	return st, nil
}

func (s *stream) Header() (metadata.MD, error) { return metadata.MD{}, nil }
func (s *stream) Trailer() metadata.MD         { return nil }
func (s *stream) Context() context.Context     { return s.ctx }

// SendMsg keeps the opening request for each attempt. Later ones are pings.
func (s *stream) SendMsg(m any) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	switch t := s.session.task; {
	case s.first == nil:
		// The server's limits are for each stream, and the task's for all.
		s.first = m.(*pb.StreamingPullRequest)
		s.first.MaxOutstandingMessages = max(t.maxMessages/int64(t.streams), 1)
		s.first.MaxOutstandingBytes = max(t.maxBytes/int64(t.streams), 1)
	case s.live != nil && s.session.stopping.Err() == nil:
		_ = s.live.SendMsg(m) // RecvMsg gets the error
	}
	return nil
}

// CloseSend comes when pings go unanswered, and at the very end.
func (s *stream) CloseSend() error {
	s.halfClose()
	return nil
}

// halfClose lets messages on their way still arrive. Cutting at once would
// leave them leased to nobody until their deadline.
func (s *stream) halfClose() {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.live != nil {
		time.AfterFunc(streamEndWait, s.live.cut)
		_ = s.live.CloseSend()
	}
}

// RecvMsg never fails. Once the session stops it gives an empty response,
// on which the subscriber winds down in good order.
func (s *stream) RecvMsg(m any) error {
	response := m.(*pb.StreamingPullResponse)
	for s.current() != nil || s.session.stopping.Err() == nil {
		err := s.read(response)
		if err == nil {
			s.working(s.current())
			s.session.noteLeases(response.ReceivedMessages)
			if response.SubscriptionProperties == nil {
				response.SubscriptionProperties = &pb.StreamingPullResponse_SubscriptionProperties{}
			}
			// Otherwise a key's messages would race to the callback wherever the server leaves this out.
			response.SubscriptionProperties.MessageOrderingEnabled = true
			return nil
		}
		s.broke(err)
	}
	s.ended.Do(func() {
		s.session.task.health.setStream(s, nil)
		s.session.ended <- struct{}{}
	})
	<-s.session.released.Done()
	response.Reset()
	return nil
}

func (s *stream) current() *attempt {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.live
}

func (s *stream) read(response *pb.StreamingPullResponse) error {
	if live := s.current(); live != nil {
		return live.RecvMsg(response)
	}
	live, err := s.connect()
	if err != nil {
		return err
	}
	opened := time.Now()
	defer time.AfterFunc(quietStreamAge+s.doubt, func() { s.working(live) }).Stop()
	err = live.RecvMsg(response)
	s.doubt = 0
	if lasted := time.Since(opened); err != nil && lasted < routineStreamAge {
		s.doubt = 2 * lasted
	}
	return err
}

func (s *stream) connect() (*attempt, error) {
	ctx, cut := context.WithCancel(s.ctx)
	abandon := context.AfterFunc(s.session.stopping, cut)
	s.mu.Lock()
	s.connecting = s.failures < 2 // after that, the last failure says more
	s.mu.Unlock()
	slow := time.AfterFunc(slowConnection, s.reportSilence)
	opened, err := s.open(ctx)
	slow.Stop()
	abandon()

	s.mu.Lock()
	defer s.mu.Unlock()
	s.connecting = false
	if err != nil {
		cut()
		return nil, err
	}
	if s.live = (&attempt{opened, cut}); s.session.stopping.Err() != nil {
		cut()
	}
	_ = s.live.SendMsg(s.first) // RecvMsg gets the error
	return s.live, nil
}

func (s *stream) reportSilence() {
	s.mu.Lock()
	defer s.mu.Unlock()
	if t := s.session.task; s.connecting {
		s.failures++
		t.health.setStream(s, pullError(t.path(), errors.New("the endpoint does not answer")))
	}
}

func (s *stream) working(live *attempt) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.live == live && s.failures > 0 {
		s.failures = 0
		s.session.task.health.setStream(s, nil)
	}
}

// broke handles the end of an attempt. The service ends streams as a matter
// of course, so only a second failure in a row is trouble.
func (s *stream) broke(err error) {
	s.mu.Lock()
	if s.live != nil {
		s.live.cut()
	}
	s.live = nil
	s.failures++
	failures := s.failures
	s.mu.Unlock()

	t := s.session.task
	switch {
	case s.session.stopping.Err() != nil:
	case !passing(err):
		t.fail(pullError(t.path(), err))
	default:
		if failures > 1 {
			t.health.setStream(s, pullError(t.path(), err))
		}
		pauseAfter(s.session.stopping, failures)
	}
}

func pullError(path string, err error) error {
	if errors.Is(err, io.EOF) {
		err = errors.New("the server keeps closing the stream")
	}
	var fix string
	switch status.Code(err) {
	case codes.NotFound:
		fix = " (it does not exist: create it, or correct the project or the subscription)"
	case codes.PermissionDenied:
		fix = " (grant the account roles/pubsub.subscriber on it)"
	case codes.Unauthenticated:
		fix = " (the credentials were refused: check gcp.credentials.file.path or gcp.credentials.json)"
	default:
	}
	return fmt.Errorf("cannot pull from %s%s: %w", path, fix, err)
}
