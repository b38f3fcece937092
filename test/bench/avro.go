package main

import (
	"bytes"
	"fmt"

	"github.com/twmb/avro"

	"github.com/penstock-connect/penstock/internal/standin/registryfake"
	"github.com/penstock-connect/penstock/test/rig"
)

// orderSchema is that of orderEvents in JsonConverter's form, and orderAvro the same in Avro's.
const (
	orderSchema = `{"type":"struct","name":"shop.Order","fields":[
		{"field":"id","type":"string"},{"field":"type","type":"string"},
		{"field":"time","type":"int64","name":"org.apache.kafka.connect.data.Timestamp","version":1},
		{"field":"source","type":"string"},{"field":"email","type":"string","optional":true},
		{"field":"customer","type":"struct","name":"shop.Customer","fields":[
			{"field":"id","type":"int32"},{"field":"name","type":"string"},{"field":"verified","type":"boolean"},
			{"field":"referrer","type":"string","optional":true},
			{"field":"address","type":"struct","name":"shop.Address","optional":true,"fields":[
				{"field":"street","type":"string"},{"field":"city","type":"string"},{"field":"country","type":"string"},
				{"field":"latitude","type":"double"},{"field":"longitude","type":"double"}]}]},
		{"field":"items","type":"array","items":{"type":"struct","name":"shop.Item","fields":[
			{"field":"sku","type":"string"},{"field":"name","type":"string"},{"field":"quantity","type":"int16"},
			{"field":"price","type":"double"},{"field":"gift","type":"boolean"}]}},
		{"field":"tags","type":"array","items":{"type":"string"}},
		{"field":"currency","type":"string"},{"field":"total","type":"double"},{"field":"note","type":"string","optional":true}]}`
	orderAvro = `{"type":"record","name":"Order","fields":[
		{"name":"id","type":"string"},{"name":"type","type":"string"},{"name":"time","type":"long"},
		{"name":"source","type":"string"},{"name":"email","type":["null","string"]},
		{"name":"customer","type":{"type":"record","name":"Customer","fields":[
			{"name":"id","type":"int"},{"name":"name","type":"string"},{"name":"verified","type":"boolean"},
			{"name":"referrer","type":["null","string"]},
			{"name":"address","type":["null",{"type":"record","name":"Address","fields":[
				{"name":"street","type":"string"},{"name":"city","type":"string"},{"name":"country","type":"string"},
				{"name":"latitude","type":"double"},{"name":"longitude","type":"double"}]}]}]}},
		{"name":"items","type":{"type":"array","items":{"type":"record","name":"Item","fields":[
			{"name":"sku","type":"string"},{"name":"name","type":"string"},{"name":"quantity","type":"int"},
			{"name":"price","type":"double"},{"name":"gift","type":"boolean"}]}}},
		{"name":"tags","type":{"type":"array","items":"string"}},
		{"name":"currency","type":"string"},{"name":"total","type":"double"},{"name":"note","type":["null","string"]}]}`
)

// avroSteps write structs as Avro. The registry is asked once a pass, so a stand-in serves.
func avroSteps(registryURL string) (ours, java steps) {
	const class = "io.confluent.connect.avro.AvroConverter"
	ours = steps{
		Reader:     plugin{"org.apache.kafka.connect.json.JsonConverter", settings{"schema.content": orderSchema}},
		Transforms: []plugin{}, Writer: plugin{class, settings{"schema.registry.url": registryURL}},
		Inputs: orderEvents(1000), ReadOnce: true,
	}
	java = ours
	java.Writer.Name = rig.ConfluentPrefix + class
	return ours, java
}

func avroSides(b *bench) ([]side, error) {
	jars, err := rig.ConfluentClassPath()
	if err != nil {
		return nil, err
	}
	registry, err := registryfake.Start(0)
	if err != nil {
		return nil, err
	}
	b.afterRow = append(b.afterRow, registry.Close)
	ours, java := avroSteps(registry.URL())
	return b.stepSides(jars, 300_000, ours, java, avroChecker()), nil
}

// avroChecker compares an output, less its schema id, with what another library writes.
func avroChecker() func(input, output []byte) error {
	const framing = 5
	schema := avro.MustParse(orderAvro)
	return func(input, output []byte) error {
		var event any
		if err := schema.DecodeJSON(input, &event); err != nil {
			return err
		}
		want, err := schema.Encode(event)
		if err == nil && (len(output) < framing || !bytes.Equal(output[framing:], want)) {
			err = fmt.Errorf("%s became %x, want %x", input, output, want)
		}
		return err
	}
}
