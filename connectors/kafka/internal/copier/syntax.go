package copier

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/penstock-connect/penstock/connect"
	"github.com/penstock-connect/penstock/internal/kafka"
	"github.com/penstock-connect/penstock/internal/kafka/cluster"
)

// ParseStart reads starting.offsets.
func ParseStart(text string) (Start, error) {
	switch {
	case strings.EqualFold(text, "earliest"):
		return Start{All: cluster.Earliest}, nil
	case strings.EqualFold(text, "latest"):
		return Start{All: cluster.Latest}, nil
	case strings.HasPrefix(text, "{"):
		each, err := parseOffsets(text)
		return Start{All: cluster.Earliest, Each: each}, err
	}
	when, err := time.Parse(time.RFC3339, text)
	if err != nil {
		return Start{}, errors.New(`use earliest, latest, a time such as 2026-01-31T09:00:00Z, or JSON such as {"orders":{"0":23}}`)
	}
	return Start{All: max(when.UnixMilli(), 0)}, nil
}

func parseOffsets(text string) (map[kafka.TopicPartition]int64, error) {
	var topics map[string]map[int32]*int64
	if json.Unmarshal([]byte(text), &topics) != nil {
		return nil, errors.New(`use JSON that gives whole numbers by topic and partition, such as {"orders":{"0":23,"1":-1}}`)
	}
	offsets := map[kafka.TopicPartition]int64{}
	for topic, partitions := range topics {
		for partition, offset := range partitions {
			tp := kafka.TopicPartition{Topic: topic, Partition: partition}
			if partition < 0 || offset == nil || *offset < cluster.Earliest {
				return nil, fmt.Errorf("for %.300v, use a partition of 0 or more, and an offset, -1 (latest) or -2 (earliest)", tp)
			}
			offsets[tp] = *offset
		}
	}
	return offsets, nil
}

func formatOffsets(offsets map[kafka.TopicPartition]int64) string {
	topics := map[string]map[int32]int64{}
	for tp, offset := range offsets {
		if topics[tp.Topic] == nil {
			topics[tp.Topic] = map[int32]int64{}
		}
		topics[tp.Topic][tp.Partition] = offset
	}
	text, _ := json.Marshal(topics) // maps of numbers always encode
	return string(text)
}

// ParseAssign reads partitions by topic, from JSON.
func ParseAssign(text string) (assigned []kafka.TopicPartition, err error) {
	if text == "" {
		return nil, nil
	}
	var topics map[string][]*int32
	if json.Unmarshal([]byte(text), &topics) != nil || len(topics) == 0 {
		return nil, errors.New(`use JSON that lists partitions by topic, such as {"orders":[0,1]}`)
	}
	for topic, partitions := range topics {
		if err := CheckTopicNames(topic); err != nil {
			return nil, err
		}
		if len(partitions) == 0 || slices.ContainsFunc(partitions, func(p *int32) bool { return p == nil || *p < 0 }) {
			return nil, fmt.Errorf("give %q at least one partition, each 0 or more", topic)
		}
		for _, partition := range partitions {
			assigned = append(assigned, kafka.TopicPartition{Topic: topic, Partition: *partition})
		}
	}
	return sortPartitions(assigned), nil
}

// parsePartitions reads a list such as "orders-0,orders-1".
func parsePartitions(text string) (partitions []kafka.TopicPartition, err error) {
	for _, item := range connect.SplitList(text) {
		dash := strings.LastIndexByte(item, '-')
		number, err := strconv.ParseUint(item[dash+1:], 10, 31)
		if err != nil || dash < 1 {
			return nil, fmt.Errorf("%.300q is not a topic and a partition, such as orders-0", item)
		}
		partitions = append(partitions, kafka.TopicPartition{Topic: item[:dash], Partition: int32(number)})
	}
	return partitions, nil
}

func formatPartitions(partitions []kafka.TopicPartition) string {
	items := make([]string, len(partitions))
	for i, tp := range partitions {
		items[i] = tp.String()
	}
	return strings.Join(items, ",")
}

// sortPartitions also drops repeats.
func sortPartitions(partitions []kafka.TopicPartition) []kafka.TopicPartition {
	slices.SortFunc(partitions, func(a, b kafka.TopicPartition) int {
		return cmp.Or(cmp.Compare(a.Topic, b.Topic), cmp.Compare(a.Partition, b.Partition))
	})
	return slices.Compact(partitions)
}

// topicNames returns the partitions' topics, sorted and each once.
func topicNames(partitions []kafka.TopicPartition) (names []string) {
	for _, tp := range partitions {
		names = append(names, tp.Topic)
	}
	slices.Sort(names)
	return slices.Compact(names)
}

// CheckTopicNames returns an error for the first name that Kafka would refuse.
func CheckTopicNames(names ...string) error {
	for _, name := range names {
		if err := kafka.CheckTopicName(name); err != nil {
			return fmt.Errorf("%.80q is not a topic name: %w", name, err)
		}
	}
	return nil
}
