package connect

import "context"

// Topic describes a topic to create. -1 asks for the broker's default number of
// partitions or replicas.
type Topic struct {
	Name        string
	Partitions  int32
	Replication int16
	Config      map[string]string
}

// Topics creates topics for a connector, with the worker's client and rights.
type Topics interface {
	// Resolve lays the connector's topic.creation.* settings over a topic's.
	Resolve(Topic) (Topic, error)
	// Create creates the resolved topic. One that exists is left as it is.
	Create(context.Context, Topic) error
}
