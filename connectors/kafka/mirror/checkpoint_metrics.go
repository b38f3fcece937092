package mirror

import (
	"strconv"
	"strings"
	"time"

	"github.com/penstock-connect/penstock/connect"
)

// latencyWindow is how long checkpoints share a minimum, maximum and mean.
const latencyWindow = time.Minute

// latencyMetrics are MirrorMaker's, under the names that Strimzi gives them, in the
// order of [latency.values].
var latencyMetrics = [...]*connect.Metric{
	latencyMetric("", "Time that a group's latest checkpoint took to be written."),
	latencyMetric("_min", "The least such time within the minute of the latest checkpoint."),
	latencyMetric("_max", "The most such time within the minute of the latest checkpoint."),
	latencyMetric("_avg", "The mean such time within the minute of the latest checkpoint."),
}

func latencyMetric(suffix, help string) *connect.Metric {
	return &connect.Metric{
		Name: "kafka_connect_mirror_mirrorcheckpointconnector_checkpoint_latency_ms" + suffix, Help: help,
		Labels: []string{"source", "target", "group", "topic", "partition"},
	}
}

// latency sums up the writes of the latest window that had any.
type latency struct {
	since                    time.Time
	latest, least, most, sum time.Duration
	count                    int
}

func (l *latency) observe(took time.Duration, now time.Time) {
	if l.count == 0 || now.Sub(l.since) >= latencyWindow {
		*l = latency{since: now, least: took}
	}
	l.latest, l.least, l.most, l.sum = took, min(l.least, took), max(l.most, took), l.sum+took
	l.count++
}

func (l *latency) values() [len(latencyMetrics)]time.Duration {
	return [...]time.Duration{l.latest, l.least, l.most, l.sum / time.Duration(l.count)}
}

func (t *checkpointTask) Measure(report func(*connect.Metric, float64, ...string)) {
	t.mu.Lock()
	defer t.mu.Unlock()
	for key, c := range t.tracked {
		if c.latency.count == 0 {
			continue
		}
		group, partition := strings.ToValidUTF8(key.Group, "\uFFFD"), strconv.Itoa(int(key.Target.Partition))
		for i, value := range c.latency.values() {
			report(latencyMetrics[i], float64(value)/float64(time.Millisecond),
				t.settings.policy.source, t.settings.policy.target, group, key.Target.Topic, partition)
		}
	}
}
