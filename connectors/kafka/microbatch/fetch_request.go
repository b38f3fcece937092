package microbatch

import (
	"slices"
	"time"

	"github.com/penstock-connect/penstock/internal/kafka/fetch"
)

const (
	// smallestFetch keeps a guess at a partition's needs from being too tight.
	smallestFetch = 4 << 10
	// smallestShare keeps a fetch from being shared among too many partitions, since
	// the broker ends each one's part with a cut batch that is fetched again.
	smallestShare = 256 << 10
	// forwardedSharers is how many partitions may share even a small fetch for forwarding.
	forwardedSharers = 8
	// stripeMargin is how much larger than expected a range may be, and still take one fetch.
	stripeMargin = 1.1
)

// pendingFetch is one request, with a range for each of its wants.
type pendingFetch struct {
	consumer      *consumer
	request       fetch.Request
	ranges        []*fetchRange
	reservedBytes int64
}

func (f *pendingFetch) add(r *fetchRange, maxBytes int64, now time.Time) {
	p := r.partition
	if now.Before(p.leaderOnlyUntil) {
		f.request.Rack = ""
	}
	r.busy, f.ranges = true, append(f.ranges, r)
	f.request.Partitions = append(f.request.Partitions,
		fetch.PartitionRequest{TopicPartition: p.name, Offset: r.next, MaxBytes: int32(maxBytes), LeaderEpoch: p.leaderEpoch})
}

// buildFetch fills a request from the ranges in turn. Their limits add up to no
// more than the request's, so the broker's order cannot starve any of them.
func (pf *prefetcher) buildFetch(c *consumer, ranges []*fetchRange, replyBytes int64, now time.Time) *pendingFetch {
	settings := &pf.settings
	size, each := max(min(replyBytes, int64(settings.MaxBytes)), 1), int64(settings.PartitionMaxBytes)
	if c.fetchesStripes() {
		size, each = replyBytes, settings.LargestPartitionFetch()
	}
	if pf.bytesPerOffset == 0 {
		size = 1 // one record batch, which comes soonest and shows how large records are
	}
	each = min(size, each)
	f := &pendingFetch{consumer: c, reservedBytes: replyBytes, request: fetch.Request{
		ReadCommitted: settings.ReadCommitted(), Rack: settings.Rack,
		MinBytes: 1, MaxBytes: int32(size), MaxWait: briefWait, Encoded: true, Reuse: pf.encoded,
	}}
	if i := slices.IndexFunc(ranges, func(r *fetchRange) bool { return r.partition.fetchAlone }); i >= 0 {
		f.add(ranges[i], each, now)
		return f
	}
	left, first, full := size, c.turn, false
	behind := max(countBehind(ranges), 1)
	for i := range ranges {
		r := ranges[(first+i)%len(ranges)]
		switch p := r.partition; {
		case r.next >= p.end: // a continuous reader asks even for partitions with nothing new
			f.add(r, each, now)
		case full || left < min(p.minFetchBytes, each):
			full = true
		default:
			need := min(pf.estimateBytes(r, len(ranges)), pf.shareOfFetch(p, size, behind), each, left)
			f.add(r, need, now)
			left, c.turn = left-need, (first+i+1)%len(ranges)
			full = left == 0
		}
	}
	if pf.state.continuous && left == size && len(ranges) == len(c.ranges) {
		f.request.MinBytes, f.request.MaxWait = int32(max(settings.MinBytes, 1)), max(settings.MaxWait, time.Millisecond)
	}
	return f
}

// shareOfFetch returns the most that p takes of a fetch. A produce request carries
// one batch for each partition, so over a short link a fetch for forwarding has a
// few batches of many partitions. A whole number of them leaves little that is cut.
func (pf *prefetcher) shareOfFetch(p *partition, size, sharers int64) int64 {
	batch := p.minFetchBytes
	if pf.encoded && batch > 0 && batch <= smallestShare/2 && pf.state.link.roundTrip < longRoundTrip {
		return max(size/min(sharers, forwardedSharers)/batch, 1) * batch
	}
	return max(size/sharers, smallestShare, 8*batch)
}

// countBehind counts the ranges that have more than a little to fetch.
func countBehind(ranges []*fetchRange) (n int64) {
	for _, r := range ranges {
		if p := r.partition; r.next < p.end && (p.bytesPerOffset == 0 || float64(p.end-r.next)*p.bytesPerOffset > smallestShare) {
			n++
		}
	}
	return n
}

// estimateBytes returns the size of a range's part of the batch, and of its share
// of the prefetch.
func (pf *prefetcher) estimateBytes(r *fetchRange, sharers int) int64 {
	p := r.partition
	upTo := min(r.stop, p.end)
	if !pf.state.continuous {
		upTo = min(upTo, max(p.until, r.next)+int64(pf.limits.Records/sharers))
	}
	perOffset := p.bytesPerOffset
	if perOffset == 0 {
		perOffset = 1 << 10
	}
	return int64(min(float64(upTo-r.next)*perOffset*stripeMargin, largestReply)) + max(p.minFetchBytes, smallestFetch)
}

// learnSizes updates what later requests assume of a partition.
func (pf *prefetcher) learnSizes(p *partition, want fetch.PartitionRequest, got *fetch.PartitionReply) {
	p.fetchAlone = false
	switch {
	case got.Size > 0 && got.Next > want.Offset:
		p.bytesPerOffset = float64(got.Size) / float64(got.Span)
		pf.bytesPerOffset = p.bytesPerOffset
		p.minFetchBytes = max(got.Largest+got.Largest/20, p.minFetchBytes/2)
	case got.Next > want.Offset, got.End <= want.Offset:
	case p.minFetchBytes < int64(pf.settings.PartitionMaxBytes) && int64(want.MaxBytes) >= p.minFetchBytes:
		// The next record batch did not fit. Only a request's first partition gets one anyway.
		p.minFetchBytes = 4 * int64(want.MaxBytes)
	default:
		p.fetchAlone = true
	}
}
