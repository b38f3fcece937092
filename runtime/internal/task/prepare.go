package task

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/penstock-connect/penstock/connect"
	"github.com/penstock-connect/penstock/internal/java"
	"github.com/penstock-connect/penstock/internal/kafka"
	"github.com/penstock-connect/penstock/runtime/convert"
	"github.com/penstock-connect/penstock/runtime/internal/chain"
)

// prepare decides each record's fate and builds its message. It stops at the
// first record that can be neither sent nor skipped.
func (p *pump) prepare(ctx context.Context, b *batch) error {
	for i := range b.records {
		r := &b.records[i]
		if r.PositionOnly {
			b.note(positionOnly, nil)
			continue
		}
		b.msgs = append(b.msgs, kafka.Message{})
		m := &b.msgs[len(b.msgs)-1]
		m.Deadline = p.deadline(r, b.polled)
		fate, err := p.build(ctx, b, r, m)
		if err != nil {
			if fate, err = p.divert(r, m, err); fate == withheld {
				return err
			}
		}
		b.bytes += int64(max(messageSize(m), len(r.Key.Raw)+len(r.Value.Raw)))
		if fate != sent && fate != deadLettered {
			*m = kafka.Message{}
			b.msgs = b.msgs[:len(b.msgs)-1]
		}
		b.note(fate, err)
	}
	return nil
}

// deadline returns when r is given up, or zero for never.
func (s *session) deadline(r *connect.Record, polled time.Time) time.Time {
	if s.spec.Source.DeliveryTimeout == 0 {
		return r.Deadline
	}
	from := r.Received
	if from.IsZero() {
		from = polled
	}
	if due := from.Add(s.spec.Source.DeliveryTimeout); r.Deadline.IsZero() || due.Before(r.Deadline) {
		return due
	}
	return r.Deadline
}

// build fills in m, unless r is filtered.
func (p *pump) build(ctx context.Context, b *batch, polled *connect.Record, m *kafka.Message) (fate, error) {
	r := polled
	if r.Fault != nil {
		return withheld, &recordFault{stage: stagePoll, topic: r.Topic, cause: r.Fault}
	}
	if !r.Bookkeeping && !p.spec.Transforms.Empty() {
		p.scratch = *polled
		r = &p.scratch
		if keep, err := p.spec.Transforms.Apply(ctx, r); err != nil {
			return withheld, transformFault(polled.Topic, err)
		} else if !keep {
			return filtered, nil
		}
	}
	if err := address(r, m); err != nil {
		return withheld, &recordFault{stage: stageProduce, topic: r.Topic, cause: err}
	}
	if err := p.convert(ctx, b, r, m); err != nil {
		return withheld, err
	}
	if route := (route{polled.Topic, r.Topic, polled.Bookkeeping}); !p.topics.ready.isLast(route) {
		return sent, p.openRoute(ctx, route, m.Deadline)
	}
	return sent, nil
}

func transformFault(topic string, err error) error {
	if errors.Is(err, java.ErrMatchTimeout) {
		// A pattern that is too slow is the config's fault, and never skips a record.
		return fmt.Errorf("transforming a record for topic %.300q: %w", topic, err)
	}
	fault := &recordFault{stage: stageTransform, topic: topic, cause: err}
	if stage, ok := errors.AsType[*chain.StageError](err); ok {
		fault.class = stage.Class
	}
	return fault
}

func address(r *connect.Record, m *kafka.Message) error {
	m.Topic, m.Partition, m.Time = r.Topic, -1, r.Time
	if r.HasPartition {
		if m.Partition = r.Partition; r.Partition < 0 {
			return fmt.Errorf("its partition, %d, is negative", r.Partition)
		}
	}
	if r.Time.Unix() < 0 && !r.Time.IsZero() {
		return fmt.Errorf("its timestamp, %s, is before 1970", r.Time.UTC().Format(time.RFC3339Nano))
	}
	return nil
}

func (p *pump) convert(ctx context.Context, b *batch, r *connect.Record, m *kafka.Message) (err error) {
	key, value, header := p.spec.KeyConverter, p.spec.ValueConverter, p.spec.HeaderConverter
	if r.Bookkeeping {
		key = convert.PassThrough()
		value, header = key, key
	}
	if first := len(b.headers); len(r.Headers) > 0 {
		if b.headers == nil {
			b.headers = make([]kafka.Header, 0, cap(b.records))
		}
		for i := range r.Headers {
			h := &r.Headers[i]
			p.conversion = connect.Conversion{Topic: r.Topic, Part: connect.PartHeader, Header: h.Name}
			bytes, err := header.Encode(ctx, &p.conversion, h.Value)
			if err != nil {
				return &recordFault{stage: stageHeader, topic: r.Topic, cause: fmt.Errorf("header %.100q: %w", h.Name, err)}
			}
			b.headers = append(b.headers, kafka.Header{Name: h.Name, Value: bytes})
		}
		m.Headers = b.headers[first:len(b.headers):len(b.headers)]
	}
	p.conversion = connect.Conversion{Topic: r.Topic, Part: connect.PartKey}
	if m.Key, err = key.Encode(ctx, &p.conversion, r.Key); err != nil {
		return &recordFault{stage: stageKey, topic: r.Topic, cause: err}
	}
	p.conversion.Part = connect.PartValue
	if m.Value, err = value.Encode(ctx, &p.conversion, r.Value); err != nil {
		return &recordFault{stage: stageValue, topic: r.Topic, cause: err}
	}
	return nil
}
