// Package plan decides how many offsets a micro-batch takes from each
// partition. It is pure: no I/O, clock or goroutine.
package plan

import (
	"math"
	"time"
)

// Limits bound one batch. Zero means no limit.
type Limits struct {
	// Max and Min are offsets per partition per batch. Min beats Max.
	Max, Min int64
	// Rate is offsets per second over all partitions, shared in proportion to lag.
	Rate     float64
	Interval time.Duration
}

// Sizes returns how many offsets to take from partitions with the given lags.
// A partition that lags always gets at least one.
func Sizes(lags []int64, limits Limits) []int64 {
	var total float64
	for _, lag := range lags {
		total += float64(max(lag, 0))
	}
	sizes := make([]int64, len(lags))
	for i, lag := range lags {
		if lag <= 0 {
			continue
		}
		size := lag
		if share := float64(lag) * limits.Rate * limits.Interval.Seconds() / total; limits.Rate > 0 && share < float64(lag) {
			size = int64(share)
		}
		if limits.Max > 0 {
			size = min(size, limits.Max)
		}
		sizes[i] = min(max(size, limits.Min, 1), lag)
	}
	return sizes
}

// Pieces returns into how many pieces each size splits, so that none is above
// ratio times the average of those that are not empty. An empty size has no
// piece, and a ratio of 1 or less splits nothing.
func Pieces(sizes []int64, ratio float64) []int {
	var total, count float64
	for _, size := range sizes {
		if size > 0 {
			total += float64(size)
			count++
		}
	}
	largest := math.Floor(ratio * total / count)
	pieces := make([]int, len(sizes))
	for i, size := range sizes {
		switch {
		case size <= 0:
		case ratio > 1 && float64(size) > largest:
			pieces[i] = int(math.Ceil(float64(size) / largest))
		default:
			pieces[i] = 1
		}
	}
	return pieces
}

// Cut divides [from, until) into contiguous pieces whose sizes differ by at
// most one, and returns their bounds, from and until included.
func Cut(from, until int64, pieces int) []int64 {
	bounds := make([]int64, 1, pieces+1)
	bounds[0] = from
	for left := int64(pieces); left > 0; left-- {
		from += (until - from) / left
		bounds = append(bounds, from)
	}
	return bounds
}
