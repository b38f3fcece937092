package pubsub

import (
	"context"
	"math/rand/v2"
	"sync"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/penstock-connect/penstock/internal/signal"
)

const (
	firstRetryPause   = 100 * time.Millisecond
	longestRetryPause = 5 * time.Second
	// ackTroubleAge ends the report of a failed ack that no other ack has followed.
	ackTroubleAge = 2 * time.Minute
)

// passing reports whether a failed call may succeed with no change by a person.
func passing(err error) bool {
	switch status.Code(err) {
	case codes.NotFound, codes.PermissionDenied, codes.Unauthenticated,
		codes.InvalidArgument, codes.FailedPrecondition, codes.Unimplemented:
		return false
	default:
		return true
	}
}

// pauseAfter waits longer the more failures there were, or until ctx ends.
func pauseAfter(ctx context.Context, failures int) {
	pause := min(firstRetryPause<<min(failures-1, 10), longestRetryPause)
	signal.Sleep(ctx, pause/2+rand.N(pause/2))
}

// health merges the troubles of a task's streams and acks into one report.
type health struct {
	report func(error)

	mu        sync.Mutex
	streams   map[*stream]error
	acks      error
	ackFailed time.Time
}

func (h *health) setStream(s *stream, cause error) {
	h.mu.Lock()
	defer h.mu.Unlock()
	switch {
	case cause != nil:
		h.streams[s] = cause
	case h.streams[s] != nil:
		delete(h.streams, s)
	default:
		return
	}
	h.publish()
}

func (h *health) setAcks(cause error) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if cause != nil || h.acks != nil {
		h.acks, h.ackFailed = cause, time.Now()
		h.publish()
	}
}

func (h *health) age(now time.Time) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.acks != nil && now.Sub(h.ackFailed) > ackTroubleAge {
		h.acks = nil
		h.publish()
	}
}

func (h *health) publish() {
	cause := h.acks
	for _, cause = range h.streams {
		break
	}
	h.report(cause)
}
