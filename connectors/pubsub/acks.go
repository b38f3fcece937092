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
	idsPerCall   = 1000
	callsAtOnce  = 16
	longestRound = 10 * time.Second
	// ackBlip is how long an ack may go on failing before that is trouble.
	ackBlip = time.Second
)

// send makes a round's calls, once each. What fails for now goes into a later
// round, and what fails for good leads to a redelivery, never to a loss.
func (s *session) send(r round) {
	lease := s.leases.length()
	// No lease is renewed until the round is over.
	ctx, cancel := context.WithTimeout(s.severed, min(longestRound, lease/renewalsPerLease))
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
	inParts(r.renewals, func(part []*message) { s.leases.retry(round{renewals: s.setLease(ctx, part, lease)}) })
	ack := func(part []*message) { s.leases.retry(round{acks: s.acknowledge(ctx, part)}) }
	inParts(r.acks, ack)
	for _, call := range r.orderedAcks {
		inParts(call, ack)
	}
	// These were delivered and are sure to come again.
	s.task.tracker.acked(r.blockedAcks, false)
	s.task.counts.nacks.Add(int64(len(r.blockedAcks)))
	r.nacks = append(r.nacks, r.blockedAcks...)
	inParts(r.nacks, func(part []*message) { s.leases.retry(round{nacks: s.setLease(ctx, part, 0)}) })
	_ = calls.Wait()
}

func (s *session) setLease(ctx context.Context, messages []*message, lease time.Duration) (later []*message) {
	err := s.modifyDeadline(ctx, messages, lease)
	if err != nil {
		s.task.log.Debug("Pub/Sub did not change some leases", "messages", len(messages), "lease", lease, "error", err)
	}
	_, later, _ = sortOut(messages, err)
	return later
}

func (s *session) modifyDeadline(ctx context.Context, messages []*message, lease time.Duration) error {
	_, err := s.client.ModifyAckDeadline(ctx,
		&pb.ModifyAckDeadlineRequest{Subscription: s.task.path(), AckIds: ackIDs(messages), AckDeadlineSeconds: int32(lease.Seconds())})
	s.task.dialer.renewIfRefused(err)
	return err
}

func (s *session) acknowledge(ctx context.Context, messages []*message) (later []*message) {
	t := s.task
	_, err := s.client.Acknowledge(ctx, &pb.AcknowledgeRequest{Subscription: t.path(), AckIds: ackIDs(messages)})
	t.dialer.renewIfRefused(err)
	taken, later, never := sortOut(messages, err)
	s.leases.acked(taken, never)
	t.counts.acks.Add(int64(len(taken)))
	t.tracker.acked(taken, true)
	failed, lasting := slices.Concat(later, never), false
	t.tracker.acked(failed, false)
	for _, m := range failed {
		if m.failingSince.IsZero() {
			t.counts.failedAcks.Add(1)
		} else {
			lasting = lasting || time.Since(m.failingSince) >= ackBlip
		}
	}
	// The streams report a subscription that is gone.
	tooLate := status.Code(err) == codes.InvalidArgument || status.Code(err) == codes.NotFound
	switch {
	case err == nil:
		t.faults.Set(ackFault, nil)
	case s.severed.Err() != nil:
	case len(later) > 0 && lasting, len(never) > 0 && !tooLate:
		t.faults.Set(ackFault, fmt.Errorf("cannot ack messages of %s, so they may be redelivered: %w", t.path(), err))
	case len(never) > 0:
		t.log.Warn("Pub/Sub refused acks that came too late; it will redeliver those messages", "messages", len(never), "error", err)
	}
	return later
}

func ackIDs(messages []*message) []string {
	ids := make([]string, len(messages))
	for i, m := range messages {
		ids[i] = m.ackID
	}
	return ids
}

// sortOut tells what a call did for each message. A subscription with
// exactly-once delivery lists the ack IDs that failed.
func sortOut(messages []*message, err error) (taken, later, never []*message) {
	if err == nil {
		return messages, nil, nil
	}
	verdicts := map[string]string{}
	for _, detail := range status.Convert(err).Details() {
		info, _ := detail.(*errdetails.ErrorInfo)
		for ackID, verdict := range info.GetMetadata() {
			if strings.HasPrefix(verdict, "TRANSIENT_") || strings.HasPrefix(verdict, "PERMANENT_") {
				verdicts[ackID] = verdict
			}
		}
	}
	forNow := passing(err)
	for _, m := range messages {
		switch verdict, listed := verdicts[m.ackID]; {
		case strings.HasPrefix(verdict, "TRANSIENT_"), !listed && forNow:
			later = append(later, m)
		case !listed && len(verdicts) > 0:
			taken = append(taken, m)
		default:
			never = append(never, m)
		}
	}
	return taken, later, never
}
