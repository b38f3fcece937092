package main

import (
	"encoding/base64"
	"errors"
	"strconv"

	"github.com/penstock-connect/penstock/test/rig"
)

// copying is a row that mirrors a topic.
type copying struct {
	data              dataset
	json, exactlyOnce bool
	distant           distant
	// loop adds the forwarding loop as a side.
	loop bool
}

var (
	exactlyOnceWorker   = rig.WorkerOptions{Mirror: true, Properties: settings{"exactly.once.source.support": "enabled"}}
	exactlyOnceSettings = settings{"exactly.once.support": "required", "consumer.isolation.level": "read_committed"}
)

const transformPackage = "org.apache.kafka.connect.transforms."

var jsonSettings = settings{
	"value.converter": "org.apache.kafka.connect.json.JsonConverter", "value.converter.schemas.enable": "false",
	"transforms":            "hoist,insert,rename",
	"transforms.hoist.type": transformPackage + "HoistField$Value", "transforms.hoist.field": "payload",
	"transforms.insert.type": transformPackage + "InsertField$Value", "transforms.insert.partition.field": "partition",
	"transforms.insert.static.field": "origin", "transforms.insert.static.value": "bench",
	"transforms.rename.type": transformPackage + "ReplaceField$Value", "transforms.rename.renames": "payload:data",
}

// asJSON is what jsonSettings make of a value.
func asJSON(value []byte, partition int32) []byte {
	text := base64.StdEncoding.AppendEncode(append(make([]byte, 0, 2*len(value)), `{"data":"`...), value)
	text = strconv.AppendInt(append(text, `","partition":`...), int64(partition), 10)
	return append(text, `,"origin":"bench"}`...)
}

func (r copying) sides(b *bench) ([]side, error) {
	r.data = b.sized(r.data)
	input, err := b.input(r.data)
	if err != nil {
		return nil, err
	}
	o, more := rig.WorkerOptions{Mirror: true}, b.distantSettings(r.distant)
	if r.exactlyOnce {
		o, more = exactlyOnceWorker, merged(more, exactlyOnceSettings)
	}
	if r.json {
		more = merged(more, jsonSettings)
	}
	sides := b.workerSides(o, func(c contestant, m *member) (sample, error) {
		return r.into(b, input, func(alias, output string) (sample, error) {
			config := merged(b.mirrorConfig(c, alias, input), c.keeping(r.data.codec), more)
			d := drain{name: alias, output: output, config: config, records: r.data.records, transactional: r.exactlyOnce}
			if r.distant == neither {
				return d.measure(b, m)
			}
			d.window = b.scaledWindow(linkWindow)
			return d.measureOver(b.link(), b, m, r.data.valueSize)
		})
	})
	if r.loop && b.against == "" {
		sides = append(sides, r.loopSide(b, input))
	}
	return sides, nil
}

func (r copying) loopSide(b *bench, input string) side {
	return b.keptSide(forwardingLoop, b.jobServer(forwardingLoop), func(m *member) (sample, error) {
		return r.into(b, input, func(_, output string) (sample, error) {
			j := b.jobOn(r.data, input)
			j.To = output
			before, errBefore := b.brokerCPU()
			done, err := m.do("/forward", j)
			after, errAfter := b.brokerCPU()
			got := done.rates()
			got[brokerCPU] = perMillion(after-before, r.data.records)
			return got, errors.Join(errBefore, err, errAfter)
		})
	})
}

// into makes an output topic for pass to fill, checks it and deletes it.
func (r copying) into(b *bench, input string, pass func(alias, output string) (sample, error)) (sample, error) {
	alias := rig.Name("run")
	output := alias + "." + input
	if err := b.kafka.CreateTopic(output, r.data.partitions, nil); err != nil {
		return nil, err
	}
	defer b.drop(output, mapTopic(alias))
	got, err := pass(alias, output)
	if err != nil {
		return nil, err
	}
	c := r.data.exactCopy()
	c.partial = r.distant != neither
	if r.json {
		c.convert = asJSON
	}
	return got, b.check(output, c)
}
