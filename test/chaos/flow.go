package main

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/penstock-connect/penstock/internal/standin/pubsubfake"
	"github.com/penstock-connect/penstock/test/rig"
)

const (
	partitions   = 6
	orderingKeys = 64
	feedInterval = 20 * time.Millisecond
	// In every other burstPeriod the Kafka source is fed only each burstInterval,
	// so that it gets large batches as well as small ones.
	burstPeriod   = 2 * time.Second
	burstInterval = 500 * time.Millisecond
)

// The flows' places in a bed.
const (
	kafkaFlow = iota
	pubsubFlow
	sinkFlow
	flowCount
)

// flow is a connector with its input and its checker. The input is dealt in turn
// to streams, which are source partitions or ordering keys, and each stream
// counts from 0.
type flow struct {
	kind           string
	name           string // of the connector, and of the topic that it writes
	input          string // the topic that it reads
	config         map[string]string
	tasks, streams int
	revision       int // counts changes of config
	isSink         bool

	// send feeds the records from one count up to another, and flush waits until
	// the source has them all.
	send  func(from, to int64) error
	flush func() error
	// drained checks that the source is owed nothing.
	drained func() error

	fed         atomic.Int64
	stored      atomic.Int64 // of those, how many the source topic has confirmed; Kafka only
	stopFeeding func() error
	checker     *checker
	batches     *batchTracker // Kafka only
}

func newKafkaFlow(b *bed) (*flow, error) {
	f := &flow{kind: "kafka", name: rig.Name("kafka"), input: rig.Name("input"), tasks: 3, streams: partitions}
	f.config = map[string]string{
		"connector.class":                  "KafkaSourceConnector",
		"source.cluster.bootstrap.servers": b.source.Bootstrap(),
		"topics":                           f.input,
		"topic.format":                     f.name,
		"batch.interval.ms":                "100",
	}
	if timeout, set := b.properties["request.timeout.ms"]; set {
		f.config["source.cluster.request.timeout.ms"] = timeout
	}
	if b.worker == hastyWorker { // it settles records before they have offsets
		f.config["offset.map.enabled"] = "false"
	}
	if err := b.source.CreateTopic(f.input, partitions, nil); err != nil {
		return nil, err
	}
	if b.groups {
		if err := f.keepGroups(b.source); err != nil {
			return nil, err
		}
	}
	var err error
	if f.batches, err = newBatchTracker(); err != nil {
		return nil, err
	}
	f.drained = func() error { return nil }
	return f, f.feedTo(b, b.source, kgo.WithCompressor(f.batches))
}

// feedTo has the flow's input sent to a Kafka topic.
func (f *flow) feedTo(b *bed, kafka *rig.Kafka, options ...kgo.Opt) error {
	client, err := eagerClient(kafka, append(options, kgo.RecordPartitioner(kgo.ManualPartitioner()), kgo.MaxBufferedRecords(1<<20),
		kgo.ProduceRequestTimeout(3*time.Second), kgo.UnknownTopicRetries(-1))...)
	if err != nil {
		return err
	}
	b.onStop(client.Close)
	var failure atomic.Pointer[error]
	f.send = func(from, to int64) error {
		for i := from; i < to; i++ {
			key, value := numbered(i, f.streams)
			r := &kgo.Record{Topic: f.input, Partition: int32(i % partitions), Key: []byte(key), Value: value}
			client.Produce(context.Background(), r, func(_ *kgo.Record, err error) {
				if err != nil {
					failure.CompareAndSwap(nil, &err)
					return
				}
				f.stored.Add(1)
			})
		}
		return nil
	}
	f.flush = func() error {
		ctx, cancel := context.WithTimeout(context.Background(), patience)
		defer cancel()
		if err := client.Flush(ctx); err != nil || failure.Load() == nil {
			return err
		}
		return *failure.Load()
	}
	return nil
}

func newPubSubFlow(b *bed) (*flow, error) {
	f := &flow{kind: "pubsub", name: rig.Name("pubsub"), input: rig.Name("input"), tasks: 2, streams: orderingKeys}
	f.config = map[string]string{
		"connector.class": "PubSubPullSourceConnector",
		"pubsub.endpoint": b.pubsubProxy.Addr(),
		"pubsub.emulator": "true",
		"project":         rig.Project,
		"subscription":    f.name,
		"topic":           f.name,
	}
	if b.mode == exactlyOnce {
		// The ledger must span a lease even while a backlog drains.
		f.tasks, f.config["delivered.window.max.ids"] = 1, "200000"
	}
	b.pubsub.CreateSubscription(rig.Project, f.input, f.name, pubsubfake.SubscriptionOptions{Ordered: true, MaxLease: b.lease})
	f.send = func(from, to int64) error {
		messages := make([]pubsubfake.Message, 0, to-from)
		for i := from; i < to; i++ {
			key, value := numbered(i, f.streams)
			messages = append(messages, pubsubfake.Message{OrderingKey: key, Data: value})
		}
		_, err := b.pubsub.Publish(rig.Project, f.input, messages...)
		return err
	}
	f.flush = func() error { return nil }
	f.drained = func() error {
		if stats := b.pubsub.Stats(rig.Project, f.name); stats.Backlog > 0 {
			return fmt.Errorf("messages are not acked: %+v", stats)
		}
		return nil
	}
	return f, nil
}

// eagerClient retries sooner than usual, so that it adds little to a recovery.
func eagerClient(kafka *rig.Kafka, options ...kgo.Opt) (*kgo.Client, error) {
	return kafka.Client(append(options, kgo.RequestTimeoutOverhead(3*time.Second),
		kgo.RetryBackoffFn(func(int) time.Duration { return 200 * time.Millisecond }))...)
}

// prepareSource makes the topic that a source writes, and follows it.
func (f *flow) prepareSource(b *bed) (err error) {
	if b.mode == exactlyOnce {
		f.config["exactly.once.support"] = "required"
	}
	if err := b.kafka.CreateTopic(f.name, partitions, nil); err != nil {
		return err
	}
	var options []kgo.Opt
	if f.batches != nil {
		options = append(options, kgo.WithDecompressor(f.batches))
	}
	if f.checker, err = follow(b.kafka, f.name, f.streams, options...); err != nil {
		return err
	}
	b.onStop(f.checker.stop)
	return nil
}

func (f *flow) start(b *bed) error {
	f.config["tasks.max"] = strconv.Itoa(f.tasks)
	if !f.isSink {
		if err := f.prepareSource(b); err != nil {
			return err
		}
	}
	stop, ended := make(chan struct{}), make(chan error, 1)
	go func() { ended <- f.feed(b.rate, stop) }()
	halt := sync.OnceValue(func() error { close(stop); return <-ended })
	b.onStop(func() { _ = halt() }) // stopFeeding reports the error
	f.stopFeeding = func() error {
		if err := errors.Join(halt(), f.flush()); err != nil {
			return fmt.Errorf("feeding %s: %w", f.kind, err)
		}
		return nil
	}
	return b.call(0, http.MethodPut, f.path("/config"), f.config)
}

func (f *flow) path(rest string) string { return "/connectors/" + f.name + rest }

func (f *flow) feed(rate int, stop <-chan struct{}) error {
	ticker := time.NewTicker(feedInterval)
	defer ticker.Stop()
	for start := time.Now(); ; {
		select {
		case <-stop:
			return nil
		case <-ticker.C:
		}
		elapsed := time.Since(start)
		if f.batches != nil && elapsed/burstPeriod%2 == 1 {
			elapsed = elapsed.Truncate(burstInterval)
		}
		from := f.fed.Load()
		to := max(from, int64(elapsed.Seconds()*float64(rate)))
		if err := f.send(from, to); err != nil {
			return err
		}
		f.fed.Store(to)
	}
}

// finish waits for the last record, then reads a source's whole topic afresh for the verdict.
func (f *flow) finish(kafka *rig.Kafka) (verdict, error) {
	fed := f.fed.Load()
	arrival := rig.Wait(patience, func() error { return errors.Join(f.checker.reached(fed), f.drained()) })
	if f.isSink {
		v := f.checker.verdict(fed)
		if v.flow, v.mayDouble = f.kind, true; arrival != nil {
			return v, fmt.Errorf("draining %s: %w", f.kind, arrival)
		}
		return v, nil
	}
	final := newTally(f.streams)
	reading := kafka.Scan(f.name, rig.ReadCommitted, func(r *kgo.Record) { final.add(r, time.Now()) })
	v := final.verdict(fed)
	v.flow = f.kind
	following := rig.Wait(patience, func() error { return f.checker.hasRead(final.read) })
	if err := errors.Join(arrival, reading, following); err != nil {
		return v, fmt.Errorf("draining %s: %w", f.kind, err)
	}
	return v, nil
}
