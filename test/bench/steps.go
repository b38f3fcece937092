package main

import (
	"context"
	"errors"
	"fmt"
	"runtime/debug"
	"slices"

	"github.com/penstock-connect/penstock/connect"
	"github.com/penstock-connect/penstock/runtime/convert"
	"github.com/penstock-connect/penstock/runtime/convert/registry"
	"github.com/penstock-connect/penstock/runtime/transform"
	"github.com/penstock-connect/penstock/test/rig"
)

// steps are a job with no Kafka. On one thread, it reads the inputs in turn with a
// converter, transforms them and writes them, until it has done the job's records.
type steps struct {
	Reader     plugin   `json:"reader"`
	Transforms []plugin `json:"transforms"`
	Writer     plugin   `json:"writer"`
	Inputs     [][]byte `json:"inputs"`
	// ReadOnce keeps each input as it was first read, so that only the later steps are repeated.
	ReadOnce bool `json:"readOnce"`
}

// plugin is a full class name, and its settings.
type plugin struct {
	Name     string   `json:"name"`
	Settings settings `json:"settings"`
}

// stepSides gives each contestant its steps. check sees the last output for each input.
func (b *bench) stepSides(jars rig.ClassPath, records int, ours, java steps, check func(input, output []byte) error) (sides []side) {
	for _, c := range b.workers() {
		start, work := b.jobServer(c), ours
		if c.jvm != nil {
			start, work = func() (*member, error) { return b.startStepRunner(*c.jvm, jars) }, java
		}
		sides = append(sides, b.keptSide(c, start, func(m *member) (sample, error) {
			done, err := m.do("/steps", job{Records: b.scaled(records, len(work.Inputs)), Steps: &work})
			if err == nil && len(done.Outputs) != len(work.Inputs) {
				err = fmt.Errorf("got %d outputs for %d inputs", len(done.Outputs), len(work.Inputs))
			}
			for i := 0; err == nil && i < len(work.Inputs); i++ {
				err = check(work.Inputs[i], done.Outputs[i])
			}
			return done.rates(), err
		}))
	}
	return sides
}

func (b *bench) startStepRunner(jvm rig.JVM, jars rig.ClassPath) (*member, error) {
	classes, err := compile("test/bench/java/steps", jars)
	if err != nil {
		return nil, err
	}
	return b.startServer("steps", nil, slices.Concat([]string{"java", "-Xmx" + jvm.Heap, "-Djava.net.preferIPv4Stack=true"}, jvm.Flags,
		[]string{"-cp", jars.With(classes).String(), "io.penstock.bench.StepRunner"})...)
}

// builtIn makes and configures one of the worker's plugins.
func builtIn[T any](p plugin) (made T, err error) {
	var found interface{ Declare(*connect.Config) }
	for _, class := range append(convert.Converters(), registry.Converters()...) {
		if class.Class == p.Name {
			found = class.New()
		}
	}
	for _, class := range transform.Transforms() {
		if class.Class == p.Name {
			found = class.New()
		}
	}
	made, ok := found.(T)
	if !ok {
		return made, fmt.Errorf("no class %s does this step", p.Name)
	}
	return made, connect.Parse(found.Declare, p.Settings, nil).Err()
}

// busyGCPercent is what a busy worker sets while its live heap is as small as a job's: 16 MiB between collections.
const busyGCPercent = 400

func runSteps(ctx context.Context, j job, done *outcome) error {
	defer debug.SetGCPercent(debug.SetGCPercent(busyGCPercent))
	reader, readerErr := builtIn[connect.Decoder](j.Steps.Reader)
	writer, err := builtIn[connect.Converter](j.Steps.Writer)
	err = errors.Join(readerErr, err)
	var transforms []connect.Transform
	for _, p := range j.Steps.Transforms {
		t, failure := builtIn[connect.Transform](p)
		if parser, ok := t.(interface{ ReuseParsed() func() }); ok {
			parser.ReuseParsed() // as in a source's task whose plugins are all built in
		}
		transforms, err = append(transforms, t), errors.Join(err, failure)
	}
	conversion := &connect.Conversion{Topic: "events", Part: connect.PartValue}
	done.Outputs = make([][]byte, len(j.Steps.Inputs))
	read := make([]connect.Data, len(j.Steps.Inputs))
	for r := new(connect.Record); err == nil && done.Records < j.Records; done.Records++ {
		i := done.Records % len(done.Outputs)
		if !j.Steps.ReadOnce || done.Records == i {
			read[i], err = reader.Decode(ctx, conversion, j.Steps.Inputs[i])
		}
		*r = connect.Record{Topic: conversion.Topic, Value: read[i]}
		for n := 0; err == nil && n < len(transforms); n++ {
			_, err = transforms[n].Apply(ctx, r)
		}
		if err == nil {
			done.Outputs[i], err = writer.Encode(ctx, conversion, r.Value)
		}
	}
	return err
}
