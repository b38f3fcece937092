package microbatch

import (
	"context"
	"slices"
	"time"

	"github.com/penstock-connect/penstock/internal/kafka"
)

const (
	// largestReply is the memory that one fetch aims to stay within.
	largestReply = 8 << 20
	// smallestFetch keeps a guess at a partition's needs from being too tight.
	smallestFetch = 4 << 10
	// firstExpansion keeps the first fetches small, until the data's compression is known.
	firstExpansion = 32
	// briefWait is how long a broker may hold a request while other lanes wait.
	briefWait = 100 * time.Millisecond
)

// routeKey names a consumer: a broker, and which of its connections.
type routeKey struct {
	broker int32
	slot   int
}

// route is the work of one consumer, which makes one fetch at a time.
type route struct {
	routeKey
	queued   int     // records that it fetched and that wait to be read
	lanes    []*lane // those that could be fetched; valid during dispatch
	turn     int     // where among them the next request starts
	lastUsed time.Time
	busy     bool
	dropped  bool
	// interrupt ends the fetch under way, if that is a long poll.
	interrupt context.CancelFunc
}

// dispatch starts every fetch that is needed or that the bounds allow.
func (r *Reader) dispatch() {
	if r.err != nil {
		return
	}
	now := time.Now()
	routes, settled := r.gather(now)
	slices.SortFunc(routes, func(a, b *route) int { return a.lastUsed.Compare(b.lastUsed) })
	active := r.pool.busy
	for _, route := range routes {
		if !route.busy {
			active++
		}
	}
	target := min(largestReply, r.config.Prefetch.Bytes/int64(max(4, 2*min(active, r.config.Pool.MaxSize))))
	for _, route := range routes {
		switch {
		case route.interrupt != nil:
			route.interrupt()
		case !route.busy && !r.pool.exhausted():
			if lanes := r.admit(route, target); len(lanes) > 0 {
				f := r.compose(route, lanes, target, now)
				if !settled || active > r.config.Pool.MaxSize {
					f.request.MaxWait = min(f.request.MaxWait, briefWait)
				}
				route.lastUsed = now
				r.start(f)
			}
		}
		clear(route.lanes)
		route.lanes = route.lanes[:0]
	}
}

// dropUnusedRoutes forgets routes that have been idle for as long as a consumer
// may be, such as those to brokers that have left the cluster.
func (r *Reader) dropUnusedRoutes() {
	for key, route := range r.routes {
		if !route.busy && route.queued == 0 && time.Since(route.lastUsed) > r.config.Pool.ExpireAfterAccess {
			route.dropped = true
			delete(r.routes, key)
		}
	}
}

// gather puts each lane that could be fetched on its route. settled is false
// if some partition is held up and may want its turn soon.
func (r *Reader) gather(now time.Time) (routes []*route, settled bool) {
	settled = true
	for _, p := range r.partitions {
		if p.suspect || p.leader == noBroker || now.Before(p.retryAt) {
			settled = false
			continue
		}
		r.split(p)
		for _, l := range p.lanes {
			if l.busy || l.fault != nil || l.next >= l.stop || !r.continuous() && l.next >= p.end {
				continue
			}
			if key := (routeKey{p.replica(now), l.slot}); l.route == nil || l.route.routeKey != key || l.route.dropped {
				if r.routes[key] == nil {
					r.routes[key] = &route{routeKey: key}
				}
				l.route = r.routes[key]
			}
			if l.route.lanes = append(l.route.lanes, l); len(l.route.lanes) == 1 {
				routes = append(routes, l.route)
			}
		}
	}
	return routes, settled
}

// admit returns those of a route's lanes that may be fetched now. The batch
// being read goes before the next.
func (r *Reader) admit(route *route, target int64) []*lane {
	room := r.held+r.reserved+target <= r.config.Prefetch.Bytes
	ahead := room && route.queued < r.config.Prefetch.Records
	var owed []*lane
	for _, l := range route.lanes {
		p := l.partition
		if !r.continuous() && l.next >= p.until {
			continue
		}
		head := l == p.lanes[0]
		// The last lane of a split range has no stop, so only its first fetch is owed.
		piece := !head && (l.stop != noStop || len(l.queue) == 0)
		if ahead || room && piece || r.starved && head && len(l.queue) == 0 {
			owed = append(owed, l)
		}
	}
	if owed == nil && ahead {
		return route.lanes
	}
	return owed
}

// compose fills a request from the lanes in turn. Their limits add up to no
// more than the request's, so the broker's order cannot starve any of them.
func (r *Reader) compose(route *route, lanes []*lane, target int64, now time.Time) *fetch {
	size := max(min(int64(float64(target)/r.expansion), int64(r.settings.MaxBytes)), 1)
	if !r.sampled {
		size = 1 // one batch, since a few kilobytes may hold hundreds of megabytes
	}
	each := min(size, int64(r.settings.PartitionMaxBytes))
	f := &fetch{route: route, reserved: target, request: kafka.FetchRequest{
		ReadCommitted: r.settings.ReadCommitted(), Rack: r.settings.Rack,
		MinBytes: 1, MaxBytes: int32(size), MaxWait: briefWait,
	}}
	if i := slices.IndexFunc(lanes, func(l *lane) bool { return l.partition.alone || l.partition.careful > 0 }); i >= 0 {
		if lanes[i].partition.careful > 0 {
			each, f.request.MaxBytes = 1, 1
		}
		f.add(lanes[i], each, now)
		return f
	}
	left, first, full := size, route.turn, false
	for i := range lanes {
		l := lanes[(first+i)%len(lanes)]
		p := l.partition
		switch {
		case l.next >= p.end: // in continuous mode, always listening
			f.add(l, each, now)
		case full || left < min(p.leastFetch, each):
			full = true
		default:
			need := min(r.need(l, len(lanes)), each, left)
			f.add(l, need, now)
			left, route.turn = left-need, (first+i+1)%len(lanes)
			full = left == 0
		}
	}
	if r.continuous() && left == size && len(lanes) == len(route.lanes) {
		f.request.MinBytes, f.request.MaxWait = int32(max(r.settings.MinBytes, 1)), max(r.settings.MaxWait, time.Millisecond)
	}
	return f
}

// need estimates the bytes that hold a lane's part of the batch and its share
// of the prefetch.
func (r *Reader) need(l *lane, sharers int) int64 {
	p := l.partition
	upTo := min(l.stop, p.end)
	if !r.continuous() {
		upTo = min(upTo, max(p.until, l.next)+int64(r.config.Prefetch.Records/sharers))
	}
	perOffset := p.bytesPerOffset
	if perOffset == 0 {
		perOffset = 1 << 10
	}
	return int64(min(float64(upTo-l.next)*perOffset*1.05, largestReply)) + max(p.leastFetch, smallestFetch)
}
