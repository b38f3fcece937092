// Package mapstore creates and reads the topic that holds an offset map.
package mapstore

import (
	"context"
	"errors"

	"github.com/penstock-connect/penstock/connect"
	"github.com/penstock-connect/penstock/internal/kafka"
)

// Create creates the map's topic unless it exists. A replication of 0 means 3, or
// as many as there are brokers.
func Create(ctx context.Context, topics connect.Topics, name string, replication int16) error {
	topic := connect.Topic{Name: name, Partitions: 1, Replication: replication, Bookkeeping: true, Config: map[string]string{
		"cleanup.policy": "compact",
		// Every task reads the topic when it starts, and the newest segment is never compacted.
		"segment.bytes": "4194304",
	}}
	err := topics.Create(ctx, topic)
	if errors.Is(err, kafka.ErrSettingRefused) { // some services fix the segment size
		topic.Config = map[string]string{"cleanup.policy": "compact"}
		err = topics.Create(ctx, topic)
	}
	return err
}
