package connect

import "context"

// Topic describes a topic to create. -1 asks for the broker's default number of
// partitions or replicas. A Replication of 0 means 3, or as many as there are brokers.
type Topic struct {
	Name        string
	Partitions  int32
	Replication int16
	Config      map[string]string
	// Bookkeeping says that the topic holds the connector's own state, so that
	// topic.creation.* does not apply to it.
	Bookkeeping bool
}

// Topics creates topics for a connector, with the worker's client and rights.
type Topics interface {
	// Resolve lays the connector's topic.creation.* settings over a topic's.
	Resolve(Topic) (Topic, error)
	// Create creates the resolved topic. One that exists is left as it is.
	Create(context.Context, Topic) error
}
