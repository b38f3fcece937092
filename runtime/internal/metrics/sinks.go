package metrics

import (
	"time"

	"github.com/penstock-connect/penstock/runtime/internal/task"
)

func (b *builtin) declareSinks() {
	add := func(kind Kind, name, help string, read func(*task.Stats) int64) {
		b.stats = append(b.stats, stat{family: b.declare(kind, name, help, connectorLabel, taskLabel), read: read, forSinks: true})
	}
	const sinkTask = java + "sink_task_"
	add(Counter, sinkTask+"sink_record_read_total", "Records read from Kafka, before transforms.",
		func(s *task.Stats) int64 { return s.Polled })
	add(Counter, sinkTask+"sink_record_send_total", "Records put to the sink, after transforms.",
		func(s *task.Stats) int64 { return s.Sink.Put })
	add(Counter, ours+"sink_written_records_total", "Records that the sink has confirmed.",
		func(s *task.Stats) int64 { return s.Written })
	add(Gauge, sinkTask+"sink_record_active_count", "Records read from Kafka and not yet finished.",
		func(s *task.Stats) int64 { return s.ActiveRecords })
	add(Counter, sinkTask+"offset_commit_completion_total", "Commits that the consumer group has confirmed.",
		func(s *task.Stats) int64 { return s.OffsetCommits })
	add(Counter, sinkTask+"offset_commit_skip_total", "Commits left out because the sink did not say what is durable.",
		func(s *task.Stats) int64 { return s.Sink.CommitsSkipped })
	add(Counter, java+"task_error_deadletterqueue_produce_requests", "Dead letters that a sink's task has tried to write.",
		func(s *task.Stats) int64 { return s.Sink.LettersSent })
	add(Counter, java+"task_error_deadletterqueue_produce_failures", "Those of them that Kafka did not confirm.",
		func(s *task.Stats) int64 { return s.Sink.LettersFailed })
	add(Counter, "kafka_consumer_incoming_byte_total", "Bytes that a sink's task has fetched.",
		func(s *task.Stats) int64 { return s.Sink.BytesFetched })
	add(Gauge, "kafka_consumer_connection_count", "Brokers that a sink's task fetches from.",
		func(s *task.Stats) int64 { return s.Sink.Brokers })
	b.putAverage = b.declare(Gauge, sinkTask+"put_batch_avg_time_ms", "Average time of a call to the sink's Put, in the last minute.", connectorLabel, taskLabel)
	b.putLongest = b.declare(Gauge, sinkTask+"put_batch_max_time_ms", "The longest of those calls.", connectorLabel, taskLabel)
}

func (b *builtin) renderPutTimes(times *task.RecentTimes, out sink, labels ...string) {
	average, longest := times.Summary(time.Now())
	out.add(b.putAverage, 1000*average.Seconds(), labels...)
	out.add(b.putLongest, 1000*longest.Seconds(), labels...)
}
