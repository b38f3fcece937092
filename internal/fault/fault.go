// Package fault tracks the retriable errors that hold work up, so that a status
// can say what is wrong and since when.
package fault

import (
	"maps"
	"sync"
	"time"
)

// Fault is an unbroken run of errors from one source. The zero Fault is none.
type Fault struct {
	// Cause is the latest error.
	Cause error
	// Since and Last are the times of the first error and of the latest.
	Since, Last time.Time
}

// Equal reports whether f and other would read the same in a status.
func (f Fault) Equal(other Fault) bool {
	if f.Cause == nil || other.Cause == nil {
		return f.Cause == nil && other.Cause == nil
	}
	return f.Since.Equal(other.Since) && f.Cause.Error() == other.Cause.Error()
}

// Tracker holds one fault for each source, such as a broker or a stream, so that
// one source's recovery does not hide another's fault. The owner clears a source
// that goes away. The zero Tracker is ready, and it is safe for concurrent use.
type Tracker[Source comparable] struct {
	// Report, unless nil, is told the oldest fault whenever that changes, and the
	// zero Fault when none is left. It is called under the tracker's lock, so it
	// must neither block nor call the tracker.
	Report func(Fault)
	// ReportAfter keeps a fault from Report until it has lasted that long. The
	// report then comes from a timer's goroutine.
	ReportAfter time.Duration

	mu       sync.Mutex
	faults   map[Source]Fault
	oldest   Source // meaningless while there are no faults
	reported Fault
	timer    *time.Timer
	closed   bool
}

// Set records a source's latest error, or with nil, that it has recovered.
func (t *Tracker[Source]) Set(source Source, cause error) { t.SetSince(source, cause, time.Time{}) }

// SetSince is Set for a fault that began at since, unless that is zero.
func (t *Tracker[Source]) SetSince(source Source, cause error, since time.Time) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.set(source, cause, since)
}

// ClearFunc clears the faults for which del, called under the lock, returns true.
func (t *Tracker[Source]) ClearFunc(del func(Source, Fault) bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	maps.DeleteFunc(t.faults, del)
	t.findOldest()
	t.report()
}

// Watch gives source a fault, unless it has one, if stop is not called within
// timeout. It is for a request that gets no answer. cause is called under the
// lock. stop reports whether the time ran out, and leaves the fault in place.
func (t *Tracker[Source]) Watch(source Source, timeout time.Duration, cause func() error) (stop func() (timedOut bool)) {
	var stopped, timedOut bool
	timer := time.AfterFunc(timeout, func() {
		t.mu.Lock()
		defer t.mu.Unlock()
		if timedOut = !stopped; timedOut && t.faults[source].Cause == nil {
			t.set(source, cause(), time.Time{})
		}
	})
	return func() bool {
		timer.Stop()
		t.mu.Lock()
		defer t.mu.Unlock()
		stopped = true
		return timedOut
	}
}

// Get returns a source's fault.
func (t *Tracker[Source]) Get(source Source) Fault {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.faults[source]
}

// Each calls visit, under the lock, for every fault, in no particular order.
func (t *Tracker[Source]) Each(visit func(Source, Fault)) {
	t.mu.Lock()
	defer t.mu.Unlock()
	for source, f := range t.faults {
		visit(source, f)
	}
}

// Oldest returns the fault that began first, however short it has been.
func (t *Tracker[Source]) Oldest() Fault {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.faults[t.oldest]
}

// Close ends the reports. None is in progress once it returns.
func (t *Tracker[Source]) Close() {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.closed = true; t.timer != nil {
		t.timer.Stop()
	}
}

func (t *Tracker[Source]) set(source Source, cause error, since time.Time) {
	previous, had := t.faults[source]
	switch {
	case cause == nil && !had:
		return
	case cause == nil:
		delete(t.faults, source)
	default:
		next := Fault{Cause: cause, Since: since, Last: time.Now()}
		if since.IsZero() {
			if next.Since = previous.Since; !had {
				next.Since = next.Last
			}
		}
		if t.faults == nil {
			t.faults = map[Source]Fault{}
		}
		t.faults[source] = next
		t.considerOldest(source, next)
	}
	if source == t.oldest && had && !t.faults[source].Since.Equal(previous.Since) {
		t.findOldest()
	}
	t.report()
}

func (t *Tracker[Source]) findOldest() {
	for source, f := range t.faults {
		t.considerOldest(source, f)
	}
}

func (t *Tracker[Source]) considerOldest(source Source, f Fault) {
	if oldest, ok := t.faults[t.oldest]; !ok || f.Since.Before(oldest.Since) {
		t.oldest = source
	}
}

func (t *Tracker[Source]) report() {
	if t.Report == nil || t.closed {
		return
	}
	next := t.faults[t.oldest]
	if wait := t.ReportAfter - time.Since(next.Since); next.Cause != nil && wait > 0 {
		next = Fault{}
		t.reportIn(wait)
	}
	if !next.Equal(t.reported) {
		t.reported = next
		t.Report(next)
	}
}

func (t *Tracker[Source]) reportIn(wait time.Duration) {
	if t.timer != nil {
		t.timer.Reset(wait)
		return
	}
	t.timer = time.AfterFunc(wait, func() {
		t.mu.Lock()
		defer t.mu.Unlock()
		t.report()
	})
}
