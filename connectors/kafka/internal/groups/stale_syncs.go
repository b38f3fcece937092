package groups

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/penstock-connect/penstock/internal/kafka"
	"github.com/penstock-connect/penstock/internal/kafka/cluster"
	"github.com/penstock-connect/penstock/internal/kafka/fetch"
)

// Offset syncs name topics and not their ids, so those of a deleted topic look like
// those of its successor, where they may skip. Before a sync is used, the two records
// that it pairs are therefore compared. One that passes vouches for the later ones.

const (
	partitionsPerFetch = 16
	bytesPerPartition  = 128 << 10
)

// trust says from which source offset a partition's syncs have passed.
type trust struct {
	sourceID, targetID string
	stretch            int
	from               int64
}

func trustIn(c *partitionCopy, from int64) trust {
	return trust{c.source.topicID, c.target.topicID, c.syncs.stretch, from}
}

// dropStale removes the syncs that cannot be of the present topics.
func (r *syncsReader) dropStale(ctx context.Context, source, target *cluster.Client, copies []*partitionCopy) error {
	var doubted []*partitionCopy
	for _, c := range copies {
		if len(c.syncs.pairs) == 0 || !c.source.known || !c.target.known {
			continue
		}
		newest := c.syncs.pairs[len(c.syncs.pairs)-1]
		passed, checked := r.trusted[c.source.TopicPartition]
		if newest.upstream >= c.source.end || newest.downstream >= c.target.end {
			r.dropThrough(c, newest)
		} else if c.oldestUsed != nil && (!checked || passed != trustIn(c, passed.from) || c.oldestUsed.upstream < passed.from) {
			doubted = append(doubted, c)
		}
	}
	for chunk := range slices.Chunk(doubted, 16*partitionsPerFetch) { // what has passed outlasts a timeout
		for len(chunk) > 0 {
			var err error
			if chunk, err = r.compare(ctx, source, target, chunk); err != nil {
				return fmt.Errorf("checking offset syncs against their records: %w", err)
			}
		}
	}
	return nil
}

// compare checks each copy's oldestUsed. After a stale one only the newest sync is
// kept, and the copy is returned to have that checked.
func (r *syncsReader) compare(ctx context.Context, source, target *cluster.Client, copies []*partitionCopy) (again []*partitionCopy, err error) {
	var upstream, downstream []place
	for _, c := range copies {
		if c.source.holds(c.oldestUsed.upstream) && c.target.holds(c.oldestUsed.downstream) {
			upstream, downstream = append(upstream, place{c.source, c.oldestUsed.upstream}), append(downstream, place{c.target, c.oldestUsed.downstream})
		}
	}
	originals, err := sample(ctx, source, upstream)
	if err != nil {
		return nil, onSource(err)
	}
	copied, err := sample(ctx, target, downstream)
	if err != nil {
		return nil, onTarget(err)
	}
	for _, c := range copies {
		a, hasOriginal := originals[c.source.TopicPartition]
		b, hasCopy := copied[c.target.TopicPartition]
		pairs := c.syncs.pairs
		newest := pairs[len(pairs)-1]
		switch {
		// A transform changes the content, and LogAppendTime the time, but seldom both.
		case !hasOriginal || !hasCopy || a.content == b.content || a.time.Equal(b.time) && !a.time.IsZero():
			r.trusted[c.source.TopicPartition] = trustIn(c, c.oldestUsed.upstream)
		case *c.oldestUsed == newest:
			r.dropThrough(c, newest)
		default:
			r.dropThrough(c, pairs[len(pairs)-2])
			c.oldestUsed, again = &newest, append(again, c)
		}
	}
	return again, nil
}

// place is where a record should be.
type place struct {
	log    partitionLog
	offset int64
}

// fingerprint stands for a record.
type fingerprint struct {
	time    time.Time
	content [2][sha256.Size]byte
}

// sample reads one record of each partition. It leaves out those that are gone, or
// that the client may not read.
func sample(ctx context.Context, client *cluster.Client, places []place) (map[kafka.TopicPartition]fingerprint, error) {
	byLeader := map[int32][]fetch.PartitionRequest{}
	for _, p := range places {
		byLeader[p.log.leader] = append(byLeader[p.log.leader],
			fetch.PartitionRequest{TopicPartition: p.log.TopicPartition, Offset: p.offset, MaxBytes: bytesPerPartition, LeaderEpoch: -1})
	}
	found := map[kafka.TopicPartition]fingerprint{}
	for leader, wants := range byLeader {
		if err := sampleBroker(ctx, fetch.NewFetcher(client, leader), wants, found); err != nil {
			return nil, err
		}
	}
	return found, nil
}

func sampleBroker(ctx context.Context, fetcher *fetch.Fetcher, wants []fetch.PartitionRequest, found map[kafka.TopicPartition]fingerprint) error {
	defer fetcher.Close()
	for asked := range slices.Chunk(wants, partitionsPerFetch) {
		// A broker returns a batch that is over the limit only for one partition at a time.
		for len(asked) > 0 {
			reply, err := fetcher.Fetch(ctx, fetch.Request{Partitions: asked, MinBytes: 1, MaxBytes: partitionsPerFetch * bytesPerPartition})
			if err != nil {
				return err
			}
			var left []fetch.PartitionRequest
			for i, want := range asked {
				switch part := &reply.Partitions[i]; {
				case errors.Is(part.Err, kafka.ErrDenied), errors.Is(part.Err, fetch.ErrOutOfRange), errors.Is(part.Err, fetch.ErrUnreadable):
				case part.Err != nil:
					return part.Err
				case part.Records.Len() > 0:
					if record := part.Records.First(); record.Offset() == want.Offset {
						found[want.TopicPartition] = fingerprint{record.Time(), [2][sha256.Size]byte{sha256.Sum256(record.Key()), sha256.Sum256(record.Value())}}
					}
				case part.Next <= want.Offset:
					left = append(left, want)
				}
			}
			if len(left) == len(asked) && reply.Throttle == 0 {
				break // compaction has left nothing from there on
			}
			asked = left
		}
	}
	return nil
}
