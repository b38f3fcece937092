package copier

import (
	"math"
	"math/rand/v2"
	"slices"
	"testing"
)

func TestSyncsFallWhereMirrorMakerPutsThem(t *testing.T) {
	var rule syncRule
	rule.written(offsetPair{10, 0}, 250, 100)  // the first, and every 101st
	rule.written(offsetPair{260, 251}, 1, 100) // a gap in the target alone is no reason
	rule.written(offsetPair{262, 252}, 2, 100) // a gap in the source
	rule.written(offsetPair{264, 3}, 2, 100)   // the target went back
	rule.syncLatest()
	rule.syncLatest()
	if want := []offsetPair{{10, 0}, {111, 101}, {212, 202}, {262, 252}, {264, 3}, {265, 4}}; !slices.Equal(rule.due, want) {
		t.Errorf("got %v, want %v", rule.due, want)
	}
}

func TestARunGetsTheSyncsOfItsRecordsOneByOne(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for _, maxLag := range []int64{0, 1, 7, 100, math.MaxInt64} {
		var whole, single syncRule
		var next offsetPair
		for range 500 {
			next.upstream += random.Int64N(4) / 3
			next.downstream += random.Int64N(4) / 3 * random.Int64N(20)
			n := 1 + random.Int64N(200)
			whole.written(next, n, maxLag)
			for range n {
				single.written(next, 1, maxLag)
				next = offsetPair{next.upstream + 1, next.downstream + 1}
			}
			if !slices.Equal(whole.due, single.due) || len(whole.due) > maxDueSyncs {
				t.Fatalf("offset.lag.max=%d: got %v, want %v", maxLag, whole.due, single.due)
			}
			if random.IntN(2) == 0 {
				whole.due, single.due = nil, nil
			}
		}
	}
}
