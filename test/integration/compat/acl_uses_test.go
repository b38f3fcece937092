//go:build integration

package compat

import (
	"cmp"
	"fmt"
	"slices"
	"testing"

	"github.com/penstock-connect/penstock/test/rig"
)

// A scenario is one connector that needs the rights of some of the table's uses.
type scenario struct {
	name string
	uses []string
	// prepare makes the connector's input, and returns its config and a check of its work.
	prepare func(*deployment) (config settings, done func() error)
}

const (
	everyWorker, everySource = "Every worker", "Every source"
	kafkaClasses, onceUse    = "Both Kafka classes", "Exactly-once"
	creation                 = "Creating a destination"
	everySink                = "Every sink"
	mirrorClass              = "MirrorMaker's class"
)

// The first scenario that has a use is the one from which that use's rights are withheld.
var scenarios = []scenario{
	{"Pub/Sub", []string{everyWorker, everySource, creation}, func(d *deployment) (settings, func() error) {
		return d.pubsub(), d.copied
	}},
	{"auto-creation", []string{everyWorker, everySource, "Auto-creation"}, func(d *deployment) (settings, func() error) {
		d.pubsub()
		return pubsubSource(d.destination), d.copied
	}},
	{"Kafka source", []string{everyWorker, everySource, creation, kafkaClasses, "Growing a topic", mapUse}, func(d *deployment) (settings, func() error) {
		rig.Check(d.t, kafka.CreateTopic(d.destination, 1, nil))
		return d.copying(nativeCopy), d.copied
	}},
	{"mirror", []string{everyWorker, everySource, creation, kafkaClasses, mirrorClass, mapUse, syncsUse, aclSyncUse}, func(d *deployment) (settings, func() error) {
		rig.Check(d.t, kafka.CreateTopic(d.destination, 2, nil))
		d.restrictSource()
		return d.copying(mirrorCopy), func() error { return cmp.Or(d.copied(), d.retentionCopied(), d.syncsWritten(), d.aclsCopied()) }
	}},
	{"consumer group", []string{everyWorker, everySource, creation, kafkaClasses, "`offsets.group.id`", mapUse}, func(d *deployment) (settings, func() error) {
		return merged(d.copying(nativeCopy), settings{"offsets.group.id": d.readers()}), func() error {
			offsets, err := kafka.Admin.FetchOffsets(d.t.Context(), d.readers())
			if committed, _ := offsets.Lookup(d.source, 0); err == nil && committed.At != 5 {
				err = fmt.Errorf("the group has %v", offsets)
			}
			return cmp.Or(err, d.retentionCopied())
		}
	}},
	{"dead letters", []string{everyWorker, everySource, creation, "Dead letters"}, func(d *deployment) (settings, func() error) {
		config := merged(d.pubsub(), settings{
			"connector.class":  "com.videoplaza.dataflow.pubsub.PubsubSourceConnector",
			"errors.tolerance": "all", "errors.deadletterqueue.topic.name": d.name + "-dead", "errors.deadletterqueue.topic.replication.factor": "1",
		})
		_, err := emulator.Publish(d.destination, &rig.Message{Data: []byte("junk"), Attributes: settings{"batch.type": "avro"}})
		rig.Check(d.t, err)
		return config, func() error { return cmp.Or(d.copied(), holds(kafka, d.name+"-dead", []string{"junk"})) }
	}},
	{"own offset topic", []string{everyWorker, everySource, creation, kafkaClasses, "`offsets.storage.topic`", mapUse, syncsUse, aclSyncUse}, func(d *deployment) (settings, func() error) {
		return merged(d.copying(mirrorCopy), settings{"offsets.storage.topic": d.name + "-offsets"}), func() error {
			stored, err := kafka.Count(d.name + "-offsets")
			if err == nil && stored == 0 {
				err = fmt.Errorf("%s-offsets is empty", d.name)
			}
			return cmp.Or(err, d.copied(), d.retentionCopied())
		}
	}},
	{"exactly-once copy", []string{everyWorker, everySource, creation, kafkaClasses, onceUse, mapUse}, func(d *deployment) (settings, func() error) {
		return merged(d.copying(nativeCopy), settings{"exactly.once.support": "required"}), d.copied
	}},
	{"ledger", []string{everyWorker, everySource, creation, onceUse, "The Pub/Sub ledger"}, func(d *deployment) (settings, func() error) {
		return merged(d.pubsub(), settings{"exactly.once.support": "required"}), d.copied
	}},
	{"commands", []string{everyWorker, everySource, creation, kafkaClasses, mapUse, verifyUse, translatingUse, movingUse}, (*deployment).cutover},
	{"checkpoints", []string{
		everyWorker, everySource, creation, kafkaClasses, mapUse, syncsUse, checkpointsUse, translatingUse, movingUse,
	}, (*deployment).checkpoints},
	{"heartbeats", []string{everyWorker, "Heartbeats"}, (*deployment).heartbeats},
	{"sink", []string{everyWorker, everySink}, (*deployment).sink},
	{"sink's offsets", []string{everyWorker, everySink, "A sink's offsets"}, func(d *deployment) (settings, func() error) {
		config, _ := d.sink()
		return config, func() error { return resetOffsets(d.worker, d.name, d.source) }
	}},
}

// deployment is a worker with one connector, and a user for each of their clients.
type deployment struct {
	t                                *testing.T
	group, name, source, destination string
	users                            map[string]string
	worker                           *rig.Worker
	config                           settings
	done                             func() error
	// companion, if set, is the config of a second connector, which the first one needs.
	companion settings
}

// deploy starts a scenario's worker with the documented rights, except those withheld.
func deploy(t *testing.T, s scenario, withheld ...right) *deployment {
	d := &deployment{t: t, group: rig.Name("group"), name: rig.Name("connector"), source: rig.Name("in"), users: map[string]string{
		"worker": newUser(), "producer": newUser(), "admin": newUser(), "source": newUser(), "consumer": newUser(),
	}}
	d.destination = "copy." + d.source
	d.config, d.done = s.prepare(d)
	rights := slices.DeleteFunc(documentedRights(t), func(r right) bool { return !slices.Contains(s.uses, r.use) || slices.ContainsFunc(withheld, r.sameAs) })
	for _, r := range withheld {
		if r.operation == "Read" || r.operation == "Write" { // they include Describe, which would be denied first
			r.operation = "Describe"
			rights = append(rights, r)
		}
	}
	d.grant(rights)
	d.worker = rig.NewPenstock(t, rig.WorkerOptions{
		Bootstrap: kafka.ListenerBootstrap(loginListener), Group: d.group, Env: []string{emulator.Env()}, NoWait: true,
		Properties: merged(login("", d.users["worker"]), login("producer.", d.users["producer"]), login("admin.", d.users["admin"]),
			login("consumer.", d.users["consumer"]), exactlyOnce(slices.Contains(s.uses, onceUse)), settings{"offset.flush.interval.ms": "200"}),
	})
	return d
}

func (d *deployment) pubsub() settings {
	rig.Check(d.t, emulator.CreateTopic(d.destination))
	rig.Check(d.t, emulator.CreateSubscription(d.destination, d.destination))
	publish(d.t, d.destination, numbers(0, 10))
	return merged(pubsubSource(d.destination), settings{"topic.creation.default.partitions": "1", "topic.creation.default.replication.factor": "1"})
}

func (d *deployment) sink() (settings, func() error) {
	rig.Check(d.t, kafka.CreateTopic(d.source, 1, nil))
	produce(d.t, kafka, d.source, 1, numbers(0, 10))
	config, published := newSink(d.t, d.source)
	return config, func() error {
		offsets, err := kafka.GroupOffsets("connect-"+d.name, d.source)
		if err != nil || offsets[0] != 10 {
			return cmp.Or(err, fmt.Errorf("the group has %v", offsets))
		}
		return published(numbers(0, 10))
	}
}

const retention = "86400000"

func (d *deployment) copying(class func(bootstrap, topic string) settings) settings {
	rig.Check(d.t, kafka.CreateTopic(d.source, 2, settings{"retention.ms": retention}))
	produce(d.t, kafka, d.source, 2, numbers(0, 10))
	config := merged(class(kafka.ListenerBootstrap(loginListener), d.source), login("source.cluster.", d.users["source"]))
	// Topics of its own, so that each deployment has to create them.
	if config["offset.map.topic"] = d.mapTopic(); config["source.cluster.alias"] != "" {
		config["target.cluster.alias"] = d.name
	}
	return config
}

func (d *deployment) readers() string { return d.name + "-readers" }

func (d *deployment) mapTopic() string { return "mm2-offset-map." + d.name + ".internal" }

func (d *deployment) createCompanion() {
	if d.companion != nil {
		rig.Check(d.t, d.worker.CreateConnector(d.name+"-companion", d.companion))
	}
}

func (d *deployment) copied() error { return holds(kafka, d.destination, numbers(0, 10)) }

func (d *deployment) retentionCopied() error {
	described, err := kafka.Admin.DescribeTopicConfigs(d.t.Context(), d.destination)
	if err != nil {
		return err
	}
	for _, config := range described[0].Configs {
		if config.Key == "retention.ms" && config.MaybeValue() == retention {
			return nil
		}
	}
	return fmt.Errorf("%s lacks its source's retention.ms", d.destination)
}
