package destination

import (
	"context"

	"github.com/penstock-connect/penstock/internal/kafka"
	"github.com/penstock-connect/penstock/internal/kafka/cluster"
)

// noteID reports a topic that was made anew since the Manager last saw it. The
// copy goes on from its offsets, so the lag does not show what the topic lacks.
func (m *Manager) noteID(ctx context.Context, route Route, id string) {
	if id == "" {
		return
	}
	m.idsMu.Lock()
	last := m.ids[route.Name]
	m.ids[route.Name] = id
	m.idsMu.Unlock()
	if last == "" || last == id || m.neverWritten(ctx, route.Sources) {
		return
	}
	m.notices.add(remade, route.Name, "topic %q was deleted and made anew, and lacks what was copied before: "+
		"to copy that again, stop the connector, delete the topic once more, reset its offsets and resume", route.Name)
}

// neverWritten reports whether the topics are known never to have had a record.
func (m *Manager) neverWritten(ctx context.Context, topics []cluster.Topic) bool {
	latest := map[kafka.TopicPartition]int64{}
	for _, topic := range topics {
		for _, partition := range topic.Partitions {
			latest[kafka.TopicPartition{Topic: topic.Name, Partition: partition.ID}] = cluster.Latest
		}
	}
	ends, err := m.clusters.Source.ListOffsets(ctx, latest, false)
	for _, end := range ends {
		if end > 0 {
			return false
		}
	}
	return err == nil && len(ends) > 0
}
