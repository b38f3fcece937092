package microbatch

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/penstock-connect/penstock/connect"
	"github.com/penstock-connect/penstock/internal/kafka"
)

const (
	// troubleAfter is how many failed fetches in a row are more than a blip.
	troubleAfter = 6
	// followerLease is how long a preferred replica is used before the leader is asked again.
	followerLease = 5 * time.Minute
	// followerBan is how long the leader is read from after a follower's fault.
	followerBan = 30 * time.Second
)

var errFollowerLags = errors.New("the follower lags")

// fetch is one request, with a lane for each of its wants.
type fetch struct {
	route    *route
	request  kafka.FetchRequest
	lanes    []*lane
	reserved int64
}

func (f *fetch) add(l *lane, maxBytes int64, now time.Time) {
	p := l.partition
	for _, other := range p.lanes {
		if other.busy && other.route == f.route {
			return // a request names a partition once
		}
	}
	if now.Before(p.shunFollowers) {
		f.request.Rack = ""
	}
	l.busy, f.lanes = true, append(f.lanes, l)
	f.request.Wants = append(f.request.Wants,
		kafka.Want{TopicPartition: p.name, Offset: l.next, MaxBytes: int32(maxBytes), LeaderEpoch: p.leaderEpoch})
}

func (r *Reader) start(f *fetch) {
	route := f.route
	ctx, cancel := context.WithCancel(r.life)
	if route.busy = true; f.request.MaxWait > briefWait {
		route.interrupt = cancel
	}
	r.reserved += f.reserved
	fetcher := r.pool.take(route.routeKey)
	stopWatch := r.watchFor(route, f.request.MaxWait, func() string { return fmt.Sprintf("source broker %d", route.broker) })
	r.workers.Go(func() {
		defer cancel()
		answer, err := fetcher.Fetch(ctx, f.request)
		r.mu.Lock()
		defer r.mu.Unlock()
		slow := stopWatch()
		route.busy, route.interrupt = false, nil
		r.reserved -= f.reserved
		r.pool.put(route.routeKey, fetcher)
		for _, l := range f.lanes {
			l.busy = false
		}
		switch {
		case r.err != nil:
			return
		case err == nil:
			r.receive(f, answer)
		case ctx.Err() == nil:
			r.fetchFailed(f, err, slow)
		}
		r.troubles.set(route, nil)
		r.dispatch()
	})
}

func (r *Reader) fetchFailed(f *fetch, err error, slow bool) {
	// A reply is read whole or not at all, so the batch at fault is found by
	// fetching one at a time.
	isolate := errors.Is(err, kafka.ErrUnreadable) && (len(f.lanes) > 1 || f.request.MaxBytes > 1)
	if isolate {
		r.caution = min(2*r.caution+1, 1024)
	}
	var retry time.Duration
	for _, l := range f.lanes {
		switch p := l.partition; {
		case l.discarded:
		case isolate:
			p.careful = r.caution
		default:
			if slow {
				p.failures = max(p.failures, troubleAfter)
			}
			retry = max(retry, r.laneFailed(l, f.route, fmt.Errorf("reading %v at offset %d: %w", p.name, l.next, err)))
		}
	}
	r.retryAfter(retry)
}

// laneFailed deals with a lane's error, and returns how long it rests.
func (r *Reader) laneFailed(l *lane, route *route, err error) time.Duration {
	p, now := l.partition, time.Now()
	if route.broker != p.leader {
		// Only the leader's word counts.
		p.followerExpiry, p.shunFollowers = time.Time{}, now.Add(followerBan)
		return 0
	}
	p.failures++
	p.retryAt = now.Add(backoff(p.failures))
	if p.failures >= troubleAfter {
		r.troubles.set(p, err)
	}
	if !connect.IsRetriable(err) {
		l.fault = err
		r.review(p)
	} else if p.fingerprints.verified.isSet() {
		r.doubt(p) // the topic may have been deleted, and there is no id to tell its successor by
	}
	return backoff(p.failures)
}

// retryAfter refreshes the metadata, and dispatches again once lanes have rested.
func (r *Reader) retryAfter(rest time.Duration) {
	if rest == 0 {
		return
	}
	r.refresher.request(everything)
	time.AfterFunc(rest, func() {
		r.mu.Lock()
		defer r.mu.Unlock()
		r.dispatch()
	})
}

func (r *Reader) receive(f *fetch, answer kafka.FetchReply) {
	var size int64
	for i := range answer.Parts {
		size += answer.Parts[i].Size
	}
	compression := min(float64(answer.Wire)/float64(max(size, 1)), 1)
	if size > 0 {
		r.expansion = max(float64(answer.Memory)/float64(max(answer.Wire, 1)), r.expansion/2)
		r.sampled = true
	}
	shared := &reply{memory: answer.Memory}
	keepSurplus := r.continuous() || r.config.Prefetch.Records > 0 && r.held < r.config.Prefetch.Bytes
	var retry time.Duration
	var kept []kafka.Records
	var keptSize int64
	for i, l := range f.lanes {
		p, part := l.partition, &answer.Parts[i]
		if l.discarded || part.Throttled {
			continue
		}
		if part.Err == nil && f.route.broker != p.leader && part.End <= l.next && l.next < p.end {
			part.Err = errFollowerLags
		}
		if part.Err != nil {
			retry = max(retry, r.laneFailed(l, f.route, part.Err))
			continue
		}
		p.failures, p.end, p.start = 0, max(p.end, part.End), startWithinLog
		r.troubles.set(p, nil)
		if part.Preferred >= 0 && part.Preferred != f.route.broker {
			p.follower, p.followerExpiry = part.Preferred, time.Now().Add(followerLease)
			continue
		}
		r.learnSizes(l, f.request.Wants[i], part, compression)
		stop := min(part.Next, l.stop)
		if !keepSurplus {
			stop = min(stop, p.until)
		}
		if stop > l.next {
			part.Records.DropFrom(stop)
			p.noteEpochs(part.Epochs, stop)
			l.next, l.queue = stop, append(l.queue, load{part.Records, stop, f.route, shared})
			f.route.queued += part.Records.Len()
			shared.loads++
			kept, keptSize = append(kept, part.Records), keptSize+part.Size*int64(part.Records.Len())/max(part.Count, 1)
			r.review(p)
		}
	}
	// Whoever holds records counts only their size, so a few must not keep a
	// large reply alive.
	if 3*keptSize < max(size, answer.Wire) {
		for i := range kept {
			kept[i].Detach()
		}
	}
	if shared.loads > 0 {
		r.held += shared.memory
	}
	r.retryAfter(retry)
}

// learnSizes updates what later requests assume of a partition.
func (r *Reader) learnSizes(l *lane, want kafka.Want, part *kafka.Fetched, compression float64) {
	p := l.partition
	p.alone, p.careful = false, max(p.careful-1, 0)
	switch {
	case part.Size > 0 && part.Next > want.Offset:
		p.bytesPerOffset = float64(part.Size) * compression / float64(part.Span)
		p.leastFetch = max(int64(float64(part.Largest)*compression*1.05), p.leastFetch/2)
	case part.Next > want.Offset:
	case part.End <= want.Offset:
		p.careful = 0
	case p.leastFetch < int64(r.settings.PartitionMaxBytes) && int64(want.MaxBytes) >= p.leastFetch:
		// The next batch did not fit. Only a request's first partition gets one anyway.
		p.leastFetch = 4 * int64(want.MaxBytes)
	default:
		p.alone = true
	}
}
