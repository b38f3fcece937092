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

// maxBytes returns the byte limit for the round trip as it is known now.
func (l *leases) maxBytes() int64 {
	if !l.settings.Widen {
		return l.settings.MaxBytes
	}
	return l.settings.MaxBytes * l.roundTrip.widening()
}

// currentLimits returns the flow-control limits of all streams together, lowered to the task's share of memory.
func (l *leases) currentLimits() limits {
	all := limits{l.settings.MaxMessages, l.maxBytes()}
	if l.settings.ReadAhead == nil {
		return all
	}
	// A power of two seldom changes as other tasks come and go.
	share := int64(1) << bits.Len64(uint64(l.settings.ReadAhead()/2))
	return limits{min(all.messages, share/memoryPerMessage), min(all.bytes, share)}
}

// streamLimits returns one stream's part of the current limits.
func (l *leases) streamLimits() limits {
	all, streams := l.currentLimits(), int64(l.settings.Streams)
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
	widest := s.MaxBytes
	if s.Widen {
		widest *= maxWidening
	}
	return int32(min(max(widest/int64(s.Streams), minStreamWindow), maxStreamWindow))
}
