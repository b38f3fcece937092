package main

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/penstock-connect/penstock/test/rig"
)

// startBrokers starts three proxied brokers that notice a fault quickly.
func startBrokers() (*rig.Kafka, error) {
	return rig.StartKafka(rig.KafkaOptions{Brokers: 3, Proxied: true, Fenceable: true, Properties: map[string]string{
		"min.insync.replicas":                                         "2",
		"replica.lag.time.max.ms":                                     "3000",
		"replica.fetch.backoff.ms":                                    "200",
		"broker.heartbeat.interval.ms":                                "500",
		"broker.session.timeout.ms":                                   "4000",
		"auto.leader.rebalance.enable":                                "false",
		"transaction.abort.timed.out.transaction.cleanup.interval.ms": "1000",
	}})
}

func (b *bed) broker(s step) *rig.Broker { return b.kafka.Brokers[s.pick%len(b.kafka.Brokers)] }

func killBroker(b *bed, s step) (func() error, error) {
	b.broker(s).Kill()
	return b.broker(s).Start, nil
}

func freezeBroker(b *bed, s step) (func() error, error) { return freeze(b.broker(s).Process), nil }

// fenceBroker cuts a broker off from the controller and the other brokers. The
// workers still reach it, and it tells them that it leads what it led.
func fenceBroker(b *bed, s step) (func() error, error) {
	fenced := b.broker(s)
	return func() error { return b.kafka.Unfence(fenced) }, b.kafka.Fence(fenced)
}

// admin repeats a step of administration until it works.
func admin(do func(context.Context) error) error {
	return rig.Wait(patience, func() error {
		ctx, cancel := context.WithTimeout(context.Background(), 5*time.Second)
		defer cancel()
		return do(ctx)
	})
}

// eachPartition checks every partition, as one broker knows it. Kafka's own
// topics, and so its coordinators, are among them.
func (b *bed) eachPartition(ctx context.Context, broker int, check func(string, kmsg.MetadataResponseTopicPartition) error) error {
	metadata, err := kmsg.NewPtrMetadataRequest().RequestWith(ctx, b.adminClient.Broker(broker))
	if err != nil {
		return err
	}
	for _, topic := range metadata.Topics {
		for _, p := range topic.Partitions {
			if err := check(*topic.Topic, p); err != nil {
				return err
			}
		}
	}
	return nil
}

// awaitReplicas waits until Kafka is whole, since it only stands one fault at a time.
func (b *bed) awaitReplicas() error {
	return admin(func(ctx context.Context) error {
		return b.eachPartition(ctx, 0, func(topic string, p kmsg.MetadataResponseTopicPartition) error {
			if len(p.ISR) < len(p.Replicas) {
				return fmt.Errorf("the in-sync replicas of %s-%d are %v", topic, p.Partition, p.ISR)
			}
			return nil
		})
	})
}

// moveLeaders gives every partition another leader, and spreads them evenly.
func moveLeaders(b *bed, _ step) (func() error, error) {
	var moves kadm.AlterPartitionAssignmentsReq
	err := admin(func(ctx context.Context) error {
		return b.eachPartition(ctx, 0, func(topic string, p kmsg.MetadataResponseTopicPartition) error {
			next := (max(p.Leader, 0) + 1 + p.Partition%2) % 3
			moves.Assign(topic, p.Partition, []int32{next, (next + 1) % 3, (next + 2) % 3})
			return nil
		})
	})
	return nil, cmp.Or(err, admin(func(ctx context.Context) error {
		if _, err := b.kafka.Admin.AlterPartitionAssignments(ctx, moves); err != nil {
			return err
		}
		if _, err := b.kafka.Admin.ElectLeaders(ctx, kadm.ElectPreferredReplica, nil); err != nil {
			return err
		}
		return b.eachPartition(ctx, 0, func(topic string, p kmsg.MetadataResponseTopicPartition) error {
			if want, moved := moves[topic][p.Partition]; moved && p.Leader != want[0] {
				return fmt.Errorf("broker %d still leads %s-%d", p.Leader, topic, p.Partition)
			}
			return nil
		})
	}))
}

// starveReplicas has the destination topics ask for three in-sync replicas, and
// takes one away. All other topics work on with two.
func starveReplicas(b *bed, s step) (func() error, error) {
	if err := b.requireReplicas("3"); err != nil {
		return nil, err
	}
	frozen := b.broker(s)
	thaw := freeze(frozen.Process)
	err := admin(func(ctx context.Context) error {
		return b.eachPartition(ctx, (frozen.ID+1)%3, func(topic string, p kmsg.MetadataResponseTopicPartition) error {
			if slices.Contains(p.ISR, int32(frozen.ID)) {
				return fmt.Errorf("the frozen broker is still in sync for %s-%d", topic, p.Partition)
			}
			return nil
		})
	})
	return func() error { return cmp.Or(thaw(), b.requireReplicas("2")) }, err
}

func (b *bed) requireReplicas(n string) error {
	change := []kadm.AlterConfig{{Name: "min.insync.replicas", Value: &n}}
	return admin(func(ctx context.Context) error {
		replies, err := b.kafka.Admin.AlterTopicConfigs(ctx, change, b.flows[kafkaFlow].name, b.flows[pubsubFlow].name)
		for _, reply := range replies {
			err = cmp.Or(err, reply.Err)
		}
		return err
	})
}
