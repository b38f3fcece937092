package task

import (
	"sync"
	"time"
)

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
	// Retries counts the times that the task backed off from a retriable error.
	Retries int64
	// BytesWritten is the size of written keys, values and headers, uncompressed.
	// An encoded batch counts with its own size.
	BytesWritten int64
	// ActiveRecords and ActiveBytes are polled and not yet settled.
	ActiveRecords, ActiveBytes int64
	// Under exactly-once, these count transactions.
	OffsetCommits, OffsetCommitFailures int64
	// Throttled is how long brokers have held the task's writer back so far.
	Throttled time.Duration
	// Latency runs from a written record's receipt, or its poll, to its settling.
	Latency Histogram
	// Sink counts only with IsSink.
	IsSink bool
	Sink   SinkStats
}

// Histogram counts durations.
type Histogram struct {
	// Buckets[i] counts those up to LatencyBounds[i] that no earlier bucket
	// does. Count also includes those beyond the last bound.
	Buckets [len(LatencyBounds)]uint64
	Count   uint64
	Seconds float64
}

// Observe counts a duration so many times.
func (h *Histogram) Observe(d time.Duration, times uint64) {
	h.Count += times
	h.Seconds += d.Seconds() * float64(times)
	for i, bound := range &LatencyBounds {
		if d <= bound {
			h.Buckets[i] += times
			return
		}
	}
}

// Counters holds a task's Stats. It is safe for concurrent use.
type Counters struct {
	mu    sync.Mutex
	stats Stats
	// throttleEnds is the end of the last throttle, which stats counts in full.
	throttleEnds time.Time
}

// Stats returns the counters, all from one moment.
func (c *Counters) Stats() Stats {
	c.mu.Lock()
	defer c.mu.Unlock()
	stats := c.stats
	stats.Throttled -= max(time.Until(c.throttleEnds), 0)
	return stats
}

// countThrottle counts a throttle that starts now, and returns when the last one
// ends. Throttles that overlap count once.
func (c *Counters) countThrottle(d time.Duration) time.Time {
	c.mu.Lock()
	defer c.mu.Unlock()
	if end := time.Now().Add(d); end.After(c.throttleEnds) {
		c.stats.Throttled += min(d, end.Sub(c.throttleEnds))
		c.throttleEnds = end
	}
	return c.throttleEnds
}

// Update changes the counters. It takes a lock, so call it once for a whole batch.
func (c *Counters) Update(change func(*Stats)) {
	c.mu.Lock()
	defer c.mu.Unlock()
	change(&c.stats)
}

// CountCommit counts an offset commit, which failed unless err is nil.
func (c *Counters) CountCommit(err error) {
	c.Update(func(s *Stats) {
		if err == nil {
			s.OffsetCommits++
		} else {
			s.OffsetCommitFailures++
		}
	})
}
