package pubsub

import (
	"time"

	pb "cloud.google.com/go/pubsub/v2/apiv1/pubsubpb"
)

// content is what a record is made from: a message, or an entry of a batch message.
type content struct {
	ID          string
	Data        []byte
	Attributes  map[string]string
	PublishTime time.Time
	OrderingKey string
}

// message is one delivery, from its receipt until it is settled.
type message struct {
	content
	identity identity
	received time.Time
	size     int64
	ackID    string
	leases   *leases
	// settled is made, under the tracker's lock, once another copy waits for this one.
	settled chan struct{}

	// Guarded by the task's lock.
	unsettled                 int // records
	failed, expired, finished bool
}

// messagesOf returns a response's messages, in one allocation.
func (s *session) messagesOf(response *pb.StreamingPullResponse) []message {
	now, messages := time.Now(), make([]message, len(response.ReceivedMessages))
	for i, delivery := range response.ReceivedMessages {
		sent, m := delivery.GetMessage(), &messages[i]
		m.content = content{
			ID: sent.GetMessageId(), Data: sent.GetData(), Attributes: sent.GetAttributes(),
			PublishTime: sent.GetPublishTime().AsTime(), OrderingKey: sent.GetOrderingKey(),
		}
		m.identity = s.task.identify(m.ID, m.PublishTime, m.Attributes)
		m.received, m.size, m.ackID, m.leases = now, int64(len(m.Data)), delivery.AckId, s.leases
		for name, value := range m.Attributes {
			m.size += int64(len(name) + len(value))
		}
	}
	return messages
}
