package copier

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/penstock-connect/penstock/connectors/kafka/internal/origin"
	"github.com/penstock-connect/penstock/internal/java"
	"github.com/penstock-connect/penstock/internal/kafka"
	"github.com/penstock-connect/penstock/internal/kafka/cluster"
)

// maxListed bounds the lists in a notice.
const maxListed = 10

// Selection says what to read: the topics that Match accepts, else the Assigned
// partitions, else the named topics.
type Selection struct {
	Match    func(topic string) (bool, error)
	Assigned []kafka.TopicPartition
	// Names has the topics of Assigned too.
	Names []string
	// Patterns, given under PatternsKey, are each expected to match a topic.
	Patterns    java.Patterns
	PatternsKey string
	// Refresh is how often to look for new topics and partitions; 0 is never.
	Refresh time.Duration
}

// Includes reports whether a topic is selected.
func (s *Selection) Includes(topic string) (bool, error) {
	if s.Match == nil {
		return slices.Contains(s.Names, topic), nil
	}
	if origin.IsInternal(cluster.Topic{Name: topic}) || isMapTopic(topic) {
		return false, nil
	}
	return s.Match(topic)
}

// describeMissing says what the connector subscribes to and the source lacks, or returns "".
func (s *Selection) describeMissing(topics []cluster.Topic) string {
	partitions := map[string]int{}
	for _, topic := range topics {
		partitions[topic.Name] = len(topic.Partitions)
	}
	var missing []string
	for _, name := range s.Names {
		if partitions[name] == 0 {
			missing = append(missing, "topic "+strconv.Quote(name))
		}
	}
	for _, tp := range s.Assigned {
		if count := partitions[tp.Topic]; count > 0 && int(tp.Partition) >= count {
			missing = append(missing, "partition "+tp.String())
		}
	}
	for _, pattern := range s.Patterns {
		if !slices.ContainsFunc(topics, func(topic cluster.Topic) bool {
			matches, _ := pattern.Matches(topic.Name) // discover has reported a timeout
			return matches
		}) {
			missing = append(missing, fmt.Sprintf("topic to copy that matches %.200q in %s", pattern, s.PatternsKey))
		}
	}
	if len(missing) == 0 {
		return ""
	}
	text := "the source has no " + strings.Join(missing[:min(len(missing), maxListed)], ", no ")
	if len(missing) > maxListed {
		text += fmt.Sprintf(", and lacks %d more", len(missing)-maxListed)
	}
	if len(s.Patterns) > 0 {
		text += " (a pattern finds only topics that the connector has the right to Describe)"
	}
	return text
}
