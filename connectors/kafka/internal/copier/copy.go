package copier

import (
	"context"
	"fmt"
	"slices"

	"github.com/penstock-connect/penstock/connect"
	"github.com/penstock-connect/penstock/internal/kafka"
	"github.com/penstock-connect/penstock/internal/kafka/cluster"
)

// Copy is a configured copy with clients of both clusters, for work beside its
// tasks. It is safe for concurrent use in a [Job], or once Topics has succeeded.
type Copy struct {
	// Settings are the connector's. They have the source's isolation level in
	// Client, and the names of the offset map and the offset syncs. Do not change them.
	Settings *Settings
	// Env is the connector's own.
	Env connect.Env
	// Source reads. Target has the login that manages destination topics.
	Source, Target *cluster.Client

	clusters *clusters
}

// Topic is a source topic that is copied.
type Topic struct {
	Source cluster.Topic
	// Target is its destination, before transforms. Partition numbers are kept.
	Target string
	// Partitions are those that are copied: all, unless some are assigned.
	Partitions []int32
}

// OpenCopy asks nothing of the source, which may be down. The caller closes the Copy.
func OpenCopy(ctx context.Context, settings *Settings, env connect.Env) (*Copy, error) {
	c, err := openClusters(settings, env)
	if err != nil {
		return nil, err
	}
	if err := c.chooseTarget(ctx); err != nil {
		c.close()
		return nil, err
	}
	return c.asCopy(), nil
}

// asCopy follows chooseTarget.
func (c *clusters) asCopy() *Copy {
	return &Copy{Settings: c.settings, Env: c.env, Source: c.source, Target: c.target, clusters: c}
}

// SameCluster reports whether the source is the cluster that records go to. That
// is known in a [Job], or once Topics has succeeded.
func (c *Copy) SameCluster() bool { return c.clusters.same }

// Close gives the clients back.
func (c *Copy) Close() { c.clusters.close() }

// Topics asks the source for the topics that are copied now.
func (c *Copy) Topics(ctx context.Context) ([]Topic, error) {
	found, err := c.clusters.discover(ctx)
	if err != nil {
		return nil, err
	}
	assigned := c.Settings.Selection.Assigned
	topics := make([]Topic, len(found))
	for i, topic := range found {
		topics[i] = Topic{Source: topic, Target: c.Settings.Destination.Name(topic.Name)}
		for _, p := range topic.Partitions {
			if assigned == nil || slices.Contains(assigned, kafka.TopicPartition{Topic: topic.Name, Partition: p.ID}) {
				topics[i].Partitions = append(topics[i].Partitions, p.ID)
			}
		}
	}
	return topics, nil
}

// Reads reports whether a source topic of that name would be copied.
func (c *Copy) Reads(topic string) (bool, error) { return c.clusters.reads(topic) }

// TargetOf names the topic that a source partition is copied to, if it is.
func (c *Copy) TargetOf(tp kafka.TopicPartition) (topic string, copied bool, err error) {
	copied, err = c.Reads(tp.Topic)
	assigned := c.Settings.Selection.Assigned
	return c.Settings.Destination.Name(tp.Topic), copied && (assigned == nil || slices.Contains(assigned, tp)), err
}

// Stored returns the next source offset to copy, by the connector's stored
// offsets. It leaves out partitions that have none.
func (c *Copy) Stored(ctx context.Context, partitions []kafka.TopicPartition) (map[kafka.TopicPartition]int64, error) {
	stored, err := readOffsets(ctx, c.Env, &c.Settings.Format, partitions)
	if err != nil {
		return nil, fmt.Errorf("reading the connector's offsets: %w", err)
	}
	next := make(map[kafka.TopicPartition]int64, len(stored))
	for tp, offset := range stored {
		next[kafka.TopicPartition(tp)] = offset.Next
	}
	return next, nil
}

// SyncsCluster returns the cluster that holds the offset syncs topic.
func (c *Copy) SyncsCluster() *cluster.Client {
	if c.Settings.Syncs.OnTarget {
		return c.Target
	}
	return c.Source
}
