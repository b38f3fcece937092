package store

import (
	"maps"
	"slices"
	"time"

	"github.com/penstock-connect/penstock/runtime/internal/wire"
)

// OnTopicsReset has forget called whenever one of a connector's active topics
// is reset. It must not block.
func (s *Statuses) OnTopicsReset(forget func(connector string)) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.onReset = forget
}

// Topics lists the topics that a connector has written to, sorted.
func (s *Statuses) Topics(connector string) []string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return append([]string{}, slices.Sorted(maps.Keys(s.activeTopics(connector)))...)
}

// UseTopic records that a task has written to a topic.
func (s *Statuses) UseTopic(task wire.Job, topic string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	key := wire.StatusKey{Job: wire.ConnectorJob(task.Connector), Topic: topic}
	if !s.topics[task.Connector][topic] || s.unwritten[key] != nil {
		s.unwritten[key] = &statusWrite{value: wire.EncodeTopicUse(task, topic, time.Now().UnixMilli())}
		s.changed.Notify()
	}
}

// ResetTopics empties a connector's list of topics.
func (s *Statuses) ResetTopics(connector string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for topic := range s.activeTopics(connector) {
		s.unwritten[wire.StatusKey{Job: wire.ConnectorJob(connector), Topic: topic}] = &statusWrite{}
	}
	s.changed.Notify()
}

func (s *Statuses) activeTopics(connector string) map[string]bool {
	topics := map[string]bool{}
	maps.Copy(topics, s.topics[connector])
	for key, write := range s.unwritten {
		if key.Topic != "" && key.Job.Connector == connector {
			topics[key.Topic] = write.value != nil
		}
	}
	maps.DeleteFunc(topics, func(_ string, active bool) bool { return !active })
	return topics
}

func (s *Statuses) applyTopic(key wire.StatusKey, active bool) {
	connector := key.Job.Connector
	s.mu.Lock()
	if s.topics[connector] == nil {
		s.topics[connector] = map[string]bool{}
	}
	if s.topics[connector][key.Topic] = true; !active {
		delete(s.topics[connector], key.Topic)
	}
	if len(s.topics[connector]) == 0 {
		delete(s.topics, connector)
	}
	onReset := s.onReset
	s.mu.Unlock()
	if !active && onReset != nil {
		onReset(connector)
	}
}
