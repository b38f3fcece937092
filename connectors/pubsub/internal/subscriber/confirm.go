package subscriber

import (
	"context"
	"fmt"
	"slices"
)

// confirmLeases extends the leases of a response from a subscription with
// exactly-once delivery, and returns the messages that may be written. It nacks
// the others: one whose lease is refused may already be with another subscriber,
// and the later ones of its ordering key must not overtake it.
func (s *Session) confirmLeases(deliveries []*Delivery, ordered bool) []*Delivery {
	pending, refused := deliveries, map[*Delivery]bool{}
	// By the end of this, Pub/Sub has ended the leases itself.
	ctx, cancel := context.WithTimeout(s.stopCtx, s.leases.length())
	defer cancel()
	for backoff := retryBackoff; len(pending) > 0; {
		pending = s.tryLeases(ctx, pending, refused)
		if len(pending) > 0 && !backoff.Wait(ctx) {
			break
		}
	}
	for _, d := range pending {
		refused[d] = true
	}
	blockedKeys := map[string]bool{}
	return slices.DeleteFunc(deliveries, func(d *Delivery) bool {
		key := d.Content.OrderingKey
		if !refused[d] && !blockedKeys[key] {
			return false
		}
		if ordered && key != "" {
			blockedKeys[key] = true
		}
		d.DropContent()
		d.Nack()
		return true
	})
}

// tryLeases adds to refused the messages that failed for good, and returns those to try again.
func (s *Session) tryLeases(ctx context.Context, messages []*Delivery, refused map[*Delivery]bool) (retry []*Delivery) {
	ctx, cancel := context.WithTimeout(ctx, flushTimeout)
	defer cancel()
	var cause error
	for part := range slices.Chunk(messages, idsPerCall) {
		err := s.modifyDeadline(ctx, part, s.leases.length())
		taken, later, never := classifyAckResults(part, err)
		retry = append(retry, later...)
		for _, d := range never {
			refused[d] = true
		}
		if len(taken) == 0 && s.stopCtx.Err() == nil {
			cause = fmt.Errorf("cannot lease messages of %s, which has exactly-once delivery: %w", s.settings.Subscription, err)
		}
	}
	s.reportLeaseFailure(cause)
	return retry
}

// reportLeaseFailure reports cause once leases have gone on failing for reportErrorAfter. A nil cause clears it.
func (s *Session) reportLeaseFailure(cause error) {
	s.leaseFailures.Set(leaseFault, cause)
	if f := s.leaseFailures.Get(leaseFault); f.Cause == nil || f.Last.Sub(f.Since) >= reportErrorAfter {
		s.faults.Set(leaseFault, f.Cause)
	}
}
