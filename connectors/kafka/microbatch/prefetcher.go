package microbatch

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/penstock-connect/penstock/internal/kafka/fetch"
)

const (
	// largestReply is the memory that one fetch aims to stay within.
	largestReply = 8 << 20
	// cachedReply fits a core's own cache.
	cachedReply = 1 << 20
	// worthwhileReply is where the fixed cost of a fetch no longer matters much.
	worthwhileReply = 512 << 10
	// briefWait is how long a broker may hold a request while other ranges wait.
	briefWait = 100 * time.Millisecond
	// widestSplit bounds how many pieces of a range are fetched at once.
	widestSplit = 8
	// urgentSlot is the consumer for partitions that a late batch held up, so that
	// their records do not queue behind the backlog's.
	urgentSlot = widestSplit
)

// prefetcher keeps the partitions' queues filled, within the bounds on prefetch.
// Each fetch runs on a goroutine of its own. Its methods need the lock of [state].
type prefetcher struct {
	life      context.Context
	state     *state
	limits    Prefetch
	maxMemory func() int64 // see Config.PrefetchLimit
	settings  fetch.Settings
	pool      *connectionPool
	encoded   bool // most batches are handed over without being decoded
	running   sync.WaitGroup

	consumers      map[consumerKey]*consumer
	reservedBytes  int64   // memory expected of the fetches under way
	maxBytes       int64   // the bound on memory, as of the last startFetches
	bytesPerOffset float64 // of the partition last fetched; 0 until one is
	headroom       headroom
	throttles      throttles
}

// consumerKey names a broker, and one of the connections to it.
type consumerKey struct {
	broker int32
	slot   int
}

// consumer makes one fetch at a time, for any number of partitions.
type consumer struct {
	key      consumerKey
	queued   int           // records that it fetched and that wait to be read
	ranges   []*fetchRange // those that could be fetched; valid during startFetches
	turn     int           // where among them the next request starts
	lastUsed time.Time
	busy     bool
	dropped  bool
	// interrupt ends the fetch under way, if that is a long poll.
	interrupt context.CancelFunc
}

func (c *consumer) fetchesStripes() bool { return c.key.slot >= firstStripeSlot }

// has reports whether p, whose ranges are being assigned, already has one here.
func (c *consumer) has(p *partition) bool {
	return len(c.ranges) > 0 && c.ranges[len(c.ranges)-1].partition == p
}

func newPrefetcher(life context.Context, s *state, pool *connectionPool, config Config, settings fetch.Settings) *prefetcher {
	return &prefetcher{
		life: life, state: s, pool: pool, limits: config.Prefetch, maxMemory: config.PrefetchLimit,
		settings: settings, encoded: config.KeepEncoded,
		consumers: map[consumerKey]*consumer{}, maxBytes: config.Prefetch.Bytes,
	}
}

// startFetches starts every fetch that is needed or that the bounds allow.
func (pf *prefetcher) startFetches() {
	if pf.state.err != nil {
		return
	}
	now, poolSize := time.Now(), pf.pool.limits.MaxSize
	ceiling := max(pf.maxMemory(), 1)
	ordinaryBytes, stripes := min(pf.limits.Bytes, ceiling), pf.planStripes(ceiling)
	pf.maxBytes = min(ordinaryBytes+stripes.window, ceiling)
	consumers, someHeldUp := pf.assignRanges(now, &stripes)
	slices.SortFunc(consumers, func(a, b *consumer) int { return a.lastUsed.Compare(b.lastUsed) })
	active := pf.pool.busy
	for _, c := range consumers {
		if !c.busy {
			active++
		}
	}
	for _, c := range consumers {
		replyBytes := pf.ordinaryReply(ordinaryBytes, min(active, poolSize))
		if c.fetchesStripes() {
			replyBytes = stripes.replyBytes
		}
		switch {
		case c.interrupt != nil:
			c.interrupt()
		case !c.busy && !pf.pool.exhausted():
			if ranges := pf.withinBounds(c, replyBytes); len(ranges) > 0 {
				f := pf.buildFetch(c, ranges, replyBytes, now)
				if someHeldUp || active > poolSize {
					f.request.MaxWait = min(f.request.MaxWait, briefWait)
				}
				c.lastUsed = now
				pf.start(f)
			}
		}
		clear(c.ranges)
		c.ranges = c.ranges[:0]
	}
}

// ordinaryReply divides memory among so many consumers' replies. Each fetch has a
// fixed cost, so with little memory and nothing to decode there are fewer and larger ones.
func (pf *prefetcher) ordinaryReply(memory int64, consumers int) int64 {
	size := memory / int64(max(4, 2*consumers))
	if pf.encoded && consumers <= 1 {
		size = max(size, min(memory/2, worthwhileReply))
	}
	return min(size, pf.largestOrdinaryReply())
}

// largestOrdinaryReply keeps a reply that is decoded in the processor's cache,
// where round trips are too short to cost much.
func (pf *prefetcher) largestOrdinaryReply() int64 {
	if pf.encoded {
		return largestReply
	}
	return min(max(cachedReply, int64(4*pf.state.link.roundTrip.Seconds()*linkRate)), largestReply)
}

// assignRanges gives each range that could be fetched to its consumer. It also
// reports whether some partition cannot be fetched now, but may be soon.
func (pf *prefetcher) assignRanges(now time.Time, stripes *stripePlan) (consumers []*consumer, someHeldUp bool) {
	for _, p := range pf.state.partitions {
		broker := p.replica(now)
		if p.suspect || p.leader == noBroker || now.Before(p.retryAt) || pf.throttles.holds(broker, now) {
			someHeldUp = true
			continue
		}
		striped := stripes.slots > 0 && pf.wantedBytes(p) >= smallestBacklog
		if striped {
			pf.cutStripes(p, stripes)
			someHeldUp = true // a long poll would have to be interrupted when p catches up
		} else {
			pf.split(p)
		}
		for _, r := range p.ranges {
			if r.busy || r.err != nil || r.next >= r.stop || !pf.state.continuous && r.next >= p.end {
				continue
			}
			if striped && r.next < pf.wantedUntil(p) {
				r.consumer = pf.stripeConsumer(r, broker, stripes)
			} else if key := (consumerKey{broker, r.slot}); r.consumer == nil || r.consumer.key != key || r.consumer.dropped {
				r.consumer = pf.consumer(key)
			}
			// A request names a partition once, and its later ranges are of no use without the earliest.
			if r.consumer == nil || r.consumer.has(p) {
				continue
			}
			if r.consumer.ranges = append(r.consumer.ranges, r); len(r.consumer.ranges) == 1 {
				consumers = append(consumers, r.consumer)
			}
		}
	}
	return consumers, someHeldUp
}

func (pf *prefetcher) consumer(key consumerKey) *consumer {
	if pf.consumers[key] == nil {
		pf.consumers[key] = &consumer{key: key}
	}
	return pf.consumers[key]
}

// split adds fetch ranges to a partition whose part of the batch is split. Pieces
// too large to wait in memory for their turn are fetched a stripe at a time.
func (pf *prefetcher) split(p *partition) {
	poolSize := pf.pool.limits.MaxSize
	if p.part == nil || p.part.pieces < 2 {
		if only := p.ranges[0]; len(p.ranges) == 1 && !only.busy {
			if only.slot = 0; p.urgent && poolSize > 1 {
				only.slot = urgentSlot
			}
		}
		return
	}
	if p.bytesPerOffset == 0 {
		return
	}
	width := min(p.part.pieces, widestSplit, poolSize)
	stripe := float64(pf.maxBytes) / 2 / float64(width) / p.bytesPerOffset
	piece := (p.part.until-p.part.from-1)/int64(p.part.pieces) + 1
	for len(p.ranges) < width {
		last := p.ranges[len(p.ranges)-1]
		cut := max(max(last.from, p.part.from)+min(piece, int64(stripe)+1), last.next)
		if cut >= p.until || last.err != nil {
			return
		}
		last.stop = cut
		p.ranges = append(p.ranges, newFetchRange(p, cut, (last.slot+1)%width))
		pf.state.partitionChanged(p)
	}
}

// withinBounds returns those of a consumer's ranges that may be fetched now. The
// batch being read goes before the next.
func (pf *prefetcher) withinBounds(c *consumer, replyBytes int64) []*fetchRange {
	room := pf.maxBytes - pf.state.heldBytes - pf.reservedBytes
	if !pf.encoded {
		room -= min(pf.limits.Bytes, pf.maxBytes) / 3 // for the batches that are being decoded
	}
	hasMemory := replyBytes <= room
	mayPrefetch := hasMemory && c.queued < pf.limits.Records
	var planned []*fetchRange
	for _, r := range c.ranges {
		p := r.partition
		if !pf.state.continuous && r.next >= p.until {
			continue
		}
		isHead := r == p.ranges[0]
		// The last range of a split has no stop, so only its first fetch counts as a piece.
		isPiece := !isHead && (r.stop != noStop || len(r.queue) == 0)
		if mayPrefetch || hasMemory && isPiece || pf.state.callerWaits && isHead && len(r.queue) == 0 {
			planned = append(planned, r)
		}
	}
	if planned == nil && mayPrefetch {
		return c.ranges
	}
	return planned
}

func (pf *prefetcher) isOverLimit() bool { return pf.state.heldBytes > pf.maxBytes }

// dropUnusedConsumers forgets those that have been idle for as long as their
// connection may be, such as the consumers of brokers that have left the cluster.
func (pf *prefetcher) dropUnusedConsumers() {
	for key, c := range pf.consumers {
		if !c.busy && c.queued == 0 && time.Since(c.lastUsed) > pf.pool.limits.ExpireAfterAccess {
			c.dropped = true
			delete(pf.consumers, key)
		}
	}
}
