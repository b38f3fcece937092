package ops

import (
	"context"
	"fmt"
	"maps"
	"slices"

	"github.com/penstock-connect/penstock/connectors/kafka/internal/copier"
	"github.com/penstock-connect/penstock/connectors/kafka/internal/mm2"
	"github.com/penstock-connect/penstock/internal/kafka"
	"github.com/penstock-connect/penstock/internal/kafka/cluster"
	"github.com/penstock-connect/penstock/internal/kafka/fetch"
)

// findHeartbeats notes the topics that MirrorMaker itself writes to all the time.
// The name does not tell, since a user's topic may be called device.heartbeats.
func (r *run) findHeartbeats(ctx context.Context, topics []copier.Topic) error {
	for _, topic := range topics {
		name := topic.Source.Name
		if r.heartbeats[name] || r.settings.IsHeartbeats == nil || !r.settings.IsHeartbeats(name) {
			continue
		}
		found, err := startsWithHeartbeat(ctx, r.copy.Source, topic.Source)
		if err != nil {
			return fmt.Errorf("reading topic %q on the source: %w", name, kafka.NeedsRight(err, "Read", "topic", name))
		}
		if found {
			r.heartbeats[name] = true
		}
	}
	return nil
}

// startsWithHeartbeat looks at partition 0, the only one that MirrorMaker writes to.
func startsWithHeartbeat(ctx context.Context, source *cluster.Client, topic cluster.Topic) (bool, error) {
	first := kafka.TopicPartition{Topic: topic.Name}
	starts, err := listOffsets(ctx, source, []kafka.TopicPartition{first}, cluster.Earliest, false)
	if err != nil {
		return false, err
	}
	leader, err := topic.LeaderOf(first.Partition)
	if err != nil {
		return false, err
	}
	fetcher := fetch.NewFetcher(source, leader)
	defer fetcher.Close()
	const maxBytes = 64 << 10
	for offset := starts[first]; ; {
		reply, err := fetcher.Fetch(ctx, fetch.Request{
			Partitions: []fetch.PartitionRequest{{TopicPartition: first, Offset: offset, MaxBytes: maxBytes, LeaderEpoch: -1}},
			MinBytes:   1, MaxBytes: maxBytes,
		})
		if err != nil {
			return false, err
		}
		got := &reply.Partitions[0]
		if got.Records.Len() > 0 {
			record := got.Records.First()
			_, err := mm2.ParseHeartbeat(record.Key(), record.Value())
			return err == nil, nil
		}
		if got.Err != nil || got.Next <= offset {
			return false, got.Err
		}
		offset = got.Next // past markers
	}
}

// heartbeatsRemark names the topics that were left out, or returns "".
func (r *run) heartbeatsRemark() string {
	if len(r.heartbeats) == 0 {
		return ""
	}
	return "MirrorMaker's heartbeats were left out: " + some(slices.Sorted(maps.Keys(r.heartbeats)))
}
