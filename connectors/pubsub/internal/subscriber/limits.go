package subscriber

import "math/bits"

const (
	// memoryPerMessage is about what a held message takes beside its content.
	memoryPerMessage = 512

	// A stream's HTTP/2 window lies between these. The least is enough for 10 MB/s at 200 ms.
	minStreamWindow, maxStreamWindow = 2 << 20, 16 << 20
)

// limits say how much Pub/Sub may have sent that is not acked.
type limits struct{ messages, bytes int64 }

// currentLimits returns the flow-control limits of all streams together, lowered to the task's share of memory.
func (s *Settings) currentLimits() limits {
	if s.ReadAhead == nil {
		return limits{s.MaxMessages, s.MaxBytes}
	}
	// A power of two seldom changes as other tasks come and go.
	share := int64(1) << bits.Len64(uint64(s.ReadAhead()/2))
	return limits{min(s.MaxMessages, share/memoryPerMessage), min(s.MaxBytes, share)}
}

// streamLimits returns one stream's part of the current limits.
func (s *Settings) streamLimits() limits {
	all, streams := s.currentLimits(), int64(s.Streams)
	return limits{max(all.messages/streams, 1), max(all.bytes/streams, 1)}
}

// outdatedBy reports whether a stream that was opened with l should be replaced by one with current.
func (l limits) outdatedBy(current limits) bool {
	return current.messages < l.messages || current.bytes < l.bytes ||
		current.messages > 2*l.messages || current.bytes > 2*l.bytes
}

// streamWindow lets a stream's whole limit be on its way. It is no larger, because
// an emulator ignores the limit, and would fill it with messages whose leases nobody renews.
func (s *Settings) streamWindow() int32 {
	return int32(min(max(s.MaxBytes/int64(s.Streams), minStreamWindow), maxStreamWindow))
}
