package kafka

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

func TestSharedChecksAnswerEachCallerAlone(t *testing.T) {
	r := newReadRig(t, 2, 2)
	r.must(r.CreateTopic("other", 1, nil))
	go func() { _, _ = r.client.RecheckTopics(t.Context(), []string{"other", "missing"}) }()
	topics, err := r.client.RecheckTopics(t.Context(), []string{"log"})
	if r.must(err); len(topics) != 1 || topics[0].Name != "log" {
		t.Fatalf("got topics %v", topics)
	}
	unmoved := func(first, second int64) bool {
		ends := map[TopicPartition]int64{{"log", 0}: first, {"log", 1}: second}
		return r.client.StillEndAt(t.Context(), map[string]Topic{"log": topics[0]}, ends, false)
	}
	r.put(r.producer(), 1, "x")
	if unmoved(0, 0) || !unmoved(0, 1) {
		t.Error("the ends should be at 0 and 1")
	}
	if r.must(r.DeleteTopic("log")); unmoved(0, 1) {
		t.Error("a deleted topic has no ends")
	}
}
