// Package logrange is the operation that says where the logs that a connector
// reads start and end. Sinks and the Kafka source offer it, and the offsets
// command calls it.
package logrange

import (
	"context"
	"fmt"
	"slices"

	"github.com/penstock-connect/penstock/internal/kafka"
	"github.com/penstock-connect/penstock/internal/kafka/cluster"
)

// Operation is the operation's name.
const Operation = "logs"

// Request holds its arguments.
type Request struct {
	// TimeMillis, if above 0, asks for each log's offset at that time.
	TimeMillis int64 `json:"time_ms,omitempty"`
}

// Log is one partition. The result is a list of them, in order.
type Log struct {
	Topic     string `json:"topic"`
	Partition int32  `json:"partition"`
	// Key is the partition's name among a source's offsets. A sink has none.
	Key   map[string]any `json:"key,omitempty"`
	Start int64          `json:"start"`
	End   int64          `json:"end"`
	// AtTime is the first offset at or after the time, or End if there is none.
	AtTime *int64 `json:"at_time,omitempty"`
}

// List answers a request. With readCommitted, a log ends at its first open transaction.
func List(ctx context.Context, client *cluster.Client, partitions []kafka.TopicPartition, readCommitted bool, request Request) ([]Log, error) {
	// The end comes before the time, so that a record that arrives between the two is not passed over.
	moments := []int64{cluster.Earliest, cluster.Latest}
	if request.TimeMillis > 0 {
		moments = append(moments, request.TimeMillis)
	}
	found := make([]map[kafka.TopicPartition]int64, len(moments))
	for i, at := range moments {
		asked := make(map[kafka.TopicPartition]int64, len(partitions))
		for _, tp := range partitions {
			asked[tp] = at
		}
		var err error
		if found[i], err = client.ListOffsets(ctx, asked, readCommitted); err != nil {
			return nil, fmt.Errorf("listing the offsets of the connector's topics: %w", err)
		}
	}
	logs := []Log{}
	for _, tp := range slices.SortedFunc(slices.Values(partitions), kafka.TopicPartition.Compare) {
		log := Log{Topic: tp.Topic, Partition: tp.Partition, Start: found[0][tp], End: found[1][tp]}
		if request.TimeMillis > 0 {
			if log.AtTime = new(found[2][tp]); *log.AtTime < 0 {
				*log.AtTime = log.End
			}
		}
		logs = append(logs, log)
	}
	return logs, nil
}
