package microbatch

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/penstock-connect/penstock/connect"
	"github.com/penstock-connect/penstock/internal/kafka/fetch"
)

const (
	// followerLease is how long a preferred replica is used before the leader is asked again.
	followerLease = 5 * time.Minute
	// leaderOnlyPeriod is how long the leader is read from after a follower's fault.
	leaderOnlyPeriod = 30 * time.Second
)

var errFollowerLags = errors.New("the follower lags")

// start sends a fetch, and deals with its reply in the background.
func (pf *prefetcher) start(f *pendingFetch) {
	s, c := pf.state, f.consumer
	ctx, cancel := context.WithCancel(pf.life)
	if c.busy = true; f.request.MaxWait > briefWait {
		c.interrupt = cancel
	}
	pf.reservedBytes += f.reservedBytes
	fetcher := pf.pool.take(c.key)
	stopWatch := s.faults.Watch(faultSource{consumer: c}, f.request.MaxWait+reportSilenceAfter, func() error {
		return errNoAnswer(fmt.Sprint("source broker ", c.key.broker))
	})
	pf.running.Go(func() {
		defer cancel()
		reply, err := fetcher.Fetch(ctx, f.request)
		wasSilent := stopWatch()
		s.mu.Lock()
		defer s.mu.Unlock()
		c.busy, c.interrupt = false, nil
		pf.reservedBytes -= f.reservedBytes
		pf.pool.put(c.key, fetcher)
		for _, r := range f.ranges {
			r.busy = false
		}
		if c.fetchesStripes() {
			s.link.sawStripes(reply.Wire, reply.Took, err != nil || reply.Throttle > 0)
		}
		switch {
		case s.err != nil:
			return
		case err == nil:
			pf.receive(f, reply)
		case ctx.Err() == nil:
			pf.fetchFailed(f, err, wasSilent)
		}
		s.faults.Set(faultSource{consumer: c}, nil)
		pf.startFetches()
	})
}

// receive queues a reply's records.
func (pf *prefetcher) receive(f *pendingFetch, reply fetch.Reply) {
	s := pf.state
	s.link.sawRoundTrip(reply.RoundTrip)
	pf.headroom.sawReply(reply.Wire)
	if reply.Throttle > 0 {
		pf.throttles.add(f.consumer.key.broker, reply.Throttle, time.Now())
		pf.fetchAfter(reply.Throttle)
	}
	memory := &replyMemory{bytes: reply.Memory, buffer: reply.Buffer}
	keepUnplanned := s.continuous || pf.limits.Records > 0 && s.heldBytes < pf.maxBytes
	var retry time.Duration
	var kept []*fetchRange
	var keptSize int64
	for i, r := range f.ranges {
		p, got := r.partition, &reply.Partitions[i]
		if r.discarded || got.Throttled {
			continue
		}
		if got.Err == nil && f.consumer.key.broker != p.leader && got.End <= r.next && r.next < p.end {
			got.Err = errFollowerLags
		}
		if got.Err != nil {
			retry = max(retry, pf.rangeFailed(r, f.consumer, got.Err))
			continue
		}
		if p.failures > 0 {
			s.faults.Set(faultSource{partition: p}, nil)
		}
		p.failures, p.end, p.start = 0, max(p.end, got.End), startWithinLog
		if got.Preferred >= 0 && got.Preferred != f.consumer.key.broker {
			p.follower, p.followerUntil = got.Preferred, time.Now().Add(followerLease)
			continue
		}
		pf.learnSizes(p, f.request.Partitions[i], got)
		stop := int64(noStop)
		if !keepUnplanned {
			stop = p.until
		}
		q := queuedRecords{consumer: f.consumer, reply: memory}
		// The batch that crosses the range's stop is kept whole, so that it need not be decoded.
		q.batches, q.next = batchesUpTo(got, min(r.stop, stop))
		if q.next = min(q.next, stop); q.next > r.next {
			keptSize += q.measure(r.next)
			p.noteEpochs(got.Epochs, q.next)
			r.next, r.queue, kept = q.next, append(r.queue, q), append(kept, r)
			f.consumer.queued += q.count
			memory.users++
		}
	}
	// Whoever holds records counts only their size, so a few must not keep a
	// large reply alive.
	if 3*keptSize < reply.Wire {
		for _, r := range kept {
			r.queue[len(r.queue)-1].copyBatches()
		}
		memory.buffer.Release()
		memory.bytes, memory.buffer = 2*keptSize, nil
	}
	s.heldBytes += memory.bytes
	for _, r := range kept {
		s.partitionChanged(r.partition)
	}
	pf.retryAfter(retry)
}

// fetchFailed deals with an error that concerns every range of a fetch.
func (pf *prefetcher) fetchFailed(f *pendingFetch, err error, wasSilent bool) {
	var retry time.Duration
	for _, r := range f.ranges {
		if p := r.partition; !r.discarded {
			if wasSilent {
				p.failures = max(p.failures, reportAfterFailures)
			}
			retry = max(retry, pf.rangeFailed(r, f.consumer, fmt.Errorf("reading %v at offset %d: %w", p.name, r.next, err)))
		}
	}
	pf.retryAfter(retry)
}

// rangeFailed deals with a range's error, and returns the wait before its retry.
func (pf *prefetcher) rangeFailed(r *fetchRange, c *consumer, err error) time.Duration {
	s, p, now := pf.state, r.partition, time.Now()
	if c.key.broker != p.leader {
		// A follower may lag, so its error only sends the reader back to the leader.
		p.followerUntil, p.leaderOnlyUntil = time.Time{}, now.Add(leaderOnlyPeriod)
		return 0
	}
	p.failures++
	delay := retryDelay(p.failures)
	p.retryAt = now.Add(delay)
	if p.failures >= reportAfterFailures {
		s.faults.Set(faultSource{partition: p}, err)
	}
	if !connect.IsRetriable(err) {
		r.err = err
		s.partitionChanged(p)
	} else if p.fingerprints.verified.isSet() {
		s.markSuspect(p) // the topic may have been made anew, and has no id to show it
	}
	return delay
}

// retryAfter has the metadata refreshed, and fetches again after the delay, if there is one.
func (pf *prefetcher) retryAfter(delay time.Duration) {
	if delay == 0 {
		return
	}
	pf.state.requestRefresh(refreshAll)
	pf.fetchAfter(delay)
}

func (pf *prefetcher) fetchAfter(delay time.Duration) {
	time.AfterFunc(delay, func() {
		pf.state.mu.Lock()
		defer pf.state.mu.Unlock()
		pf.startFetches()
	})
}
