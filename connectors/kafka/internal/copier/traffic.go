package copier

import (
	"cmp"
	"time"

	"github.com/penstock-connect/penstock/connect"
	"github.com/penstock-connect/penstock/internal/kafka/fetch"
)

// rateWindow is the least time that MirrorMaker's rates and summaries cover.
const rateWindow = 30 * time.Second

// MirrorMaker's metrics, under the names that Strimzi gives them. Their topic
// is the destination's.
var (
	recordCountMetric = mirrorMetric("record_count", "Records polled.")
	byteCountMetric   = mirrorMetric("byte_count", "Bytes polled. A forwarded batch counts at its size in Kafka.")
	recordRateMetric  = mirrorMetric("record_rate", "Records polled per second, over about the last minute.")
	byteRateMetric    = mirrorMetric("byte_rate", "Bytes polled per second, over about the last minute.")
	ageMetrics        = newAgeSeries("record_age_ms", "polled")
	latencyMetrics    = newAgeSeries("replication_latency_ms", "written")
	recordsLagMetric  = fetch.RecordsLag
)

// MirrorMetrics lists what tasks also report with a [Settings.MirrorTarget].
func MirrorMetrics() []*connect.Metric {
	all := []*connect.Metric{recordCountMetric, byteCountMetric, recordRateMetric, byteRateMetric, recordsLagMetric}
	for _, s := range []ageSeries{ageMetrics, latencyMetrics} {
		all = append(all, s.latest, s.least, s.most, s.mean)
	}
	return all
}

func mirrorMetric(name, help string) *connect.Metric {
	return &connect.Metric{Name: "kafka_connect_mirror_mirrorsourceconnector_" + name, Help: help, Labels: []string{"source", "target", "topic", "partition"}}
}

type ageSeries struct{ latest, least, most, mean *connect.Metric }

func newAgeSeries(name, event string) ageSeries {
	recent := " age of records when they were " + event + ", over about the last minute; absent if there were none. It goes by the first and last record of each fetch."
	return ageSeries{
		latest: mirrorMetric(name, "Age of the latest record when it was "+event+"."),
		least:  mirrorMetric(name+"_min", "Least"+recent),
		most:   mirrorMetric(name+"_max", "Greatest"+recent),
		mean:   mirrorMetric(name+"_avg", "Mean"+recent),
	}
}

// traffic counts what one partition has carried. Rates run from older to total,
// and newer replaces older once it is rateWindow old.
type traffic struct {
	total, older, newer counts
	age, latency        ages
}

type counts struct {
	at             time.Time
	records, bytes float64
}

// ages are in milliseconds. older and newer are the windows of [traffic].
type ages struct {
	latest       float64
	older, newer summary
}

type summary struct{ least, most, sum, count float64 }

func (s summary) plus(o summary) summary {
	if s.count == 0 || o.count == 0 {
		return cmp.Or(s, o)
	}
	return summary{min(s.least, o.least), max(s.most, o.most), s.sum + o.sum, s.count + o.count}
}

// observe takes a chunk's records to be spread evenly between its first and last.
func (a *ages) observe(c *polledChunk, now time.Time) {
	if c.newest.IsZero() {
		return
	}
	a.latest = float64(now.Sub(c.newest).Milliseconds())
	first, n := float64(now.Sub(cmp.Or(c.oldest, c.newest)).Milliseconds()), float64(c.records)
	a.newer = a.newer.plus(summary{min(first, a.latest), max(first, a.latest), n * (first + a.latest) / 2, n})
}

func (a *ages) report(report func(*connect.Metric, float64, ...string), series ageSeries, labels []string) {
	report(series.latest, a.latest, labels...)
	if s := a.older.plus(a.newer); s.count > 0 {
		report(series.least, s.least, labels...)
		report(series.most, s.most, labels...)
		report(series.mean, s.sum/s.count, labels...)
	}
}

func (t *traffic) polled(c *polledChunk, bytes int, now time.Time) {
	t.advance(now)
	t.total.records, t.total.bytes = t.total.records+float64(c.records), t.total.bytes+float64(bytes)
	t.age.observe(c, now)
}

func (t *traffic) written(c *polledChunk, now time.Time) {
	t.advance(now)
	t.latency.observe(c, now)
}

func (t *traffic) advance(now time.Time) {
	t.total.at = now
	elapsed := now.Sub(t.newer.at)
	if elapsed < rateWindow {
		return
	}
	t.older, t.newer = cmp.Or(t.newer, t.total), t.total
	for _, a := range [...]*ages{&t.age, &t.latency} {
		if a.older, a.newer = a.newer, (summary{}); elapsed >= 3*rateWindow { // all of it is over a minute old
			a.older = summary{}
		}
	}
}

func (t *traffic) report(report func(*connect.Metric, float64, ...string), now time.Time, labels ...string) {
	t.advance(now)
	seconds := max(t.total.at.Sub(t.older.at), rateWindow).Seconds()
	report(recordCountMetric, t.total.records, labels...)
	report(byteCountMetric, t.total.bytes, labels...)
	report(recordRateMetric, (t.total.records-t.older.records)/seconds, labels...)
	report(byteRateMetric, (t.total.bytes-t.older.bytes)/seconds, labels...)
	t.age.report(report, ageMetrics, labels)
	t.latency.report(report, latencyMetrics, labels)
}
