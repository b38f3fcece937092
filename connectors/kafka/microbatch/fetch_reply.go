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
	var size int64
	for i := range reply.Partitions {
		size += reply.Partitions[i].Size
	}
	compression := min(float64(reply.Wire)/float64(max(size, 1)), 1)
	if size > 0 {
		pf.expansion = max(float64(reply.Memory)/float64(max(reply.Wire, 1)), pf.expansion/2)
		pf.sampled = true
	}
	memory := &replyMemory{bytes: reply.Memory}
	keepUnplanned := s.continuous || pf.limits.Records > 0 && s.heldBytes < pf.limits.Bytes
	var retry time.Duration
	var kept []*fetch.Records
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
		pf.learnSizes(p, f.request.Partitions[i], got, compression)
		stop := min(got.Next, r.stop)
		if !keepUnplanned {
			stop = min(stop, p.until)
		}
		if stop > r.next {
			got.Records.DropFrom(stop)
			p.noteEpochs(got.Epochs, stop)
			r.next, r.queue = stop, append(r.queue, queuedRecords{got.Records, stop, f.consumer, memory})
			f.consumer.queued += got.Records.Len()
			memory.users++
			kept = append(kept, &r.queue[len(r.queue)-1].records)
			keptSize += got.Size * int64(got.Records.Len()) / max(got.Count, 1)
			s.partitionChanged(p)
		}
	}
	// Whoever holds records counts only their size, so a few must not keep a
	// large reply alive.
	if 3*keptSize < max(size, reply.Wire) {
		for _, records := range kept {
			records.Detach()
		}
	}
	if memory.users > 0 {
		s.heldBytes += memory.bytes
	}
	pf.retryAfter(retry)
}

// fetchFailed deals with an error that concerns every range of a fetch.
func (pf *prefetcher) fetchFailed(f *pendingFetch, err error, wasSilent bool) {
	// A reply is read whole or not at all, so the record batch at fault is found
	// by fetching one at a time.
	isolate := errors.Is(err, fetch.ErrUnreadable) && (len(f.ranges) > 1 || f.request.MaxBytes > 1)
	if isolate {
		pf.singleFetches = min(2*pf.singleFetches+1, 1024)
	}
	var retry time.Duration
	for _, r := range f.ranges {
		switch p := r.partition; {
		case r.discarded:
		case isolate:
			p.singleFetches = pf.singleFetches
		default:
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
	time.AfterFunc(delay, func() {
		pf.state.mu.Lock()
		defer pf.state.mu.Unlock()
		pf.startFetches()
	})
}
