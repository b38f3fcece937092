package deadletter

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/penstock-connect/penstock/connect"
	"github.com/penstock-connect/penstock/internal/kafka/producer"
	"github.com/penstock-connect/penstock/runtime/internal/plugin"
	"github.com/penstock-connect/penstock/runtime/internal/task"
)

const (
	// maxBatch bounds what is delivered twice if a worker dies before it stores a mark.
	maxBatch = 500
	// stepTimeout bounds each of a batch's steps: delivering, writing letters and marking.
	stepTimeout = 20 * time.Second
	maxFailures = 20
)

// ErrRefused marks a replay that cannot work until the user changes something.
var ErrRefused = errors.New("the dead letters cannot be replayed")

type outcome uint8

const (
	unfinished outcome = iota
	delivered
	filtered
	failedAgain // and its new letter is confirmed
)

// attempt is a letter on its way.
type attempt struct {
	Letter
	outcome outcome
	// failure is set if the letter is itself at fault. After a [*task.RecordError] its
	// successor has the new cause, and after any other the old one.
	failure error
}

// destination is where a connector's records go.
type destination interface {
	// deliver sets the outcome or the failure of each attempt that it can, and returns
	// why it left the others.
	deliver(ctx context.Context, batch []attempt) error
	close()
}

// ReplayOptions describe one call of Replay.
type ReplayOptions struct {
	// Until is an earlier call's [Result.Until], or nil for the topic's present end.
	Until Cursor
	// Env is the connector's own.
	Env connect.Env
	// IsStopped says that none of the connector's tasks runs.
	IsStopped bool
	// CheckOwner returns nil while no other worker may replay.
	CheckOwner func() error
}

// Result is what one call of Replay did.
type Result struct {
	Delivered, Filtered, Failed int
	// Failures are the first few letters that failed again.
	Failures []Failure
	// Until is where the replay ends. With More, it has not got there yet.
	Until Cursor
	More  bool
}

// Failure is why the letter at a place in the dead-letter topic failed again.
type Failure struct {
	Partition int32
	Offset    int64
	Cause     error
}

// Replay delivers letters for a few seconds. The Result is good also with an error.
// A batch that has begun is finished and marked even if ctx ends.
func (t *Topic) Replay(ctx context.Context, o ReplayOptions) (result Result, err error) {
	r := &replay{topic: t, options: o, result: &result}
	defer r.close()
	result.Until = Cursor{}
	for _, p := range t.partitions {
		if result.Until[p.id] = p.end; o.Until != nil {
			result.Until[p.id] = min(p.end, o.Until[p.id])
		}
	}
	began := time.Now()
	for _, p := range t.partitions {
		for end := result.Until[p.id]; p.mark.next < end; {
			if time.Since(began) >= callTime {
				result.More = true
				return result, nil
			}
			if p.mark, err = r.nextBatch(ctx, p, end); err != nil {
				return result, err
			}
		}
	}
	return result, nil
}

// replay is one call of Replay. It opens nothing until it has a letter to deliver.
type replay struct {
	topic       *Topic
	options     ReplayOptions
	result      *Result
	destination destination
}

func (r *replay) nextBatch(ctx context.Context, p partition, end int64) (mark, error) {
	if len(p.mark.done) > 0 { // finish the batch that was cut short, so that done never grows
		end = min(end, max(slices.Max(p.mark.done), p.mark.next)+1)
	}
	letters, end, err := r.topic.read(ctx, p, p.mark.next, end, maxBatch)
	if err != nil {
		return p.mark, fmt.Errorf("reading topic %q: %w", r.topic.name, err)
	}
	if err := cmp.Or(ctx.Err(), r.options.CheckOwner()); err != nil {
		return p.mark, err
	}
	batch := make([]attempt, len(letters))
	for i, l := range letters {
		batch[i].Letter = l
	}
	var stopped error
	if len(batch) > 0 {
		stopped = step(ctx, func(ctx context.Context) error { return r.deliver(ctx, batch) })
		stopped = cmp.Or(stopped, step(ctx, func(ctx context.Context) error { return r.writeSuccessors(ctx, batch) }))
	}
	next := p.mark.after(batch, end)
	if finished := r.count(batch); finished > 0 || next.next > p.mark.next {
		if err := step(ctx, func(ctx context.Context) error { return r.topic.storeMark(ctx, p.id, next) }); err != nil {
			return p.mark, fmt.Errorf("%d letters between offsets %d and %d of partition %d could not be marked as done, "+
				"so another replay may repeat them: %w", finished, p.mark.next, end, p.id, err)
		}
	}
	if stopped == nil && next.next < end {
		stopped = fmt.Errorf("the letter at offset %d of partition %d was not confirmed", next.next, p.id)
	}
	return next, stopped
}

func step(ctx context.Context, run func(context.Context) error) error {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), stepTimeout)
	defer cancel()
	return run(ctx)
}

func (r *replay) deliver(ctx context.Context, batch []attempt) (err error) {
	if r.destination == nil {
		if r.topic.connector.Sink == nil {
			r.destination = newKafkaDestination(r.topic, r.options.Env)
		} else if r.destination, err = openSink(ctx, r.topic.connector, r.options); err != nil {
			return err
		}
	}
	return r.destination.deliver(ctx, batch)
}

// writeSuccessors puts each letter that failed again at the end of its partition.
func (r *replay) writeSuccessors(ctx context.Context, batch []attempt) error {
	var failed []*attempt
	var messages []producer.Message
	for i := range batch {
		if a := &batch[i]; a.failure != nil {
			var changes map[string]string
			if failure, ok := errors.AsType[*task.RecordError](a.failure); ok {
				if changes = failure.Context(r.topic.connector.Redact); a.hasFinalTopic() {
					delete(changes, "stage") // or its topic would be transformed next time
				}
			}
			failed, messages = append(failed, a), append(messages, a.successor(r.topic.name, changes))
		}
	}
	err := r.topic.write(ctx, messages, producer.Options{LargeRecords: true})
	for i, a := range failed {
		if messages[i].Result == connect.Written {
			a.outcome = failedAgain
		} else {
			err = cmp.Or(err, messages[i].Err)
		}
	}
	if err != nil {
		return fmt.Errorf("writing a letter that failed again to topic %q: %w", r.topic.name, err)
	}
	return nil
}

// write sets each message's result, at the latest at ctx's deadline.
func (t *Topic) write(ctx context.Context, messages []producer.Message, o producer.Options) error {
	if len(messages) == 0 {
		return nil
	}
	client, release, err := t.clients.Get(&t.connector.Producer.Connection, t.log)
	if err != nil {
		return err
	}
	defer release()
	writer := producer.NewWriter(client, t.connector.Producer, o)
	defer writer.Close()
	for i := range messages {
		messages[i].Deadline, _ = ctx.Deadline()
	}
	written := make(chan struct{})
	writer.Write(messages, func() { close(written) })
	writer.FlushNow()
	<-written
	return nil
}

func (r *replay) count(batch []attempt) (finished int) {
	for _, a := range batch {
		switch a.outcome {
		case unfinished:
			continue
		case delivered:
			r.result.Delivered++
		case filtered:
			r.result.Filtered++
		case failedAgain:
			if r.result.Failed++; len(r.result.Failures) < maxFailures {
				r.result.Failures = append(r.result.Failures, Failure{a.Partition, a.Offset, a.failure})
			}
		}
		finished++
	}
	return finished
}

func (r *replay) close() {
	if r.destination != nil {
		r.destination.close()
	}
}

// convertEach calls convert for each attempt, and returns the attempts that it kept. It
// stops at an error that is not a record's own.
func convertEach(ctx context.Context, batch []attempt, convert func(*attempt) (keep bool, err error)) ([]*attempt, error) {
	work := slices.Clone(batch) // an abandoned call may go on using it
	var kept []int
	var stopped error
	err := plugin.Call(ctx, "a converter, transform or predicate", func() error {
		for i := range work {
			a := &work[i]
			keep, err := convert(a)
			if failure, atFault := errors.AsType[*task.RecordError](err); atFault {
				a.failure = failure
			} else if stopped = err; err != nil {
				break
			} else if keep {
				kept = append(kept, i)
			} else if a.failure == nil {
				a.outcome = filtered
			}
		}
		return nil
	})
	if err != nil {
		return nil, err
	}
	if stopped != nil {
		return nil, stopped
	}
	copy(batch, work)
	attempts := make([]*attempt, len(kept))
	for i, index := range kept {
		attempts[i] = &batch[index]
	}
	return attempts, nil
}
