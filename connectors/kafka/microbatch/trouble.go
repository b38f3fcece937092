package microbatch

import (
	"fmt"
	"time"
)

// patience is how long a request may go unanswered before that is trouble.
const patience = 15 * time.Second

// A worry is a source of trouble that is neither a partition nor a route.
type worry int

const (
	surveying worry = iota
	stalled
	nothingToRead
)

// troubles collects the passing faults of a reader, and reports one of them
// for as long as there is any.
type troubles struct {
	report func(error)
	causes map[any]error // by *partition, *route or worry
	shown  any
}

// set records a source's trouble, or with nil, that it has none.
func (t *troubles) set(source any, cause error) {
	if cause != nil {
		if t.causes == nil {
			t.causes = map[any]error{}
		}
		old := t.causes[source]
		t.causes[source] = cause
		if t.shown == nil || t.shown == source && old.Error() != cause.Error() {
			t.shown = source
			t.report(cause)
		}
		return
	}
	if t.shown == nil {
		return
	}
	if delete(t.causes, source); t.shown == source {
		t.shown = nil
		for t.shown, cause = range t.causes {
			break
		}
		t.report(cause)
	}
}

// watchFor makes it trouble if a request takes patience longer than it should.
// The function it returns ends the watch, and is called with the lock held.
func (r *Reader) watchFor(source any, expected time.Duration, peer func() string) (stop func() (slow bool)) {
	var ended, fired bool
	timer := time.AfterFunc(expected+patience, func() {
		r.mu.Lock()
		defer r.mu.Unlock()
		if fired = !ended && r.err == nil; fired && r.troubles.causes[source] == nil {
			r.troubles.set(source, fmt.Errorf("no answer from %s for %v", peer(), patience))
		}
	})
	return func() bool {
		ended = true
		timer.Stop()
		return fired
	}
}

// backoff is the wait after that many failures in a row.
func backoff(failures int) time.Duration {
	return min(25*time.Millisecond<<min(failures, 6), time.Second)
}
