package pubsub

import (
	"context"
	"fmt"
	"time"

	pb "cloud.google.com/go/pubsub/v2/apiv1/pubsubpb"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
)

const (
	callTimeout = 10 * time.Second
	// retrySpan is short because leases are not renewed while a call is retried.
	retrySpan = 2 * time.Second
)

func (s *session) noteLeases(received []*pb.ReceivedMessage) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, r := range received {
		m := r.GetMessage()
		s.leases[r.AckId] = s.task.identify(m.GetMessageId(), m.GetPublishTime().AsTime(), m.GetAttributes())
	}
}

// endLeases returns the messages that the ack IDs stood for.
func (s *session) endLeases(ackIDs []string) []identity {
	s.mu.Lock()
	defer s.mu.Unlock()
	ids := make([]identity, 0, len(ackIDs))
	for _, ackID := range ackIDs {
		if id, ok := s.leases[ackID]; ok {
			ids = append(ids, id)
			delete(s.leases, ackID)
		}
	}
	return ids
}

// interceptCall retries acks and lease changes, and learns what became of
// acks, which the subscriber does not tell.
func (s *session) interceptCall(ctx context.Context, method string, request, reply any, conn *grpc.ClientConn,
	invoke grpc.UnaryInvoker, options ...grpc.CallOption,
) error {
	call := func() error {
		ctx, cancel := context.WithTimeout(ctx, callTimeout)
		defer cancel()
		return invoke(ctx, method, request, reply, conn, options...)
	}
	switch request := request.(type) {
	case *pb.AcknowledgeRequest:
		return s.acknowledge(request.AckIds, call)
	case *pb.ModifyAckDeadlineRequest:
		err := s.retry(call(), call)
		// Under exactly-once delivery the subscriber silently drops a message whose lease it cannot confirm.
		if request.AckDeadlineSeconds == 0 || !passing(err) {
			s.endLeases(request.AckIds)
		}
		return err
	default:
		return call()
	}
}

func (s *session) acknowledge(ackIDs []string, call func() error) error {
	t, ids := s.task, s.endLeases(ackIDs)
	err := call()
	if err != nil {
		t.counts.failedAcks.Add(int64(len(ackIDs)))
		t.tracker.acked(ids, false)
		err = s.retry(err, call)
	}
	switch {
	case err == nil:
		t.counts.acks.Add(int64(len(ackIDs)))
		t.tracker.acked(ids, true)
		t.health.setAcks(nil)
	case s.severed.Err() != nil:
	case status.Code(err) == codes.InvalidArgument:
		t.log.Warn("Pub/Sub refused acks that came too late; it will redeliver those messages", "error", err)
	default:
		t.health.setAcks(fmt.Errorf("cannot ack messages of %s, so they will be redelivered: %w", t.path(), err))
	}
	return err
}

func (s *session) retry(err error, call func() error) error {
	ctx, cancel := context.WithTimeout(s.severed, retrySpan)
	defer cancel()
	for failures := 1; err != nil && passing(err) && ctx.Err() == nil; failures++ {
		pauseAfter(ctx, failures)
		err = call()
	}
	return err
}
