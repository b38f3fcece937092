// Package connect is what plugins are written against: records, schemas, the
// plugin interfaces and the declaration of settings. It needs only the standard
// library.
//
// A connector is a [Plugin] that makes [Source] values. The worker declares
// and parses a Source's settings, asks it to [Source.Plan] its tasks, and
// opens each task as a [SourceTask]. Optional interfaces, such as [Pauser] and
// [Committer], add abilities.
//
// On its way to Kafka, a record passes through each [Transform] whose
// [Predicate] holds, and then a [Converter] for its key, value and headers.
//
// A Plugin that makes [Sink] values works the other way: the worker reads Kafka,
// passes each record through the converters and then the transforms, and puts it
// to a [SinkTask].
package connect

import (
	"context"
	"log/slog"
	"time"
)

// Plugin is a connector class that a worker can host.
type Plugin struct {
	// Class is the value of connector.class. Its last dotted part works too,
	// with or without the suffix "Connector".
	Class string
	// TaskClass is stored as task.class, for Java workers that take the
	// topics over. It defaults to Class.
	TaskClass string
	// ExactTaskSettings has each planned set of settings stored as it is, and not laid
	// over the connector's. A task finds its set in [Env.TaskSettings]. A set may then
	// hold a task.class of its own.
	ExactTaskSettings bool
	// Version defaults to the worker's.
	Version string
	// New returns a fresh Source for each validation, plan, run and task.
	New func() Source
	// NewSink is New for a sink. Set one of the two.
	NewSink func() Sink
	// Metrics lists what the plugin's tasks report through [Measurer].
	Metrics []*Metric
	// Deleted, if set, frees what the plugin keeps for a connector between runs.
	// It is called on each worker that ran one of its tasks, once the connector
	// is deleted and those have closed. It must not block.
	Deleted func(connector string)
}

// Source is a connector. Declare is always called first, and the other
// methods only once the settings have parsed without a problem.
type Source interface {
	// Declare binds the connector's settings to its fields. It does no I/O.
	Declare(*Config)
	// Plan returns at most maxTasks sets of settings, one for each task. A
	// task sees its set laid over the connector's own settings.
	Plan(ctx context.Context, env Env, maxTasks int) ([]map[string]string, error)
	// Open starts one task. The context bounds the call, not the task.
	Open(ctx context.Context, env Env) (SourceTask, error)
}

// SourceTask produces records. Every record that Poll returns is settled
// exactly once, also when the task stops or fails.
type SourceTask interface {
	// Poll blocks until it has filled dst[:n] with at least one record, or
	// returns an error and no record. A cancelled context means a pause or a
	// stop; Poll may be called again afterwards and must have lost nothing.
	//
	// dst holds old records, so assign whole elements. Return about 1 MiB at
	// most, or one larger record. Bytes and headers that a record points to
	// must not change until it is settled. Under exactly-once, one call's
	// records share a transaction.
	Poll(ctx context.Context, dst []Record) (n int, err error)
	// Settle reports what became of records, in the order they were polled.
	// Calls are serial but may overlap Poll. It must not block or keep the
	// slice.
	Settle([]Outcome)
	// Close releases the task, after the last Settle.
	Close(context.Context) error
}

// Result is what became of a record. Its values are described for a source; for
// a sink, read "the destination" for "Kafka".
type Result uint8

// An outage or a time-out is never Skipped.
const (
	// Unsent records never left the worker, or Kafka refused them.
	Unsent Result = iota
	// Unknown records were sent and may or may not be in Kafka.
	Unknown
	// Written records are confirmed by Kafka, and committed under exactly-once.
	Written
	// Skipped records were filtered, dead-lettered, or dropped for a fault of
	// their own under errors.tolerance=all.
	Skipped
	// Refused is a sink's word for a record that is itself at fault, so that no
	// retry can help. errors.tolerance decides. A source is never told this.
	Refused
)

// Done reports whether the source may forget the record.
func (r Result) Done() bool { return r == Written || r == Skipped }

// String returns the result's name.
func (r Result) String() string {
	return [...]string{"Unsent", "Unknown", "Written", "Skipped", "Refused"}[r]
}

// Outcome settles one record, or all those of a [Record.Encoded]. Such a batch is
// Written if all its records are, and Offset is then that of the first, or -1 if
// the broker did not say. It is Skipped if some were skipped and the rest written,
// and Unknown if it failed after some may have been written.
type Outcome struct {
	Token  any // the record's Token
	Result Result
	// Partition and Offset say where a Written record is in its topic. Both are -1
	// for any other result, and for a PositionOnly entry. Offset alone is -1 if the
	// broker answered a retry only by saying that it had the record already.
	Partition int32
	Offset    int64
	Err       error // why the record is not Written, unless it was filtered
	// Topic is where a Written record went, after transforms.
	Topic string
	// Parts is set for a batch whose records met different ends, or are not next
	// to one another in their partition.
	Parts *Parts
}

// Parts says what became of each record of a [Record.Encoded].
type Parts struct {
	// Outcomes are in the records' order, and have no Token.
	Outcomes []Outcome
}

// Env is what the worker lends a connector or task.
type Env struct {
	Connector string
	// Task is the task's number, or -1 for the connector itself.
	Task int
	// Log already names the connector and task.
	Log *slog.Logger
	// Offsets reads what the connector has stored.
	Offsets OffsetReader
	// Trouble reports why the task cannot progress for now; the cause shows
	// in its status until Trouble(nil). It is cheap and never blocks.
	Trouble func(cause error)
	// Destination holds Kafka client properties for the cluster that records
	// go to. It may hold secrets.
	Destination map[string]string
	// InternalTopics are the worker's own topics there.
	InternalTopics []string
	// ExactlyOnce says that records are written in transactions, and that
	// earlier runs of the task were fenced before Open.
	ExactlyOnce bool
	// OwnTransactions says that a transaction ends only at a [Record.Boundary].
	OwnTransactions bool
	// AcceptsEncoded says that no transform or converter needs the task's records,
	// so that Poll may return whole batches in [Record.Encoded]. It also means that
	// every record keeps its topic.
	AcceptsEncoded bool
	// MemoryShare answers [Env.ReadAhead]. It may be nil.
	MemoryShare func() int64
	// Planned has, for Plan, the task settings that an earlier run of the
	// connector left in force under the same config. Planning the same again
	// keeps those tasks running when the connector moves. For [Runner.Run] it
	// has the task settings now in force. Do not change it.
	Planned []map[string]string
	// Paused says, for Plan and AwaitChange, that the connector is paused.
	Paused bool
	// TaskSettings is the set that was planned for a task, if its plugin has
	// ExactTaskSettings. Do not change it.
	TaskSettings map[string]string
	// Fail ends a task as an error from Poll or Put would, at a time when neither is
	// being called. It never blocks. It is nil for the connector itself, and under a host
	// that has none to offer.
	Fail func(cause error)
	// Topics creates topics on the cluster that records go to. It is nil under
	// a host that has none to offer.
	Topics Topics
	// Bookkeeper writes a task's own records. It is nil for the connector itself,
	// and under a host that has none to offer.
	Bookkeeper Bookkeeper
	// Consumer is nil except for a sink's task.
	Consumer Consumer
	// OnNotice receives what is passed to [Env.Notice]. It may be nil.
	OnNotice func(subject, text string)
}

// Notice tells the user of something that does not hold the work up, such as a
// subscribed topic that is missing. The text shows in the status until the next
// notice on the same subject replaces it; "" removes it. From
// [OffsetAlterer.AlterOffsets], it is added to the reply. It never blocks.
func (e Env) Notice(subject, text string) {
	if e.OnNotice != nil {
		e.OnNotice(subject, text)
	}
}

// ReadAhead returns how many bytes the task may hold, or have asked for, that Poll
// has not returned yet. It is the task's share of the worker's memory, and changes
// as tasks start, stop and get busy, so ask before each read. A task may always
// hold one record or batch, however large. It is cheap and never blocks.
func (e Env) ReadAhead() int64 {
	if e.MemoryShare == nil {
		return 64 << 20
	}
	return e.MemoryShare()
}

// OffsetReader reads a connector's stored offsets.
type OffsetReader interface {
	// Read returns the offset of each source partition, nil where there is
	// none. Integers come back as int64, other numbers as float64.
	Read(ctx context.Context, partitions ...Fields) ([]Fields, error)
}

// Defaults are a connector's own choices for settings that the user left out.
type Defaults struct {
	// DeliveryTimeout applies where neither the worker nor the connector sets
	// the producer's delivery.timeout.ms. Zero waits for as long as it takes.
	DeliveryTimeout time.Duration
	// OwnConverters passes bytes through, whatever converters the worker
	// defaults to, unless the connector names its own.
	OwnConverters bool
	// CreatesTopics says that [TopicPreparer.PrepareTopic] creates a missing
	// destination through [Env.Topics], so the worker does not do so first.
	CreatesTopics bool
	// LargeRecords leaves a record's size to its destination topic, unless the
	// worker or the connector sets the producer's max.request.size.
	LargeRecords bool
	// PreparesConcurrently lets the worker call [TopicPreparer.PrepareTopic] for
	// all the new topics of a poll at once.
	PreparesConcurrently bool
	// SmallPolls lets the worker give Poll room for fewer than 32 records while few
	// come, so that an idle task holds less memory.
	SmallPolls bool
	// MarksBoundaries says that under exactly-once the tasks mark every transaction's
	// end, and themselves follow a transaction.boundary of poll or interval.
	MarksBoundaries bool
}

// Defaulter is a [Source] with [Defaults].
type Defaulter interface {
	Defaults() Defaults
}

// Replanner is a [Source] whose tasks depend on the outside world.
type Replanner interface {
	// AwaitChange blocks until Plan would give another answer than it last
	// gave. The worker then calls Plan and AwaitChange again.
	AwaitChange(ctx context.Context, env Env) error
}

// Runner is a [Source] with work of its own beside its tasks'.
type Runner interface {
	// Run is called on one worker, on a Source of its own, once the planned tasks
	// are in force. Its context ends on a pause, a stop, a move or a new plan,
	// and Run is called afresh when the connector goes on. A [Retriable] error
	// is retried, and shown until Run has lasted a minute or calls Trouble(nil).
	// Any other fails the connector, and nil ends the work.
	Run(ctx context.Context, env Env) error
}

// Stopper is a [Source] or [Sink] that keeps something from one call of Plan,
// AwaitChange or Open to the next.
type Stopper interface {
	// Stop is called once, when the connector or task that made those calls ends on
	// this worker.
	Stop(ctx context.Context) error
}

// OffsetChange sets one source partition's offset; a nil Offset deletes it.
type OffsetChange struct {
	Partition, Offset Fields
}

// OffsetAlterer is a [Source] that vets offsets changed through the REST API.
type OffsetAlterer interface {
	// AlterOffsets is called on a stopped connector before the changes are
	// stored, and an error refuses them. A reset deletes every stored
	// partition, so changes may be empty.
	AlterOffsets(ctx context.Context, env Env, changes []OffsetChange) error
}

// ExactlyOnce is a [Source] that can pass exactly.once.support=required.
type ExactlyOnce interface {
	// CheckExactlyOnce says why these settings cannot deliver exactly once,
	// or returns nil.
	CheckExactlyOnce() error
}

// TransactionDefiner is a [Source] that can pass transaction.boundary=connector.
// Its records settle only when their transaction ends. One that is open at a pause or
// a stop is aborted, and the source starts again from its stored offsets.
type TransactionDefiner interface {
	// CheckTransactionBoundaries says why these settings cannot define them, or returns nil.
	CheckTransactionBoundaries() error
}

// Boundary says whether a record ends its transaction.
type Boundary uint8

// The records of an aborted transaction settle as Skipped, and their offsets are stored.
const (
	NoBoundary Boundary = iota
	CommitAfter
	AbortAfter
)

// Pauser is a [SourceTask] that holds something while it pulls. The worker
// pauses it for the user, and after a failed send until Kafka is back. Calls
// alternate and never overlap Poll; Close may follow either.
type Pauser interface {
	// Pause gives back what was not polled. Polled records still settle.
	Pause()
	// Resume comes before the next Poll.
	Resume()
}

// Committer is a [SourceTask] that wants to know of stored offsets.
type Committer interface {
	// Committed is called once the positions are durable, one for each source
	// partition that moved. Calls are serial and may overlap Poll and Settle.
	Committed(ctx context.Context, positions []Position)
}

// TopicPreparer is a [SourceTask] that checks or creates destination topics.
type TopicPreparer interface {
	// PrepareTopic is called between polls, before the first record polled
	// for topic polled is written to topic final, its name after transforms.
	PrepareTopic(ctx context.Context, polled, final string) error
}
