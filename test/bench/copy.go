package main

import (
	"encoding/base64"
	"strconv"

	"github.com/penstock-connect/penstock/test/rig"
)

// copying is a row that mirrors a topic.
type copying struct {
	data              dataset
	json, exactlyOnce bool
}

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
	o := rig.WorkerOptions{Mirror: true}
	if r.exactlyOnce {
		o.Properties = settings{"exactly.once.source.support": "enabled"}
	}
	sides := b.workerSides(o, func(c contestant, m *member) (sample, error) {
		return r.into(b, input, func(alias, output string) (sample, error) {
			config := merged(b.mirrorConfig(c, alias, input), r.settings())
			return drain{alias, output, config, r.data.records, r.exactlyOnce}.measure(b, m)
		})
	})
	if r.json || r.exactlyOnce || b.against != "" {
		return sides, nil
	}
	return append(sides, b.keptSide(bareLoop, b.jobServer(bareLoop), func(m *member) (sample, error) {
		return r.into(b, input, func(_, output string) (sample, error) {
			j := b.jobOn(r.data, input)
			j.To, j.Client["compression.type"] = output, r.codec()
			done, err := m.do("/copy", j)
			return done.rates(), err
		})
	})), nil
}

func (r copying) codec() string {
	if r.data.lz4 {
		return "lz4"
	}
	return "none"
}

func (r copying) settings() settings {
	config := settings{"producer.override.compression.type": r.codec()}
	if r.exactlyOnce {
		config["exactly.once.support"], config["consumer.isolation.level"] = "required", "read_committed"
	}
	if r.json {
		return merged(config, jsonSettings)
	}
	return config
}

// into makes an output topic for pass to fill, checks it and deletes it.
func (r copying) into(b *bench, input string, pass func(alias, output string) (sample, error)) (sample, error) {
	alias := rig.Name("run")
	output := alias + "." + input
	if err := b.kafka.CreateTopic(output, r.data.partitions, nil); err != nil {
		return nil, err
	}
	defer b.drop(output)
	got, err := pass(alias, output)
	if err != nil {
		return nil, err
	}
	c := r.data.exactCopy()
	if r.json {
		c.convert = asJSON
	}
	return got, b.check(output, c)
}
