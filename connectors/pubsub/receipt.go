package pubsub

import (
	"context"
	"fmt"
	"slices"
	"time"
)

// confirmLeases extends the leases of a response from a subscription with
// exactly-once delivery, and returns the messages that must not be written. One
// whose lease Pub/Sub refuses may already be with another subscriber, and the
// later ones of its ordering key must not overtake it.
func (s *session) confirmLeases(r *response) (refused map[*message]bool) {
	if len(r.messages) == 0 {
		return nil
	}
	pending := make([]*message, len(r.messages))
	for i := range r.messages {
		pending[i] = &r.messages[i]
	}
	refused = map[*message]bool{}
	// By the end of this, Pub/Sub has ended the leases itself.
	ctx, cancel := context.WithTimeout(s.stopping, s.leases.length())
	defer cancel()
	for backoff := retryBackoff; len(pending) > 0; {
		pending = s.tryLeases(ctx, pending, refused)
		if len(pending) > 0 && !backoff.Wait(ctx) {
			break
		}
	}
	for _, m := range pending {
		refused[m] = true
	}
	if len(refused) == 0 || !r.ordered {
		return refused
	}
	blocked := map[string]bool{}
	for i := range r.messages {
		if m := &r.messages[i]; m.OrderingKey != "" && (refused[m] || blocked[m.OrderingKey]) {
			refused[m], blocked[m.OrderingKey] = true, true
		}
	}
	return refused
}

// tryLeases adds to refused the messages that failed for good, and returns those to try again.
func (s *session) tryLeases(ctx context.Context, messages []*message, refused map[*message]bool) (retry []*message) {
	ctx, cancel := context.WithTimeout(ctx, longestRound)
	defer cancel()
	var cause error
	for part := range slices.Chunk(messages, idsPerCall) {
		err := s.modifyDeadline(ctx, part, s.leases.length())
		taken, later, never := sortOut(part, err)
		retry = append(retry, later...)
		for _, m := range never {
			refused[m] = true
		}
		if len(taken) == 0 && s.stopping.Err() == nil {
			cause = fmt.Errorf("cannot lease messages of %s, which has exactly-once delivery: %w", s.task.path(), err)
		}
	}
	s.leaseFault(cause)
	return retry
}

// leaseFault reports a failure to lease once it has lasted for ackBlip.
func (s *session) leaseFault(cause error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	switch {
	case cause == nil:
		s.leasesFailingSince = time.Time{}
		s.task.faults.Set(leaseFault, nil)
	case s.leasesFailingSince.IsZero():
		s.leasesFailingSince = time.Now()
	case time.Since(s.leasesFailingSince) >= ackBlip:
		s.task.faults.Set(leaseFault, cause)
	}
}
