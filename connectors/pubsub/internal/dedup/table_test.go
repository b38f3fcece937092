package dedup

import (
	"math/rand/v2"
	"testing"

	"github.com/hashicorp/golang-lru/v2/simplelru"
)

func TestATableAgreesWithAnLRU(t *testing.T) {
	for _, limit := range []int{1, 7, 300, 5000} {
		random := rand.New(rand.NewPCG(uint64(limit), 0))
		want, err := simplelru.NewLRU[windowKey, int](limit, nil)
		must(t, err)
		var got table[int]
		for step := range 50_000 {
			key := windowKey{random.Uint64N(uint64(limit)), random.Uint64N(3)}
			value, found := got.get(key)
			if wanted, ok := want.Peek(key); value != wanted || found != ok {
				t.Fatalf("limit %d, step %d: got %d, %v; want %d, %v", limit, step, value, found, wanted, ok)
			}
			if random.IntN(4) == 0 {
				got.remove(key)
				want.Remove(key)
			} else {
				got.put(key, step)
				got.keepNewest(limit)
				want.Add(key, step)
			}
			if got.size != want.Len() || len(got.slots) > limit+2 {
				t.Fatalf("limit %d, step %d: %d keys in %d slots, want %d keys", limit, step, got.size, len(got.slots), want.Len())
			}
			if wanted, _, ok := want.GetOldest(); ok {
				if oldest, _ := got.oldest(); oldest != wanted {
					t.Fatalf("limit %d, step %d: the oldest is %v, want %v", limit, step, oldest, wanted)
				}
			}
		}
	}
}
