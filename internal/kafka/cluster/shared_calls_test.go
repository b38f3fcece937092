package cluster

import (
	"slices"
	"testing"
	"testing/synctest"
)

func TestQuestionsOfAMomentShareACall(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var g callBatcher[string, int, []int]
		ask := func(key string, items ...int) *sharedCall[int, []int] {
			return g.join(key, items, func(all []int) ([]int, error) { return slices.Sorted(slices.Values(all)), nil })
		}
		check := func(call *sharedCall[int, []int], want ...int) {
			if got, err := call.await(t.Context()); err != nil || !slices.Equal(got, want) {
				t.Errorf("asked about %v (%v), want %v", got, err, want)
			}
		}
		first, second, elsewhere := ask("a", 1, 2), ask("a", 2, 3), ask("b", 4)
		check(first, 1, 2, 3)
		check(second, 1, 2, 3)
		check(elsewhere, 4)
		check(ask("a", 5), 5)
	})
}
