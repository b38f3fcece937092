package admin

import (
	"context"
	"fmt"
	"strings"

	"github.com/IBM/sarama"

	"github.com/penstock-connect/penstock/internal/kafka"
	"github.com/penstock-connect/penstock/internal/kafka/cluster"
)

// CheckCollision fails as creating a topic would, if another differs from it only by
// '.' and '_'. A broker that creates topics on demand does not say why it made none.
func CheckCollision(ctx context.Context, c *cluster.Client, name string) error {
	if !strings.ContainsAny(name, "._") {
		return nil
	}
	topics, err := c.Topics(ctx)
	unified := strings.ReplaceAll(name, ".", "_")
	for _, topic := range topics {
		if topic.Name != name && strings.ReplaceAll(topic.Name, ".", "_") == unified {
			return kafka.FromCode(sarama.ErrInvalidTopic, new(fmt.Sprintf("topic %q collides with existing topic %q", name, topic.Name)))
		}
	}
	return err
}
