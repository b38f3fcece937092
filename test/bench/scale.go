package main

import (
	"errors"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/penstock-connect/penstock/test/bench/report"
	"github.com/penstock-connect/penstock/test/rig"
)

// idleWatch is long enough to hold two of an idle connector's long polls and one look at its topics.
const idleWatch = 10 * time.Second

var (
	smallCase = contestant{name: "Small", role: report.Peer}
	largeCase = contestant{name: "Ten times", role: report.Subject}
)

// tenfold makes the sides of a scale row: a small case and one ten times as large,
// or under -against the large case for each build. prepare sets one up and returns its pass.
func (b *bench) tenfold(prepare func(c contestant, times int) (func() (sample, error), error)) (sides []side, err error) {
	cases, times := []contestant{smallCase, largeCase}, []int{1, 10}
	if b.against != "" {
		cases, times = b.builds(), []int{10, 10}
	}
	for i, c := range cases {
		pass, err := prepare(c, times[i])
		if err != nil {
			return nil, err
		}
		sides = append(sides, side{name: c.name, role: c.role, pass: pass})
	}
	return sides, nil
}

func (b *bench) sourceConfig(input, output string) settings {
	return settings{
		"connector.class": "io.penstock.KafkaSourceConnector", "source.cluster.bootstrap.servers": b.near(),
		"topics": input, "topic.format": output,
	}
}

// freshCopy is a pass in which a new worker copies data, timed from the connector's creation.
func (b *bench) freshCopy(c contestant, data dataset) (func() (sample, error), error) {
	input, err := b.input(data)
	return func() (sample, error) {
		return copying{data: data}.into(b, input, func(alias, output string) (got sample, err error) {
			err = b.newCluster(rig.WorkerOptions{}).during(c, func(w *rig.Worker) error {
				began, config := time.Now(), merged(b.sourceConfig(input, output), settings{"tasks.max": itoa(b.tasks)})
				p, err := drain{name: alias, output: output, config: config, records: data.records}.start(b, c.member(w))
				got = sample{seconds: p.last.at.Sub(began).Seconds(), peakMemory: float64(p.last.Peak) / mebibyte}
				return err
			})
			return got, err
		})
	}, err
}

func backlogSides(b *bench) ([]side, error) {
	return b.tenfold(func(c contestant, times int) (func() (sample, error), error) {
		return b.freshCopy(c, dataset{records: times * b.scaled(500_000, 8), partitions: 8, valueSize: 100})
	})
}

// partitionSides keep the records of each partition the same.
func partitionSides(b *bench) ([]side, error) {
	return b.tenfold(func(c contestant, times int) (func() (sample, error), error) {
		partitions := times * b.scaled(100, 1)
		return b.freshCopy(c, dataset{records: 500 * partitions, partitions: partitions, valueSize: 100})
	})
}

// historySides time a start on internal topics that have not been compacted.
func historySides(b *bench) ([]side, error) {
	return b.tenfold(func(c contestant, times int) (func() (sample, error), error) {
		t, err := b.newTrickle(c)
		if err != nil {
			return nil, err
		}
		for _, suffix := range []string{"-configs", "-offsets", "-status"} {
			err = errors.Join(err, b.repeatHistory(t.options.Group+suffix, times*b.scaled(10_000, 1)))
		}
		return func() (sample, error) { return t.pass(c) }, err
	})
}

// repeatHistory writes what a topic holds again and again, until it has about so many records.
func (b *bench) repeatHistory(topic string, records int) error {
	past, err := b.kafka.Read(topic, rig.ReadCommitted)
	if err != nil || len(past) == 0 {
		return errors.Join(err, errors.New("found no history in "+topic))
	}
	return b.produce(records-records%len(past), func(n int) *kgo.Record {
		r := past[n%len(past)]
		return &kgo.Record{Topic: topic, Key: r.Key, Value: r.Value}
	})
}

// connectorSides time a restart until all connectors run. The first -runs of each
// side also watch them idle, which takes too long for the further runs of -turns.
func connectorSides(b *bench) ([]side, error) {
	data := dataset{records: 10, partitions: 1, valueSize: 100}
	input, err := b.input(data)
	if err != nil {
		return nil, err
	}
	return b.tenfold(func(c contestant, times int) (func() (sample, error), error) {
		connectors, k, output := times*b.scaled(20, 1), b.newCluster(rig.WorkerOptions{}), rig.Name("out")
		err := b.kafka.CreateTopic(output, 1, nil)
		if err == nil {
			err = k.populate(c, connectors, output, connectors*data.records, b.sourceConfig(input, output))
		}
		watch, run := watchIdle, 0
		return func() (sample, error) {
			if run++; run > b.runs {
				watch = nil
			}
			got, err := k.timeStart(c, allRun(connectors), watch)
			return got, errors.Join(err, b.check(output, &checker{dataset: data, copies: connectors}))
		}, err
	})
}

func watchIdle(w *rig.Worker, got sample) error {
	time.Sleep(2 * time.Second) // for the start to be over
	before, err := usage(w.Process)
	if err != nil {
		return err
	}
	time.Sleep(idleWatch)
	after, err := usage(w.Process)
	if err != nil {
		return err
	}
	open, err := countSockets(w.Process)
	got[idleCPU] = 100 * (after.CPU - before.CPU).Seconds() / idleWatch.Seconds()
	got[idleMemory], got[sockets] = float64(after.Resident)/mebibyte, float64(open)
	return err
}
