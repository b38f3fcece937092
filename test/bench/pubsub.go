package main

import (
	"fmt"
	"net"
	"slices"
	"time"

	"github.com/penstock-connect/penstock/internal/standin/pubsubfake"
	"github.com/penstock-connect/penstock/test/rig"
)

const (
	googleVersion = "1.3.3"
	keyAttribute  = "key"
	// pubsubName names the project, the topic and the subscription.
	pubsubName = "bench"
)

func pubsubSides(b *bench) ([]side, error) {
	data := b.sized(dataset{records: 100_000, partitions: 8, valueSize: 1024})
	// Google's task ends only when its stream does, which the worker need not wait for.
	o := rig.WorkerOptions{Properties: settings{"task.shutdown.graceful.timeout.ms": "500"}}
	if b.against == "" {
		var err error
		if o.ClassPath, err = googleClassPath(); err != nil {
			return nil, err
		}
	}
	sides := b.workerSides(o, func(c contestant, m *member) (sample, error) {
		output := rig.Name("out")
		if err := b.kafka.CreateTopic(output, data.partitions, nil); err != nil {
			return nil, err
		}
		defer b.drop(output)
		got, err := withBacklog(data, func(fake *pubsubfake.Server) (sample, error) {
			return drain{name: output, output: output, config: pubsubConfig(c, fake.Addr(), output), records: data.records}.measure(b, m)
		})
		if err != nil {
			return nil, err
		}
		return got, b.check(output, &checker{dataset: data, copies: 1})
	})
	if b.against != "" {
		return sides, nil
	}
	return append(sides, b.keptSide(bareLoop, b.jobServer(bareLoop), func(m *member) (sample, error) {
		return withBacklog(data, func(fake *pubsubfake.Server) (sample, error) {
			done, err := m.do("/receive", job{From: fake.Addr(), Records: data.records})
			if stats := fake.Stats(pubsubName, pubsubName); err == nil && stats.Acked != data.records {
				err = fmt.Errorf("acked %d messages of %d", stats.Acked, data.records)
			}
			return done.rates(), err
		})
	})), nil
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

// withBacklog runs pass on a fake whose subscription holds data.
func withBacklog(data dataset, pass func(*pubsubfake.Server) (sample, error)) (sample, error) {
	fake, err := pubsubfake.Start(0)
	if err != nil {
		return nil, err
	}
	defer fake.Close()
	fake.CreateSubscription(pubsubName, pubsubName, pubsubName, pubsubfake.SubscriptionOptions{})
	messages := make([]pubsubfake.Message, data.records)
	for n := range messages {
		messages[n] = pubsubfake.Message{Data: data.value(n), Attributes: settings{keyAttribute: string(keyOf(n))}}
	}
	if _, err := fake.Publish(pubsubName, pubsubName, messages...); err != nil {
		return nil, err
	}
	got, err := pass(fake)
	// A stream that is merely cut would be retried for ever; this ends it for good.
	fake.DeleteSubscription(pubsubName, pubsubName)
	time.Sleep(200 * time.Millisecond) // for that to reach the client
	return got, err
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
