//go:build integration

// Package pubsub tests the Pub/Sub source and sink in the real worker, on Apache Kafka
// and Google's emulator.
package pubsub

import (
	"fmt"
	"log"
	"maps"
	"net/http"
	"os"
	"regexp"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/penstock-connect/penstock/test/rig"
)

const (
	class = "PubSubPullSourceConnector"
	name  = "events"
	path  = "/connectors/" + name
)

var (
	kafka    *rig.Kafka
	emulator *rig.Emulator
)

type settings = map[string]string

func TestMain(m *testing.M) {
	var kafkaErr, emulatorErr error
	var starting sync.WaitGroup
	// Only the test that stalls Kafka goes through the proxy.
	starting.Go(func() { kafka, kafkaErr = rig.StartKafka(rig.KafkaOptions{Proxied: true}) })
	starting.Go(func() { emulator, emulatorErr = rig.StartEmulator(rig.JVM{}) })
	starting.Wait()
	if kafkaErr != nil || emulatorErr != nil {
		log.Fatal(kafkaErr, emulatorErr)
	}
	os.Exit(rig.Finish(m.Run(), kafka, emulator))
}

// pipeline is a worker with one connector. Its Pub/Sub topic and subscription
// and its Kafka topic all have the name topic.
type pipeline struct {
	*rig.Worker
	t     *testing.T
	topic string
}

func newPipeline(t *testing.T, bootstrap string, worker settings) *pipeline {
	t.Helper()
	p := &pipeline{t: t, topic: rig.Name("events")}
	rig.Check(t, emulator.CreateTopic(p.topic))
	rig.Check(t, kafka.CreateTopic(p.topic, 3, settings{"max.message.bytes": "12000000"}))
	p.Worker = rig.NewPenstock(t, rig.WorkerOptions{
		Bootstrap: bootstrap, Env: []string{emulator.Env()},
		// A killed worker's successor waits out its session.
		Properties: merged(settings{"session.timeout.ms": "6000", "heartbeat.interval.ms": "1000"}, worker),
	})
	return p
}

// subscribed is a pipeline with a plain subscription.
func subscribed(t *testing.T) *pipeline {
	t.Helper()
	p := newPipeline(t, kafka.DirectBootstrap(), nil)
	rig.Check(t, emulator.CreateSubscription(p.topic, p.topic))
	return p
}

func (p *pipeline) config(more settings) settings {
	return merged(settings{
		"connector.class": class, "project": rig.Project, "subscription": p.topic, "topic": p.topic, "max.ack.deadline.sec": "10",
	}, more)
}

func (p *pipeline) create(more settings) {
	p.t.Helper()
	rig.Check(p.t, p.CreateConnector(name, p.config(more)))
}

func (p *pipeline) publish(messages ...*rig.Message) []string {
	p.t.Helper()
	ids, err := emulator.Publish(p.topic, messages...)
	rig.Check(p.t, err)
	return ids
}

// load publishes numbered messages until the returned function is called, which says how many.
func (p *pipeline) load(publish func(numbers []string) error) (stop func() int) {
	done, total := make(chan struct{}), make(chan int, 1)
	go func() {
		n := 0
		defer func() { total <- n }()
		for {
			select {
			case <-done:
				return
			case <-time.After(25 * time.Millisecond):
			}
			var numbers []string
			for range 20 {
				numbers, n = append(numbers, strconv.Itoa(n)), n+1
			}
			if err := publish(numbers); err != nil {
				p.t.Error(err)
				return
			}
		}
	}()
	stop = sync.OnceValue(func() int { close(done); return <-total })
	p.t.Cleanup(func() { stop() })
	return stop
}

func (p *pipeline) toEmulator(numbers []string) error {
	var messages []*rig.Message
	for _, number := range numbers {
		messages = append(messages, &rig.Message{Data: []byte(number)})
	}
	_, err := emulator.Publish(p.topic, messages...)
	return err
}

func (p *pipeline) count() int64 {
	p.t.Helper()
	n, err := kafka.Count(p.topic)
	rig.Check(p.t, err)
	return n
}

func (p *pipeline) read() []*kgo.Record {
	p.t.Helper()
	records, err := kafka.Read(p.topic, rig.ReadCommitted)
	rig.Check(p.t, err)
	return records
}

func (p *pipeline) await(what string, holds func() bool) {
	p.t.Helper()
	rig.Eventually(p.t, rig.Patience, func() error {
		if !holds() {
			return fmt.Errorf("waiting for %s", what)
		}
		return nil
	})
}

func (p *pipeline) awaitFlow() {
	p.t.Helper()
	from := p.count()
	p.await("more records", func() bool { return p.count() >= from+200 })
}

// awaitTask waits for the one task to have a state, and a trace that holds text.
func (p *pipeline) awaitTask(state, text string) {
	p.t.Helper()
	_, err := p.WaitStatus(name, func(s rig.Status) bool {
		return len(s.Tasks) == 1 && s.Tasks[0].State == state && strings.Contains(s.Tasks[0].Trace, text)
	})
	rig.Check(p.t, err)
}

// metric adds up the series of penstock_pubsub_<suffix>.
func (p *pipeline) metric(suffix string) (sum float64) {
	p.t.Helper()
	reply, err := p.Do(http.MethodGet, "/metrics", nil)
	rig.Check(p.t, err)
	for _, match := range regexp.MustCompile(`(?m)^penstock_pubsub_`+suffix+`\{.*\} (\S+)$`).FindAllSubmatch(reply.Body, -1) {
		value, err := strconv.ParseFloat(string(match[1]), 64)
		rig.Check(p.t, err)
		sum += value
	}
	return sum
}

func number(t *testing.T, value []byte) int {
	t.Helper()
	n, err := strconv.Atoi(strings.TrimSpace(string(value)))
	rig.Check(t, err)
	return n
}

// checkNumbers fails unless each number below n is in the topic, and counts the extra records.
func (p *pipeline) checkNumbers(n int) (duplicates int) {
	p.t.Helper()
	records, seen := p.read(), map[int]bool{}
	for _, r := range records {
		seen[number(p.t, r.Value)] = true
	}
	for i := range n {
		if !seen[i] {
			p.t.Fatalf("message %d is lost; %d of %d arrived", i, len(seen), n)
		}
	}
	return len(records) - n
}

func merged(base, more settings) settings {
	all := maps.Clone(base)
	maps.Copy(all, more)
	return all
}
