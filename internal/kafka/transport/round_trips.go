package transport

import (
	"maps"
	"sync"
	"time"
)

// roundTripMemory is short, since the way to a broker can change.
const roundTripMemory = 10 * time.Second

// roundTrips has the shortest recent round trip to each address. When many tasks
// start at once, most of their connections alone would take a busy broker for a
// distant one.
type roundTrips struct {
	mu       sync.Mutex
	shortest map[string]roundTrip
}

type roundTrip struct {
	took time.Duration
	at   time.Time
}

// note takes a measurement, and returns the shortest recent one.
func (r *roundTrips) note(address string, took time.Duration, now time.Time) time.Duration {
	r.mu.Lock()
	defer r.mu.Unlock()
	maps.DeleteFunc(r.shortest, func(_ string, old roundTrip) bool { return now.Sub(old.at) > roundTripMemory })
	if known, ok := r.shortest[address]; ok && known.took < took {
		return known.took
	}
	if r.shortest == nil {
		r.shortest = map[string]roundTrip{}
	}
	r.shortest[address] = roundTrip{took, now}
	return took
}
