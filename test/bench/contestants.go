package main

import (
	"cmp"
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
	penstock       = contestant{name: "Penstock", role: report.Subject}
	forwardingLoop = contestant{name: "Forwarding loop", role: report.Limit}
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
	o.Bootstrap, o.Commit = cmp.Or(o.Bootstrap, b.near()), c.commit
	if c.jvm == nil {
		if b.profile != "" {
			o.Main = profiledMain
		}
		return rig.StartPenstock(o)
	}
	o.JVM = *c.jvm
	return rig.StartJavaWorker(o)
}

func (c contestant) member(w *rig.Worker) *member {
	return &member{Process: w.Process, REST: w.REST, java: c.jvm != nil}
}

// keptWorker gives the way to start a worker that may be frozen.
func (b *bench) keptWorker(c contestant, o rig.WorkerOptions) func() (*member, error) {
	o.Properties = merged(longSessions, o.Properties)
	return func() (*member, error) {
		w, err := b.launch(c, o)
		if err != nil {
			return nil, err
		}
		m := c.member(w)
		m.hosts = c.jvm == nil && len(o.Plugins) > 0
		return m, nil
	}
}

// workerSides gives each kind of worker a kept side.
func (b *bench) workerSides(o rig.WorkerOptions, pass func(contestant, *member) (sample, error)) (sides []side) {
	for _, c := range b.workers() {
		sides = append(sides, b.keptSide(c, b.keptWorker(c, o), func(m *member) (sample, error) { return pass(c, m) }))
	}
	return sides
}

// create creates a connector, in Penstock with the settings of -set.
func (b *bench) create(m *member, name string, config settings) error {
	if !m.java {
		config = merged(config, b.set)
	}
	return m.CreateConnector(name, config)
}

// keeping gives the settings that keep a source's codec. Today's Penstock must do so unasked.
func (c contestant) keeping(codec string) settings {
	if codec == "" || c.jvm == nil && c.commit == "" {
		return nil
	}
	return settings{"producer.override.compression.type": codec}
}

// mirrorConfig has MirrorMaker's class, in either product, copy a topic to alias.topic.
// Today's Penstock writes its offset map and offset syncs, as it does by default. Its peers
// are spared the syncs, since the targets were set against Java without them.
func (b *bench) mirrorConfig(c contestant, alias, topic string) settings {
	syncs := settings{"emit.offset-syncs.enabled": "false"}
	if c.jvm == nil && c.commit == "" {
		syncs = nil
	}
	return merged(prefixed("producer.override.", c.producer), prefixed("consumer.", c.consumer), syncs, settings{
		"connector.class": "org.apache.kafka.connect.mirror.MirrorSourceConnector",
		"tasks.max":       itoa(b.tasks), "topics": topic, "replication.factor": "1",
		"source.cluster.alias": alias, "source.cluster.bootstrap.servers": b.near(),
		"target.cluster.alias": "target", "target.cluster.bootstrap.servers": b.near(),
		"sync.topic.acls.enabled": "false", "sync.topic.configs.enabled": "false",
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
