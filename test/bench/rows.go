package main

import (
	"fmt"
	"slices"
	"strings"

	"github.com/penstock-connect/penstock/test/bench/report"
)

var (
	perCPU              = report.Metric{Unit: "records per CPU-second", HigherIsBetter: true}
	perSecond           = report.Metric{Unit: "records per second", HigherIsBetter: true}
	committedPerSecond  = report.Metric{Unit: "records committed per second", HigherIsBetter: true}
	brokerCPU           = report.Metric{Unit: "broker CPU-s per million"}
	peakMemory          = report.Metric{Unit: "MiB resident, peak"}
	idleMemory          = report.Metric{Unit: "MiB resident, idle"}
	p99                 = report.Metric{Unit: "ms, 99th percentile"}
	p50                 = report.Metric{Unit: "ms, median"}
	seconds             = report.Metric{Unit: "seconds"}
	idleCPU             = report.Metric{Unit: "% of a core, idle"}
	sockets             = report.Metric{Unit: "sockets"}
	timesCPU            = report.Metric{Unit: "times the CPU without it"}
	rereadPlain         = report.Metric{Unit: "records re-read, plain"}
	rereadTransactional = report.Metric{Unit: "records re-read, transactional"}
	skipped             = report.Metric{Unit: "records skipped"}
)

var (
	small     = dataset{records: 1_000_000, partitions: 8, valueSize: 100}
	halved    = dataset{records: 500_000, partitions: 8, valueSize: 100} // for the slower paths
	large     = dataset{records: 200_000, partitions: 8, valueSize: 1024}
	largeLZ4  = dataset{records: 200_000, partitions: 8, valueSize: 1024, codec: "lz4"}
	largeZstd = dataset{records: 200_000, partitions: 8, valueSize: 1024, codec: "zstd"}
	tinyLZ4   = dataset{records: 100_000, partitions: 8, valueSize: 1024, codec: "lz4", tinyBatches: true}
	// These have one partition.
	smallInOne = dataset{records: 500_000, partitions: 1, valueSize: 100}
	largeInOne = dataset{records: 64_000, partitions: 1, valueSize: 1024}
)

// loadGoals are those of a worker under load. Zero sets no target.
func loadGoals(timesPerCPU, timesPerSecond float64) []goal {
	return []goal{
		{perCPU, report.Target{AtLeast: timesPerCPU}},
		{perSecond, report.Target{AtLeast: timesPerSecond}},
		{peakMemory, report.Target{AtMost: 0.2, Ceiling: 150}},
	}
}

// copyRow is a plain copy, which must also reach 60% of the forwarding loop.
func copyRow(name, title string, data dataset, timesPerCPU float64) row {
	goals := append(loadGoals(timesPerCPU, 1), goal{metric: brokerCPU})
	goals[0].target.OfLimit = 0.6
	return row{name: name, title: title, fleet: "mirror", goals: goals, sides: copying{data: data, loop: true}.sides}
}

// distantRows copy each size of record in 1 and in 8 partitions, with one end across the link.
func distantRows(end distant, word string) (rows []row) {
	for _, data := range []dataset{smallInOne, small, largeInOne, large} {
		short, size := "100", "100 B"
		if data.valueSize == 1024 {
			short, size = "1k", "1 KiB"
		}
		rows = append(rows, row{
			name:  fmt.Sprintf("far-%s-%s-%d", word, short, data.partitions),
			title: fmt.Sprintf("100 ms to the %s, %s, %s", word, size, map[int]string{1: "1 partition", 8: "8 partitions"}[data.partitions]),
			fleet: "mirror", waiting: true, goals: []goal{{perSecond, report.Target{AtLeast: 1.5}}}, sides: copying{data: data, distant: end}.sides,
		})
	}
	return rows
}

// rows are in an order that keeps those of a fleet together.
func rows() []row {
	return slices.Concat(copyRows(), distantRows(distantSource, "source"), distantRows(distantTarget, "target"), otherRows())
}

var withinCeiling = goal{peakMemory, report.Target{Ceiling: 150}}

func copyRows() []row {
	return []row{
		copyRow("copy-100", "Kafka copy, 100 B", small, 12),
		copyRow("copy-1k", "Kafka copy, 1 KiB", large, 4.5),
		copyRow("copy-lz4", "Kafka copy, 1 KiB, lz4", largeLZ4, 8),
		copyRow("copy-zstd", "Kafka copy, 1 KiB, zstd", largeZstd, 15),
		{
			name: "copy-tiny", title: "Kafka copy, lz4 batches of 2-3", fleet: "mirror", sides: copying{data: tinyLZ4}.sides,
			goals: []goal{{perCPU, report.Target{AtLeast: 2}}, {metric: perSecond}, withinCeiling, {brokerCPU, report.Target{AtMost: 1}}},
		},
		{
			name: "translation", title: "Offset translation in a 100 B copy", fleet: "mirror", unreleased: true,
			goals: []goal{{timesCPU, report.Target{Ceiling: 1.05}}}, sides: translationSides,
		},
		{
			name: "latency", title: "Latency at 10,000 records/s", fleet: "mirror", noisy: true, sides: latencySides,
			goals: []goal{{p99, report.Target{AtMost: 1}}, {metric: p50}},
		},
		{
			name: "json", title: "JsonConverter, three transforms", fleet: "mirror", goals: loadGoals(3, 0),
			sides: copying{data: halved, json: true}.sides,
		},
	}
}

func otherRows() []row {
	linear, keepsUp := goal{seconds, report.Target{AtMost: 10}}, []goal{{perSecond, report.Target{AtLeast: 1}}}
	// A collector's peak varies from run to run, so a quarter more is not growth.
	level, shown := goal{peakMemory, report.Target{AtMost: 1.25}}, goal{metric: peakMemory}
	none := report.Target{Zero: true}
	return []row{
		{
			name: "failover", title: "Failover of five lagging groups", fleet: "failover", unreleased: true, sides: failoverSides,
			goals: []goal{{rereadPlain, none}, {rereadTransactional, none}, {skipped, none}},
		},
		{
			name: "verify", title: "mirror verify, 100 B", unreleased: true, sides: verifySides,
			goals: []goal{{metric: perSecond}, {metric: perCPU}, withinCeiling},
		},
		{
			name: "far-topics", title: "100 new topics, 100 ms away", fleet: "far", once: true, sides: newTopicSides,
			goals: []goal{{seconds, report.Target{AtMost: 1}}},
		},
		{
			name: "exactly-once", title: "Kafka copy, 100 B, exactly-once", fleet: "exactly-once",
			goals: append(loadGoals(0, 1), goal{metric: brokerCPU}), sides: copying{data: halved, exactlyOnce: true}.sides,
		},
		{
			name: "exactly-once-lz4", title: "Kafka copy, 1 KiB, lz4, exactly-once", fleet: "exactly-once",
			goals: []goal{{perCPU, report.Target{AtLeast: 6}}, {metric: perSecond}, withinCeiling, {metric: brokerCPU}},
			sides: copying{data: largeLZ4, exactlyOnce: true}.sides,
		},
		{
			name: "quota", title: "Exactly-once under 50 KB/s", fleet: "exactly-once", once: true, sides: quotaSides,
			goals: []goal{{committedPerSecond, report.Target{AtLeast: 0.9}}},
		},
		{name: "pubsub", title: "Pub/Sub to Kafka, 1 KiB", fleet: "pubsub", goals: loadGoals(3, 0), sides: pubsubSides(neither)},
		{name: "pubsub-far-source", title: "Pub/Sub, 100 ms to Pub/Sub", fleet: "pubsub", waiting: true, goals: keepsUp, sides: pubsubSides(distantSource)},
		{name: "pubsub-far-target", title: "Pub/Sub, 100 ms to Kafka", fleet: "pubsub", waiting: true, goals: keepsUp, sides: pubsubSides(distantTarget)},
		{name: "pubsub-sink", title: "Kafka to Pub/Sub, 1 KiB", fleet: "pubsub-sink", unreleased: true, goals: loadGoals(2.5, 0), sides: pubsubSinkSides},
		{
			name: "debezium", title: "Debezium snapshot, with its JVM", fleet: "debezium", unreleased: true, sides: debeziumSides,
			goals: []goal{{perCPU, report.Target{AtLeast: 0.9}}, {metric: perSecond}, {peakMemory, report.Target{AtMost: 0.6}}},
		},
		{
			name: "debezium-start", title: "Process start to Debezium's first row", unreleased: true, sides: debeziumStartSides,
			goals: []goal{{seconds, report.Target{AtMost: 0.5}}},
		},
		{
			name: "library", title: "microbatch beside Spark, 1 KiB", fleet: "library", sides: librarySides,
			goals: []goal{{perCPU, report.Target{AtLeast: 2.5}}, {metric: perSecond}},
		},
		{
			name: "parse", title: "Parse, mask and write JSON, 1 KiB", fleet: "parse", unreleased: true, sides: parseSides,
			goals: []goal{{perCPU, report.Target{AtLeast: 2}}},
		},
		{
			name: "avro", title: "Write Avro, 1 KiB as JSON", fleet: "avro", unreleased: true, sides: avroSides,
			goals: []goal{{perCPU, report.Target{AtLeast: 2}}},
		},
		{name: "zeros-forwarded", title: "5.4 GB of zeros, forwarded", once: true, goals: []goal{withinCeiling}, sides: zerosSides(nil)},
		{name: "zeros-decoded", title: "5.4 GB of zeros, decoded", once: true, goals: []goal{withinCeiling}, sides: zerosSides(needsRecords)},
		{
			name: "scale-crowd", title: "10 to 100 backlogged connectors", scale: true, once: true, sides: crowdSides,
			goals: []goal{{perCPU, report.Target{AtLeast: 0.5}}, {peakMemory, report.Target{Ceiling: memoryLimit}}},
		},
		{
			name: "start", title: "Process start to first record", sides: startSides,
			goals: []goal{{seconds, report.Target{AtMost: 0.1}}, {idleMemory, report.Target{Ceiling: 40}}},
		},
		{name: "scale-backlog", title: "Backlog of 500,000 to 5 million", scale: true, goals: []goal{linear, level}, sides: backlogSides},
		{
			name: "scale-verify", title: "Verifying 500,000 to 5 million", scale: true, unreleased: true,
			goals: []goal{{metric: seconds}, level}, sides: verifyScaleSides,
		},
		{name: "scale-history", title: "History of 30,000 to 300,000", scale: true, goals: []goal{linear, level}, sides: historySides},
		{
			name: "scale-connectors", title: "20 to 200 connectors", scale: true, sides: connectorSides,
			goals: []goal{linear, {idleCPU, report.Target{Ceiling: 2}}, {metric: idleMemory}, {metric: sockets}},
		},
		{name: "scale-partitions", title: "100 to 1,000 partitions", scale: true, goals: []goal{linear, shown}, sides: partitionSides},
		{
			name: "restart", title: "Restart with 200 connectors", sides: restartSides,
			goals: []goal{{seconds, report.Target{AtMost: 0.2}}},
		},
	}
}

// chooseRows takes a list in which each entry is a row's name, or else the start of some.
func chooseRows(list string) []row {
	all := rows()
	chosen := func(r row) bool {
		return slices.ContainsFunc(strings.Split(list, ","), func(entry string) bool {
			isName := slices.ContainsFunc(all, func(other row) bool { return other.name == entry })
			return r.name == entry || !isName && selects(entry, r.name)
		})
	}
	return slices.DeleteFunc(slices.Clone(all), func(r row) bool { return !chosen(r) })
}

func rowNames() string {
	var names []string
	for _, r := range rows() {
		names = append(names, r.name)
	}
	return strings.Join(names, ",")
}
