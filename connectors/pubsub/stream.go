package pubsub

import (
	"context"
	"errors"
	"fmt"
	"io"
	"time"

	pb "cloud.google.com/go/pubsub/v2/apiv1/pubsubpb"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/encoding"
	"google.golang.org/grpc/encoding/proto"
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
	// streamEndWait is how long a half-closed stream may take to end.
	streamEndWait = time.Second

	// Pub/Sub ends a stream that sends nothing, and from protocol version 1 answers each ping.
	protocolVersion = 1
	pingInterval    = 30 * time.Second
	longestSilence  = pingInterval + 15*time.Second

	maxResponseBytes = 20 << 20
)

// stream keeps one streaming pull open until its session stops.
type stream struct {
	*session
	failures int // in a row
	// doubt adds to quietStreamAge, so that streams which take some seconds
	// to fail do not pass for idle ones.
	doubt time.Duration
}

func (s *stream) run() {
	defer s.task.health.setStream(s, nil)
	for s.stopping.Err() == nil {
		s.broke(s.attempt())
	}
}

// attempt opens a stream and reads it to its end.
func (s *stream) attempt() error {
	ctx, cut := context.WithCancel(s.severed)
	defer cut()
	live, err := s.open(ctx, cut)
	if err != nil {
		return err
	}
	ending, end := context.WithCancel(s.stopping)
	defer end()
	go func() {
		defer cut()
		pingUntil(ending, live)
		// Cutting at once would leave messages on their way leased to nobody.
		_ = live.CloseSend()
		select {
		case <-time.After(streamEndWait):
		case <-ctx.Done():
		}
	}()
	read := func() (messages []message, err error) {
		defer time.AfterFunc(longestSilence, end).Stop()
		err = live.RecvMsg(&messages)
		return messages, err
	}

	opened, stopTiming := time.Now(), after(quietStreamAge+s.doubt, s.working)
	messages, err := read()
	stopTiming()
	s.doubt = 0
	if lasted := time.Since(opened); err != nil && lasted < routineStreamAge {
		s.doubt = 2 * lasted
	}
	for ; err == nil; messages, err = read() {
		s.working()
		s.admit(messages)
	}
	return err
}

func (s *stream) open(ctx context.Context, cut func()) (pb.Subscriber_StreamingPullClient, error) {
	t := s.task
	defer context.AfterFunc(s.stopping, cut)()
	if s.failures < 2 { // after that, the last failure says more
		defer after(slowConnection, func() {
			s.failures++
			t.health.setStream(s, pullError(t.path(), errors.New("the endpoint does not answer")))
		})()
	}
	live, err := s.client.StreamingPull(ctx, grpc.MaxCallRecvMsgSize(maxResponseBytes),
		grpc.ForceCodecV2(responseCodec{encoding.GetCodecV2(proto.Name)}))
	if err != nil {
		return nil, err
	}
	_ = live.Send(&pb.StreamingPullRequest{ // RecvMsg gets the error
		Subscription: t.path(), ClientId: s.clientID, ProtocolVersion: protocolVersion,
		StreamAckDeadlineSeconds: int32(t.leaseLength.Seconds()),
		// The server's limits are for each stream, and the task's for all.
		MaxOutstandingMessages: max(t.maxMessages/int64(t.streams), 1),
		MaxOutstandingBytes:    max(t.maxBytes/int64(t.streams), 1),
	})
	return live, nil
}

func pingUntil(ctx context.Context, live pb.Subscriber_StreamingPullClient) {
	for {
		select {
		case <-time.After(pingInterval):
			_ = live.Send(&pb.StreamingPullRequest{}) // RecvMsg gets the error
		case <-ctx.Done():
			return
		}
	}
}

// after is [time.AfterFunc] with a stop that waits for a call under way.
func after(d time.Duration, do func()) (stop func()) {
	done := make(chan struct{})
	timer := time.AfterFunc(d, func() {
		defer close(done)
		do()
	})
	return func() {
		if !timer.Stop() {
			<-done
		}
	}
}

func (s *stream) working() {
	if s.failures > 0 {
		s.failures = 0
		s.task.health.setStream(s, nil)
	}
}

// broke handles the end of an attempt. The service ends streams as a matter
// of course, so only a second failure in a row is trouble.
func (s *stream) broke(err error) {
	switch t := s.task; {
	case s.stopping.Err() != nil:
	case !passing(err):
		t.fail(pullError(t.path(), err))
	default:
		if s.failures++; s.failures > 1 {
			t.health.setStream(s, pullError(t.path(), err))
		}
		pauseAfter(s.stopping, s.failures)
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
