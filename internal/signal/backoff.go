package signal

import (
	"cmp"
	"context"
	"math/rand/v2"
	"time"
)

// Backoff spaces out retries. Each delay is twice the one before, from First up
// to Longest, less a random part of up to a fifth so that clients that failed
// together do not retry together. The zero Backoff runs from 50 ms to 3 s.
type Backoff struct {
	First, Longest time.Duration

	failures int
}

// Delay returns the wait after that many failures in a row, counting from 1.
// It is for callers that count failures themselves.
func (b Backoff) Delay(failures int) time.Duration {
	delay := cmp.Or(max(b.First, 0), 50*time.Millisecond)
	longest := cmp.Or(max(b.Longest, 0), max(delay, 3*time.Second))
	for ; failures > 1 && delay < longest; failures-- {
		delay += min(delay, longest-delay) // doubles without overflow
	}
	delay = min(delay, longest)
	return delay - rand.N(delay/5+1)
}

// Next counts a failure and returns the wait before the retry.
func (b *Backoff) Next() time.Duration {
	b.failures++
	return b.Delay(b.failures)
}

// Wait sleeps for Next, and reports whether ctx still lives.
func (b *Backoff) Wait(ctx context.Context) bool { return Sleep(ctx, b.Next()) }

// Failures returns how many failures were counted since the last Reset.
func (b Backoff) Failures() int { return b.failures }

// Reset starts again from First. Call it after a success.
func (b *Backoff) Reset() { b.failures = 0 }
