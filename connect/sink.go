package connect

import "context"

// Sink is a connector that takes records out of Kafka. The worker reads the
// topics, converts and transforms each record, and commits the offsets.
//
// A Sink may also be a [SinkPlanner], a [Defaulter] (only OwnConverters counts), a
// [Runner], a [Replanner], a [Stopper], an [Operator] or an [OffsetAlterer]. Its offset changes
// have the fields kafka_topic, kafka_partition and kafka_offset.
type Sink interface {
	// Declare binds the connector's settings to its fields. It is called first, and
	// does no I/O. The names topics and topics.regex belong to the worker.
	Declare(*Config)
	// Open starts one task. The context bounds the call, not the task.
	Open(ctx context.Context, env Env) (SinkTask, error)
}

// SinkPlanner is a [Sink] whose tasks differ. Any other gets tasks.max tasks,
// all with the connector's settings.
type SinkPlanner interface {
	// Plan is as for a [Source].
	Plan(ctx context.Context, env Env, maxTasks int) ([]map[string]string, error)
}

// SinkTask delivers records. The worker calls it from one goroutine at a time.
// It may also be a [PartitionWatcher], a [PreCommitter] or a [Measurer].
type SinkTask interface {
	// Put starts to deliver records, which are in order within each partition. It
	// may block for room. It sets each record's Result and then calls done once,
	// before it returns or later, on any goroutine. Until then the records and their
	// bytes are the task's; afterwards the worker reuses them. The worker bounds how
	// much it puts ahead.
	//
	// The context outlasts the call. It ends for all unfinished records at once, when
	// the worker can wait no longer, as in a rebalance. The task must then send no
	// more of them and call done soon. Those that it did not write are offered again,
	// here or elsewhere.
	//
	// If Put returns an error, it must not call done. After a [Retriable] error the
	// records that have no Result yet are offered again. Any other fails the task.
	Put(ctx context.Context, records []SinkRecord, done func()) error
	// Close releases the task. Nothing is called after it. It overlaps only a call that
	// was abandoned because it ignored its context.
	Close(context.Context) error
}

// SinkRecord is one record on its way out of Kafka.
type SinkRecord struct {
	// Record is as the converters and transforms left it. Its Offset is the record's
	// place in Origin.
	Record
	// Origin is where the record was read, whatever transforms did to its topic.
	Origin TopicPartition
	// Consumed gives the record's offset, time and bytes as Kafka has them, for
	// [Consumer.Refuse]. Add the topic and partition from Origin, and copy the bytes
	// before calling done. It is nil where [Env] has no Consumer, as in connecttest.
	Consumed interface{ Record() Record }
	// Result is set by the task. An offset is committed only when that record and
	// all before it are [Written], [Skipped], or [Refused] and tolerated.
	//
	// The zero value is [Unsent], so forgetting it loses nothing. Such a record, or an
	// [Unknown] one, is offered again after a backoff if Err is nil or [Retriable], and
	// otherwise fails the task. Later records may have been put meanwhile, so a task that
	// keeps order either finishes inside Put, or retries by itself and reports the
	// cause through [Env.Trouble].
	Result Result
	// Err says why the record is not Written.
	Err error
}

// TopicPartition names a partition of a Kafka topic.
type TopicPartition struct {
	Topic     string
	Partition int32
}

// PartitionWatcher is a [SinkTask] that keeps something for each partition. An
// error from it fails the task.
type PartitionWatcher interface {
	// Assigned comes before the first record of these partitions.
	Assigned(ctx context.Context, partitions []TopicPartition) error
	// Revoked comes after their last record and their last commit, also when the task
	// stops. There is no such commit if the group has evicted the task, so drop whatever
	// is still buffered for them: it is read again.
	Revoked(ctx context.Context, partitions []TopicPartition) error
}

// PreCommitter is a [SinkTask] whose Written records are durable only after a
// further step, such as syncing a file.
type PreCommitter interface {
	// PreCommit is called before each commit. offsets has, for each partition, the
	// offset after the finished records. It returns those that are durable: the same
	// map, lower offsets, or fewer partitions. After a [Retriable] error, records are
	// read again from the last commit. Any other fails the task.
	PreCommit(ctx context.Context, offsets map[TopicPartition]int64) (map[TopicPartition]int64, error)
}

// Consumer lets a sink's task steer the reading of its partitions. Few sinks need
// it. It is safe for concurrent use, also from within the worker's calls. Partitions
// that the task is not assigned are ignored.
type Consumer interface {
	// Seek reads on from these offsets, for a sink that keeps its own. Records in
	// flight are finished first. Asked from Assigned, it precedes the first record.
	Seek(offsets map[TopicPartition]int64)
	// SetPaused stops or resumes the reading of partitions, until they are revoked.
	// It cannot end the user's pause.
	SetPaused(partitions []TopicPartition, paused bool)
	// RequestCommit asks for a commit before the next one is due.
	RequestCommit()
	// Membership says who the task is in its group, for a sink that commits the
	// group's offsets in transactions of its own.
	Membership() Membership
	// Committed asks the group for its offsets.
	Committed(ctx context.Context) (map[TopicPartition]int64, error)
	// Refuse is for a record that the task called Written, and finds to be at fault
	// before its PreCommit allows the offset. r has the topic, partition, offset,
	// time and bytes as they were consumed. It returns nil once the record is dropped or
	// is a confirmed dead letter. The task fails if errors.tolerance is none, or if the
	// dead letter is not confirmed before ctx ends.
	Refuse(ctx context.Context, r Record, cause error) error
}

// Membership is a task's place in its consumer group. MemberID is "" and Generation
// -1 while it has none.
type Membership struct {
	Group, MemberID string
	Generation      int32
}
