package pubsubfake

import (
	"context"
	"math/rand/v2"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
)

// Stats describe one subscription.
type Stats struct {
	// Backlog counts the messages that are not acked, and Outstanding those
	// of them that are leased.
	Backlog, Outstanding int
	// Streams are open now; StreamsOpened counts all there have been.
	Streams, StreamsOpened int
	// Published and Delivered count messages and their deliveries.
	Published, Delivered int
	// Acked, Nacked, Extended and Expired count what befell current leases.
	Acked, Nacked, Extended, Expired int
	// Stale counts uses of an ack ID whose lease had ended, and RefusedAcks
	// the acks that a fault refused or lost.
	Stale, RefusedAcks int
	// UnorderedAcks counts the acks refused for coming before an earlier message's.
	UnorderedAcks int
	// Extension and StreamLease are the leases last asked for in an extension, and for a stream.
	Extension, StreamLease time.Duration
	// MostOutstanding is the peak of Outstanding, and MostAttempts that of
	// one message's deliveries.
	MostOutstanding, MostAttempts int
}

// Faults are lasting faults of the whole fake. The zero value is none.
// [Server.Publish] is never affected.
type Faults struct {
	// Outage ends open streams, and fails pulls, acks and extensions, with this code.
	Outage codes.Code
	// RefuseAcks fails acks with this code.
	RefuseAcks codes.Code
	// LoseAcks is the share of acks, from 0 to 1, that seem to succeed but
	// have no effect. Their messages come again when their leases end.
	LoseAcks float64
	// RefuseExtensions fails lease extensions with this code.
	RefuseExtensions codes.Code
	// LateExtensions ends a lease just before its extension arrives.
	LateExtensions bool
	// ShiftPublishTime is added to a message's publish time with each redelivery.
	ShiftPublishTime time.Duration
	// DenyAdmin refuses calls that describe or change topics and subscriptions.
	DenyAdmin bool
	// RefusePublishes fails publish requests with this code, and stores nothing.
	RefusePublishes codes.Code
	// LosePublishReplies is the share of publish requests, from 0 to 1, that are
	// stored and then fail as unavailable.
	LosePublishReplies float64
	// BeforePublish sees each valid publish request before it is stored. It may
	// block, or refuse the request as a topic's schema would.
	BeforePublish func(ctx context.Context, messages []Message) error
	// Seed chooses the acks and replies that are lost.
	Seed uint64
}

type faultState struct {
	Faults
	random *rand.Rand
}

func (f *faultState) losesAck() bool { return f.LoseAcks > 0 && f.random.Float64() < f.LoseAcks }

// injected returns nil for codes.OK.
func injected(code codes.Code) error { return status.Error(code, "injected fault") }

// Stats returns a subscription's counts, or zeros if there is none.
func (s *Server) Stats(project, name string) (stats Stats) {
	_ = s.with(subscriptionPath(project, name), func(sub *subscription) error {
		stats = sub.stats
		stats.Outstanding, stats.Streams = len(sub.leases), len(sub.streams)
		return nil
	})
	return stats
}

// SetFaults replaces the lasting faults.
func (s *Server) SetFaults(f Faults) {
	s.mu.Lock()
	s.faults = faultState{f, rand.New(rand.NewPCG(f.Seed, 0))}
	s.mu.Unlock()
	if f.Outage != codes.OK {
		s.ResetStreams(f.Outage)
	}
}

// ResetStreams ends every open stream with code. Their leases run on.
func (s *Server) ResetStreams(code codes.Code) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, sub := range s.subscriptions {
		sub.endStreams(injected(code))
	}
}

// Redeliver ends all of a subscription's leases now, so that the messages
// come again with new ack IDs.
func (s *Server) Redeliver(project, name string) {
	_ = s.with(subscriptionPath(project, name), func(sub *subscription) error {
		sub.expire(time.Now().Add(longestAckDeadline))
		return nil
	})
}

// Replay seeks a subscription back to its start, so that acked messages come
// again with their old IDs. It needs [SubscriptionOptions.RetainAcked].
func (s *Server) Replay(project, name string) error {
	return s.with(subscriptionPath(project, name), func(sub *subscription) error {
		if !sub.RetainAcked {
			return status.Errorf(codes.FailedPrecondition, "%s does not retain acked messages", sub.path)
		}
		sub.replay()
		return nil
	})
}

// Retained returns every message that a subscription has been given, in the order
// of publishing. It needs [SubscriptionOptions.RetainAcked].
func (s *Server) Retained(project, name string) (messages []Message) {
	_ = s.with(subscriptionPath(project, name), func(sub *subscription) error {
		messages = plainMessages(sub.retained)
		return nil
	})
	return messages
}

func (s *Server) checkAdmin() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.faults.DenyAdmin {
		return injected(codes.PermissionDenied)
	}
	return nil
}
