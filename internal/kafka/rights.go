package kafka

import (
	"context"
	"math"

	"github.com/IBM/sarama"
)

// RequireTopicWrite returns an error that is [ErrDenied] if the cluster's ACLs
// would refuse to let this client write to a topic. It writes nothing. Brokers
// before 2.3 and some services do not tell, which counts as allowed.
func (c *Client) RequireTopicWrite(ctx context.Context, name string) error {
	reply, err := askAny(ctx, c, func(cn *conn) (*sarama.MetadataResponse, error) {
		return cn.GetMetadata(&sarama.MetadataRequest{Version: 10, Topics: []string{name}, IncludeTopicAuthorizedOperations: true})
	})
	if err == nil {
		_, err = topicIn(reply, name)
	}
	if err != nil {
		return err
	}
	for _, topic := range reply.Topics {
		// A client that sees the topic may at least describe it, so 0 is no answer either.
		allowed := topic.TopicAuthorizedOperations
		if topic.Name == name && allowed != math.MinInt32 && allowed != 0 && allowed&(1<<sarama.AclOperationWrite) == 0 {
			return needsRight(fromCode(sarama.ErrTopicAuthorizationFailed, nil), "Write", "topic", name)
		}
	}
	return nil
}
