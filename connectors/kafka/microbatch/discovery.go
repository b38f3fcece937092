package microbatch

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/penstock-connect/penstock/connect"
	"github.com/penstock-connect/penstock/connectors/kafka/internal/origin"
	"github.com/penstock-connect/penstock/internal/kafka"
	"github.com/penstock-connect/penstock/internal/kafka/cluster"
)

// selectTopics returns, by name, those of the topics that are subscribed to.
func (s Subscription) selectTopics(topics []cluster.Topic) map[string]cluster.Topic {
	byName := map[string]cluster.Topic{}
	for _, topic := range topics {
		if s.match == nil || !origin.IsInternal(topic) && s.match(topic.Name) {
			byName[topic.Name] = topic
		}
	}
	return byName
}

// newPartitions lists the partitions to add. The first partition stands for a
// named topic that is not there, which may have been deleted with data unread.
func (m *metadataRefresher) newPartitions() []TopicPartition {
	subscription := m.settings.subscription
	wanted := slices.Clone(subscription.assigned)
	if wanted == nil {
		names := subscription.topics
		if names == nil {
			names = slices.Sorted(maps.Keys(m.topics))
		}
		for _, name := range names {
			for i := range max(len(m.topics[name].Partitions), 1) {
				wanted = append(wanted, TopicPartition{name, int32(i)})
			}
		}
	}
	return slices.DeleteFunc(wanted, func(tp TopicPartition) bool {
		name := kafka.TopicPartition(tp)
		return m.known[name] || m.absent[name] && !m.exists(name)
	})
}

// addPartitions starts reading the partitions that are new to the reader.
func (m *metadataRefresher) addPartitions(ctx context.Context) error {
	added := m.newPartitions()
	stored, err := m.loadOffsets(ctx, added)
	if err != nil {
		return err
	}
	starts, err := m.findStarts(ctx, added, stored)
	if err != nil {
		return err
	}
	m.state.mu.Lock()
	defer m.state.mu.Unlock()
	m.started = true
	for _, tp := range added {
		name := kafka.TopicPartition(tp)
		var p *partition
		if offset, resumed := stored[tp]; resumed {
			p = newPartition(name, offset.Next)
			p.start, p.topicID, p.fingerprints.verified = startStored, offset.TopicID, parseFingerprint(offset.Fingerprint)
			p.suspect = p.fingerprints.verified.isSet()
		} else if m.exists(name) {
			p = newPartition(name, starts[name])
			if _, given := m.starts[tp]; given {
				p.start, p.suspect = startGiven, true
			}
			p.moved = true
		} else {
			m.settings.log.Warn("Waiting for a source partition that does not exist", "partition", name)
			m.absent[name] = true
			continue
		}
		m.state.partitions, m.known[name] = append(m.state.partitions, p), true
		delete(m.absent, name)
	}
	return nil
}

func (m *metadataRefresher) loadOffsets(ctx context.Context, partitions []TopicPartition) (map[TopicPartition]Offset, error) {
	store := m.commits.store
	if len(partitions) == 0 || store == nil {
		return nil, nil
	}
	stored, err := store.Load(ctx, partitions)
	if errors.Is(err, kafka.ErrDenied) {
		return nil, err
	} else if err != nil {
		return nil, connect.Retriable(fmt.Errorf("loading offsets: %w", err))
	}
	// The offset of a deleted partition does not apply to a new one of the same name.
	stored = maps.Clone(stored)
	maps.DeleteFunc(stored, func(tp TopicPartition, _ Offset) bool { return m.absent[kafka.TopicPartition(tp)] })
	return stored, nil
}

// findStarts decides where the new partitions with no stored offset begin.
func (m *metadataRefresher) findStarts(ctx context.Context, added []TopicPartition, stored map[TopicPartition]Offset) (map[kafka.TopicPartition]int64, error) {
	start, policy := m.settings.start, cluster.Earliest
	switch {
	case m.started || len(stored) > 0:
	case !start.Time.IsZero():
		policy = max(start.Time.UnixMilli(), 0)
	case start.Latest:
		policy = cluster.Latest
	}
	at, given := map[kafka.TopicPartition]int64{}, map[kafka.TopicPartition]int64{}
	for _, tp := range added {
		name := kafka.TopicPartition(tp)
		if _, resumed := stored[tp]; resumed || !m.exists(name) {
			continue
		}
		if offset, ok := m.starts[tp]; ok && offset >= 0 {
			given[name] = offset
		} else {
			at[name] = policy
		}
	}
	found, err := origin.Resolve(ctx, m.client, at, m.settings.readCommitted)
	maps.Copy(given, found)
	return given, err
}
