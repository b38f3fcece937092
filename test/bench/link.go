package main

import (
	"errors"
	"fmt"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/penstock-connect/penstock/test/rig"
	"github.com/penstock-connect/penstock/test/rig/proxy"
)

const (
	roundTrip = 100 * time.Millisecond
	// linkWindow is how long a rate over the link is measured, unless the input ends first.
	linkWindow = 20 * roundTrip
	// settled is how long the output of a deleted connector must stand still before it is checked.
	settled = 3 * roundTrip
)

// distant is the end of a copy that lies across the link.
type distant int

const (
	neither distant = iota
	distantSource
	distantTarget
)

// near is the broker's address. far leads to the same broker through link.
func (b *bench) near() string       { return b.kafka.DirectBootstrap() }
func (b *bench) far() string        { return b.kafka.Bootstrap() }
func (b *bench) link() *proxy.Proxy { return b.kafka.Brokers[0].Proxy }

func (b *bench) distantSettings(end distant) settings {
	switch end {
	case distantSource:
		return settings{"source.cluster.bootstrap.servers": b.far()}
	case distantTarget:
		return settings{"producer.override.bootstrap.servers": b.far()}
	default:
		return nil
	}
}

// scaledWindow applies -size to a window, for a trial of the benchmark itself.
func (b *bench) scaledWindow(window time.Duration) time.Duration {
	return time.Duration(float64(window) * max(b.size, 0.2))
}

// measureOver gives a drain's rate while link has a round trip of 100 ms.
func (d drain) measureOver(link *proxy.Proxy, b *bench, m *member, valueSize int) (sample, error) {
	carried := func() int64 {
		stats := link.Stats()
		return stats.RequestBytes + stats.ReplyBytes
	}
	before := carried()
	link.Delay(roundTrip / 2)
	p, err := d.start(b, m)
	if bytes := carried() - before; err == nil && bytes < p.last.written*int64(valueSize)/2 {
		err = fmt.Errorf("%d records were written, but only %d bytes crossed the link", p.last.written, bytes)
	}
	err = errors.Join(err, m.DeleteConnector(d.name))
	link.Heal() // so that a producer can empty its buffer and close
	if err == nil && p.last.written < int64(d.records) {
		err = b.awaitSettled(d.output)
	}
	// The first records took a round trip too. Without it, a side that sends all in a few bursts would gain one.
	return sample{perSecond: float64(p.last.written) / (p.elapsed() + roundTrip).Seconds()}, err
}

func (b *bench) awaitSettled(topic string) error {
	var size int64
	since := time.Now()
	return b.await("the output to stand still", func() (bool, error) {
		written, err := b.committed(topic)
		if written != size {
			size, since = written, time.Now()
		}
		return time.Since(since) > settled, err
	})
}

// newTopicSides time one connector's copy of many small topics that do not exist
// at the target yet. The worker's own cluster is across the link, as its target is.
func newTopicSides(b *bench) ([]side, error) {
	data, stem := dataset{records: 10, partitions: 2, valueSize: 100}, rig.Name("many")
	inputs := make([]string, b.scaled(100, 1))
	for i := range inputs {
		inputs[i] = stem + "-" + itoa(i)
	}
	created, err := b.kafka.Admin.CreateTopics(b.ctx, int32(data.partitions), 1, nil, inputs...)
	if err = errors.Join(err, created.Error()); err != nil {
		return nil, err
	}
	records := len(inputs) * data.records
	if err := b.produce(records, func(n int) *kgo.Record { return data.record(inputs[n/data.records], n%data.records) }); err != nil {
		return nil, err
	}
	copyAll := func(c contestant, m *member, delay time.Duration) (sample, error) {
		alias, outputs := rig.Name("run"), make([]string, len(inputs))
		for i, input := range inputs {
			outputs[i] = alias + "." + input
		}
		config := merged(b.mirrorConfig(c, alias, stem+"-.*"), settings{"target.cluster.bootstrap.servers": b.far()})
		b.link().Delay(delay)
		began := time.Now()
		err := b.create(m, alias, config)
		if err == nil {
			err = b.await("the new topics", func() (bool, error) { return b.countAll(outputs) >= records, nil })
		}
		got := sample{seconds: time.Since(began).Seconds()}
		b.link().Heal()
		if err = errors.Join(err, m.DeleteConnector(alias)); err == nil {
			err = b.checkAll(outputs, data)
		}
		b.drop(outputs...)
		return got, err
	}
	sides := b.workerSides(rig.WorkerOptions{Mirror: true, Bootstrap: b.far()}, func(c contestant, m *member) (sample, error) {
		// The time goes to waiting, so one copy without the delay is warm-up enough.
		if m.worked < b.warmUp {
			if _, err := copyAll(c, m, 0); err != nil {
				return nil, err
			}
			m.worked = b.warmUp
		}
		return copyAll(c, m, roundTrip/2)
	})
	for i := range sides {
		sides[i].warm = nil
	}
	return sides, nil
}
