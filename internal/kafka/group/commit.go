package group

import (
	"context"
	"fmt"

	"github.com/IBM/sarama"

	"github.com/penstock-connect/penstock/internal/kafka"
)

// Generation is a member's place in one generation of its group.
type Generation struct {
	MemberID string
	Number   int32
}

// Commit commits offsets for a member. It does not use the member's connection,
// which a join may hold. Offsets of a topic that was deleted are dropped.
func (g *Group) Commit(ctx context.Context, as Generation, offsets map[kafka.TopicPartition]int64) error {
	request := &sarama.OffsetCommitRequest{Version: 7, ConsumerGroup: g.id, ConsumerID: as.MemberID, ConsumerGroupGeneration: as.Number, RetentionTime: -1}
	for tp, offset := range offsets {
		request.AddBlockWithLeaderEpoch(tp.Topic, tp.Partition, offset, -1, 0, "")
	}
	err := g.coordinator.Ask(ctx, func(broker *sarama.Broker) error {
		reply, err := broker.CommitOffset(request)
		if err != nil {
			return err
		}
		for tp := range offsets {
			switch code, answered := reply.Errors[tp.Topic][tp.Partition]; {
			case !answered:
				return kafka.ErrIncomplete
			case code == sarama.ErrTopicAuthorizationFailed:
				return kafka.NeedsRight(kafka.FromCode(code, nil), "Read", "topic", tp.Topic)
			case code != sarama.ErrNoError && code != sarama.ErrUnknownTopicOrPartition:
				return kafka.FromCode(code, nil)
			}
		}
		return nil
	})
	if err != nil {
		return fmt.Errorf("commit offsets to group %q: %w", g.id, kafka.NeedsRight(err, "Read", "group", g.id))
	}
	return nil
}
