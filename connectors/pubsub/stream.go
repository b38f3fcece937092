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

	"github.com/penstock-connect/penstock/internal/signal"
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
	puller   pb.SubscriberClient
	failures int // in a row
	// failingWith is the code of the latest failures, which began at failingSince.
	failingWith  codes.Code
	failingSince time.Time
	// doubt adds to quietStreamAge, so that streams which take some seconds
	// to fail do not pass for idle ones.
	doubt time.Duration
}

func (s *stream) run() {
	defer s.task.faults.Set(s, nil)
	for s.stopping.Err() == nil {
		s.broke(s.attempt())
	}
}

// attempt opens a stream and reads it to its end.
func (s *stream) attempt() error {
	ctx, cut := context.WithCancel(s.severed)
	defer cut()
	lease := s.leases.length()
	live, err := s.open(ctx, cut, lease)
	if err != nil {
		return err
	}
	ending, end := context.WithCancel(s.stopping)
	defer end()
	leaseChanged := signal.NewWakeup()
	go func() {
		defer cut()
		s.pingUntil(ending, live, leaseChanged)
		// Cutting at once would leave messages on their way leased to nobody.
		_ = live.CloseSend()
		select {
		case <-time.After(streamEndWait):
		case <-ctx.Done():
		}
	}()
	read := func() (r response, err error) {
		defer time.AfterFunc(longestSilence, end).Stop()
		err = live.RecvMsg(&r)
		return r, err
	}

	opened, stopTiming := time.Now(), after(quietStreamAge+s.doubt, s.working)
	r, err := read()
	stopTiming()
	s.doubt = 0
	if lasted := time.Since(opened); err != nil && lasted < routineStreamAge {
		s.doubt = 2 * lasted
	}
	for ; err == nil; r, err = read() {
		s.working()
		if current := s.leases.adapt(r.exactlyOnce); current != lease {
			lease = current
			leaseChanged.Notify()
		}
		s.admit(&r)
	}
	return err
}

func (s *stream) open(ctx context.Context, cut func(), lease time.Duration) (pb.Subscriber_StreamingPullClient, error) {
	t := s.task
	defer context.AfterFunc(s.stopping, cut)()
	if s.failures < 2 { // after that, the last failure says more
		defer after(slowConnection, func() {
			s.failures++
			t.faults.Set(s, pullError(t.path(), errors.New("the endpoint does not answer")))
		})()
	}
	live, err := s.puller.StreamingPull(ctx, grpc.MaxCallRecvMsgSize(maxResponseBytes),
		grpc.ForceCodecV2(responseCodec{encoding.GetCodecV2(proto.Name)}))
	if err != nil {
		return nil, err
	}
	_ = live.Send(&pb.StreamingPullRequest{ // RecvMsg gets the error
		Subscription: t.path(), ClientId: s.clientID, ProtocolVersion: protocolVersion,
		StreamAckDeadlineSeconds: int32(lease.Seconds()),
		// The server's limits are for each stream, and the task's for all.
		MaxOutstandingMessages: max(t.maxMessages/int64(t.streams), 1),
		MaxOutstandingBytes:    max(t.maxBytes/int64(t.streams), 1),
	})
	return live, nil
}

func (s *stream) pingUntil(ctx context.Context, live pb.Subscriber_StreamingPullClient, leaseChanged signal.Wakeup) {
	for {
		select {
		case <-time.After(pingInterval):
			_ = live.Send(&pb.StreamingPullRequest{}) // RecvMsg gets the error
		case <-leaseChanged:
			_ = live.Send(&pb.StreamingPullRequest{StreamAckDeadlineSeconds: int32(s.leases.length().Seconds())})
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
	s.task.hasWorked.Store(true)
	if s.failures > 0 {
		s.failures, s.failingSince = 0, time.Time{}
		s.task.faults.Set(s, nil)
	}
}

// broke handles the end of an attempt. The service ends streams as a matter
// of course, so only a second failure in a row is trouble.
func (s *stream) broke(err error) {
	if s.stopping.Err() != nil {
		return
	}
	t, code := s.task, status.Code(err)
	if code != s.failingWith || s.failingSince.IsZero() {
		s.failingWith, s.failingSince = code, time.Now()
	}
	if time.Since(s.failingSince) >= retryTimeout(code, t.hasWorked.Load()) {
		t.fail(pullError(t.path(), err))
		return
	}
	t.dialer.renewIfRefused(err)
	if s.failures++; s.failures > 1 {
		t.faults.Set(s, pullError(t.path(), err))
	}
	signal.Sleep(s.stopping, retryBackoff.Delay(s.failures))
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
