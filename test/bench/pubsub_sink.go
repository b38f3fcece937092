package main

import (
	"fmt"
	"net"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/penstock-connect/penstock/internal/standin/pubsubfake"
	"github.com/penstock-connect/penstock/test/rig"
)

// pubsubSinkSides publish a topic's backlog to Pub/Sub.
func pubsubSinkSides(b *bench) ([]side, error) {
	data := b.sized(large)
	input, err := b.input(data)
	if err != nil {
		return nil, err
	}
	o, err := b.googleWorker()
	return b.workerSides(o, func(c contestant, m *member) (sample, error) { return b.pubsubSinkPass(c, m, input, data) }), err
}

func (b *bench) pubsubSinkPass(c contestant, m *member, input string, data dataset) (sample, error) {
	fake, err := pubsubfake.Start(0)
	if err != nil {
		return nil, err
	}
	defer fake.Close()
	fake.CreateSubscription(pubsubName, pubsubName, pubsubName, pubsubfake.SubscriptionOptions{RetainAcked: true})
	got, err := drain{
		name: rig.Name("sink"), config: pubsubSinkConfig(c, fake.Addr(), input), records: data.records,
		count: func(string) (int64, error) { return int64(fake.Stats(pubsubName, pubsubName).Published), nil },
	}.measure(b, m)
	time.Sleep(200 * time.Millisecond) // for the task to stop before its worker is frozen
	if err != nil {
		return nil, err
	}
	check := &checker{dataset: data, copies: 1}
	for _, message := range fake.Retained(pubsubName, pubsubName) {
		if len(message.Attributes) != 1 {
			return nil, fmt.Errorf("a message has the attributes %v, want only its key", message.Attributes)
		}
		check.visit(&kgo.Record{Topic: pubsubName, Key: []byte(message.Attributes[keyAttribute]), Value: message.Data})
	}
	return got, check.result()
}

// pubsubSinkConfig has both products publish the same messages, from one task.
func pubsubSinkConfig(c contestant, address, input string) settings {
	if c.jvm == nil {
		return settings{
			"connector.class": "io.penstock.PubSubSinkConnector", "pubsub.endpoint": address, "pubsub.emulator": "true",
			"project": pubsubName, "pubsub.topic": pubsubName, "topics": input,
		}
	}
	_, port, _ := net.SplitHostPort(address)
	config := merged(prefixed("consumer.override.", c.consumer), settings{
		"connector.class": "io.penstock.bench.LoopbackGoogleSinkConnector", "loopback.port": port, "cps.endpoint": address,
		"cps.project": pubsubName, "cps.topic": pubsubName, "topics": input,
		"key.converter": "org.apache.kafka.connect.storage.StringConverter", "value.converter": byteArrayConverter,
	})
	if c.tuned {
		config["maxBufferSize"], config["maxOutstandingRequestBytes"] = "1000", itoa(16<<20)
	}
	return config
}
