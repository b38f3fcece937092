package transport

import (
	"testing"
	"time"
)

func TestConnectionsShareTheShortestRecentRoundTrip(t *testing.T) {
	var r roundTrips
	began := time.Now()
	for _, step := range []struct {
		address           string
		after, took, want time.Duration
	}{
		{"near", 0, 40 * time.Millisecond, 40 * time.Millisecond},
		{"near", 0, time.Millisecond, time.Millisecond},
		{"near", time.Second, 80 * time.Millisecond, time.Millisecond},
		{"far", time.Second, 100 * time.Millisecond, 100 * time.Millisecond},
		{"near", roundTripMemory + time.Second, 90 * time.Millisecond, 90 * time.Millisecond},
	} {
		if got := r.note(step.address, step.took, began.Add(step.after)); got != step.want {
			t.Errorf("%+v: got %v", step, got)
		}
	}
}
