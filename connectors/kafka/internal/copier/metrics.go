package copier

import (
	"cmp"
	"time"

	"github.com/penstock-connect/penstock/connect"
)

var (
	byPartition = []string{"topic", "partition"}

	lagMetric = &connect.Metric{Name: "penstock_kafka_source_lag_records", Labels: byPartition,
		Help: "Offsets of a source partition that are not yet written."}
	skippedMetric = &connect.Metric{Name: "penstock_kafka_source_skipped_offsets_total", Labels: byPartition, Counter: true,
		Help: "Offsets of a source partition that were deleted before they were read."}
	forwardedMetric = &connect.Metric{Name: "penstock_kafka_source_forwarded_records_total", Labels: byPartition, Counter: true,
		Help: "Records of a source partition that were polled in whole batches, without being decoded."}
	throttledMetric = &connect.Metric{Name: "penstock_kafka_source_throttled_seconds_total", Counter: true,
		Help: "Time that the source's quotas held fetches back, summed over its brokers."}
	batchesMetric = &connect.Metric{Name: "penstock_kafka_source_batches_total", Counter: true,
		Help: "Micro-batches planned."}
	batchSizeMetric = &connect.Metric{Name: "penstock_kafka_source_batch_size_records",
		Help: "Offsets in the latest micro-batch."}
	rateLimitMetric = &connect.Metric{Name: "penstock_kafka_source_rate_limit_records_per_second",
		Help: "The rate that backpressure and maxRatePerPartition allow; 0 is no limit."}
	consumersMetric = &connect.Metric{Name: "penstock_kafka_source_pool_consumers",
		Help: "Consumers in the task's pool."}
	busyMetric = &connect.Metric{Name: "penstock_kafka_source_pool_busy_consumers",
		Help: "Consumers of the task's pool that have a fetch under way."}
	openedMetric = &connect.Metric{Name: "penstock_kafka_source_pool_opened_total", Counter: true,
		Help: "Consumers added to the task's pool."}
	prefetchedMetric = &connect.Metric{Name: "penstock_kafka_source_prefetched_records",
		Help: "Records fetched and not yet polled."}
	prefetchedBytesMetric = &connect.Metric{Name: "penstock_kafka_source_prefetched_bytes",
		Help: "Memory that prefetched records keep alive."}
)

// Metrics lists what the tasks of both classes report.
func Metrics() []*connect.Metric {
	return []*connect.Metric{
		lagMetric, skippedMetric, forwardedMetric, throttledMetric, batchesMetric, batchSizeMetric, rateLimitMetric,
		consumersMetric, busyMetric, openedMetric, prefetchedMetric, prefetchedBytesMetric,
	}
}

// Measure reports the reader's state.
func (t *task) Measure(report func(*connect.Metric, float64, ...string)) {
	if t.reader == nil {
		return
	}
	stats := t.reader.Stats()
	rate := stats.RateLimit
	if config := &t.settings.Reader; config.MaxRatePerPartition > 0 {
		most := float64(config.MaxRatePerPartition) * float64(len(stats.Partitions)) / config.Interval.Seconds()
		rate = min(cmp.Or(rate, most), most)
	}
	report(batchesMetric, float64(stats.Batches))
	report(batchSizeMetric, float64(stats.BatchSize))
	report(rateLimitMetric, rate)
	report(consumersMetric, float64(stats.Consumers))
	report(busyMetric, float64(stats.Fetching))
	report(openedMetric, float64(stats.ConsumersOpened))
	report(prefetchedMetric, float64(stats.PrefetchedRecords))
	report(prefetchedBytesMetric, float64(stats.PrefetchedBytes))
	report(throttledMetric, stats.Throttled.Seconds())
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, p := range stats.Partitions {
		own := t.partitions[p.TopicPartition]
		t.settings.reportLag(report, p.Topic, own.label, p.Lag+own.unwritten)
		report(skippedMetric, float64(p.Skipped), p.Topic, own.label)
		report(forwardedMetric, float64(own.forwarded), p.Topic, own.label)
		if t.settings.MirrorTarget != "" {
			own.traffic.report(report, time.Now(), t.settings.MirrorSource, t.settings.MirrorTarget, own.destination, own.label)
		}
	}
}

func (s *Settings) reportLag(report func(*connect.Metric, float64, ...string), topic, partition string, lag int64) {
	report(lagMetric, float64(lag), topic, partition)
	if s.MirrorTarget != "" {
		report(recordsLagMetric, float64(lag), topic, partition)
	}
}
