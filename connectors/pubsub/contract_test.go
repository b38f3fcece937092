package pubsub_test

import (
	"testing"

	"github.com/penstock-connect/penstock/connect"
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

func TestSinkContract(t *testing.T) {
	t.Parallel()
	for _, class := range []struct {
		plugin   connect.Plugin
		endpoint string
		config   map[string]string
	}{
		{pubsub.Sink(), "pubsub.endpoint", map[string]string{"project": "p", "pubsub.topic": "t", "pubsub.emulator": "true", "ordering.key": "key"}},
		{pubsub.GoogleSink(), "cps.endpoint", map[string]string{"cps.project": "p", "cps.topic": "t", "cps.useEmulator": "true", "delayThresholdMs": "2"}},
	} {
		server, err := pubsubfake.Start(0)
		if err != nil {
			t.Fatal(err)
		}
		t.Cleanup(server.Close)
		server.CreateSubscription("p", "t", "s", pubsubfake.SubscriptionOptions{RetainAcked: true})
		class.config[class.endpoint] = server.Addr()
		if err := connecttest.TestSink(t.Context(), connecttest.SinkSubject{
			Plugin: class.plugin, Config: class.config,
			Delivered: func() (values [][]byte, _ error) {
				for _, m := range server.Retained("p", "s") {
					values = append(values, m.Data)
				}
				return values, nil
			},
		}); err != nil {
			t.Error(err)
		}
	}
}
