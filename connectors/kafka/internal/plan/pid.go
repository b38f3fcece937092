package plan

import (
	"math"
	"time"
)

// PID estimates the rate that the output can sustain.
type PID struct {
	Proportional, Integral, Derived float64
	// MinRate is the lowest estimate, in offsets per second.
	MinRate  float64
	Interval time.Duration

	rate, lastError float64
	lastEnd         time.Time
}

// Sample describes a finished batch.
type Sample struct {
	End   time.Time
	Count int64
	// Took runs from the batch's start to End. Late is how long after its due
	// time it started.
	Took, Late time.Duration
}

// Observe returns the new estimate in offsets per second. There is none after
// the first sample, nor after one that is empty or out of order.
func (p *PID) Observe(s Sample) (rate float64, ok bool) {
	if !s.End.After(p.lastEnd) || s.Count <= 0 || s.Took <= 0 {
		return 0, false
	}
	achieved := float64(s.Count) / s.Took.Seconds()
	if p.lastEnd.IsZero() {
		p.rate, p.lastEnd = achieved, s.End
		return 0, false
	}
	excess := p.rate - achieved
	backlog := s.Late.Seconds() * achieved / p.Interval.Seconds()
	trend := (excess - p.lastError) / s.End.Sub(p.lastEnd).Seconds()
	p.rate = max(p.rate-p.Proportional*excess-p.Integral*backlog-p.Derived*trend, p.MinRate)
	p.lastError, p.lastEnd = excess, s.End
	// Zero would mean no limit at all.
	return max(math.Trunc(p.rate), 1), true
}
