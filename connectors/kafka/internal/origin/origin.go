// Package origin holds what the reader and the connectors' planning both ask
// of a source cluster.
package origin

import (
	"context"
	"maps"
	"strings"

	"github.com/penstock-connect/penstock/internal/kafka"
	"github.com/penstock-connect/penstock/internal/kafka/cluster"
)

// clients lets all readers and connectors of a process share their metadata
// and admin connections. It holds nothing once they are closed.
var clients cluster.Pool

// Connect returns a client for s, and the function that gives it back.
func Connect(s *kafka.Settings) (client *cluster.Client, release func(), err error) {
	if s.ClientID == "" {
		return clients.Get(s, nil)
	}
	// Quotas go by client.id, which a shared client would not carry.
	if client, err = cluster.NewClient(s, nil); err != nil {
		return nil, nil, err
	}
	return client, client.Close, nil
}

// IsInternal reports whether a topic belongs to the cluster's own machinery.
func IsInternal(topic cluster.Topic) bool {
	return topic.Internal || strings.HasPrefix(topic.Name, "__")
}

// Resolve is [cluster.Client.ListOffsets], except that a time after the last
// record gives the partition's end.
func Resolve(ctx context.Context, client *cluster.Client, at map[kafka.TopicPartition]int64, readCommitted bool) (map[kafka.TopicPartition]int64, error) {
	// The ends come first: a record written in between must not be passed over.
	timed := map[kafka.TopicPartition]int64{}
	for tp, when := range at {
		if when >= 0 {
			timed[tp] = cluster.Latest
		}
	}
	ends, err := client.ListOffsets(ctx, timed, readCommitted)
	if err != nil {
		return nil, err
	}
	found, err := client.ListOffsets(ctx, at, readCommitted)
	if err != nil {
		return nil, err
	}
	maps.DeleteFunc(found, func(_ kafka.TopicPartition, offset int64) bool { return offset < 0 })
	maps.Copy(ends, found)
	return ends, nil
}
