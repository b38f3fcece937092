package main

import (
	"strings"

	"github.com/penstock-connect/penstock/test/bench/report"
)

var (
	perCPU     = report.Metric{Unit: "records per CPU-second", HigherIsBetter: true}
	perSecond  = report.Metric{Unit: "records per second", HigherIsBetter: true}
	peakMemory = report.Metric{Unit: "MiB resident, peak"}
	idleMemory = report.Metric{Unit: "MiB resident, idle"}
	p99        = report.Metric{Unit: "ms, 99th percentile"}
	p50        = report.Metric{Unit: "ms, median"}
	seconds    = report.Metric{Unit: "seconds"}
	idleCPU    = report.Metric{Unit: "% of a core, idle"}
	sockets    = report.Metric{Unit: "sockets"}
)

var (
	small      = dataset{records: 1_000_000, partitions: 8, valueSize: 100}
	halved     = dataset{records: 500_000, partitions: 8, valueSize: 100} // for the slower paths
	large      = dataset{records: 200_000, partitions: 8, valueSize: 1024}
	compressed = dataset{records: 200_000, partitions: 8, valueSize: 1024, lz4: true}
)

// loadGoals are those of a worker under load. Zero sets no target.
func loadGoals(timesPerCPU, timesPerSecond float64) []goal {
	return []goal{
		{perCPU, report.Target{AtLeast: timesPerCPU}},
		{perSecond, report.Target{AtLeast: timesPerSecond}},
		{peakMemory, report.Target{AtMost: 0.2, Ceiling: 150}},
	}
}

func rows() []row {
	linear := goal{seconds, report.Target{AtMost: 10}}
	// A collector's peak varies from run to run, so a quarter more is not growth.
	level, shown := goal{peakMemory, report.Target{AtMost: 1.25}}, goal{metric: peakMemory}
	return []row{
		{name: "copy-100", title: "Kafka copy, 100 B", fleet: "mirror", goals: loadGoals(3, 1), sides: copying{data: small}.sides},
		{name: "copy-1k", title: "Kafka copy, 1 KiB", fleet: "mirror", goals: loadGoals(2, 1), sides: copying{data: large}.sides},
		{name: "copy-lz4", title: "Kafka copy, 1 KiB, lz4", fleet: "mirror", goals: loadGoals(2, 1), sides: copying{data: compressed}.sides},
		{
			name: "latency", title: "Latency at 10,000 records/s", fleet: "mirror", sides: latencySides,
			goals: []goal{{p99, report.Target{AtMost: 1}}, {metric: p50}},
		},
		{
			name: "json", title: "JsonConverter, three transforms", fleet: "mirror", goals: loadGoals(1.5, 0),
			sides: copying{data: halved, json: true}.sides,
		},
		{
			name: "exactly-once", title: "Kafka copy, 100 B, exactly-once", fleet: "exactly-once", goals: loadGoals(0, 1),
			sides: copying{data: halved, exactlyOnce: true}.sides,
		},
		{name: "pubsub", title: "Pub/Sub to Kafka, 1 KiB", fleet: "pubsub", goals: loadGoals(2, 0), sides: pubsubSides},
		{
			name: "library", title: "microbatch beside Spark, 1 KiB", fleet: "library", sides: librarySides,
			goals: []goal{{perCPU, report.Target{AtLeast: 2}}, {metric: perSecond}},
		},
		{
			name: "start", title: "Process start to first record", sides: startSides,
			goals: []goal{{seconds, report.Target{AtMost: 0.1}}, {idleMemory, report.Target{Ceiling: 40}}},
		},
		{name: "scale-backlog", title: "Backlog of 500,000 to 5 million", scale: true, goals: []goal{linear, level}, sides: backlogSides},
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

func rowNames() string {
	var names []string
	for _, r := range rows() {
		names = append(names, r.name)
	}
	return strings.Join(names, ",")
}
