package subscriber

import (
	"context"
	"errors"
	"sync/atomic"
	"time"

	pb "cloud.google.com/go/pubsub/v2/apiv1/pubsubpb"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/connectivity"
	"google.golang.org/grpc/encoding"
	"google.golang.org/grpc/encoding/proto"
	"google.golang.org/grpc/status"

	"github.com/penstock-connect/penstock/internal/signal"
)

const (
	// quietStreamAge is how long a stream with no message must last to count as working.
	quietStreamAge = 2 * time.Second
	// routineStreamAge is the age from which a quiet stream's end is routine, and no sign of a fault.
	routineStreamAge = 15 * time.Second
	// reportSilenceAfter is how long opening a stream may take before the status says so.
	reportSilenceAfter = 3 * time.Second
	// streamEndTimeout is how long a half-closed stream may take to end.
	streamEndTimeout = time.Second
	// limitsCheckInterval is how often a stream may be replaced to follow the task's share of memory, or the round trip.
	limitsCheckInterval = 3 * time.Second

	// Pub/Sub ends a stream that sends nothing, and from protocol version 1 answers each ping.
	protocolVersion = 1
	pingInterval    = 30 * time.Second
	silenceTimeout  = pingInterval + 15*time.Second

	maxResponseBytes = 20 << 20
)

// stream keeps one streaming pull open until its session stops.
type stream struct {
	session  *Session
	conn     *grpc.ClientConn
	failures int // in a row
	// failingWith is the code of the latest failures, which began at failingSince.
	failingWith  codes.Code
	failingSince time.Time
	// extraQuietAge adds to quietStreamAge after a stream that failed with no
	// message, so that streams which take seconds to fail do not count as working.
	extraQuietAge time.Duration
}

func (s *stream) run() {
	defer s.session.faults.Set(s, nil)
	for s.session.stopCtx.Err() == nil {
		if err := s.attempt(); err != nil {
			s.handleFailure(err)
		}
	}
}

// attempt opens a stream and reads it to its end. It returns nil if it ended the
// stream itself to change the limits, which Pub/Sub takes only at the opening.
func (s *stream) attempt() error {
	ctx, cancel := context.WithCancel(s.session.abortCtx)
	defer cancel()
	lease := s.session.leases.length()
	call, asked, err := s.open(ctx, cancel, lease)
	if err != nil {
		return err
	}
	ending, end := context.WithCancel(s.session.stopCtx)
	defer end()
	leaseChanged := signal.NewWakeup()
	var outdated atomic.Bool
	var reads atomic.Int64 // begun and ended, so odd during one
	go func() {
		defer cancel()
		outdated.Store(s.pingUntil(ending, call, leaseChanged, asked))
		// Half-close first: a cancel would drop messages on their way, which then wait out their leases.
		_ = call.CloseSend()
		for {
			before := reads.Load()
			signal.Sleep(ctx, streamEndTimeout)
			// An outdated stream is given up only once it is silent, however slowly it is read.
			if silent := before%2 == 1 && reads.Load() == before; silent || ending.Err() != nil {
				return
			}
		}
	}()
	read := func() (*response, error) {
		defer time.AfterFunc(silenceTimeout, end).Stop()
		reads.Add(1)
		defer reads.Add(1)
		r := new(response)
		return r, call.RecvMsg(r)
	}

	opened, stopTiming := time.Now(), after(quietStreamAge+s.extraQuietAge, s.markWorking)
	r, err := read()
	stopTiming()
	s.extraQuietAge = 0
	if lasted := time.Since(opened); err != nil && lasted < routineStreamAge {
		s.extraQuietAge = 2 * lasted
	}
	for ; err == nil; r, err = read() {
		s.markWorking()
		if current := s.session.leases.adapt(r.exactlyOnce); current != lease {
			lease = current
			leaseChanged.Notify()
		}
		s.session.receive(r)
	}
	if outdated.Load() {
		return nil
	}
	return err
}

func (s *stream) open(ctx context.Context, cancel func(), lease time.Duration) (pb.Subscriber_StreamingPullClient, limits, error) {
	defer context.AfterFunc(s.session.stopCtx, cancel)()
	if s.failures < 2 { // after that, the last failure says more
		defer after(reportSilenceAfter, func() {
			s.failures++
			s.session.faults.Set(s, pullError(s.session.settings.Subscription, errors.New("the endpoint does not answer")))
		})()
	}
	began, ready := time.Now(), s.conn.GetState() == connectivity.Ready
	call, err := pb.NewSubscriberClient(s.conn).StreamingPull(ctx, grpc.MaxCallRecvMsgSize(maxResponseBytes),
		grpc.ForceCodecV2(responseCodec{encoding.GetCodecV2(proto.Name)}))
	if err != nil {
		return nil, limits{}, err
	}
	if !ready { // it has waited for the connection
		s.session.leases.roundTrip.answered(time.Since(began))
	}
	asked := s.session.leases.streamLimits()
	_ = call.Send(&pb.StreamingPullRequest{ // RecvMsg gets the error
		Subscription: s.session.settings.Subscription, ClientId: s.session.clientID, ProtocolVersion: protocolVersion,
		StreamAckDeadlineSeconds: int32(lease.Seconds()),
		MaxOutstandingMessages:   asked.messages, MaxOutstandingBytes: asked.bytes,
	})
	return call, asked, nil
}

// pingUntil returns when ctx ends, or with true when the limits that were asked for are outdated.
func (s *stream) pingUntil(ctx context.Context, call pb.Subscriber_StreamingPullClient, leaseChanged signal.Wakeup, asked limits) (outdated bool) {
	pings, checks := time.NewTicker(pingInterval), time.NewTicker(limitsCheckInterval)
	defer pings.Stop()
	defer checks.Stop()
	for measured := s.session.leases.roundTrip.writesMeasured; ; {
		select {
		case <-measured:
			measured = nil
		case <-checks.C:
		case <-pings.C:
			_ = call.Send(&pb.StreamingPullRequest{}) // RecvMsg gets the error
		case <-leaseChanged:
			_ = call.Send(&pb.StreamingPullRequest{StreamAckDeadlineSeconds: int32(s.session.leases.length().Seconds())})
		case <-ctx.Done():
			return false
		}
		if asked.outdatedBy(s.session.leases.streamLimits()) {
			return true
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

func (s *stream) markWorking() {
	s.session.hasWorked.Store(true)
	if s.failures > 0 {
		s.failures, s.failingSince = 0, time.Time{}
		s.session.faults.Set(s, nil)
	}
}

// handleFailure fails the task or waits before the next attempt. Pub/Sub ends
// streams routinely, so the status shows only a second failure in a row.
func (s *stream) handleFailure(err error) {
	if s.session.stopCtx.Err() != nil {
		return
	}
	code := status.Code(err)
	if code != s.failingWith || s.failingSince.IsZero() {
		s.failingWith, s.failingSince = code, time.Now()
	}
	if time.Since(s.failingSince) >= retryTimeout(code, s.session.hasWorked.Load()) {
		s.session.handler.Failed(pullError(s.session.settings.Subscription, err))
		return
	}
	s.session.dialer.RenewIfRefused(err)
	if s.failures++; s.failures > 1 {
		s.session.faults.Set(s, pullError(s.session.settings.Subscription, err))
	}
	signal.Sleep(s.session.stopCtx, retryBackoff.Delay(s.failures))
}
