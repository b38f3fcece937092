package kafka

import (
	"cmp"
	"fmt"
	"strings"
)

const maxTopicName = 249

// TopicPartition names a partition.
type TopicPartition struct {
	Topic     string
	Partition int32
}

// Compare orders partitions by topic, and then by number.
func (tp TopicPartition) Compare(other TopicPartition) int {
	return cmp.Or(cmp.Compare(tp.Topic, other.Topic), cmp.Compare(tp.Partition, other.Partition))
}

// String returns the name as Kafka writes it, such as orders-3.
func (tp TopicPartition) String() string { return fmt.Sprintf("%s-%d", tp.Topic, tp.Partition) }

// CheckTopicName says why Kafka would refuse a topic name, or returns nil.
func CheckTopicName(name string) error {
	illegal := func(r rune) bool {
		return (r < 'a' || r > 'z') && (r < 'A' || r > 'Z') && (r < '0' || r > '9') && !strings.ContainsRune("._-", r)
	}
	if name == "" || name == "." || name == ".." || len(name) > maxTopicName || strings.ContainsFunc(name, illegal) {
		return fmt.Errorf("a topic's name is 1 to %d of the characters a-z, A-Z, 0-9, '.', '_' and '-'", maxTopicName)
	}
	return nil
}
