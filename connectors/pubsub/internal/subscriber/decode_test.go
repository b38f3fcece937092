package subscriber

import (
	"maps"
	"slices"
	"testing"
	"time"

	pb "cloud.google.com/go/pubsub/v2/apiv1/pubsubpb"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/penstock-connect/penstock/connectors/pubsub/internal/message"
)

// FuzzResponse holds the decoder to whatever the generated one accepts.
func FuzzResponse(f *testing.F) {
	seed, _ := proto.Marshal(&pb.StreamingPullResponse{
		SubscriptionProperties: &pb.StreamingPullResponse_SubscriptionProperties{MessageOrderingEnabled: true},
		ReceivedMessages: []*pb.ReceivedMessage{
			{AckId: "a1", DeliveryAttempt: 2, Message: &pb.PubsubMessage{
				Data: []byte("hi"), MessageId: "17", OrderingKey: "k", PublishTime: timestamppb.New(time.Unix(1700000000, 5)),
				Attributes: map[string]string{"z": "1", "a": "", "é": "3"},
			}},
			{AckId: "a2"},
			{AckId: "a3", Message: &pb.PubsubMessage{Attributes: map[string]string{"b": "2"}}},
		},
	})
	f.Add(seed)
	f.Add(seed[:len(seed)/2])
	f.Fuzz(func(t *testing.T, encoded []byte) {
		decoded, err := decodeResponse(encoded)
		got := decoded.deliveries
		var response pb.StreamingPullResponse
		if proto.Unmarshal(encoded, &response) != nil {
			return
		}
		must(t, err)
		properties := response.SubscriptionProperties
		equal(t, "properties", []bool{decoded.exactlyOnce, decoded.ordered}, []bool{properties.GetExactlyOnceDeliveryEnabled(), properties.GetMessageOrderingEnabled()})
		if len(got) != len(response.ReceivedMessages) {
			t.Fatalf("got %d messages, want %d", len(got), len(response.ReceivedMessages))
		}
		for i, received := range response.ReceivedMessages {
			m := received.Message
			want := message.Content{OrderingKey: m.GetOrderingKey()}
			for _, name := range slices.Sorted(maps.Keys(m.GetAttributes())) {
				want.Attributes = append(want.Attributes, message.Attribute{Name: name, Value: m.Attributes[name]})
			}
			want.ID, want.Data, want.PublishTime = m.GetMessageId(), m.GetData(), m.GetPublishTime().AsTime()
			equal(t, "content", got[i].Content, want)
			equal(t, "ack ID", got[i].ackID, received.AckId)
		}
	})
}

func TestACutResponseIsRefused(t *testing.T) {
	whole, _ := proto.Marshal(&pb.StreamingPullResponse{ReceivedMessages: []*pb.ReceivedMessage{{AckId: "a"}}})
	_, err := decodeResponse(whole[:len(whole)-1])
	mentions(t, err, "protobuf")
}
