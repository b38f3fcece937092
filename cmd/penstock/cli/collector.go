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
	// A worker's own start has startHeadroom, for startFor at most. More would spread
	// what its connectors keep over more pages, and Go cannot move it together later.
	startFor, startHeadroom = time.Second, 8 << 20
	// A start is over once no more than quietBytes are allocated in quietFor.
	quietFor, quietBytes = 250 * time.Millisecond, 256 << 10

	// leastGrowth of the live heap is more than an idle worker's varies by.
	leastGrowth = 256 << 10

	liveBytes, allocatedBytes = "/gc/heap/live:bytes", "/gc/heap/allocs:bytes"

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
	// A worker with a few connectors then needs no collection before it first waits.
	debug.SetGCPercent(percentWithin(debug.SetMemoryLimit(-1), 0, percentFor(startHeadroom, 0)))
	p, began := pace{grown: true}, time.Now()
	collected := make(chan struct{}, 1)
	for armed := false; ; {
		if !armed { // this is garbage at once, and so tells of the next collection
			runtime.AddCleanup(new(*byte), func(struct{}) { collected <- struct{}{} }, struct{}{})
		}
		var check <-chan time.Time
		if p.cycles > 0 || p.grown {
			check = time.After(quietFor)
		}
		allocated := readMetric(allocatedBytes)
		select {
		case <-ctx.Done():
			return
		case <-collected:
			live := readMetric(liveBytes)
			debug.SetGCPercent(percentWithin(debug.SetMemoryLimit(-1), live, p.collected(live, time.Since(began))))
			armed = false
		case <-check:
			if armed = true; p.waited(readMetric(allocatedBytes) - allocated) {
				debug.SetGCPercent(percentWhenIdle(readMetric(liveBytes)))
				runtime.GC() // pools keep their buffers through one collection
				debug.FreeOSMemory()
				p.highest = max(p.highest, readMetric(liveBytes)) // or these collections would call for more
			}
		}
	}
}

// pace decides how much garbage may gather, and when to return memory.
type pace struct {
	cycles  int           // collections since the worker was idle
	waiting time.Duration // since the last one
	// The live heap swings, and a percentage made for a low point would overshoot at the next peak.
	recentPeak uint64
	highest    uint64
	grown      bool // highest has risen since the worker was idle
	wasIdle    bool // so the worker's own start is over
}

// collected returns the percentage to use until the next collection.
func (p *pace) collected(live uint64, uptime time.Duration) int {
	p.cycles, p.waiting = p.cycles+1, 0
	if p.cycles >= busyCycles {
		p.recentPeak = max(live, p.recentPeak-p.recentPeak/16)
	}
	growing := live > p.highest+max(p.highest/32, leastGrowth) // as when connectors start
	if growing {
		p.highest, p.grown = live, true
	}
	if uptime < startFor && !p.wasIdle {
		return percentFor(startHeadroom, live)
	}
	if p.cycles >= busyCycles && !growing {
		return percentFor(headroom, p.recentPeak)
	}
	// Forwarding reuses its buffers, so even a worker that seldom collects can have a large heap.
	return percentWhenIdle(live)
}

// waited is told what was allocated in quietFor with no collection. It reports
// whether to return memory now. A start needs no long wait, since it does not come again.
func (p *pace) waited(allocated uint64) (release bool) {
	p.waiting += quietFor
	started := p.grown && allocated <= quietBytes
	if !started && p.waiting < idleAfter {
		return false
	}
	release = started || p.cycles >= busyCycles
	p.cycles, p.waiting, p.grown, p.wasIdle = 0, 0, false, true
	return release
}

// percentFor lets the heap grow by room or by half, whichever is more.
func percentFor(room, live uint64) int {
	return max(leastGCPercent, int(defaultGCPercent*room/max(live, leastHeap)))
}

// percentWhenIdle is low: collections are rare then, so they cost less than the garbage would.
func percentWhenIdle(live uint64) int { return percentFor(leastHeap, live) }

// percentWithin lowers percent so that the heap stays within three fifths of the
// memory limit. Go alone fills the limit with garbage, and then stacks, freed pages
// and the program's own take the process past it.
func percentWithin(limit int64, live uint64, percent int) int {
	room := float64(limit)*3/5/float64(max(live, leastHeap)) - 1
	return int(min(float64(percent), max(100*room, leastGCPercentNearLimit)))
}

func readMetric(name string) uint64 {
	sample := []metrics.Sample{{Name: name}}
	metrics.Read(sample)
	return sample[0].Value.Uint64()
}
