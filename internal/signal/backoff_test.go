package signal

import (
	"math"
	"testing"
	"time"
)

func TestBackoffDoublesUpToItsLongestDelay(t *testing.T) {
	const ms = time.Millisecond
	for name, c := range map[string]struct {
		backoff Backoff
		want    []time.Duration
	}{
		"zero":               {Backoff{}, []time.Duration{50 * ms, 100 * ms, 200 * ms, 400 * ms, 800 * ms, 1600 * ms, 3000 * ms, 3000 * ms}},
		"both set":           {Backoff{First: 2 * ms, Longest: 5 * ms}, []time.Duration{2 * ms, 4 * ms, 5 * ms, 5 * ms}},
		"first over longest": {Backoff{First: 9 * ms, Longest: 5 * ms}, []time.Duration{5 * ms, 5 * ms}},
		"only a long first":  {Backoff{First: time.Minute}, []time.Duration{time.Minute, time.Minute}},
		"no overflow":        {Backoff{First: math.MaxInt64 - 1, Longest: math.MaxInt64}, []time.Duration{math.MaxInt64 - 1, math.MaxInt64}},
	} {
		for range 2 {
			for i, want := range c.want {
				if got := c.backoff.Next(); got > want || got < want-want/5 {
					t.Errorf("%s: delay %d is %v, want up to a fifth less than %v", name, i+1, got, want)
				}
			}
			c.backoff.Reset()
		}
	}
}

func TestBackoffDelaysDiffer(t *testing.T) {
	seen := map[time.Duration]bool{}
	for range 20 {
		seen[Backoff{}.Delay(1)] = true
	}
	if len(seen) == 1 {
		t.Error("20 delays were all the same")
	}
}
