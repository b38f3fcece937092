package main

import (
	"maps"
	"path/filepath"

	"github.com/penstock-connect/penstock/test/bench/report"
	"github.com/penstock-connect/penstock/test/rig"
)

const byteArrayConverter = "org.apache.kafka.connect.converters.ByteArrayConverter"

// settings are a worker's, a connector's or a client's.
type settings = map[string]string

func merged(layers ...settings) settings {
	all := settings{}
	for _, layer := range layers {
		maps.Copy(all, layer)
	}
	return all
}

func prefixed(prefix string, plain settings) settings {
	all := settings{}
	for key, value := range plain {
		all[prefix+key] = value
	}
	return all
}

// contestant is a product and how it is set up.
type contestant struct {
	name               string
	role               report.Role
	jvm                *rig.JVM // nil for Go
	producer, consumer settings
	tuned              bool
	commit             string // of an earlier Penstock
}

var (
	penstock = contestant{name: "Penstock", role: report.Subject}
	bareLoop = contestant{name: "Bare loop", role: report.Limit}
	// javaDefault has the flags of Kafka's connect-distributed.sh.
	javaDefault = contestant{name: "Java default", role: report.Peer, jvm: &rig.JVM{FullJIT: true, Heap: "2g", Flags: []string{
		"-Xms256m", "-XX:+UseG1GC", "-XX:MaxGCPauseMillis=20", "-XX:InitiatingHeapOccupancyPercent=35",
		"-XX:+ExplicitGCInvokesConcurrent", "-XX:MaxInlineLevel=15",
	}}}
	javaTuned = contestant{
		name: "Java tuned", role: report.Peer, tuned: true,
		jvm:      &rig.JVM{FullJIT: true, Heap: "512m", Flags: []string{"-Xms512m", "-XX:+UseParallelGC"}},
		producer: settings{"batch.size": "524288", "linger.ms": "20", "send.buffer.bytes": "-1"},
		consumer: settings{"max.poll.records": "10000", "receive.buffer.bytes": "-1"},
	}
)

// workers are the contestants of a row that puts them under load.
func (b *bench) workers() []contestant {
	if b.against != "" {
		return b.builds()
	}
	return []contestant{penstock, javaDefault, javaTuned}
}

// longSessions keep a frozen worker in its group.
var longSessions = settings{"session.timeout.ms": "1200000", "rebalance.timeout.ms": "1200000"}

// launch starts a worker of the contestant's kind.
func (b *bench) launch(c contestant, o rig.WorkerOptions) (*rig.Worker, error) {
	o.Bootstrap, o.Commit = b.kafka.Bootstrap(), c.commit
	if c.jvm == nil {
		return rig.StartPenstock(o)
	}
	o.JVM = *c.jvm
	return rig.StartJavaWorker(o)
}

// workerSides gives each kind of worker a kept side.
func (b *bench) workerSides(o rig.WorkerOptions, pass func(contestant, *member) (sample, error)) (sides []side) {
	o.Properties = merged(longSessions, o.Properties)
	for _, c := range b.workers() {
		sides = append(sides, b.keptSide(c, func() (*member, error) {
			w, err := b.launch(c, o)
			if err != nil {
				return nil, err
			}
			return &member{Process: w.Process, REST: w.REST}, nil
		}, func(m *member) (sample, error) { return pass(c, m) }))
	}
	return sides
}

// mirrorConfig has MirrorMaker's class, in either product, copy a topic to alias.topic.
func (b *bench) mirrorConfig(c contestant, alias, topic string) settings {
	return merged(prefixed("producer.override.", c.producer), prefixed("consumer.", c.consumer), settings{
		"connector.class": "org.apache.kafka.connect.mirror.MirrorSourceConnector",
		"tasks.max":       itoa(b.tasks), "topics": topic, "replication.factor": "1",
		"source.cluster.alias": alias, "source.cluster.bootstrap.servers": b.kafka.Bootstrap(),
		"target.cluster.alias": "target", "target.cluster.bootstrap.servers": b.kafka.Bootstrap(),
		"sync.topic.acls.enabled": "false", "sync.topic.configs.enabled": "false", "emit.offset-syncs.enabled": "false",
		"key.converter": byteArrayConverter, "value.converter": byteArrayConverter, "header.converter": byteArrayConverter,
	})
}

// compile returns the classes of a directory of this module, built against jars.
func compile(dir string, jars rig.ClassPath) (string, error) {
	root, err := rig.ModuleRoot()
	if err != nil {
		return "", err
	}
	return rig.CompileJava(filepath.Join(root, dir), jars)
}
