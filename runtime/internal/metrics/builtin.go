package metrics

import (
	"strings"

	"github.com/penstock-connect/penstock/runtime/internal/task"
	"github.com/penstock-connect/penstock/runtime/internal/wire"
)

// Names that start with java are those that Strimzi's JMX exporter rules give
// Kafka Connect's metrics.
const (
	java = "kafka_connect_"
	ours = "penstock_"

	connectorLabel, taskLabel, flowLabel = "connector", "task", "flow"
)

// builtin holds the worker's own metrics.
type builtin struct {
	all []*family

	info, ready, deliveryTimeout                 *family
	connected, leader, rebalancing, rebalances   *family
	epoch, assignedConnectors, assignedTasks     *family
	connectorCount, taskCount, damaged           *family
	connectorStatus, taskStatus, connectorsTasks *family
	tasksIn                                      map[wire.State]*family
	connectorStall, taskStall                    stall
	stats                                        []stat
	putAverage, putLongest                       *family
	latency, throttled                           *family
}

// stall is the pair of metrics that show a job that cannot progress.
type stall struct{ stalled, since *family }

// stat is a metric read from a task's counters.
type stat struct {
	*family
	read func(*task.Stats) int64
	// forSources and forSinks say which tasks have it.
	forSources, forSinks bool
}

func newBuiltin() *builtin {
	b := &builtin{tasksIn: map[wire.State]*family{}}
	b.declareWorker()
	b.declareJobs()
	b.declareRecords()
	b.declareSinks()
	return b
}

func (b *builtin) declare(kind Kind, name, help string, labels ...string) *family {
	f := newFamily(kind, name, help, labels...)
	b.all = append(b.all, f)
	return f
}

func (b *builtin) declareWorker() {
	b.info = b.declare(Gauge, ours+"worker_info", "Always 1. The labels name the worker, its group and its build.",
		"worker_id", "group", "version", "commit")
	b.ready = b.declare(Gauge, ours+"worker_ready", "1 once the worker has read its internal topics and first joined its group.")
	b.connected = b.declare(Gauge, ours+"worker_kafka_connected", "1 while the worker is ready and in touch with Kafka.")
	b.leader = b.declare(Gauge, ours+"worker_leader", "1 on the leader of the group.")
	b.deliveryTimeout = b.declare(Gauge, ours+"worker_delivery_timeout_seconds",
		"The worker's producer.delivery.timeout.ms. Absent unless that is set.")
	b.damaged = b.declare(Counter, ours+"worker_damaged_records_total", "Unreadable records met in an internal topic.", "topic")
	b.rebalancing = b.declare(Gauge, java+"worker_rebalance_rebalancing", "1 while the worker takes part in a rebalance.")
	b.rebalances = b.declare(Counter, java+"worker_rebalance_completed_rebalances_total", "Rebalances that the worker has completed.")
	b.epoch = b.declare(Gauge, java+"worker_rebalance_epoch", "The generation of the group.")
	b.assignedConnectors = b.declare(Gauge, java+"coordinator_assigned_connectors", "Connectors that the group has assigned to the worker.")
	b.assignedTasks = b.declare(Gauge, java+"coordinator_assigned_tasks", "Tasks that the group has assigned to the worker.")
	b.connectorCount = b.declare(Gauge, java+"worker_connector_count", "Connectors on the worker, in any state.")
	b.taskCount = b.declare(Gauge, java+"worker_task_count", "Tasks on the worker, in any state.")
}

func (b *builtin) declareJobs() {
	b.connectorStatus = b.declare(Gauge, java+"connector_status", "Always 1. The status label is the connector's state, in lower case.",
		connectorLabel, "status")
	b.taskStatus = b.declare(Gauge, java+"connector_task_status", "Always 1. The status label is the task's state, in lower case.",
		connectorLabel, taskLabel, "status")
	b.connectorsTasks = b.declare(Gauge, java+"worker_connector_total_task_count", "The connector's tasks on the worker.", connectorLabel)
	for _, state := range []wire.State{wire.StateRunning, wire.StatePaused, wire.StateFailed, wire.StateUnassigned, wire.StateRestarting} {
		b.tasksIn[state] = b.declare(Gauge, java+"worker_connector_"+statusLabel(state)+"_task_count",
			"The connector's tasks on the worker that are "+string(state)+".", connectorLabel)
	}
	b.connectorStall = b.declareStall("connector", connectorLabel)
	b.taskStall = b.declareStall("task", connectorLabel, taskLabel)
}

func (b *builtin) declareStall(job string, labels ...string) stall {
	return stall{
		stalled: b.declare(Gauge, ours+job+"_stalled", "1 while a retriable fault holds the "+job+" up. Its status trace has the details.", labels...),
		since: b.declare(Gauge, ours+job+"_stalled_since_timestamp_seconds",
			"When the "+job+" stalled, in Unix time; absent otherwise. The cause is source, sink, conversion, kafka, offsets or setup.",
			append(labels[:len(labels):len(labels)], "cause")...),
	}
}

func (b *builtin) declareRecords() {
	add := func(kind Kind, name, help string, read func(*task.Stats) int64) {
		b.stats = append(b.stats, stat{b.declare(kind, name, help, connectorLabel, taskLabel), read, true, !strings.HasPrefix(name, java+"source_task_")})
	}
	add(Counter, java+"source_task_source_record_poll_total", "Records taken from the source, before transforms.",
		func(s *task.Stats) int64 { return s.Polled })
	add(Counter, java+"source_task_source_record_write_total", "Records that Kafka has confirmed. Dead letters do not count.",
		func(s *task.Stats) int64 { return s.Written })
	add(Counter, ours+"task_written_bytes_total", "Bytes of keys, values and headers in the confirmed records, uncompressed. A batch that is forwarded undecoded counts with its own size.",
		func(s *task.Stats) int64 { return s.BytesWritten })
	add(Gauge, java+"source_task_source_record_active_count", "Records taken from the source and not yet settled.",
		func(s *task.Stats) int64 { return s.ActiveRecords })
	add(Gauge, ours+"task_active_bytes", "Bytes in the records that are not yet settled.",
		func(s *task.Stats) int64 { return s.ActiveBytes })
	add(Counter, ours+"task_filtered_records_total", "Records that a transform left out.",
		func(s *task.Stats) int64 { return s.Filtered })
	add(Counter, ours+"task_dead_letters_total", "Faulty records that Kafka has confirmed in the dead letter topic.",
		func(s *task.Stats) int64 { return s.DeadLetters })
	add(Counter, ours+"task_dropped_records_total", "Faulty records dropped under errors.tolerance=all, for want of a dead letter topic.",
		func(s *task.Stats) int64 { return s.Dropped })
	add(Counter, ours+"task_undelivered_records_total", "Records that were not confirmed, and are to be read again.",
		func(s *task.Stats) int64 { return s.Undelivered })
	add(Counter, java+"task_error_total_record_failures", "Records that were themselves at fault, tolerated or not.",
		func(s *task.Stats) int64 { return s.Failures })
	add(Counter, java+"task_error_total_records_skipped", "Faulty records that were passed over: dead letters and dropped records.",
		func(s *task.Stats) int64 { return s.DeadLetters + s.Dropped })
	add(Counter, java+"task_error_total_retries", "Times that the task backed off from a retriable fault.",
		func(s *task.Stats) int64 { return s.Retries })
	add(Counter, ours+"task_offset_commits_total", "Times that offsets were stored; under exactly-once, committed transactions.",
		func(s *task.Stats) int64 { return s.OffsetCommits })
	add(Counter, ours+"task_offset_commit_failures_total", "Failed attempts to store offsets or to commit a transaction.",
		func(s *task.Stats) int64 { return s.OffsetCommitFailures })
	b.throttled = b.declare(Counter, ours+"task_throttled_seconds_total",
		"Time for which brokers have held the task's writes back, because of a quota.", connectorLabel, taskLabel)
	b.latency = b.declare(Histogram, ours+"task_record_latency_seconds",
		"Time from the task's receipt of a record to its confirmation by Kafka or the sink.", connectorLabel, taskLabel)
}

func statusLabel(state wire.State) string { return strings.ToLower(string(state)) }
