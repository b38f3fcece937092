package task

import (
	"errors"
	"sync"
	"time"
)

const (
	throttleSubject = "throttle"
	// throttleShownFor spans the gaps between the throttles of one quota.
	throttleShownFor = 30 * time.Second
)

var errThrottled = errors.New("writes are being throttled by Kafka, because the producer is over its quota; " +
	"to go faster, raise producer_byte_rate or request_percentage for its user or client.id")

// Throttle shows a broker's throttling in the status and the counters. It is safe
// for concurrent use.
type Throttle struct {
	report  *Reporter
	notices *Notices

	mu    sync.Mutex
	until time.Time
	timer *time.Timer // nil unless the notice shows
}

// NewThrottle returns a Throttle, which must be closed.
func NewThrottle(report *Reporter, notices *Notices) *Throttle {
	return &Throttle{report: report, notices: notices}
}

// Add records a throttle that starts now.
func (t *Throttle) Add(d time.Duration) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.until = t.report.Counters.countThrottle(d)
	t.report.Status.throttledUntil(t.until)
	if t.timer == nil {
		t.notices.Set(throttleSubject, errThrottled.Error())
		t.timer = time.AfterFunc(d+throttleShownFor, t.expire)
	}
}

// End returns when the last throttle ends, or ended.
func (t *Throttle) End() time.Time {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.until
}

// IsRecent reports whether the task is throttled, or was a moment ago.
func (t *Throttle) IsRecent() bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.timer != nil
}

func (t *Throttle) expire() {
	t.mu.Lock()
	defer t.mu.Unlock()
	if left := time.Until(t.until) + throttleShownFor; t.timer != nil && left > 0 {
		t.timer.Reset(left)
		return
	}
	t.timer = nil
	t.notices.Set(throttleSubject, "")
}

// Close stops the timer. It follows the last Add.
func (t *Throttle) Close() {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.timer != nil {
		t.timer.Stop()
		t.timer = nil
	}
}
