package plan

import (
	"flag"
	"math"
	"os"
	"slices"
	"testing"
	"time"

	"pgregory.net/rapid"
)

func TestMain(m *testing.M) {
	// The command line, parsed later, can still choose another seed.
	if err := flag.Set("rapid.seed", "3"); err != nil {
		panic(err)
	}
	os.Exit(m.Run())
}

func TestSizes(t *testing.T) {
	for name, c := range map[string]struct {
		lags, want []int64
		limits     Limits
	}{
		"no limit takes all":     {[]int64{5, 0, -3, math.MaxInt64}, []int64{5, 0, 0, math.MaxInt64}, Limits{}},
		"rate follows lag":       {[]int64{9000, 1000}, []int64{1800, 200}, Limits{Rate: 1000, Interval: 2 * time.Second}},
		"max is per batch":       {[]int64{9000, 10}, []int64{100, 10}, Limits{Max: 100, Interval: 5 * time.Second}},
		"cut rate is not shared": {[]int64{9000, 1000}, []int64{500, 100}, Limits{Max: 500, Rate: 1000, Interval: time.Second}},
		"min beats max":          {[]int64{9000, 20}, []int64{50, 20}, Limits{Max: 10, Min: 50}},
		"a small lag moves":      {[]int64{1e9, 2}, []int64{99, 1}, Limits{Rate: 100, Interval: time.Second}},
	} {
		if got := Sizes(c.lags, c.limits); !slices.Equal(got, c.want) {
			t.Errorf("%s: got %v, want %v", name, got, c.want)
		}
	}
}

func TestPieces(t *testing.T) {
	for name, c := range map[string]struct {
		sizes []int64
		ratio float64
		want  []int
	}{
		"skewed":                {[]int64{1000, 100, 100}, 1.5, []int{2, 1, 1}},
		"empty ones are out":    {[]int64{1000, 0, 100, 0, 100}, 1.5, []int{2, 0, 1, 0, 1}},
		"a lone range":          {[]int64{1000, 0}, 1.1, []int{1, 0}},
		"ratio of range number": {[]int64{1000, 1, 1}, 3, []int{1, 1, 1}},
		"off":                   {[]int64{1000, 1, 1}, 0, []int{1, 1, 1}},
	} {
		if got := Pieces(c.sizes, c.ratio); !slices.Equal(got, c.want) {
			t.Errorf("%s: got %v, want %v", name, got, c.want)
		}
	}
	if got := Cut(10, 1010, 2); !slices.Equal(got, []int64{10, 510, 1010}) {
		t.Errorf("Cut gave %v", got)
	}
}

func TestPID(t *testing.T) {
	start := time.Unix(100, 0)
	first := Sample{End: start, Count: 1000, Took: 500 * time.Millisecond}
	second := Sample{End: start.Add(2 * time.Second), Count: 1000, Took: time.Second, Late: 500 * time.Millisecond}
	for name, c := range map[string]struct {
		pid  PID
		want float64
	}{
		"defaults":     {PID{Proportional: 1, Integral: 0.2, MinRate: 100}, 900},
		"proportional": {PID{Proportional: 0.5, MinRate: 100}, 1500},
		"derived":      {PID{Derived: 0.5, MinRate: 100}, 1750},
		"floor":        {PID{Proportional: 1, Integral: 10, MinRate: 100}, 100},
		"never zero":   {PID{Proportional: 1, Integral: 10, MinRate: 0.1}, 1},
	} {
		c.pid.Interval = time.Second
		for _, unpublished := range []Sample{first, first, {End: second.End, Took: 1}, {End: second.End, Count: 1}} {
			if rate, ok := c.pid.Observe(unpublished); ok {
				t.Errorf("%s: %+v published %v", name, unpublished, rate)
			}
		}
		if rate, ok := c.pid.Observe(second); !ok || rate != c.want {
			t.Errorf("%s: got %v, %v, want %v", name, rate, ok, c.want)
		}
	}
}

func TestLimitsHold(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		lags := rapid.SliceOfN(rapid.Int64Range(-5, 1e7), 1, 20).Draw(t, "lags")
		limits := Limits{
			Max:      rapid.Int64Range(0, 5000).Draw(t, "max"),
			Min:      rapid.Int64Range(0, 50).Draw(t, "min"),
			Rate:     float64(rapid.IntRange(0, 1e5).Draw(t, "rate")),
			Interval: time.Duration(rapid.IntRange(1, 5000).Draw(t, "ms")) * time.Millisecond,
		}
		floor := max(limits.Min, 1)
		var aboveFloor float64
		for i, size := range Sizes(lags, limits) {
			lag := max(lags[i], 0)
			if size > lag || size < min(floor, lag) || limits.Max > 0 && size > max(limits.Max, floor) {
				t.Fatalf("lag %d got size %d", lag, size)
			}
			if size > floor {
				aboveFloor += float64(size)
			}
		}
		if allowed := limits.Rate * limits.Interval.Seconds(); limits.Rate > 0 && aboveFloor > allowed+1e-6 {
			t.Fatalf("planned %v, above the rate's %v", aboveFloor, allowed)
		}
	})
}

func TestRangesNeitherOverlapNorLeaveGaps(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		n := rapid.IntRange(1, 12).Draw(t, "partitions")
		ratio := rapid.Float64Range(1.01, 4).Draw(t, "ratio")
		limits := Limits{Max: rapid.Int64Range(0, 3000).Draw(t, "max")}
		lags, covered := make([]int64, n), make([]int64, n)
		for range 10 {
			var total, count float64
			for i := range lags {
				lags[i] += rapid.Int64Range(0, 5000).Draw(t, "arrived")
			}
			sizes := Sizes(lags, limits)
			for _, size := range sizes {
				total, count = total+float64(size), count+float64(min(size, 1))
			}
			for i, pieces := range Pieces(sizes, ratio) {
				bounds := Cut(covered[i], covered[i]+sizes[i], pieces)
				if bounds[0] != covered[i] || bounds[pieces] != covered[i]+sizes[i] {
					t.Fatalf("%v does not cover %d from %d", bounds, sizes[i], covered[i])
				}
				for j := range pieces {
					size, even := bounds[j+1]-bounds[j], sizes[i]/int64(pieces)
					if size < max(even, 1) || size > even+1 || float64(size) > ratio*total/count {
						t.Fatalf("piece %d of %v is uneven or too large for sizes %v", j, bounds, sizes)
					}
				}
				covered[i], lags[i] = bounds[pieces], lags[i]-sizes[i]
			}
		}
	})
}
