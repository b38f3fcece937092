package microbatch

import "time"

// throttles says until when each broker's quota forbids fetches. A quota covers
// all of a client's connections, so they all wait. The lock of [state] guards it.
type throttles struct {
	until map[int32]time.Time
	total time.Duration
}

func (t *throttles) add(broker int32, wait time.Duration, now time.Time) {
	if t.until == nil {
		t.until = map[int32]time.Time{}
	}
	if more := wait - max(t.until[broker].Sub(now), 0); more > 0 {
		t.until[broker], t.total = now.Add(wait), t.total+more
	}
}

func (t *throttles) holds(broker int32, now time.Time) bool { return now.Before(t.until[broker]) }

// latest returns when the last throttle ends or ended, or the zero time.
func (t *throttles) latest() (latest time.Time) {
	for _, until := range t.until {
		if until.After(latest) {
			latest = until
		}
	}
	return latest
}
