package groups

import (
	"context"
	"fmt"
	"slices"
	"sync"

	"github.com/penstock-connect/penstock/connectors/kafka/internal/mm2"
	"github.com/penstock-connect/penstock/internal/kafka"
	"github.com/penstock-connect/penstock/internal/kafka/tail"
)

// maxSyncs bounds what is kept for one partition. Java keeps 64.
const maxSyncs = 256

// offsetPair is one record's offset on the source and on the target.
type offsetPair struct {
	upstream, downstream int64
	unixMilli            int64 // when its sync was written
}

// partitionSyncs are the offset syncs of one unbroken stretch of copying.
type partitionSyncs struct {
	// pairs rise on both sides. Elements never change, so copies may share them.
	pairs []offsetPair
	// stretch counts the times that copying went back.
	stretch int
}

// add starts afresh if either side went back: records were copied again, or a
// topic was made anew, and older syncs may then point past what a group needs.
func (s *partitionSyncs) add(pair offsetPair) {
	if len(s.pairs) > 0 {
		switch last := s.pairs[len(s.pairs)-1]; {
		case pair.upstream == last.upstream && pair.downstream == last.downstream:
			return
		case pair.upstream <= last.upstream || pair.downstream <= last.downstream:
			s.pairs, s.stretch = nil, s.stretch+1
		}
	}
	if len(s.pairs) == maxSyncs {
		for share := 1.0 / 64; len(s.pairs) > maxSyncs*3/4; share *= 1.5 {
			s.pairs = thinned(s.pairs, share)
		}
	}
	s.pairs = append(s.pairs, pair)
}

// thinned drops each sync without which a group re-reads at most a share of its
// lag. The oldest and the newest stay.
func thinned(pairs []offsetPair, share float64) []offsetPair {
	newest := pairs[len(pairs)-1]
	kept := append(make([]offsetPair, 0, maxSyncs), pairs[0])
	for i := 1; i < len(pairs)-1; i++ {
		next := pairs[i+1].upstream
		if gap, lag := next-kept[len(kept)-1].upstream, newest.upstream-next; float64(gap) > share*float64(lag) {
			kept = append(kept, pairs[i])
		}
	}
	return append(kept, newest)
}

// syncsReader follows an offset-syncs topic.
type syncsReader struct {
	follower
	trusted map[kafka.TopicPartition]trust

	mu    sync.Mutex
	syncs map[kafka.TopicPartition]*partitionSyncs
}

// attach reads the topic to its end, and gives each copy its syncs.
func (r *syncsReader) attach(ctx context.Context, copies map[kafka.TopicPartition]*partitionCopy) error {
	exists, err := r.catchUp(ctx, func() *tail.Reader {
		r.syncs, r.trusted = map[kafka.TopicPartition]*partitionSyncs{}, map[kafka.TopicPartition]trust{}
		return tail.NewReader(r.client, r.topic, false, r.apply)
	})
	if err != nil {
		return tolerateDenial(fmt.Errorf("the offset syncs cannot be read: %w", err), copies)
	} else if !exists {
		return nil
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	for tp, c := range copies {
		if syncs := r.syncs[tp]; syncs != nil {
			c.syncs = *syncs
		}
	}
	return nil
}

func (r *syncsReader) apply(record tail.Record) {
	parsed, err := mm2.ParseOffsetSync(record.Key, record.Value)
	if err != nil || parsed.Upstream < 0 || parsed.Downstream < 0 {
		return // without it, translations are only earlier
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	tp := kafka.TopicPartition{Topic: parsed.Topic, Partition: parsed.Partition}
	if r.syncs[tp] == nil {
		r.syncs[tp] = new(partitionSyncs)
	}
	r.syncs[tp].add(offsetPair{parsed.Upstream, parsed.Downstream, record.Time.UnixMilli()})
}

// dropThrough forgets a copy's syncs up to and including a stale one.
func (r *syncsReader) dropThrough(c *partitionCopy, stale offsetPair) {
	c.syncs.pairs = c.syncs.pairs[c.syncs.countUpTo(stale.upstream):]
	r.mu.Lock()
	defer r.mu.Unlock()
	if kept := r.syncs[c.source.TopicPartition]; kept.stretch == c.syncs.stretch {
		kept.pairs = slices.Clone(kept.pairs[kept.countUpTo(stale.upstream):])
	}
}
