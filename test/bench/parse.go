package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"math/rand/v2"
	"reflect"
	"strings"

	"github.com/penstock-connect/penstock/test/rig"
)

// parseSteps parse an event, mask its e-mail address and write it. Java has no
// ParseJson, so there JsonConverter reads.
func parseSteps() (ours, java steps) {
	plainJSON := plugin{"org.apache.kafka.connect.json.JsonConverter", settings{"schemas.enable": "false"}}
	mask := plugin{"org.apache.kafka.connect.transforms.MaskField$Value", settings{"fields": "email"}}
	parse := plugin{Name: "io.penstock.transforms.ParseJson$Value"}
	events := orderEvents(1000)
	return steps{Reader: plugin{Name: byteArrayConverter}, Transforms: []plugin{parse, mask}, Writer: plainJSON, Inputs: events},
		steps{Reader: plainJSON, Transforms: []plugin{mask}, Writer: plainJSON, Inputs: events}
}

func parseSides(b *bench) ([]side, error) {
	jars, err := rig.KafkaClassPath()
	if err != nil {
		return nil, err
	}
	ours, java := parseSteps()
	return b.stepSides(jars, 300_000, ours, java, checkMasked), nil
}

// orderEvents are 1 KiB each, with 59 values: text, integers, prices, and nested objects and arrays.
func orderEvents(count int) (events [][]byte) {
	random, words := rand.New(rand.NewPCG(3, 4)), strings.Fields(string(corpus()[:1<<16]))
	word := func() string { return words[random.IntN(len(words))] }
	for n := range count {
		var items []string
		for range 5 {
			items = append(items, fmt.Sprintf(`{"sku":"SKU-%06d","name":"%s %s","quantity":%d,"price":%.2f,"gift":%t}`,
				random.IntN(1e6), word(), word(), 1+random.IntN(9), random.Float64()*200, random.IntN(4) == 0))
		}
		event := fmt.Sprintf(`{"id":"%016x%016x","type":"order.created","time":%d,"source":"shop/%s","email":"%s@example.com",`+
			`"customer":{"id":%d,"name":"Zoë %s","verified":true,"referrer":null,`+
			`"address":{"street":"%d %s Street\nFlat 2","city":"%s","country":"NL","latitude":%.6f,"longitude":%.6f}},`+
			`"items":[%s],"tags":["%s","%s","%s"],"currency":"EUR","total":%.2f,"note":"`,
			random.Uint64(), random.Uint64(), timeOf(n*100).UnixMilli(), word(), word(), random.Int32(), word(),
			random.IntN(300), word(), word(), 50+random.Float64()*3, 4+random.Float64()*3,
			strings.Join(items, ","), word(), word(), word(), random.Float64()*1000)
		events = append(events, fmt.Appendf(nil, `%s%s"}`, event, dataset{valueSize: 1024 - len(event) - 2}.value(n)))
	}
	return events
}

// checkMasked compares values, since Java changes the order of keys and the spelling of numbers.
func checkMasked(input, output []byte) error {
	var want, got map[string]any
	if err := errors.Join(json.Unmarshal(input, &want), json.Unmarshal(output, &got)); err != nil {
		return err
	}
	if want["email"] = ""; !reflect.DeepEqual(got, want) {
		return fmt.Errorf("%s became %s", input, output)
	}
	return nil
}
