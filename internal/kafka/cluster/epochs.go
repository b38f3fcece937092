package cluster

import (
	"cmp"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/IBM/sarama"
)

const (
	noEpoch = -1
	// leaderMemory is how long the leaders of a topic that nobody asks about are kept.
	leaderMemory = 15 * time.Minute
)

// forgetEpochs is for brokers before 2.4, which report a stale leader epoch
// during a reassignment and then refuse requests that carry it.
func forgetEpochs(reply *sarama.MetadataResponse) {
	for _, topic := range reply.Topics {
		for _, p := range topic.Partitions {
			p.LeaderEpoch = noEpoch
		}
	}
}

// compareEpochs is positive if a has the later leader epochs, and negative if b has.
// Epochs start again when a topic is recreated, so only equal topic ids count.
func compareEpochs(a, b *sarama.MetadataResponse) int {
	var known newestLeaders
	known.keepNewest(b, time.Time{})
	order := 0
	for _, topic := range a.Topics {
		other := known.topics[topic.Name]
		if other == nil || other.id != topic.Uuid {
			continue
		}
		for _, p := range topic.Partitions {
			if epoch := other.epoch(p.ID); epoch >= 0 && p.LeaderEpoch >= 0 {
				order += cmp.Compare(p.LeaderEpoch, epoch)
			}
		}
	}
	return order
}

// newestLeaders remembers the newest leader of each partition of the topics that
// have an id. The zero value is ready.
type newestLeaders struct {
	mu     sync.Mutex
	topics map[string]*topicLeaders
	swept  time.Time
}

type topicLeaders struct {
	id         sarama.Uuid
	partitions []leader // by partition number
	asked      time.Time
}

type leader struct{ broker, epoch int32 }

func (t *topicLeaders) epoch(partition int32) int32 {
	if partition < 0 || int(partition) >= len(t.partitions) {
		return noEpoch
	}
	return t.partitions[partition].epoch
}

// contradict reports whether reply goes back on what is known: an older epoch,
// fewer partitions, another topic id or no such topic.
func (n *newestLeaders) contradict(reply *sarama.MetadataResponse) bool {
	n.mu.Lock()
	defer n.mu.Unlock()
	return slices.ContainsFunc(reply.Topics, func(topic *sarama.TopicMetadata) bool {
		known := n.topics[topic.Name]
		return known != nil && (known.id != topic.Uuid || len(topic.Partitions) < len(known.partitions) ||
			slices.ContainsFunc(topic.Partitions, func(p *sarama.PartitionMetadata) bool { return p.LeaderEpoch < known.epoch(p.ID) }))
	})
}

// keepNewest learns the leaders in reply that are newer than those known, and
// overwrites in reply those that are older.
func (n *newestLeaders) keepNewest(reply *sarama.MetadataResponse, now time.Time) {
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.topics == nil {
		n.topics = map[string]*topicLeaders{}
	}
	for _, topic := range reply.Topics {
		known := n.topics[topic.Name]
		if topic.Err != sarama.ErrNoError || topic.Uuid == (sarama.Uuid{}) {
			continue
		}
		if known == nil || known.id != topic.Uuid {
			known = &topicLeaders{id: topic.Uuid}
			n.topics[topic.Name] = known
		}
		known.asked = now
		known.merge(topic)
	}
	if now.Sub(n.swept) > leaderMemory {
		n.swept = now
		maps.DeleteFunc(n.topics, func(_ string, t *topicLeaders) bool { return now.Sub(t.asked) > leaderMemory })
	}
}

func (t *topicLeaders) merge(topic *sarama.TopicMetadata) {
	for len(t.partitions) < len(topic.Partitions) {
		t.partitions = append(t.partitions, leader{NoBroker, noEpoch})
	}
	for _, p := range topic.Partitions {
		if p.ID < 0 || int(p.ID) >= len(t.partitions) {
			continue
		}
		switch known := &t.partitions[p.ID]; {
		case p.LeaderEpoch >= known.epoch:
			*known = leader{p.Leader, p.LeaderEpoch}
		case p.Leader == NoBroker:
			p.LeaderEpoch = known.epoch // some brokers give no epoch when there is no leader
		default:
			p.Leader, p.LeaderEpoch = known.broker, known.epoch
		}
	}
	for id := len(topic.Partitions); id < len(t.partitions); id++ {
		known := t.partitions[id]
		topic.Partitions = append(topic.Partitions, &sarama.PartitionMetadata{ID: int32(id), Leader: known.broker, LeaderEpoch: known.epoch})
	}
}
