package subscriber

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	pb "cloud.google.com/go/pubsub/v2/apiv1/pubsubpb"
	"google.golang.org/genproto/googleapis/rpc/errdetails"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
)

const (
	// idsPerCall keeps a request under Pub/Sub's 512 KB.
	idsPerCall = 1000
	// maxConcurrentCalls leaves room on the connection for its streams, and for a call by each to confirm leases.
	maxConcurrentCalls = 48
	flushTimeout       = 10 * time.Second
)

// send starts a flush's calls, once each, and waits only for a free place among
// the calls under way. A retriable failure goes into a later flush. Any other
// leads to a redelivery, never to a loss.
func (s *Session) send(f flush) {
	lease := s.leases.length()
	// One deadline for all, since no lease is renewed while a call waits for its place.
	deadline := time.Now().Add(min(flushTimeout, lease/renewalsPerLease))
	inParts := func(messages []*Delivery, call func(ctx context.Context, part []*Delivery)) {
		for part := range slices.Chunk(messages, idsPerCall) {
			s.leases.countCall(part, 1)
			s.calls.Go(func() error {
				defer s.leases.countCall(part, -1)
				ctx, cancel := context.WithDeadline(s.abortCtx, deadline)
				defer cancel()
				call(ctx, part)
				return nil
			})
		}
	}
	inParts(f.renewals, func(ctx context.Context, part []*Delivery) {
		s.leases.retry(flush{renewals: s.setLease(ctx, part, lease)})
	})
	ack := func(ctx context.Context, part []*Delivery) { s.leases.retry(flush{acks: s.acknowledge(ctx, part)}) }
	inParts(f.acks, ack)
	for _, call := range f.orderedAcks {
		inParts(call, ack)
	}
	// These were delivered and are sure to come again.
	s.handler.Acked(f.blockedAcks, false)
	s.counts.Nacks.Add(int64(len(f.blockedAcks)))
	f.nacks = append(f.nacks, f.blockedAcks...)
	inParts(f.nacks, func(ctx context.Context, part []*Delivery) { s.leases.retry(flush{nacks: s.setLease(ctx, part, 0)}) })
}

func (s *Session) setLease(ctx context.Context, messages []*Delivery, lease time.Duration) (retry []*Delivery) {
	err := s.modifyDeadline(ctx, messages, lease)
	if err != nil {
		s.log.Debug("Pub/Sub did not change some leases", "messages", len(messages), "lease", lease, "error", err)
	}
	_, retry, _ = classifyAckResults(messages, err)
	return retry
}

func (s *Session) modifyDeadline(ctx context.Context, messages []*Delivery, lease time.Duration) error {
	_, err := s.client.ModifyAckDeadline(ctx,
		&pb.ModifyAckDeadlineRequest{Subscription: s.settings.Subscription, AckIds: ackIDs(messages), AckDeadlineSeconds: int32(lease.Seconds())})
	s.dialer.RenewIfRefused(err)
	return err
}

func (s *Session) acknowledge(ctx context.Context, messages []*Delivery) (retry []*Delivery) {
	began := time.Now()
	_, err := s.client.Acknowledge(ctx, &pb.AcknowledgeRequest{Subscription: s.settings.Subscription, AckIds: ackIDs(messages)})
	s.dialer.RenewIfRefused(err)
	taken, retry, refused := classifyAckResults(messages, err)
	s.leases.acked(taken, refused)
	s.counts.Acks.Add(int64(len(taken)))
	s.handler.Acked(taken, true)
	failed, lasting := slices.Concat(retry, refused), false
	s.handler.Acked(failed, false)
	for _, d := range failed {
		if d.failingSince == 0 {
			s.counts.FailedAcks.Add(1)
		} else {
			lasting = lasting || s.leases.at(time.Now())-d.failingSince >= reportErrorAfter
		}
	}
	// The streams report a subscription that is gone.
	tooLate := status.Code(err) == codes.InvalidArgument || status.Code(err) == codes.NotFound
	switch {
	case err == nil:
		s.leases.roundTrip.answered(time.Since(began))
		s.faults.Set(ackFault, nil)
	case s.abortCtx.Err() != nil:
	case len(retry) > 0 && lasting, len(refused) > 0 && !tooLate:
		s.faults.Set(ackFault, fmt.Errorf("cannot ack messages of %s, so they may be redelivered: %w", s.settings.Subscription, err))
	case len(refused) > 0:
		s.log.Warn("Pub/Sub refused acks that came too late; it will redeliver those messages", "messages", len(refused), "error", err)
	}
	return retry
}

func ackIDs(messages []*Delivery) []string {
	ids := make([]string, len(messages))
	for i, d := range messages {
		ids[i] = d.ackID
	}
	return ids
}

// classifyAckResults tells what a call did for each message. A subscription with
// exactly-once delivery lists the ack IDs that failed.
func classifyAckResults(messages []*Delivery, err error) (taken, retry, refused []*Delivery) {
	if err == nil {
		return messages, nil, nil
	}
	results := map[string]string{}
	for _, detail := range status.Convert(err).Details() {
		info, _ := detail.(*errdetails.ErrorInfo)
		for ackID, result := range info.GetMetadata() {
			if strings.HasPrefix(result, "TRANSIENT_") || strings.HasPrefix(result, "PERMANENT_") {
				results[ackID] = result
			}
		}
	}
	retriable := isRetriable(err)
	for _, d := range messages {
		switch result, listed := results[d.ackID]; {
		case strings.HasPrefix(result, "TRANSIENT_"), !listed && retriable:
			retry = append(retry, d)
		case !listed && len(results) > 0:
			taken = append(taken, d)
		default:
			refused = append(refused, d)
		}
	}
	return taken, retry, refused
}
