package verify

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync/atomic"
	"time"

	"github.com/penstock-connect/penstock/connect"
	"github.com/penstock-connect/penstock/connectors/kafka/internal/verify/align"
	"github.com/penstock-connect/penstock/internal/kafka"
	"github.com/penstock-connect/penstock/internal/kafka/cluster"
	"github.com/penstock-connect/penstock/internal/kafka/fetch"
	"github.com/penstock-connect/penstock/internal/kafka/recordbatch"
	"github.com/penstock-connect/penstock/internal/signal"
)

const (
	fetchBytes = 1 << 20
	fetchWait  = 100 * time.Millisecond
	// emptyFetches in a row show that compaction has left nothing from an offset on.
	emptyFetches = 3
)

// errNoRecords is the error of a fetch that brought nothing, although the log goes on.
var errNoRecords = connect.Retriable(errors.New("the broker sends no records"))

// side is one of the two clusters.
type side struct {
	name          string
	client        *cluster.Client
	readCommitted bool
}

// retry repeats a call while its error is retriable, for up to the request timeout.
func (s *side) retry(ctx context.Context, call func() error) error {
	giveUp := time.Now().Add(s.client.RequestTimeout())
	backoff := signal.Backoff{First: 10 * time.Millisecond, Longest: time.Second}
	for {
		err := call()
		if err == nil {
			return nil
		}
		if !connect.IsRetriable(err) || time.Now().After(giveUp) {
			return fmt.Errorf("on the %s cluster: %w", s.name, err)
		}
		if !backoff.Wait(ctx) {
			return kafka.GaveUp(ctx, err)
		}
	}
}

// offsets lists the offsets of partitions at cluster.Earliest or cluster.Latest.
func (s *side) offsets(ctx context.Context, partitions []kafka.TopicPartition, at int64, readCommitted bool) (found map[kafka.TopicPartition]int64, err error) {
	wanted := make(map[kafka.TopicPartition]int64, len(partitions))
	for _, tp := range partitions {
		wanted[tp] = at
	}
	err = s.retry(ctx, func() (err error) { found, err = s.client.ListOffsets(ctx, wanted, readCommitted); return err })
	return found, err
}

// connections are one worker's fetchers on one side, by broker.
type connections map[int32]*fetch.Fetcher

func (c connections) close() {
	for _, fetcher := range c {
		fetcher.Close()
	}
}

// log reads one partition up to end, a fetch ahead of its caller.
type log struct {
	ctx         context.Context
	side        *side
	connections connections
	partition   kafka.TopicPartition
	compacted   bool
	progress    *progress

	leader int32 // only the one fetch in flight uses it
	end    atomic.Int64

	ahead     chan fetched // nil with no fetch in flight
	aheadFrom int64
	held      *fetch.Buffer

	// furthest is the highest offset that has been read, and size the bytes up to it.
	furthest, size int64
	// transactional says that a batch of a transaction has been read.
	transactional bool
	// counted is the offset up to which progress counts, and until the one at which it stops.
	counted *int64
	until   int64
}

type fetched struct {
	fetch.PartitionReply
	buffer *fetch.Buffer
	err    error
}

// Read implements [align.Log].
func (l *log) Read(offset int64) (align.Chunk, error) {
	end := l.end.Load()
	if err := l.ctx.Err(); err != nil || offset >= end {
		return align.Chunk{Next: offset}, err
	}
	if l.ahead == nil || l.aheadFrom != offset {
		l.fetchAhead(offset)
	}
	got := <-l.ahead
	if l.ahead = nil; got.err != nil {
		return align.Chunk{}, got.err
	}
	l.held.Release()
	l.held = got.buffer
	next := min(got.Next, end)
	if next < end {
		l.fetchAhead(next)
	}
	if offset >= l.furthest {
		l.furthest, l.size = next, l.size+got.Size
	}
	reached := max(min(next, l.until), *l.counted)
	l.progress.add(reached-*l.counted, got.Size)
	*l.counted = reached
	batches := slices.DeleteFunc(got.Batches, func(b recordbatch.Batch) bool { return b.FirstOffset >= end })
	l.transactional = l.transactional || slices.ContainsFunc(batches, func(b recordbatch.Batch) bool { return b.Transactional() })
	return align.Chunk{Batches: batches, Next: next, Cleaned: min(got.Cleaned, end)}, nil
}

func (l *log) fetchAhead(offset int64) {
	l.dropAhead()
	result := make(chan fetched, 1)
	l.ahead, l.aheadFrom = result, offset
	go func() {
		var got fetched
		defer func() { result <- got }()
		defer onPanic(func(err error) { got.err = err })
		got = l.fetch(offset)
	}()
}

func (l *log) dropAhead() {
	if l.ahead != nil {
		(<-l.ahead).buffer.Release()
		l.ahead = nil
	}
}

// close waits for the fetch in flight.
func (l *log) close() {
	l.dropAhead()
	l.held.Release()
	l.held = nil
}

func (l *log) fetch(offset int64) (got fetched) {
	empty := 0
	err := l.side.retry(l.ctx, func() error {
		got = l.fetchOnce(offset)
		// Older brokers remove even a log's last batch, if it holds nothing that they keep.
		if end := l.end.Load(); errors.Is(got.err, errNoRecords) && l.compacted && !got.Throttled && got.End >= end {
			if empty++; empty == emptyFetches {
				got.Next, got.Cleaned, got.err = end, end, nil
			}
		}
		if got.err != nil {
			l.leader = cluster.NoBroker
		}
		return got.err
	})
	got.err = kafka.NeedsRight(err, "Read", "topic", l.partition.Topic)
	return got
}

func (l *log) fetchOnce(offset int64) fetched {
	if l.leader == cluster.NoBroker {
		topic, err := l.side.client.Topic(l.ctx, l.partition.Topic)
		if err == nil {
			l.leader, err = topic.LeaderOf(l.partition.Partition)
		}
		if err != nil {
			return fetched{err: err}
		}
	}
	if l.connections[l.leader] == nil {
		l.connections[l.leader] = fetch.NewFetcher(l.side.client, l.leader)
	}
	reply, err := l.connections[l.leader].Fetch(l.ctx, fetch.Request{
		Partitions:    []fetch.PartitionRequest{{TopicPartition: l.partition, Offset: offset, MaxBytes: fetchBytes, LeaderEpoch: -1}},
		ReadCommitted: l.side.readCommitted, MinBytes: 1, MaxBytes: fetchBytes, MaxWait: fetchWait, Encoded: true, Reuse: true,
	})
	if err != nil {
		return fetched{err: fmt.Errorf("reading %v at offset %d: %w", l.partition, offset, err)}
	}
	got := fetched{PartitionReply: reply.Partitions[0], buffer: reply.Buffer}
	if got.Next <= offset {
		reply.Buffer.Release()
		got.buffer, got.err = nil, cmp.Or(got.Err, fmt.Errorf("reading %v at offset %d: %w", l.partition, offset, errNoRecords))
	}
	return got
}
