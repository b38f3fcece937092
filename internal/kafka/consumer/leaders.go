package consumer

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/penstock-connect/penstock/connect"
	"github.com/penstock-connect/penstock/internal/kafka"
	"github.com/penstock-connect/penstock/internal/kafka/cluster"
	"github.com/penstock-connect/penstock/internal/signal"
)

// followLeaders finds each partition's leader and first offset: at the start, after a
// failed fetch, and now and then, since a leader that was cut off still answers.
func (r *Reader) followLeaders() {
	var topics []string
	for _, p := range r.partitions {
		topics = append(topics, p.Topic)
	}
	topics = slices.Compact(topics)
	backoff := signal.Backoff{First: r.settings.Fetch.Connection.Backoff, Longest: r.settings.Fetch.Connection.MaxBackoff}
	for describe := r.client.TopicsNamed; ; {
		settled, err := r.refresh(describe, topics)
		if r.life.Err() != nil {
			return
		}
		if err != nil && !connect.IsRetriable(err) {
			r.mu.Lock()
			r.fail(err)
			r.mu.Unlock()
			return
		}
		r.faults.Set(readSource{Partition: cluster.NoBroker}, err)
		if !settled {
			r.refreshNow.Notify()
		}
		select {
		case <-r.life.Done():
			return
		case <-r.refreshNow:
			describe = r.client.TopicsNamed
			backoff.Wait(r.life)
		case <-time.After(time.Until(signal.NextBeat(time.Now(), r.settings.RefreshInterval()))):
			describe = r.client.RecheckTopics
			backoff.Reset()
		}
	}
}

// refresh reports whether every partition can now be read.
func (r *Reader) refresh(describe func(context.Context, []string) ([]cluster.Topic, error), names []string) (settled bool, err error) {
	topics, err := describe(r.life, names)
	if err != nil {
		return false, err
	}
	byName := map[string]cluster.Topic{}
	for _, topic := range topics {
		byName[topic.Name] = topic
	}
	wanted, settled := map[kafka.TopicPartition]int64{}, true
	r.mu.Lock()
	for _, p := range r.partitions {
		if !r.locate(p, byName[p.Topic]) {
			settled = false
		} else if p.position.Offset < 0 {
			wanted[p.TopicPartition] = p.position.Offset
		} else if p.outOfRange {
			if wanted[p.TopicPartition], err = r.settings.resetOffset(); err != nil {
				r.mu.Unlock()
				return false, fmt.Errorf("offset %d is outside the log of %v, and %w", p.position.Offset, p.TopicPartition, err)
			}
		}
	}
	r.startFetches()
	r.mu.Unlock()

	found, err := r.client.ListOffsets(r.life, wanted, r.settings.Fetch.ReadCommitted())
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, p := range r.partitions {
		if offset, ok := found[p.TopicPartition]; ok {
			if p.outOfRange {
				r.options.OnGap(p.TopicPartition, describeReset(p, offset))
			}
			r.reset(p, offset)
		}
	}
	r.startFetches()
	return settled && err == nil, err
}

func describeReset(p *partition, to int64) string {
	if from := p.position.Offset; to > from {
		return fmt.Sprintf("offset %d of %v was deleted before it was read, so auto.offset.reset passed over %d to %d", from, p.TopicPartition, from, to-1)
	}
	return fmt.Sprintf("offset %d is past the end of %v, so auto.offset.reset went back to %d", p.position.Offset, p.TopicPartition, to)
}

// locate takes a partition's leader from its topic, which is zero if it does not
// exist. It reports whether there is one.
func (r *Reader) locate(p *partition, topic cluster.Topic) bool {
	topic.Name = p.Topic
	leader, err := topic.LeaderOf(p.Partition)
	recreated := topic.ID != "" && p.position.topicID != "" && topic.ID != p.position.topicID
	if b := p.fetchedBy; b != nil && (recreated || leader != p.leader) {
		p.fetchedBy = nil
		b.interrupt()
	}
	if recreated {
		// All of the new topic was written after the old one was read, whatever auto.offset.reset says.
		r.options.OnGap(p.TopicPartition, fmt.Sprintf("topic %q was deleted and made anew, so %v is read from its start", p.Topic, p.TopicPartition))
		p.position, p.outOfRange = At(cluster.Earliest), false
	}
	if topic.ID != "" {
		p.position.topicID = topic.ID
	}
	if p.leader = leader; err != nil {
		r.faults.Set(readSource(p.TopicPartition), err)
		return false
	}
	p.leaderEpoch = topic.Partitions[p.Partition].LeaderEpoch
	return true
}
