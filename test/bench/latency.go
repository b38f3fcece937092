package main

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/penstock-connect/penstock/test/rig"
)

const (
	latencyRate = 10_000 // records per second
	// leadIn records are sent first, and not counted, while connections open.
	leadIn = latencyRate / 2
)

func latencySides(b *bench) ([]side, error) {
	data := b.sized(dataset{records: 3 * latencyRate, partitions: 8, valueSize: 100})
	data.records += leadIn
	return b.workerSides(rig.WorkerOptions{Mirror: true}, func(c contestant, m *member) (sample, error) {
		if c.tuned {
			c.producer = settings{"linger.ms": "0"}
		}
		input := rig.Name("live")
		if err := b.kafka.CreateTopic(input, data.partitions, nil); err != nil {
			return nil, err
		}
		defer b.drop(input)
		return copying{data: data}.into(b, input, func(alias, output string) (sample, error) {
			if err := b.create(m, alias, b.mirrorConfig(c, alias, input)); err != nil {
				return nil, err
			}
			delays, err := b.timeRecords(data, input, output)
			if err = errors.Join(err, m.DeleteConnector(alias)); err != nil {
				return nil, err
			}
			m.worked += time.Duration(data.records) * time.Second / latencyRate
			slices.Sort(delays)
			return sample{p99: delays[len(delays)*99/100].Seconds() * 1000, p50: delays[len(delays)/2].Seconds() * 1000}, nil
		})
	}), nil
}

// timeRecords sends data at a steady rate, and returns how long each record
// took from when it was due to be sent until a consumer of the output had it.
func (b *bench) timeRecords(data dataset, input, output string) ([]time.Duration, error) {
	client, err := b.kafka.Client(kgo.RecordPartitioner(kgo.ManualPartitioner()), kgo.ProducerLinger(0),
		kgo.ProducerBatchCompression(kgo.NoCompression()), kgo.ConsumeTopics(output))
	if err != nil {
		return nil, err
	}
	defer client.Close()
	ctx, cancel := context.WithTimeout(b.ctx, b.patience)
	defer cancel()
	// The clock starts once a record has come through each partition.
	for n := range data.partitions {
		client.Produce(ctx, data.record(input, n), nil)
	}
	if err := receive(ctx, client, data.partitions, func(*kgo.Record) {}); err != nil {
		return nil, err
	}
	began := time.Now()
	due := func(n int) time.Time { return began.Add(time.Duration(n) * time.Second / latencyRate) }
	go func() {
		for n := data.partitions; n < data.records && ctx.Err() == nil; n++ {
			time.Sleep(time.Until(due(n)))
			client.Produce(ctx, data.record(input, n), nil) // one that fails never arrives
		}
	}()
	var delays []time.Duration
	err = receive(ctx, client, data.records-data.partitions, func(r *kgo.Record) {
		if n := numberOf(r.Key); n >= leadIn {
			delays = append(delays, time.Since(due(n)))
		}
	})
	return delays, err
}

func receive(ctx context.Context, client *kgo.Client, count int, visit func(*kgo.Record)) error {
	for count > 0 {
		fetches := client.PollFetches(ctx)
		if err := fetches.Err(); err != nil {
			return fmt.Errorf("with %d records to come: %w", count, err)
		}
		fetches.EachRecord(visit)
		count -= fetches.NumRecords()
	}
	return nil
}
