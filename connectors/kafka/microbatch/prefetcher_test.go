package microbatch

import (
	"testing"
	"time"

	"github.com/penstock-connect/penstock/internal/kafka"
	"github.com/penstock-connect/penstock/internal/kafka/fetch"
)

// When a backlog ends, the stripes that are left of it share one consumer.
func TestAPartitionsEarliestRangeIsFetchedFirst(t *testing.T) {
	for turn := range 2 {
		p := newPartition(kafka.TopicPartition{Topic: "in"}, 10)
		p.leader, p.end, p.ranges[0].stop = 0, 100, 100
		p.ranges = append(p.ranges, newFetchRange(p, 100, 0))
		s := newState(true, nil, nil)
		s.partitions = []*partition{p}
		pool := newConnectionPool(nil, Pool{MaxSize: 32}, &s.mu)
		pf := newPrefetcher(t.Context(), s, pool, Config{Prefetch: Prefetch{Records: 1500, Bytes: 8 << 20}, KeepEncoded: true}, fetch.Settings{MaxBytes: 1 << 20, PartitionMaxBytes: 1 << 20})
		consumers, _ := pf.assignRanges(time.Now(), new(stripePlan))
		c := consumers[0]
		c.turn = turn
		if asked := pf.buildFetch(c, pf.withinBounds(c, 1<<20), 1<<20, time.Now()).request.Partitions; len(asked) != 1 || asked[0].Offset != 10 {
			t.Errorf("on turn %d, the fetch asks for %v", turn, asked)
		}
	}
}
