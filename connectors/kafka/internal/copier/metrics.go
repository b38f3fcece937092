package copier

import (
	"cmp"
	"time"

	"github.com/penstock-connect/penstock/connect"
)

// rateWindow is the least time that MirrorMaker's rates are averaged over.
const rateWindow = 30 * time.Second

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

// MirrorMaker's metrics, under the names that Strimzi gives them. Their topic
// is the destination's.
var (
	recordCountMetric = mirrorMetric("record_count", "Records polled.")
	byteCountMetric   = mirrorMetric("byte_count", "Bytes polled. A forwarded batch counts at its size in Kafka.")
	recordRateMetric  = mirrorMetric("record_rate", "Records polled per second, over about the last minute.")
	byteRateMetric    = mirrorMetric("byte_rate", "Bytes polled per second, over about the last minute.")
	ageMetric         = mirrorMetric("record_age_ms", "Age of the latest record when it was polled.")
	latencyMetric     = mirrorMetric("replication_latency_ms", "Age of the latest record when it was written.")
	recordsLagMetric  = &connect.Metric{Name: "kafka_consumer_fetch_manager_records_lag", Labels: byPartition,
		Help: "The same as penstock_kafka_source_lag_records."}
)

// MirrorMetrics lists what tasks also report with a [Settings.MirrorTarget].
func MirrorMetrics() []*connect.Metric {
	return []*connect.Metric{recordCountMetric, byteCountMetric, recordRateMetric, byteRateMetric, ageMetric, latencyMetric, recordsLagMetric}
}

func mirrorMetric(name, help string) *connect.Metric {
	return &connect.Metric{Name: "kafka_connect_mirror_mirrorsourceconnector_" + name, Help: help, Labels: []string{"target", "topic", "partition"}}
}

// traffic counts what one partition has carried. Rates run from older to total,
// and newer replaces older once it is rateWindow old.
type traffic struct {
	total, older, newer counts
	age, latency        time.Duration
}

type counts struct {
	at             time.Time
	records, bytes float64
}

func (t *traffic) polled(records, bytes int, newest time.Time) {
	now := time.Now()
	t.advance(now)
	t.total.records, t.total.bytes = t.total.records+float64(records), t.total.bytes+float64(bytes)
	if !newest.IsZero() {
		t.age = now.Sub(newest)
	}
}

func (t *traffic) written(newest time.Time) {
	if !newest.IsZero() {
		t.latency = time.Since(newest)
	}
}

func (t *traffic) advance(now time.Time) {
	if t.total.at = now; now.Sub(t.newer.at) >= rateWindow {
		t.older, t.newer = cmp.Or(t.newer, t.total), t.total
	}
}

func (t *traffic) report(report func(*connect.Metric, float64, ...string), labels ...string) {
	t.advance(time.Now())
	seconds := max(t.total.at.Sub(t.older.at), rateWindow).Seconds()
	report(recordCountMetric, t.total.records, labels...)
	report(byteCountMetric, t.total.bytes, labels...)
	report(recordRateMetric, (t.total.records-t.older.records)/seconds, labels...)
	report(byteRateMetric, (t.total.bytes-t.older.bytes)/seconds, labels...)
	report(ageMetric, float64(t.age.Milliseconds()), labels...)
	report(latencyMetric, float64(t.latency.Milliseconds()), labels...)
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
			own.traffic.report(report, t.settings.MirrorTarget, own.destination, own.label)
		}
	}
}

func (s *Settings) reportLag(report func(*connect.Metric, float64, ...string), topic, partition string, lag int64) {
	report(lagMetric, float64(lag), topic, partition)
	if s.MirrorTarget != "" {
		report(recordsLagMetric, float64(lag), topic, partition)
	}
}
