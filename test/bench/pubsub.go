package main

import (
	"fmt"
	"net"
	"slices"
	"time"

	"github.com/penstock-connect/penstock/internal/standin/pubsubfake"
	"github.com/penstock-connect/penstock/test/rig"
	"github.com/penstock-connect/penstock/test/rig/proxy"
)

const (
	googleVersion = "1.3.3"
	keyAttribute  = "key"
	// pubsubName names the project, the topic and the subscription.
	pubsubName = "bench"
	// pubsubWindow is longer than linkWindow, since gRPC takes some round trips to widen its own window.
	pubsubWindow = 30 * roundTrip
)

// pubsubSides move a subscription's backlog to Kafka, with one of the two across the link or neither.
func pubsubSides(end distant) func(*bench) ([]side, error) {
	return func(b *bench) ([]side, error) {
		o, err := b.googleWorker()
		// Google's task ends only when its stream does, which the worker need not wait for.
		o.Properties = settings{"task.shutdown.graceful.timeout.ms": "500"}
		return b.workerSides(o, func(c contestant, m *member) (sample, error) { return b.pubsubPass(c, m, end) }), err
	}
}

func (b *bench) pubsubPass(c contestant, m *member, end distant) (got sample, err error) {
	data, output := b.sized(dataset{records: 100_000, partitions: 8, valueSize: 1024}), rig.Name("out")
	if err := b.kafka.CreateTopic(output, data.partitions, nil); err != nil {
		return nil, err
	}
	defer b.drop(output)
	fake, err := pubsubfake.Start(0)
	if err != nil {
		return nil, err
	}
	defer fake.Close()
	if err := publishBacklog(fake, data); err != nil {
		return nil, err
	}
	link, address := b.link(), fake.Addr()
	if end == distantSource {
		if link, err = proxy.Start(address); err != nil {
			return nil, err
		}
		defer link.Stop()
		address = link.Addr()
	}
	d := drain{name: output, output: output, config: pubsubConfig(c, address, output), records: data.records}
	if end == distantTarget {
		d.config = merged(d.config, b.distantSettings(end))
	}
	if end == neither {
		got, err = d.measure(b, m)
	} else {
		d.window = b.scaledWindow(pubsubWindow)
		got, err = d.measureOver(link, b, m, data.valueSize)
	}
	acked := fake.Stats(pubsubName, pubsubName).Acked
	// A stream that is merely cut would be retried for ever; this ends it for good.
	fake.DeleteSubscription(pubsubName, pubsubName)
	time.Sleep(200 * time.Millisecond) // for that to reach the client
	if err != nil {
		return nil, err
	}
	check := &checker{dataset: data, copies: 1, partial: end != neither}
	if err = b.check(output, check); err == nil && acked > check.visited {
		err = fmt.Errorf("%d messages were acked, and only %d written", acked, check.visited)
	}
	return got, err
}

// googleWorker has Google's connectors, if a Java side is to run.
func (b *bench) googleWorker() (o rig.WorkerOptions, err error) {
	if slices.ContainsFunc(b.workers(), func(c contestant) bool { return c.jvm != nil && selects(b.sides, c.name) }) {
		o.ClassPath, err = googleClassPath()
	}
	return o, err
}

func googleClassPath() (rig.ClassPath, error) {
	kafka, err := rig.KafkaClassPath()
	if err != nil {
		return nil, err
	}
	google, err := rig.Maven("com.google.cloud:pubsub-group-kafka-connector:" + googleVersion)
	if err != nil {
		return nil, err
	}
	shim, err := compile("test/bench/java/google", slices.Concat(kafka, google))
	return google.With(shim), err
}

func publishBacklog(fake *pubsubfake.Server, data dataset) error {
	fake.CreateSubscription(pubsubName, pubsubName, pubsubName, pubsubfake.SubscriptionOptions{})
	messages := make([]pubsubfake.Message, data.records)
	for n := range messages {
		messages[n] = pubsubfake.Message{Data: data.value(n), Attributes: settings{keyAttribute: string(keyOf(n))}}
	}
	_, err := fake.Publish(pubsubName, pubsubName, messages...)
	return err
}

// pubsubConfig has both products write the same records, from one task.
func pubsubConfig(c contestant, address, output string) settings {
	if c.jvm == nil {
		return settings{
			"connector.class": "io.penstock.PubSubPullSourceConnector", "pubsub.endpoint": address, "pubsub.emulator": "true",
			"project": pubsubName, "subscription": pubsubName, "topic": output,
			"key.attribute": keyAttribute, "attributes.as.headers": "false",
		}
	}
	_, port, _ := net.SplitHostPort(address)
	config := merged(prefixed("producer.override.", c.producer), settings{
		"connector.class": "io.penstock.bench.LoopbackGoogleConnector", "loopback.port": port, "cps.endpoint": address,
		"cps.project": pubsubName, "cps.subscription": pubsubName, "kafka.topic": output, "cps.streamingPull.enabled": "true",
		"kafka.key.attribute": keyAttribute, "kafka.partition.scheme": "kafka_partitioner", "value.converter": byteArrayConverter,
	})
	if c.tuned {
		config["cps.streamingPull.flowControlMessages"] = "10000"
	}
	return config
}
