package main

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/penstock-connect/penstock/internal/standin/pubsubfake"
	"github.com/penstock-connect/penstock/test/rig"
	"github.com/penstock-connect/penstock/test/rig/proxy"
)

// sinkKeys is a multiple of partitions, so that each key stays in one partition. It
// is small, since a request holds the messages of one key.
const sinkKeys = 2 * partitions

// destination is the Pub/Sub that the sink publishes to. It tells the checker of each
// message as it arrives.
type destination struct {
	server  *pubsubfake.Server
	link    *proxy.Proxy
	checker *checker
}

func (d *destination) setFaults(faults pubsubfake.Faults) {
	faults.BeforePublish = func(_ context.Context, messages []pubsubfake.Message) error {
		d.checker.mu.Lock()
		defer d.checker.mu.Unlock()
		now := time.Now()
		for _, m := range messages {
			d.checker.tally.add(&kgo.Record{Key: []byte(m.OrderingKey), Value: m.Data}, now)
		}
		return nil
	}
	d.server.SetFaults(faults)
}

func newSinkFlow(b *bed) (_ *flow, err error) {
	f := &flow{kind: "sink", name: rig.Name("sink"), input: rig.Name("input"), tasks: 3, streams: sinkKeys, isSink: true}
	f.checker = &checker{tally: newTally(f.streams)}
	d := &destination{checker: f.checker}
	if d.server, err = pubsubfake.Start(0); err != nil {
		return nil, err
	}
	b.onStop(d.server.Close)
	if d.link, err = proxy.Start(d.server.Addr()); err != nil {
		return nil, err
	}
	b.onStop(d.link.Stop)
	d.server.CreateTopic(rig.Project, f.name)
	d.setFaults(pubsubfake.Faults{})
	b.destination = d

	f.config = map[string]string{
		"connector.class":           "PubSubSinkConnector",
		"topics":                    f.input,
		"pubsub.endpoint":           d.link.Addr(),
		"pubsub.emulator":           "true",
		"project":                   rig.Project,
		"pubsub.topic":              f.name,
		"ordering.key":              "key",
		"pubsub.request.timeout.ms": b.properties["request.timeout.ms"],
	}
	f.drained = func() error {
		ends, endsErr := b.kafka.EndOffsets(f.input, rig.ReadCommitted)
		committed, err := b.kafka.GroupOffsets("connect-"+f.name, f.input)
		if err = errors.Join(endsErr, err); err == nil && !maps.Equal(committed, ends) {
			return fmt.Errorf("the group is at %v, and the topic ends at %v", committed, ends)
		}
		return err
	}
	if err := b.kafka.CreateTopic(f.input, partitions, nil); err != nil {
		return nil, err
	}
	return f, f.feedTo(b, b.kafka)
}

func refusePublishes(s step) pubsubfake.Faults { return pubsubfake.Faults{RefusePublishes: s.code()} }
func losePublishReplies(s step) pubsubfake.Faults {
	return pubsubfake.Faults{LosePublishReplies: 0.1, Seed: uint64(s.pick)}
}

func onDestination(faults func(step) pubsubfake.Faults) injector {
	return func(b *bed, s step) (func() error, error) {
		b.destination.setFaults(faults(s))
		return func() error { b.destination.setFaults(pubsubfake.Faults{}); return nil }, nil
	}
}

// killDuringOutage kills a worker that holds records which it could not publish, and
// has had time to commit. A sink that commits early loses them.
func killDuringOutage(b *bed, s step) (func() error, error) {
	b.destination.setFaults(refusePublishes(s))
	return func() error {
		b.victim.Kill()
		b.destination.setFaults(pubsubfake.Faults{})
		return b.victim.Restart()
	}, nil
}
