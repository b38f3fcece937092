package model

import (
	"errors"
	"testing"
)

func TestCacheIsBoundedAndForgetsErrors(t *testing.T) {
	cache, builds := Cache[int, int]{Limit: 3}, 0
	double := func(n int) (int, error) { builds++; return 2 * n, nil }
	for _, n := range []int{0, 1, 0, 1, 2, 2, 3, 4, 5, 6, 7} {
		if got, err := cache.Get(n, double); got != 2*n || err != nil || len(cache.entries) > 3 {
			t.Fatalf("Get(%d) = %d, %v with %d entries", n, got, err, len(cache.entries))
		}
	}
	if builds != 8 {
		t.Errorf("built %d values for 8 keys", builds)
	}
	if _, err := cache.Get(9, func(int) (int, error) { return 0, errors.New("no") }); err == nil {
		t.Error("the error was lost")
	}
	if got, _ := cache.Get(9, double); got != 18 {
		t.Errorf("after an error got %d", got)
	}
}
