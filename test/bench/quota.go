package main

import (
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"

	"github.com/penstock-connect/penstock/test/rig"
)

const (
	quotaRate = 50_000 // bytes per second
	// quotaWindow is Kafka's default transaction timeout, so a transaction that is too large shows.
	quotaWindow = time.Minute
	// quotaBurst is how much unused quota a broker lets a client start with.
	quotaBurst = 11 * time.Second
)

// quotaSides give each side a produce quota of its own, and measure them all at
// once: they only wait. The workers are stopped afterwards, in mid-transaction.
func quotaSides(b *bench) (sides []side, err error) {
	data := b.sized(large)
	input, err := b.input(data)
	if err != nil {
		return nil, err
	}
	chosen := slices.DeleteFunc(b.workers(), func(c contestant) bool { return !selects(b.sides, c.name) })
	samples, failures := make([]sample, len(chosen)), make([]error, len(chosen))
	measureAll := sync.OnceFunc(func() {
		defer b.changeFleet("")
		var running sync.WaitGroup
		defer running.Wait()
		for i, c := range chosen {
			var m *member
			if m, failures[i] = b.keep(c, b.keptWorker(c, exactlyOnceWorker)); failures[i] == nil {
				m.Thaw()
				running.Go(func() { samples[i], failures[i] = b.copyUnderQuota(c, m, data, input) })
			}
		}
	})
	for i, c := range chosen {
		sides = append(sides, side{name: c.name, role: c.role, pass: func() (sample, error) {
			measureAll()
			return samples[i], failures[i]
		}})
	}
	return sides, nil
}

func (b *bench) copyUnderQuota(c contestant, m *member, data dataset, input string) (sample, error) {
	if c.tuned { // its usual transactions would expire
		c.producer, c.consumer = nil, settings{"max.poll.records": "100"}
	}
	alias := rig.Name("run")
	output := alias + "." + input
	if err := b.setQuota(alias); err != nil {
		return nil, err
	}
	if err := b.kafka.CreateTopic(output, data.partitions, nil); err != nil {
		return nil, err
	}
	config := merged(b.mirrorConfig(c, alias, input), exactlyOnceSettings, settings{"producer.override.client.id": alias})
	d := drain{name: alias, output: output, config: config, records: data.records, transactional: true, window: b.scaledWindow(quotaWindow)}
	p, err := d.start(b, m)
	if err != nil {
		return nil, fmt.Errorf("%w\n%s", err, m.Tail())
	}
	check := data.exactCopy()
	check.partial = true
	if err := b.check(output, check); err != nil {
		return nil, err
	}
	// A broker throttles a request only after it has taken it.
	allowed := int((p.elapsed()+quotaBurst).Seconds()*quotaRate) + 2*b.tasks*mebibyte
	if bytes := check.visited * data.valueSize; bytes > allowed {
		return nil, fmt.Errorf("committed %d bytes in %v, where the quota allows %d", bytes, p.elapsed(), allowed)
	}
	return sample{committedPerSecond: float64(check.visited) / p.elapsed().Seconds()}, nil
}

func (b *bench) setQuota(clientID string) error {
	altered, err := b.kafka.Admin.AlterClientQuotas(b.ctx, []kadm.AlterClientQuotaEntry{{
		Entity: kadm.ClientQuotaEntity{{Type: "client-id", Name: &clientID}},
		Ops:    []kadm.AlterClientQuotaOp{{Key: "producer_byte_rate", Value: quotaRate}},
	}})
	if err != nil {
		return err
	}
	return altered[0].Err
}
