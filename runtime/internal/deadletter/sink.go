package deadletter

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"
	"sync"
	"time"

	"github.com/penstock-connect/penstock/connect"
	"github.com/penstock-connect/penstock/internal/kafka"
	"github.com/penstock-connect/penstock/internal/kafka/recordbatch"
	"github.com/penstock-connect/penstock/internal/signal"
	"github.com/penstock-connect/penstock/runtime/internal/plugin"
	"github.com/penstock-connect/penstock/runtime/internal/spec"
	"github.com/penstock-connect/penstock/runtime/internal/task"
)

var errOwnOffsets = fmt.Errorf("%w: this sink keeps offsets of its own, so it would skip them or lose its place", ErrRefused)

// sinkDestination puts a sink's letters to a task of its own, which is in no consumer
// group. Nothing is written to the topics that the sink, and maybe others, read.
type sinkDestination struct {
	task     connect.SinkTask
	decoder  *task.Decoder
	report   *task.Reporter
	consumer *absentConsumer
}

func openSink(ctx context.Context, c *spec.Connector, o ReplayOptions) (destination, error) {
	d := &sinkDestination{report: task.NewReporter(task.Options{Spec: c, Log: o.Env.Log}), consumer: &absentConsumer{refused: map[origin]error{}}}
	d.decoder = task.NewDecoder(c, d.report)
	env := o.Env
	env.Task, env.Consumer, env.Trouble = c.MaxTasks, d.consumer, d.consumer.setTrouble // a number that no running task has
	env.Fail = d.consumer.fail
	var err error
	d.task, err = plugin.Value(ctx, "Open", func() (connect.SinkTask, error) {
		opened, err := c.Sink.Instance.Open(ctx, env)
		if err == nil && ctx.Err() != nil { // the caller may have given up
			return nil, errors.Join(ctx.Err(), opened.Close(ctx))
		}
		return opened, err
	})
	if err != nil {
		return nil, fmt.Errorf("opening the sink: %w", err)
	}
	if _, watches := d.task.(connect.PartitionWatcher); watches && !o.IsStopped {
		d.close()
		return nil, fmt.Errorf("%w while the connector has tasks, since each expects to be alone with its partitions: stop it first", ErrRefused)
	}
	return d, nil
}

func (d *sinkDestination) close() {
	_ = d.report.ClosePlugin("the sink", time.Now().Add(callTime), d.task.Close)
}

// origin is where a sink's record was consumed.
type origin struct {
	connect.TopicPartition
	offset int64
}

func (l *Letter) origin() origin {
	return origin{connect.TopicPartition{Topic: l.Context("topic"), Partition: int32(min(l.Number("partition"), math.MaxInt32))}, l.Number("offset")}
}

func (d *sinkDestination) deliver(ctx context.Context, batch []attempt) error {
	// Put promises order in each partition, and a letter that failed twice comes late.
	slices.SortStableFunc(batch, func(a, b attempt) int { return cmp.Compare(a.Number("offset"), b.Number("offset")) })
	var records []connect.SinkRecord
	var headers []connect.Header
	kept, err := convertEach(ctx, batch, func(a *attempt) (bool, error) {
		from, consumed := a.origin(), a.Record
		if from.Topic == "" || from.Partition < 0 || from.offset < 0 {
			a.failure = errors.New("its headers do not say where a sink read it")
			return false, nil
		}
		consumed.Offset = from.offset
		r := connect.SinkRecord{Origin: from.TopicPartition, Consumed: consumedRecord(consumed)}
		keep, err := d.decoder.Decode(ctx, kafka.TopicPartition(from.TopicPartition), &consumed, &r.Record, &headers)
		if keep {
			records = append(records, r)
		}
		return keep, err
	})
	if err != nil || len(kept) == 0 {
		return err
	}
	put, err := plugin.Value(ctx, "Put", func() (putResult, error) { return d.put(ctx, records) })
	if err != nil {
		return d.consumer.explain(err)
	}
	refused := d.consumer.takeRefusals()
	for i, a := range kept {
		r, from := &records[i], a.origin()
		if cause := refused[from]; cause != nil {
			r.Result, r.Err = connect.Refused, cause
		}
		switch {
		case r.Result == connect.Refused && !connect.IsRetriable(r.Err) && !plugin.Interrupted(ctx, r.Err):
			a.failure = task.NewPutError(from.Topic, cmp.Or(r.Err, errors.New("it gave no reason")))
		case r.Result == connect.Skipped:
			a.outcome = filtered
		case r.Result == connect.Written && put.durable[from.TopicPartition] > from.offset:
			a.outcome = delivered
		default:
			put.err = cmp.Or(put.err, r.Err, errors.New("it did not say that the record is written and durable"))
		}
	}
	if put.err != nil {
		return d.consumer.explain(fmt.Errorf("the sink has not written a record: %w", put.err))
	}
	return nil
}

// consumedRecord is a [connect.SinkRecord.Consumed].
type consumedRecord recordbatch.Record

func (c consumedRecord) Record() connect.Record {
	r := connect.Record{Offset: c.Offset, HasOffset: true, Key: connect.Bytes(c.Key), Value: connect.Bytes(c.Value)}
	if c.Timestamp >= 0 {
		r.Time = time.UnixMilli(c.Timestamp)
	}
	for _, h := range c.Headers {
		r.Headers = append(r.Headers, connect.Header{Name: h.Name, Value: connect.Bytes(h.Value)})
	}
	return r
}

// putResult says that the records' results can be trusted, even with err.
type putResult struct {
	// durable has the offset after the durable records of each partition.
	durable map[connect.TopicPartition]int64
	err     error
}

// put makes a task's calls for one batch, from Assigned to Revoked.
func (d *sinkDestination) put(ctx context.Context, records []connect.SinkRecord) (result putResult, err error) {
	result.durable = map[connect.TopicPartition]int64{}
	for i := range records {
		result.durable[records[i].Origin] = records[i].Offset + 1
	}
	if watcher, ok := d.task.(connect.PartitionWatcher); ok {
		partitions := slices.Collect(maps.Keys(result.durable))
		if err := watcher.Assigned(ctx, partitions); err != nil {
			return result, fmt.Errorf("telling the sink of its partitions: %w", err)
		}
		defer func() { result.err = cmp.Or(result.err, watcher.Revoked(ctx, partitions)) }()
	}
	if err := d.consumer.obstacle(); err != nil {
		return result, err
	}
	done := make(chan struct{})
	if result.err = d.task.Put(ctx, records, sync.OnceFunc(func() { close(done) })); result.err == nil {
		if !signal.Wait(ctx, done) && !plugin.AwaitReturn(done) {
			return result, fmt.Errorf("the sink %w", plugin.ErrAbandoned)
		}
	}
	if preCommitter, ok := d.task.(connect.PreCommitter); ok {
		for i := range records {
			if r := &records[i]; !r.Result.Done() && r.Result != connect.Refused {
				result.durable[r.Origin] = min(result.durable[r.Origin], r.Offset)
			}
		}
		if result.durable, err = preCommitter.PreCommit(ctx, result.durable); err != nil {
			return result, fmt.Errorf("asking the sink what is durable: %w", err)
		}
	}
	return result, d.consumer.obstacle() // a seek or a failure since then withdraws the results
}

// absentConsumer is the [connect.Consumer] of a task that reads no topic.
type absentConsumer struct {
	mu      sync.Mutex
	sought  bool
	refused map[origin]error
	trouble error
	// failure is what the sink gave to [connect.Env.Fail].
	failure error
}

func (*absentConsumer) SetPaused([]connect.TopicPartition, bool) {}
func (*absentConsumer) RequestCommit()                           {}
func (*absentConsumer) Membership() connect.Membership           { return connect.Membership{Generation: -1} }

func (*absentConsumer) Committed(context.Context) (map[connect.TopicPartition]int64, error) {
	return nil, nil
}

func (c *absentConsumer) Seek(offsets map[connect.TopicPartition]int64) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.sought = c.sought || len(offsets) > 0
}

func (c *absentConsumer) fail(cause error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.failure = cmp.Or(c.failure, cause)
}

// obstacle returns why the sink must be given no more records, or nil.
func (c *absentConsumer) obstacle() error {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.sought {
		return errOwnOffsets
	}
	return c.failure
}

// Refuse only notes the cause. The old letter is marked once the new one is confirmed.
func (c *absentConsumer) Refuse(_ context.Context, r connect.Record, cause error) error {
	if connect.IsRetriable(cause) {
		return cause
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.refused[origin{connect.TopicPartition{Topic: r.Topic, Partition: r.Partition}, r.Offset}] = cmp.Or(cause, errors.New("it gave no reason"))
	return nil
}

// takeRefusals returns those of a whole batch, in which two letters may have one origin.
func (c *absentConsumer) takeRefusals() map[origin]error {
	c.mu.Lock()
	defer c.mu.Unlock()
	refused := c.refused
	c.refused = map[origin]error{}
	return refused
}

func (c *absentConsumer) setTrouble(cause error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if cause != nil {
		c.trouble = cause
	}
}

// explain adds what the sink last said was holding it up.
func (c *absentConsumer) explain(err error) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.trouble == nil {
		return err
	}
	return fmt.Errorf("%w: %w", err, c.trouble)
}
