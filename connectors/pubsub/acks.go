package pubsub

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	pb "cloud.google.com/go/pubsub/v2/apiv1/pubsubpb"
	"golang.org/x/sync/errgroup"
	"google.golang.org/genproto/googleapis/rpc/errdetails"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
)

const (
	// idsPerCall keeps a request under Pub/Sub's 512 KB.
	idsPerCall  = 1000
	callsAtOnce = 16
	// These are short because no lease is renewed until a round is over.
	roundTimeout = 10 * time.Second
	retrySpan    = 2 * time.Second
)

// send makes a round's calls. What fails in the end leads to a redelivery, never to a loss.
func (s *session) send(r round) {
	ctx, cancel := context.WithTimeout(s.severed, roundTimeout)
	defer cancel()
	var calls errgroup.Group
	calls.SetLimit(callsAtOnce)
	inParts := func(messages []*message, call func(part []*message)) {
		for part := range slices.Chunk(messages, idsPerCall) {
			calls.Go(func() error {
				call(part)
				return nil
			})
		}
	}
	inParts(r.renewals, func(part []*message) { s.setLease(ctx, part, s.task.leaseLength) })
	inParts(r.acks, func(part []*message) { s.acknowledge(ctx, part) })
	inParts(r.nacks, func(part []*message) { s.setLease(ctx, part, 0) })
	_ = calls.Wait()
}

func (s *session) setLease(ctx context.Context, messages []*message, lease time.Duration) {
	request := &pb.ModifyAckDeadlineRequest{Subscription: s.task.path(), AckIds: ackIDs(messages), AckDeadlineSeconds: int32(lease.Seconds())}
	call := func() error {
		_, err := s.client.ModifyAckDeadline(ctx, request)
		return err
	}
	if err := retry(ctx, call(), call); err != nil {
		s.task.log.Debug("Pub/Sub did not change some leases", "messages", len(messages), "lease", lease, "error", err)
	}
}

func (s *session) acknowledge(ctx context.Context, messages []*message) {
	t := s.task
	request := &pb.AcknowledgeRequest{Subscription: t.path(), AckIds: ackIDs(messages)}
	call := func() error {
		_, err := s.client.Acknowledge(ctx, request)
		return err
	}
	err := call()
	if err != nil {
		t.counts.failedAcks.Add(int64(len(messages)))
		t.tracker.acked(messages, false)
		err = retry(ctx, err, call)
	}
	switch {
	case err == nil:
		t.counts.acks.Add(int64(len(messages)))
		t.tracker.acked(messages, true)
		t.health.setAcks(nil)
	case s.severed.Err() != nil:
	case status.Code(err) == codes.InvalidArgument:
		t.log.Warn("Pub/Sub refused acks that came too late; it will redeliver those messages", "error", err)
	default:
		t.health.setAcks(fmt.Errorf("cannot ack messages of %s, so they will be redelivered: %w", t.path(), err))
	}
}

func ackIDs(messages []*message) []string {
	ids := make([]string, len(messages))
	for i, m := range messages {
		ids[i] = m.ackID
	}
	return ids
}

func retry(ctx context.Context, err error, call func() error) error {
	span, cancel := context.WithTimeout(ctx, retrySpan)
	defer cancel()
	for failures := 1; err != nil && (passing(err) || partlyPassing(err)) && span.Err() == nil; failures++ {
		pauseAfter(span, failures)
		err = call()
	}
	return err
}

// partlyPassing reports whether a subscription with exactly-once delivery asks for some ack IDs again.
func partlyPassing(err error) bool {
	for _, detail := range status.Convert(err).Details() {
		info, _ := detail.(*errdetails.ErrorInfo)
		for _, verdict := range info.GetMetadata() {
			if strings.HasPrefix(verdict, "TRANSIENT_") {
				return true
			}
		}
	}
	return false
}
