package microbatch

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/penstock-connect/penstock/internal/kafka"
)

// followLeaders applies the metadata to the partitions being read. A broker that
// has lost its controller answers from old metadata, so whatever such a broker
// could have said is first confirmed by the others.
func (m *metadataRefresher) followLeaders(ctx context.Context) error {
	var doubted []string
	for _, p := range m.state.partitions {
		if m.mayBeStale(p) {
			doubted = append(doubted, p.name.Topic)
		}
	}
	unconfirmed := m.confirmTopics(ctx, slices.Compact(slices.Sorted(slices.Values(doubted))))

	m.state.mu.Lock()
	defer m.state.mu.Unlock()
	for _, p := range m.state.partitions {
		m.followLeader(p, unconfirmed == nil)
	}
	if unconfirmed != nil {
		return unconfirmed
	}
	err := m.dropDeleted()
	var waiting error
	if len(m.state.partitions) == 0 && len(m.absent) > 0 {
		waiting = fmt.Errorf("nothing to read: no such partition as asked of %q exists on the source", m.settings.subscription.topics)
	}
	m.state.faults.Set(faultSource{emptySubscription: true}, waiting)
	return err
}

// mayBeStale reports whether the metadata says something of p that could be
// older than what the reader knows.
func (m *metadataRefresher) mayBeStale(p *partition) bool {
	if !m.exists(p.name) || m.hasNewID(p) {
		return true
	}
	topic := m.topics[p.name.Topic]
	now := topic.Partitions[p.name.Partition]
	if topic.ID == "" { // even a higher epoch may be that of a deleted topic
		return p.hadLeader && (now.Leader != p.leader || now.LeaderEpoch != p.leaderEpoch)
	}
	return p.isOlderEpoch(now.LeaderEpoch)
}

func (m *metadataRefresher) hasNewID(p *partition) bool {
	id := m.topics[p.name.Topic].ID
	return id != "" && p.topicID != "" && id != p.topicID
}

// confirmTopics replaces the metadata of some topics with what the brokers agree on.
func (m *metadataRefresher) confirmTopics(ctx context.Context, names []string) error {
	if len(names) == 0 {
		return nil
	}
	topics, err := m.client.ConfirmTopics(ctx, names)
	if err != nil {
		return fmt.Errorf("confirming a change to %q: %w", names[:min(len(names), 3)], err)
	}
	for _, name := range names {
		delete(m.topics, name)
	}
	for _, topic := range topics {
		m.topics[topic.Name] = topic
	}
	return nil
}

// followLeader applies the metadata to p. The caller holds the lock.
func (m *metadataRefresher) followLeader(p *partition, confirmed bool) {
	if !confirmed && m.hasNewID(p) {
		delete(m.topics, p.name.Topic) // neither log is read until it is known which is the real one
	}
	if !m.exists(p.name) {
		p.leader = noBroker
		return
	}
	topic := m.topics[p.name.Topic]
	now := topic.Partitions[p.name.Partition]
	switch older := p.isOlderEpoch(now.LeaderEpoch); {
	case m.hasNewID(p):
		m.state.markSuspect(p)
	case older && topic.ID != "", !confirmed && m.mayBeStale(p):
		// The ends too must be asked of the leader that is kept.
		now.Leader, now.LeaderEpoch = p.leader, p.leaderEpoch
		topic.Partitions = slices.Clone(topic.Partitions)
		topic.Partitions[p.name.Partition] = now
		m.topics[topic.Name] = topic
	case older:
		p.epochWentBack = true
		m.state.markSuspect(p)
	}
	p.topicID = cmp.Or(p.topicID, topic.ID)
	if now.Leader != p.leader || now.LeaderEpoch != p.leaderEpoch {
		p.leader, p.leaderEpoch, p.followerUntil, p.retryAt = now.Leader, now.LeaderEpoch, time.Time{}, time.Time{}
		p.hadLeader = true
		// A new leader may hold another history than the one that was read.
		m.state.discard(p)
		p.suspect = p.suspect || len(p.epochs) > 0 || p.end > p.position || p.fingerprints.verified.isSet()
	}
	m.state.partitionChanged(p)
}

// leadership is what the metadata says of who holds a partition's log.
type leadership struct {
	topicID       string
	leader, epoch int32
}

func (m *metadataRefresher) leadershipOf(tp kafka.TopicPartition) leadership {
	if !m.exists(tp) {
		return leadership{leader: noBroker}
	}
	topic := m.topics[tp.Topic]
	return leadership{topic.ID, topic.Partitions[tp.Partition].Leader, topic.Partitions[tp.Partition].LeaderEpoch}
}
