package main

import (
	"errors"
	"fmt"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/penstock-connect/penstock/test/rig"
)

// memoryLimit is in MiB. It is what the worker sets itself in a container of 512.
const memoryLimit = 460

// needsRecords is a transform that changes nothing here, and rules out forwarding.
var needsRecords = settings{
	"transforms": "drop", "transforms.drop.type": transformPackage + "DropHeaders", "transforms.drop.headers": "absent",
}

// zerosSides give a new worker's peak memory on a topic that compresses not at
// all at first, and then some 6,000 to 1.
func zerosSides(more settings) func(*bench) ([]side, error) {
	return func(b *bench) (sides []side, err error) {
		data := dataset{partitions: 1, valueSize: 1024, codec: "zstd", zeros: b.scaled(6000, 1)}
		data.records = b.scaled(20_000, 1) + data.zeros
		input, err := b.input(data)
		for _, c := range b.workers() {
			if c.jvm != nil {
				continue
			}
			sides = append(sides, side{name: c.name, role: c.role, pass: func() (got sample, err error) {
				alias := rig.Name("run")
				output := alias + "." + input
				if err := b.kafka.CreateTopic(output, data.partitions, nil); err != nil {
					return nil, err
				}
				defer b.drop(output)
				config := merged(b.mirrorConfig(c, alias, input), c.keeping(data.codec), more)
				err = b.newCluster(rig.WorkerOptions{}).during(c, func(w *rig.Worker) (err error) {
					got, err = drain{name: alias, output: output, config: config, records: data.records}.measure(b, c.member(w))
					return err
				})
				if err != nil {
					return nil, err
				}
				// The client decompresses a whole fetch at once.
				return got, b.checkAll([]string{output}, data, kgo.FetchMaxPartitionBytes(4<<10))
			}})
		}
		return sides, err
	}
}

// crowdSides share the same records out among 10 connectors and among 100. Each
// has its backlog when the worker starts, so that all work at once.
func crowdSides(b *bench) ([]side, error) {
	return b.tenfold(func(c contestant, times int) (func() (sample, error), error) {
		connectors, data := 10*times, large
		data.records /= times
		data = b.sized(data)
		return func() (sample, error) {
			input, output := rig.Name("in"), rig.Name("out")
			defer b.drop(input, output)
			k := b.newCluster(rig.WorkerOptions{Env: []string{fmt.Sprintf("GOMEMLIMIT=%dMiB", memoryLimit)}})
			if err := errors.Join(b.kafka.CreateTopic(input, data.partitions, nil), b.kafka.CreateTopic(output, data.partitions, nil)); err != nil {
				return nil, err
			}
			if err := errors.Join(k.populate(c, connectors, output, 0, b.sourceConfig(input, output)), b.fill(input, data)); err != nil {
				return nil, err
			}
			got, err := k.drainFromStart(c, drain{name: "connector-0", output: output, records: connectors * data.records})
			if err != nil {
				return nil, err
			}
			return got, b.check(output, &checker{dataset: data, copies: connectors, inPlace: true})
		}, nil
	})
}

// drainFromStart starts a worker whose stored connectors do the drain.
func (k cluster) drainFromStart(c contestant, d drain) (got sample, err error) {
	k.options.NoWait = true
	err = k.during(c, func(w *rig.Worker) error {
		m := c.member(w)
		p, err := d.follow(k.bench, m, func() error { return nil })
		got = p.rates(m, d.records)
		return err
	})
	return got, err
}
