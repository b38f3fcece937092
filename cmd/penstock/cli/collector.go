package cli

import (
	"context"
	"os"
	"runtime"
	"runtime/debug"
	"runtime/metrics"
	"time"
)

const (
	// headroom is what a busy worker allocates between collections, at least.
	// Go's default is the size of the live heap, and ours is so small that the
	// collector would run hundreds of times a second.
	headroom = 16 << 20
	// A worker is busy from busyCycles collections in a row that each follow the
	// last within idleAfter, and idle again once none has come for that long.
	busyCycles = 5
	idleAfter  = 2 * time.Second

	defaultGCPercent = 100
	// leastGCPercent applies to a large heap. That is mostly buffers, which cost the collector little.
	leastGCPercent = 50
	// leastGCPercentNearLimit keeps the collector from running all the time.
	leastGCPercentNearLimit = 15
	// leastHeap is where Go first collects at its default; it grows with the percentage.
	leastHeap = 4 << 20
)

// paceCollector gives the heap room while the worker is busy, and returns the
// memory to the system when that ends. It collects sooner near a memory limit.
// GOGC turns it off.
func paceCollector(ctx context.Context) {
	if os.Getenv("GOGC") != "" {
		return
	}
	collected, cycles := make(chan struct{}, 1), 0
	// The live heap swings, and a percentage made for a low point would overshoot at the next peak.
	var recentPeak uint64
	for armed := false; ; {
		if !armed { // this is garbage at once, and so tells of the next collection
			runtime.AddCleanup(new(*byte), func(struct{}) { collected <- struct{}{} }, struct{}{})
		}
		var idle <-chan time.Time
		if cycles > 0 {
			idle = time.After(idleAfter)
		}
		select {
		case <-ctx.Done():
			return
		case <-collected:
			// Forwarding reuses its buffers, so even a worker that seldom collects can have a large heap.
			live := liveHeap()
			percent := percentWhenIdle(live)
			if armed, cycles = false, cycles+1; cycles >= busyCycles {
				recentPeak = max(live, recentPeak-recentPeak/16)
				percent = percentForHeadroom(recentPeak)
			}
			debug.SetGCPercent(percentWithin(debug.SetMemoryLimit(-1), live, percent))
		case <-idle:
			if cycles >= busyCycles {
				debug.SetGCPercent(percentWhenIdle(liveHeap()))
				runtime.GC() // pools keep their buffers through one collection
				debug.FreeOSMemory()
			}
			armed, cycles = true, 0
		}
	}
}

func percentForHeadroom(live uint64) int {
	return max(leastGCPercent, int(defaultGCPercent*headroom/max(live, leastHeap)))
}

// percentWhenIdle lets the heap grow by leastHeap or by half, whichever is more.
// Collections are rare then, so they cost less than the garbage would.
func percentWhenIdle(live uint64) int {
	return max(leastGCPercent, int(defaultGCPercent*leastHeap/max(live, leastHeap)))
}

// percentWithin lowers percent so that the heap stays within three fifths of the
// memory limit. Go alone fills the limit with garbage, and then stacks, freed pages
// and the program's own take the process past it.
func percentWithin(limit int64, live uint64, percent int) int {
	room := float64(limit)*3/5/float64(max(live, leastHeap)) - 1
	return int(min(float64(percent), max(100*room, leastGCPercentNearLimit)))
}

func liveHeap() uint64 {
	sample := []metrics.Sample{{Name: "/gc/heap/live:bytes"}}
	metrics.Read(sample)
	return sample[0].Value.Uint64()
}
