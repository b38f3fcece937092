package pubsub_test

import (
	"testing"

	"github.com/penstock-connect/penstock/connect/connecttest"
	"github.com/penstock-connect/penstock/connectors/pubsub"
	"github.com/penstock-connect/penstock/internal/standin/pubsubfake"
)

func TestSourceContract(t *testing.T) {
	t.Parallel()
	server, err := pubsubfake.Start(0)
	if err != nil {
		t.Fatal(err)
	}
	defer server.Close()
	server.CreateSubscription("p", "t", "s", pubsubfake.SubscriptionOptions{})

	if err := connecttest.TestSource(t.Context(), connecttest.Subject{
		Plugin: pubsub.PullSource(),
		Config: map[string]string{
			"project": "p", "subscription": "s", "topic": "out", "pubsub.endpoint": server.Addr(), "pubsub.emulator": "true",
		},
		Produce: func(values [][]byte) error {
			var messages []pubsubfake.Message
			for _, value := range values {
				messages = append(messages, pubsubfake.Message{Data: value})
			}
			_, err := server.Publish("p", "t", messages...)
			return err
		},
	}); err != nil {
		t.Fatal(err)
	}
}
