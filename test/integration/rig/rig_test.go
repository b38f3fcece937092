//go:build integration

// Package rig_test checks the rig itself, on which every other test relies.
package rig_test

import (
	"context"
	"fmt"
	"runtime"
	"slices"
	"sync"
	"testing"

	"cloud.google.com/go/pubsub/v2/apiv1/pubsubpb"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/sasl/scram"

	"github.com/penstock-connect/penstock/test/rig"
)

func TestOneBrokerAndTheJavaWorker(t *testing.T) {
	t.Parallel()
	kafka := rig.NewKafka(t, rig.KafkaOptions{
		Proxied:    true,
		Listeners:  []rig.Listener{{Name: "LOGIN", Protocol: "SASL_PLAINTEXT"}},
		SCRAMUsers: map[string]string{"reader": "secret"},
		Properties: map[string]string{
			"sasl.enabled.mechanisms":                            "SCRAM-SHA-512",
			"listener.name.login.scram-sha-512.sasl.jaas.config": "org.apache.kafka.common.security.scram.ScramLoginModule required;",
		},
	})
	t.Run("SCRAM", func(t *testing.T) { testLogin(t, kafka) })
	t.Run("isolation", func(t *testing.T) { testIsolation(t, kafka) })
	t.Run("group offsets", func(t *testing.T) { testGroupOffsetsBesideOtherRequests(t, kafka) })
	t.Run("Java worker", func(t *testing.T) { testJavaWorker(t, kafka) })
}

func testLogin(t *testing.T, kafka *rig.Kafka) {
	client, err := kafka.Client(kgo.SeedBrokers(kafka.ListenerBootstrap("LOGIN")),
		kgo.SASL(scram.Auth{User: "reader", Pass: "secret"}.AsSha512Mechanism()))
	rig.Check(t, err)
	defer client.Close()
	_, err = kadm.NewClient(client).BrokerMetadata(t.Context())
	rig.Check(t, err)
}

func testIsolation(t *testing.T, kafka *rig.Kafka) {
	topic := rig.Name("transactions")
	rig.Check(t, kafka.CreateTopic(topic, 1, nil))
	wantValues(t, kafka, topic, rig.ReadCommitted)

	client, err := kafka.Client(kgo.TransactionalID(topic), kgo.DefaultProduceTopic(topic))
	rig.Check(t, err)
	defer client.Close()
	for _, end := range []kgo.TransactionEndTry{kgo.TryCommit, kgo.TryAbort} {
		rig.Check(t, client.BeginTransaction())
		rig.Check(t, client.ProduceSync(t.Context(), kgo.StringRecord(fmt.Sprint(end))).FirstErr())
		rig.Check(t, client.EndTransaction(t.Context(), end))
	}
	rig.Eventually(t, rig.Patience, func() error {
		if ends, err := kafka.EndOffsets(topic, rig.ReadCommitted); err != nil || ends[0] != 4 {
			return fmt.Errorf("want two records and two markers, got %v: %w", ends, err)
		}
		return nil
	})
	wantValues(t, kafka, topic, rig.ReadCommitted, "true")
	wantValues(t, kafka, topic, rig.ReadUncommitted, "true", "false")
}

// Parallel tests share one client, and each metadata request drops the older topic ids from its cache.
func testGroupOffsetsBesideOtherRequests(t *testing.T, kafka *rig.Kafka) {
	group, topics := rig.Name("readers"), make([]string, 10)
	for i := range topics {
		topics[i] = rig.Name("shared")
		rig.Check(t, kafka.CreateTopic(topics[i], 1, nil))
		rig.Check(t, kafka.CommitOffsets(group, topics[i], map[int32]int64{0: 7}))
	}
	ctx, cancel := context.WithCancel(t.Context())
	var asking sync.WaitGroup
	defer asking.Wait()
	defer cancel()
	asking.Go(func() {
		for i := 0; ctx.Err() == nil; i++ {
			_, _ = kafka.Admin.Metadata(ctx, fmt.Sprint("absent-", i))
		}
	})
	for range 2000 {
		offsets, err := kafka.GroupOffsets(group, topics[0])
		if err != nil || offsets[0] != 7 {
			t.Fatalf("got %v, %v", offsets, err)
		}
	}
}

func testJavaWorker(t *testing.T, kafka *rig.Kafka) {
	classPath, err := rig.KafkaClassPath()
	rig.Check(t, err)
	classes, err := rig.CompileJava("testdata/plugin", classPath)
	rig.Check(t, err)
	version, err := rig.RunJava(classPath.With(classes), "rigtest.Shout")
	if err != nil || string(version) != rig.KafkaVersion {
		t.Fatalf("the main class printed %q, %v", version, err)
	}

	worker := rig.NewJavaWorker(t, rig.WorkerOptions{Bootstrap: kafka.Bootstrap(), ClassPath: rig.ClassPath{classes}})
	topic := rig.Name("shout")
	rig.Check(t, worker.CreateConnector("shout", map[string]string{"connector.class": "rigtest.Shout", "topic": topic}))
	rig.Check(t, worker.WaitState("shout", "RUNNING", 1))
	_, err = kafka.WaitRecords(topic, 1, rig.ReadCommitted)
	rig.Check(t, err)
	wantValues(t, kafka, topic, rig.ReadCommitted, "hello")

	if stats := kafka.Brokers[0].Proxy.Stats(); stats.Accepted == 0 || stats.ReplyBytes == 0 {
		t.Errorf("the worker went around the proxy: %+v", stats)
	}
	if runtime.GOOS == "linux" {
		if usage, err := worker.Usage(); err != nil || usage.Resident < 32<<20 || usage.Peak < usage.Resident || usage.CPU == 0 {
			t.Errorf("a JVM's usage is %+v, %v", usage, err)
		}
	}
	if code, err := worker.Term(); code != 143 {
		t.Errorf("exit code %d, %v", code, err)
	}
}

func TestThreeBrokersKeepTheirDataThroughARestart(t *testing.T) {
	t.Parallel()
	kafka := rig.NewKafka(t, rig.KafkaOptions{Brokers: 3, BrokerProperties: map[int]map[string]string{2: {"broker.rack": "east"}}})
	topic := rig.Name("kept")
	rig.Check(t, kafka.CreateTopic(topic, 3, nil))
	rig.Check(t, kafka.Produce(
		&kgo.Record{Topic: topic, Partition: 2, Value: []byte("c")},
		&kgo.Record{Topic: topic, Partition: 1, Value: []byte("b")},
		&kgo.Record{Topic: topic, Partition: 0, Value: []byte("a")}))

	kafka.Brokers[2].Kill()
	rig.Check(t, kafka.Brokers[2].Start())
	_, err := kafka.WaitRecords(topic, 3, rig.ReadCommitted)
	rig.Check(t, err)
	wantValues(t, kafka, topic, rig.ReadCommitted, "a", "b", "c")

	rig.Eventually(t, rig.Patience, func() error {
		brokers, err := kafka.Admin.ListBrokers(t.Context())
		if err != nil || len(brokers) != 3 || brokers[2].Rack == nil || *brokers[2].Rack != "east" {
			return fmt.Errorf("want broker 2 in rack east, got %v: %w", brokers, err)
		}
		return nil
	})
}

func TestEmulatorCountsLeasedMessagesAsUnacked(t *testing.T) {
	t.Parallel()
	emulator := rig.NewEmulator(t)
	for name, edit := range map[string]func(*pubsubpb.Subscription){"plain": func(*pubsubpb.Subscription) {}, "ordered": rig.Ordered} {
		rig.Check(t, emulator.CreateTopic(name))
		rig.Check(t, emulator.CreateSubscription(name, name, edit, func(s *pubsubpb.Subscription) { s.AckDeadlineSeconds = 600 }))
		messages := make([]*rig.Message, 1500)
		for i := range messages {
			messages[i] = &rig.Message{Data: fmt.Append(nil, i), OrderingKey: fmt.Sprint(i / 1200)}
		}
		ids, err := emulator.Publish(name, messages...)
		if len(ids) != len(messages) {
			t.Fatalf("published %d messages: %v", len(ids), err)
		}
		for owed := len(messages); owed > 0; {
			owed -= leaseThenAck(t, emulator, name, owed)
		}
		rig.Check(t, emulator.WaitEmpty(name))
	}
}

func leaseThenAck(t *testing.T, emulator *rig.Emulator, subscription string, owed int) int {
	ctx, cancel := context.WithTimeout(t.Context(), rig.Patience)
	defer cancel()
	path := rig.SubscriptionPath(subscription)
	leased, err := emulator.Subscriber.Pull(ctx, &pubsubpb.PullRequest{Subscription: path, MaxMessages: 1000})
	rig.Check(t, err)
	if unacked, err := emulator.Unacked(subscription); len(unacked) != owed {
		t.Fatalf("%s: %d unacked, want %d: %v", subscription, len(unacked), owed, err)
	}
	ack := &pubsubpb.AcknowledgeRequest{Subscription: path}
	for _, m := range leased.ReceivedMessages {
		ack.AckIds = append(ack.AckIds, m.AckId)
	}
	_, err = emulator.Subscriber.Acknowledge(ctx, ack)
	rig.Check(t, err)
	return len(ack.AckIds)
}

func wantValues(t *testing.T, kafka *rig.Kafka, topic string, isolation rig.Isolation, want ...string) {
	t.Helper()
	records, err := kafka.Read(topic, isolation)
	rig.Check(t, err)
	var got []string
	for _, r := range records {
		got = append(got, string(r.Value))
	}
	if !slices.Equal(got, want) {
		t.Errorf("read %q, want %q", got, want)
	}
}
