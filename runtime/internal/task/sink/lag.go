package sink

import (
	"context"
	"time"

	"github.com/penstock-connect/penstock/connect"
	"github.com/penstock-connect/penstock/internal/kafka"
	"github.com/penstock-connect/penstock/internal/kafka/admin"
	"github.com/penstock-connect/penstock/internal/kafka/cluster"
	"github.com/penstock-connect/penstock/internal/signal"
	"github.com/penstock-connect/penstock/runtime/internal/spec"
)

// watchEnds keeps the lag true while nothing is fetched, as in a pause or an outage
// of the sink. Its errors are those of the reader, which reports them.
func watchEnds(ctx context.Context, client *cluster.Client, p *progress, interval time.Duration) {
	for signal.Sleep(ctx, time.Until(signal.NextBeat(time.Now(), interval))) {
		ends, _ := offsetsAt(ctx, client, p.assigned(), cluster.Latest)
		starts, _ := client.ListOffsets(ctx, p.unstarted(), false)
		p.setEnds(starts, ends)
	}
}

func offsetsAt(ctx context.Context, client *cluster.Client, partitions []kafka.TopicPartition, place int64) (map[kafka.TopicPartition]int64, error) {
	wanted := make(map[kafka.TopicPartition]int64, len(partitions))
	for _, tp := range partitions {
		wanted[tp] = place
	}
	return client.ListOffsets(ctx, wanted, false)
}

// Backlog measures the lag of a sink whose group has no member to report it.
type Backlog struct {
	Client *cluster.Client
	Sink   *spec.Sink
}

// MeasureBacklog implements [connect.BacklogMeasurer].
func (b Backlog) MeasureBacklog(ctx context.Context, _ connect.Env, report func(*connect.Metric, float64, ...string)) error {
	client, sink := b.Client, b.Sink
	members, err := admin.MembersOfGroups(ctx, client, []string{sink.Group})
	if err != nil || members[sink.Group].Value > 0 {
		return err
	}
	_, sizes, err := sink.Subscription.Resolve(ctx, client)
	if err != nil {
		return err
	}
	var partitions []kafka.TopicPartition
	for topic, size := range sizes {
		for p := range int32(size) {
			partitions = append(partitions, kafka.TopicPartition{Topic: topic, Partition: p})
		}
	}
	committed, err := admin.GroupOffsets(ctx, client, sink.Group)
	if err != nil {
		return err
	}
	starts, err := offsetsAt(ctx, client, partitions, cluster.Earliest)
	if err != nil {
		return err
	}
	ends, err := offsetsAt(ctx, client, partitions, cluster.Latest)
	for tp, end := range ends {
		reportLag(report, tp, end-max(starts[tp], committed[tp]))
	}
	return err
}
