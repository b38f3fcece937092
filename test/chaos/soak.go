package main

import (
	"errors"
	"fmt"
	"log"
	"maps"
	"net/http"
	"time"

	"github.com/penstock-connect/penstock/internal/standin/pubsubfake"
	"github.com/penstock-connect/penstock/test/rig"
)

// soak keeps both flows running while other connectors, each with a new name,
// come and go. The workers have their default settings.
func soak(duration time.Duration, rate int) error {
	kafka, err := rig.StartKafka(rig.KafkaOptions{})
	if err != nil {
		return err
	}
	defer kafka.Stop()
	return withBed(bedOptions{mode: atLeastOnce, source: kafka, kafka: kafka, rate: rate}, func(b *bed) error {
		topic := rig.Name("churn")
		if err := kafka.CreateTopic(topic, partitions, nil); err != nil {
			return err
		}
		b.pubsub.CreateSubscription(rig.Project, b.flows[pubsubFlow].input, topic, pubsubfake.SubscriptionOptions{})
		configs := []map[string]string{
			overlaid(b.flows[kafkaFlow].config, map[string]string{"topic.format": topic, "starting.offsets": "latest", "tasks.max": "2"}),
			overlaid(b.flows[pubsubFlow].config, map[string]string{"topic": topic, "subscription": topic, "tasks.max": "2"}),
		}
		var samples []sample
		for start := time.Now(); time.Since(start) < duration; {
			if err := b.churn(len(samples), configs[len(samples)%2], topic); err != nil {
				return fmt.Errorf("connector %d: %w", len(samples), err)
			}
			s, err := b.sample()
			if err != nil {
				return err
			}
			if samples = append(samples, s); len(samples)%20 == 0 {
				log.Printf("%d connectors: %v", len(samples), s)
			}
		}
		log.Printf("%d connectors were created, paused, resumed, restarted and deleted", len(samples))
		return errors.Join(flat(samples), b.judge())
	})
}

func overlaid(base, changes map[string]string) map[string]string {
	merged := maps.Clone(base)
	maps.Copy(merged, changes)
	return merged
}

// churn takes the n-th connector through its life, and waits until only the flows run.
func (b *bed) churn(n int, config map[string]string, topic string) error {
	name := fmt.Sprint("churn-", n)
	path := "/connectors/" + name
	for i, stage := range []struct {
		method, path string
		body         any
		state        string
	}{
		{http.MethodPut, "/config", config, "RUNNING"},
		{http.MethodPut, "/pause", nil, "PAUSED"},
		{http.MethodPut, "/resume", nil, "RUNNING"},
		{http.MethodPost, "/restart?includeTasks=true", nil, "RUNNING"},
	} {
		if err := b.call(n+i, stage.method, path+stage.path, stage.body); err != nil {
			return err
		}
		if err := rig.Wait(patience, func() error { return inState(b.workers[n%workerCount], name, stage.state, 2) }); err != nil {
			return err
		}
		if stage.state == "RUNNING" {
			if err := b.awaitGrowth(topic); err != nil {
				return fmt.Errorf("after %s: %w", stage.path, err)
			}
		}
	}
	if err := b.call(n, http.MethodDelete, path, nil); err != nil {
		return err
	}
	time.Sleep(time.Second) // paces the churn, and lets the tasks close before the sample
	return b.awaitRecovery(patience)
}

func (b *bed) awaitGrowth(topic string) error {
	before, err := b.kafka.Count(topic)
	if err != nil {
		return err
	}
	return rig.Wait(patience, func() error {
		now, err := b.kafka.Count(topic)
		if err == nil && now == before {
			return fmt.Errorf("nothing is written to %s", topic)
		}
		return err
	})
}
