package deadletter

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/penstock-connect/penstock/connect"
	"github.com/penstock-connect/penstock/internal/kafka"
	"github.com/penstock-connect/penstock/internal/kafka/admin"
	"github.com/penstock-connect/penstock/internal/kafka/producer"
	"github.com/penstock-connect/penstock/internal/signal"
	"github.com/penstock-connect/penstock/runtime/internal/task"
)

var errNeverDecoded = errors.New("the connector itself could not read it, and a replay starts after the connector: send it again at its origin")

// kafkaDestination takes a source's letters through its transforms and converters to Kafka.
type kafkaDestination struct {
	topic    *Topic
	env      connect.Env
	pipeline *task.Pipeline
}

func newKafkaDestination(t *Topic, env connect.Env) *kafkaDestination {
	return &kafkaDestination{t, env, task.NewPipeline(t.connector, task.NewReporter(task.Options{Spec: t.connector, Log: env.Log}))}
}

// hasFinalTopic reports whether a source's letter names only its topic after the
// transforms, as those from before the header [task.PolledHeader] may.
func (l *Letter) hasFinalTopic() bool {
	return l.Context(task.PolledHeader) == "" && l.Context("offset") == "" &&
		slices.Contains([]string{"KEY_CONVERTER", "VALUE_CONVERTER", "HEADER_CONVERTER", "KAFKA_PRODUCE"}, l.Context("stage"))
}

// polled returns the record as the source gave it.
func (l *Letter) polled() (connect.Record, error) {
	r := connect.Record{Topic: l.Context("topic"), Key: connect.Bytes(l.Key), Value: connect.Bytes(l.Value)}
	switch {
	case l.Context("stage") == "TASK_POLL":
		return r, errNeverDecoded
	case l.Context("offset") != "":
		return r, errors.New("a sink of the same name wrote it")
	}
	for _, h := range l.Headers {
		r.Headers = append(r.Headers, connect.Header{Name: h.Name, Value: connect.Bytes(h.Value)})
	}
	if r.HasPartition = l.Context("partition") != ""; r.HasPartition {
		r.Partition = int32(min(l.Number("partition"), math.MaxInt32))
	}
	if l.Context("timestamp") != "" {
		r.Time = time.UnixMilli(l.Number("timestamp"))
	}
	if description := l.Context(task.PolledHeader); description != "" {
		err := task.RestorePolled(&r, []byte(description))
		return r, err
	}
	return r, nil
}

func (d *kafkaDestination) deliver(ctx context.Context, batch []attempt) error {
	var messages []producer.Message
	var headers []producer.Header
	kept, err := convertEach(ctx, batch, func(a *attempt) (bool, error) {
		var r connect.Record
		if r, a.failure = a.polled(); a.failure != nil {
			return false, nil
		}
		var m producer.Message
		keep, err := d.pipeline.Encode(ctx, &r, &m, &headers)
		if keep {
			if a.hasFinalTopic() {
				m.Topic = r.Topic
			}
			messages = append(messages, m)
		}
		return keep, err
	})
	if err != nil {
		return err
	}
	if kept, messages, err = d.withPlace(ctx, kept, messages); err != nil {
		return err
	}
	err = d.topic.write(ctx, messages, producer.Options{SkipRejected: true, LargeRecords: d.topic.connector.Source.Defaults.LargeRecords})
	for i, a := range kept {
		switch m := &messages[i]; {
		case m.Result == connect.Written:
			a.outcome = delivered
		case producer.IsRejected(m.Err):
			a.failure = task.NewWriteError(m.Topic, m.Err)
		case err == nil:
			err = fmt.Errorf("writing to topic %q: %w", m.Topic, m.Err)
		}
	}
	return err
}

// withPlace returns the messages whose topic and partition exist, and fails the other attempts.
func (d *kafkaDestination) withPlace(ctx context.Context, attempts []*attempt, messages []producer.Message) (placed []*attempt, kept []producer.Message, _ error) {
	type place struct {
		partitions int
		err        error
	}
	places := map[string]place{}
	for i, m := range messages {
		p, known := places[m.Topic]
		if !known {
			if p.partitions, p.err = d.prepare(ctx, m.Topic); connect.IsRetriable(p.err) || errors.Is(p.err, kafka.ErrDenied) || ctx.Err() != nil {
				return nil, nil, fmt.Errorf("preparing topic %.300q: %w", m.Topic, cmp.Or(p.err, ctx.Err()))
			}
			places[m.Topic] = p
		}
		if p.err == nil && int(m.Partition) >= p.partitions {
			p.err = fmt.Errorf("it belongs in partition %d, and the topic has %d: add partitions", m.Partition, p.partitions)
		}
		if p.err != nil {
			attempts[i].failure = task.NewWriteError(m.Topic, p.err)
		} else {
			placed, kept = append(placed, attempts[i]), append(kept, m)
		}
	}
	return placed, kept, nil
}

// prepare creates a missing topic as a task would, and counts its partitions.
func (d *kafkaDestination) prepare(ctx context.Context, name string) (partitions int, err error) {
	if err := kafka.CheckTopicName(name); err != nil {
		return 0, err
	}
	if name == d.topic.name || slices.Contains(d.env.InternalTopics, name) {
		return 0, errors.New("that topic holds dead letters, or the worker's own state")
	}
	client := d.topic.client // the producer's, for a source
	about, err := client.Topic(ctx, name)
	if !errors.Is(err, kafka.ErrUnknownTopic) {
		return len(about.Partitions), err
	}
	source := &d.topic.connector.Source
	switch rule, _ := source.Creation.Spec(name); {
	case source.Defaults.CreatesTopics:
		return 0, errors.New("the topic does not exist, and only the connector knows how it should be made: create it")
	case rule != nil:
		err = d.env.Topics.Create(ctx, connect.Topic{Name: name})
	default:
		err = admin.AutoCreateTopic(ctx, client, name)
	}
	if err != nil {
		return 0, err
	}
	for backoff := new(signal.Backoff); ; {
		if about, err = client.Topic(ctx, name); err == nil || !backoff.Wait(ctx) {
			return len(about.Partitions), err
		}
	}
}

func (*kafkaDestination) close() {}
