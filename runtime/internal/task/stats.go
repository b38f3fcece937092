package task

import "time"

// LatencyBounds are the upper bounds of a [Histogram]'s buckets.
var LatencyBounds = [...]time.Duration{
	time.Millisecond, 2500 * time.Microsecond, 5 * time.Millisecond, 10 * time.Millisecond, 25 * time.Millisecond,
	50 * time.Millisecond, 100 * time.Millisecond, 250 * time.Millisecond, 500 * time.Millisecond,
	time.Second, 2500 * time.Millisecond, 5 * time.Second, 10 * time.Second, 30 * time.Second, 2 * time.Minute,
}

// Stats are a task's counters. Entries that only move a position, and a
// connector's bookkeeping, count only as active.
type Stats struct {
	// Each polled record ends as one of Written, Filtered, Dropped, DeadLetters
	// and Undelivered; the last are given back to the source.
	Polled, Written, Filtered, Dropped, DeadLetters, Undelivered int64
	// Failures counts records that were themselves at fault, tolerated or not.
	Failures int64
	// Retries counts the times that the task backed off from a passing fault.
	Retries int64
	// BytesWritten is the size of written keys, values and headers, uncompressed.
	BytesWritten int64
	// ActiveRecords and ActiveBytes are polled and not yet settled.
	ActiveRecords, ActiveBytes int64
	// Under exactly-once, these count transactions.
	OffsetCommits, OffsetCommitFailures int64
	// Latency runs from a written record's receipt, or its poll, to its settling.
	Latency Histogram
}

// Histogram counts durations.
type Histogram struct {
	// Buckets[i] counts those up to LatencyBounds[i] that no earlier bucket
	// does. Count also includes those beyond the last bound.
	Buckets [len(LatencyBounds)]uint64
	Count   uint64
	Seconds float64
}

func (h *Histogram) observe(d time.Duration, times uint64) {
	h.Count += times
	h.Seconds += d.Seconds() * float64(times)
	for i, bound := range &LatencyBounds {
		if d <= bound {
			h.Buckets[i] += times
			return
		}
	}
}

// Stats returns the counters, all from one moment.
func (t *Task) Stats() Stats {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.stats
}

// count changes the counters. It is called for each batch, never each record.
func (t *Task) count(change func(*Stats)) {
	t.mu.Lock()
	defer t.mu.Unlock()
	change(&t.stats)
}
