package microbatch

import "time"

// Stats is a snapshot of a [Reader].
type Stats struct {
	Partitions []PartitionStats
	// Batches counts the batches so far, and BatchSize the offsets of the latest.
	Batches, BatchSize int64
	// RateLimit is what backpressure allows, in offsets per second; 0 is no limit.
	RateLimit float64
	// Consumers are in the pool now, and ConsumersOpened ever were.
	Consumers, ConsumersOpened int
	// Fetching counts the consumers that have a fetch under way.
	Fetching int
	// PrefetchedRecords wait to be read, and keep PrefetchedBytes of memory alive.
	PrefetchedRecords int
	PrefetchedBytes   int64
	// Throttled is how long the brokers' quotas have held fetches back, summed over brokers.
	Throttled time.Duration
}

// PartitionStats is the state of one partition.
type PartitionStats struct {
	TopicPartition
	// Lag counts the offsets from the next to be read to the log's end, those
	// behind an open transaction included. While the brokers answer, that end is
	// at most a few seconds old, whether or not batches are taken.
	Lag int64
	// Skipped counts offsets lost to retention under SkipLostData.
	Skipped int64
}

// Stats returns the Reader's present state, with no I/O.
func (r *Reader) Stats() Stats {
	r.state.mu.Lock()
	defer r.state.mu.Unlock()
	pool := r.prefetcher.pool
	stats := Stats{
		Batches: r.batches, BatchSize: r.batchSize, RateLimit: r.rate,
		Consumers: pool.size(), ConsumersOpened: pool.opened, Fetching: pool.busy, PrefetchedBytes: r.state.heldBytes,
		Throttled: r.prefetcher.throttles.total,
	}
	for _, c := range r.prefetcher.consumers {
		stats.PrefetchedRecords += c.queued
	}
	for _, p := range r.state.partitions {
		stats.Partitions = append(stats.Partitions, PartitionStats{TopicPartition(p.name), p.lag(), p.skipped})
	}
	return stats
}
