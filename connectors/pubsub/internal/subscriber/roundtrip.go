package subscriber

import (
	"math"
	"sync"
	"time"
)

const (
	// Settings.MaxBytes is enough for a round trip of nearRoundTrip. With Widen it is
	// multiplied for a longer one, by maxWidening at most.
	nearRoundTrip = 25 * time.Millisecond
	maxWidening   = 4
)

// roundTrip estimates how long a message is outstanding if it waits in no queue: the
// quickest answer from Pub/Sub, plus the quickest write. It is safe for concurrent use.
type roundTrip struct {
	// writesMeasured is closed once writes count. The first ones also wait for connections.
	writesMeasured chan struct{}

	mu            sync.Mutex
	answer, write time.Duration
	warmUpBytes   int64 // still to be written
}

func newRoundTrip(warmUpBytes int64) *roundTrip {
	return &roundTrip{writesMeasured: make(chan struct{}), answer: math.MaxInt64, write: math.MaxInt64, warmUpBytes: warmUpBytes}
}

func (r *roundTrip) answered(took time.Duration) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.answer = min(r.answer, took)
}

func (r *roundTrip) written(bytes int64, took time.Duration) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.write = min(r.write, took)
	if r.warmUpBytes > 0 {
		if r.warmUpBytes -= bytes; r.warmUpBytes <= 0 {
			close(r.writesMeasured)
		}
	}
}

// widening returns what to multiply the byte limit by.
func (r *roundTrip) widening() int64 {
	r.mu.Lock()
	defer r.mu.Unlock()
	var total time.Duration
	if r.answer != math.MaxInt64 {
		total = r.answer
	}
	if r.warmUpBytes <= 0 && r.write != math.MaxInt64 {
		total += r.write
	}
	return int64(min(max(total/nearRoundTrip, 1), maxWidening))
}
