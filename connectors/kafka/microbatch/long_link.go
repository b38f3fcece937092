package microbatch

import (
	"cmp"
	"time"
)

// A broker answers one fetch at a time on a connection, and a fetch must name
// its offset. So on a long link a backlog is cut into stripes of offsets, which
// several connections fetch at once.
const (
	// longRoundTrip is the round trip from which a link is long.
	longRoundTrip = 10 * time.Millisecond
	// linkRate is the bytes a second that a reader tries to have room for, about
	// what one core can pass on.
	linkRate = 400 << 20
	// The window starts small, since a long link may also be a thin one.
	firstWindow, smallestWindow, largestWindow = 4 << 20, 256 << 10, 48 << 20
	// slowFetch is how long a fetch may take before the window shrinks, well
	// before any request times out.
	slowFetch = 3 * time.Second

	// A broker's consumers for stripes have the slots from firstStripeSlot on.
	stripeSlots     = 8
	firstStripeSlot = urgentSlot + 1
	// smallestBacklog is the least that a partition fetches on those consumers.
	smallestBacklog = 32 << 10
)

// link is what a reader knows of the way to its brokers. The lock of [state] guards it.
type link struct {
	roundTrip time.Duration // the shortest seen; 0 until one is
	window    int64         // the bytes that stripes may have in flight
}

// sawRoundTrip is given the time of any request.
func (l *link) sawRoundTrip(took time.Duration) {
	l.roundTrip = min(cmp.Or(l.roundTrip, took), took)
}

// sawStripes adjusts the window after a fetch of stripes. It grows while their
// time goes mostly to the distance, and not to their size.
func (l *link) sawStripes(size int64, took time.Duration, failed bool) {
	switch {
	case failed || took > max(slowFetch, 8*l.roundTrip):
		l.window = max(l.window*3/4, smallestWindow)
	case took < 3*l.roundTrip:
		l.window = min(l.window+4*size, largestWindow)
	}
}

// stripePlan says how one call of startFetches uses a long link. The zero plan does not.
type stripePlan struct {
	slots      int   // consumers for each broker
	window     int64 // the bytes of all their fetches
	replyBytes int64 // of each
	width      int   // stripes of one partition at once
	free       map[int32][]*consumer
	turn       int
}

// planStripes returns the zero plan unless the link is long, and more is wanted
// than a few ordinary fetches bring.
func (pf *prefetcher) planStripes(ceiling int64) stripePlan {
	link, poolSize := &pf.state.link, pf.pool.limits.MaxSize
	if link.roundTrip < longRoundTrip || poolSize < 3 || pf.limits.Records == 0 {
		return stripePlan{}
	}
	var total int64
	var backlogged int
	leaders := map[int32]bool{}
	for _, p := range pf.state.partitions {
		leaders[p.leader] = true
		if size := pf.wantedBytes(p); size >= smallestBacklog {
			total, backlogged = total+size, backlogged+1
		}
	}
	if total < firstWindow {
		return stripePlan{}
	}
	// More consumers than the pool holds would close each other's connections, and
	// more than memory calls for would only make each fetch smaller.
	slots := max(min(stripeSlots, poolSize/len(leaders)-1, int(min(ceiling, largestWindow)/smallestShare)), 1)
	fetches := min(stripeSlots, slots*len(leaders))
	window := min(link.window, int64(link.roundTrip.Seconds()*linkRate), ceiling*3/4)
	return stripePlan{
		slots: slots, window: window, width: min((fetches+backlogged-1)/backlogged, slots), free: map[int32][]*consumer{},
		replyBytes: max(min(window/int64(fetches), pf.settings.LargestFetch()), 1),
	}
}

// wantedUntil returns the offset up to which p's records are wanted now.
func (pf *prefetcher) wantedUntil(p *partition) int64 {
	if pf.state.continuous {
		return p.end
	}
	return p.until
}

// wantedBytes takes a partition that was never fetched to be like the others.
func (pf *prefetcher) wantedBytes(p *partition) int64 {
	return int64(min(float64(pf.wantedUntil(p)-p.position)*cmp.Or(p.bytesPerOffset, pf.bytesPerOffset), largestWindow))
}

// cutStripes gives p as many stripes as the plan allows, followed by a range for the rest.
func (pf *prefetcher) cutStripes(p *partition, plan *stripePlan) {
	if plan.width < 2 || p.bytesPerOffset == 0 {
		return
	}
	// A stripe that its fetch does not cover takes another round trip, so the fetch has room to spare.
	size := min(plan.replyBytes, pf.settings.LargestPartitionFetch()) - p.minFetchBytes
	offsets := int64(float64(size) / stripeMargin / p.bytesPerOffset)
	for len(p.ranges) <= plan.width && size >= p.minFetchBytes && offsets > 0 {
		last := p.ranges[len(p.ranges)-1]
		if last.busy || last.err != nil || last.next+offsets >= pf.wantedUntil(p) {
			return
		}
		last.stop = last.next + offsets
		p.ranges = append(p.ranges, newFetchRange(p, last.stop, 0))
	}
}

// stripeConsumer chooses the consumer for a range of a backlog, from the
// broker's free ones in turn. It returns nil if the range has to wait.
func (pf *prefetcher) stripeConsumer(r *fetchRange, broker int32, plan *stripePlan) *consumer {
	p := r.partition
	if r.stop == noStop && len(p.ranges) > plan.width {
		return nil // it is cut when a stripe has been read
	}
	free, listed := plan.free[broker]
	if !listed {
		for slot := range plan.slots {
			if c := pf.consumer(consumerKey{broker, firstStripeSlot + slot}); !c.busy && c.queued < pf.limits.Records {
				free = append(free, c)
			}
		}
		plan.free[broker] = free
	}
	if len(free) > 0 {
		plan.turn++
		return free[plan.turn%len(free)]
	}
	if r == p.ranges[0] && len(r.queue) == 0 {
		return pf.consumer(consumerKey{broker, 0}) // the others may all hold later stripes
	}
	return nil
}
