package consumer

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/penstock-connect/penstock/connect"
	"github.com/penstock-connect/penstock/internal/kafka/cluster"
	"github.com/penstock-connect/penstock/internal/kafka/fetch"
)

const (
	// repliesPerBroker lets one reply arrive while the one before it is taken.
	repliesPerBroker = 2
	// followerLease is how long a preferred replica is used before the leader is asked again.
	followerLease = 5 * time.Minute
	// silenceTimeout is how long a broker may overrun a fetch's wait before that is a fault.
	silenceTimeout = 5 * time.Second
)

// broker has at most one fetch under way, for all the partitions that it serves.
type broker struct {
	id            int32
	fetcher       *fetch.Fetcher
	interrupt     context.CancelFunc // nil unless a fetch is under way
	queuedReplies int
}

// needsCheck reports whether there is a new leader, which may lack some of what was read.
func (p *partition) needsCheck() bool {
	return p.position.epoch >= 0 && p.position.epoch < p.leaderEpoch && p.checkedIn != p.leaderEpoch
}

// servedBy returns the broker to read the partition from, or -1 if it is not ready.
func (p *partition) servedBy(now time.Time) int32 {
	switch {
	case p.leader == cluster.NoBroker || p.position.Offset < 0 || p.outOfRange:
		return cluster.NoBroker
	case now.Before(p.followerUntil) && !p.needsCheck():
		return p.follower
	}
	return p.leader
}

// startFetches asks each broker that has partitions to serve and room for its reply.
func (r *Reader) startFetches() {
	if r.life.Err() != nil || r.err != nil {
		return
	}
	served, now := map[int32][]*partition{}, time.Now()
	for _, p := range r.partitions {
		if id := p.servedBy(now); id != cluster.NoBroker && p.fetchedBy == nil {
			served[id] = append(served[id], p)
		}
	}
	for id := range served {
		if r.brokers[id] == nil {
			r.brokers[id] = &broker{id: id, fetcher: fetch.NewFetcher(r.client, id)}
		}
	}
	for id, partitions := range served {
		switch b := r.brokers[id]; {
		case b.interrupt != nil:
			b.interrupt() // its fetch lacks these partitions, and may wait for seconds
		case b.queuedReplies < repliesPerBroker:
			r.startFetch(b, partitions)
		}
	}
}

func (r *Reader) startFetch(b *broker, partitions []*partition) {
	s := &r.settings.Fetch
	// One more reply is being taken, and its share of the queue is no longer counted.
	room := r.options.ReadAhead() / int64((repliesPerBroker+1)*len(r.brokers))
	request := fetch.Request{
		ReadCommitted: s.ReadCommitted(), Rack: s.Rack, MinBytes: int32(s.MinBytes), MaxWait: s.MaxWait,
		MaxBytes: int32(max(min(int64(s.MaxBytes), room), 1)), Encoded: true, Reuse: true,
	}
	for _, p := range partitions {
		want := fetch.PartitionRequest{TopicPartition: p.TopicPartition, Offset: p.position.Offset, MaxBytes: int32(s.PartitionMaxBytes), LeaderEpoch: p.leaderEpoch}
		if last := p.position.epoch; p.needsCheck() {
			want.LastEpoch, request.Rack = &last, "" // a leader that names a follower does not look at its log
		}
		if r.faults.Get(readSource(p.TopicPartition)).Cause != nil {
			request.MaxWait = 0 // so that the fault clears as soon as it is over
		}
		p.fetchedBy, request.Partitions = b, append(request.Partitions, want)
	}
	ctx, cancel := context.WithCancel(r.life)
	b.interrupt = cancel
	silence := readSource{Partition: b.id}
	r.running.Go(func() {
		defer cancel()
		stopWatch := r.faults.Watch(silence, request.MaxWait+silenceTimeout, func() error { return fmt.Errorf("broker %d has not answered a fetch", b.id) })
		reply, err := b.fetcher.Fetch(ctx, request)
		stopWatch()
		r.mu.Lock()
		defer r.mu.Unlock()
		b.interrupt = nil
		r.options.OnFetch(reply.Wire, len(r.brokers))
		queued := len(r.queue)
		for i, p := range partitions {
			if p.fetchedBy != b {
				continue
			}
			switch p.fetchedBy = nil; {
			case err == nil:
				r.receive(p, b, request.Partitions[i].LeaderEpoch, &reply.Partitions[i], reply.Buffer)
			case ctx.Err() == nil:
				r.fetchFailed(p, b, fmt.Errorf("reading %v from broker %d: %w", p.TopicPartition, b.id, err))
			}
		}
		if last := len(r.queue) - 1; last >= queued {
			r.queue[last].lastOf = b
			b.queuedReplies++
		}
		reply.Buffer.Release()
		r.faults.Set(silence, nil)
		r.startFetches()
	})
}

func (r *Reader) receive(p *partition, b *broker, leaderEpoch int32, got *fetch.PartitionReply, buffer *fetch.Buffer) {
	if got.Err != nil {
		r.fetchFailed(p, b, got.Err)
		return
	}
	r.faults.Set(readSource(p.TopicPartition), nil)
	if !got.Throttled {
		p.checkedIn = leaderEpoch
	}
	switch from := p.position.Offset; {
	case got.DivergesAt != nil:
		if p.position.epoch = -1; *got.DivergesAt < from {
			r.options.OnGap(p.TopicPartition, fmt.Sprintf("%v lost offsets %d to %d to an unclean leader election, after they were read; "+
				"what now has those offsets is read too", p.TopicPartition, *got.DivergesAt, from-1))
			r.reset(p, *got.DivergesAt)
		}
	case got.Preferred >= 0 && got.Preferred != b.id:
		p.follower, p.followerUntil = got.Preferred, time.Now().Add(followerLease)
	case got.Next > from:
		p.position = p.position.Back(got.Next)
		// After a gap that compaction left, the epoch of the offset before is unknown.
		if n := len(got.Epochs); n > 0 && got.Cleaned != got.Next {
			p.position.epoch = got.Epochs[n-1].Epoch
		}
		buffer.Retain()
		r.enqueue(fetched{TopicPartition: p.TopicPartition, batches: got.Batches, from: from, next: p.position, end: got.End, buffer: buffer})
	}
}

// fetchFailed leaves the partition to followLeaders, which backs off.
func (r *Reader) fetchFailed(p *partition, b *broker, err error) {
	switch {
	case b.id != p.leader:
		// A follower may lag, and a leader may have changed meanwhile. Only the leader's word counts.
	case errors.Is(err, fetch.ErrOutOfRange):
		// A leader that does not know the epoch answers the same, so first ask without it.
		p.outOfRange, p.position.epoch = p.position.epoch < 0, -1
	case connect.IsRetriable(err):
		r.faults.Set(readSource(p.TopicPartition), err)
	default:
		r.fail(err)
	}
	p.leader, p.followerUntil = cluster.NoBroker, time.Time{}
	r.refreshNow.Notify()
}
