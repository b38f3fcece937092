package task

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/penstock-connect/penstock/connect"
	"github.com/penstock-connect/penstock/internal/java"
	"github.com/penstock-connect/penstock/internal/kafka/producer"
	"github.com/penstock-connect/penstock/internal/kafka/recordbatch"
	"github.com/penstock-connect/penstock/runtime/convert"
	"github.com/penstock-connect/penstock/runtime/internal/chain"
	"github.com/penstock-connect/penstock/runtime/internal/plugin"
	"github.com/penstock-connect/penstock/runtime/internal/spec"
)

// Pipeline takes records through a connector's transforms and converters. One
// goroutine uses it at a time, and guards it against a plugin's panic.
type Pipeline struct {
	transforms              *chain.Chain
	configured, passThrough converters
	report                  *Reporter

	// Plugins work on these, so that the caller's record stays as it was.
	record     connect.Record
	headers    []connect.Header
	conversion connect.Conversion
}

type converters struct {
	key, value, header connect.Converter
	// keepRaw says that the key's and the value's leave bytes and text as they are.
	keepRaw bool
}

func newConverters(key, value, header connect.Converter) converters {
	raw := convert.PassThrough()
	return converters{key: key, value: value, header: header, keepRaw: key == raw && value == raw}
}

// NewPipeline returns the pipeline of a connector's plugins.
func NewPipeline(c *spec.Connector, report *Reporter) *Pipeline {
	raw := convert.PassThrough()
	c.Transforms.ReuseStructs(chain.Converters{Key: c.KeyConverter, Value: c.ValueConverter, Header: c.HeaderConverter})
	return &Pipeline{
		transforms: &c.Transforms, report: report,
		configured:  newConverters(c.KeyConverter, c.ValueConverter, c.HeaderConverter),
		passThrough: newConverters(raw, raw, raw),
	}
}

// KeepsTopics reports whether every record goes to the topic that it names, with
// no transform to reroute it or leave it out.
func (p *Pipeline) KeepsTopics() bool { return p.transforms.Empty() }

// AcceptsEncoded is [connect.Env.AcceptsEncoded].
func (p *Pipeline) AcceptsEncoded() bool {
	c := &p.configured
	return p.transforms.Empty() && keepsBytes(c.key) && keepsBytes(c.value) && keepsBytes(c.header)
}

func keepsBytes(c connect.Converter) bool {
	_, keeps := c.(interface{ KeepsBytes() })
	return keeps
}

func (p *Pipeline) forward(r *connect.Record, m *producer.Message) (keep bool, err error) {
	switch {
	case !p.AcceptsEncoded():
		return false, errors.New("the connector returned an encoded batch, but a transform or converter needs its records")
	case r.Encoded.Count() < 1 || !r.HasPartition || r.Partition < 0 || r.Fault != nil:
		return false, fmt.Errorf("the connector returned an encoded batch for topic %.300q with no records, no partition, or a fault", r.Topic)
	}
	m.Topic, m.Partition, m.Encoded = r.Topic, r.Partition, r.Encoded
	return true, nil
}

// Encode transforms and converts r into m, and reports whether m is to be
// written. It does not change r. m's headers are appended to headers, which a
// batch of messages can share.
//
// An error is a [*RecordError] if r is at fault. After one for which
// [IsConversionOutage] holds, call RetryEncode. Any other fails the task.
func (p *Pipeline) Encode(ctx context.Context, r *connect.Record, m *producer.Message, headers *[]producer.Header) (keep bool, err error) {
	if r.Encoded != nil {
		return p.forward(r, m)
	}
	if r.Compression <= connect.CompressionZstd {
		m.Codec = recordbatch.Codec(r.Compression)
	}
	if r.Fault != nil {
		return false, &RecordError{stage: stagePoll, topic: r.Topic, cause: r.Fault}
	}
	using := &p.configured
	switch {
	case r.Bookkeeping:
		using = &p.passThrough
	case !p.transforms.Empty():
		transformed := p.copyOf(r)
		if keep, err := p.transforms.Apply(ctx, transformed); err != nil {
			return false, pluginError(ctx, stageTransform, r.Topic, err)
		} else if !keep {
			return false, nil
		}
		r = transformed
	}
	if err := setDestination(r, m); err != nil {
		return false, NewWriteError(r.Topic, err)
	}
	before := len(*headers)
	if err := p.convert(ctx, using, r, m, headers); err != nil {
		clear((*headers)[before:])
		*headers, m.Headers = (*headers)[:before], nil
		return false, err
	}
	return true, nil
}

// RetryEncode follows an Encode that met an outage, and repeats it with backoff
// until the outage ends. It gives up at m's deadline or when ctx ends. It then
// returns the outage, which stays in the status until Converting is cleared.
func (p *Pipeline) RetryEncode(ctx context.Context, outage error, r *connect.Record, m *producer.Message, headers *[]producer.Header) (keep bool, err error) {
	ctx, cancel := WithDeadline(ctx, m.Deadline)
	defer cancel()
	first := true
	err = p.report.retry(ctx, Converting, func() (err error) {
		if first {
			first = false
			return outage
		}
		keep, err = p.Encode(ctx, r, m, headers)
		return err
	})
	if !IsConversionOutage(err) {
		p.report.Status.Clear(Converting)
	}
	return keep, err
}

// ReleaseRecord drops the pipeline's references to the last record's memory.
func (p *Pipeline) ReleaseRecord() {
	p.record = connect.Record{}
	p.transforms.ReleaseRecord()
	clear(p.headers[:cap(p.headers)])
}

// copyOf copies the list of headers too, since it is easy to change by mistake.
func (p *Pipeline) copyOf(r *connect.Record) *connect.Record {
	p.record = *r
	if r.Headers != nil {
		p.headers = append(p.headers[:0], r.Headers...)
		p.record.Headers = p.headers
	}
	return &p.record
}

// EncodeRaw makes m of a record that holds only bytes. It needs no Pipeline, so
// any goroutine may call it.
func EncodeRaw(r *connect.Record, m *producer.Message) error {
	raw := r.Key.Value == nil && r.Value.Value == nil && r.Encoded == nil
	m.Key, m.Value = r.Key.Raw, r.Value.Raw
	for _, h := range r.Headers {
		raw = raw && h.Value.Value == nil
		m.Headers = append(m.Headers, producer.Header{Name: h.Name, Value: h.Value.Raw})
	}
	if !raw {
		return errors.New("its key, value and headers must be bytes in Data.Raw")
	}
	return setDestination(r, m)
}

func setDestination(r *connect.Record, m *producer.Message) error {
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

func (p *Pipeline) convert(ctx context.Context, using *converters, r *connect.Record, m *producer.Message, headers *[]producer.Header) (err error) {
	c := &p.conversion
	c.Topic = r.Topic
	if first := len(*headers); len(r.Headers) > 0 {
		c.Part = connect.PartHeader
		for i := range r.Headers {
			h := &r.Headers[i]
			c.Header = h.Name
			bytes, err := using.header.Encode(ctx, c, h.Value)
			if err != nil {
				return pluginError(ctx, stageHeader, r.Topic, fmt.Errorf("header %.100q: %w", h.Name, err))
			}
			*headers = append(*headers, producer.Header{Name: h.Name, Value: bytes})
		}
		m.Headers = (*headers)[first:len(*headers):len(*headers)]
	}
	isParsedNull := chain.IsParsedNull(r.Value)
	if using.keepRaw && r.Key.Value == nil && r.Value.Value == nil && !isParsedNull {
		m.Key, m.Value = r.Key.Raw, r.Value.Raw // the common case, without two calls
		return nil
	}
	c.Part, c.Header, c.Headers = connect.PartKey, "", nil
	if m.Key, err = using.key.Encode(ctx, c, r.Key); err != nil {
		return pluginError(ctx, stageKey, r.Topic, err)
	}
	addHeaders(c, m, headers)
	c.Part = connect.PartValue
	if m.Value, err = using.value.Encode(ctx, c, r.Value); err != nil {
		return pluginError(ctx, stageValue, r.Topic, err)
	}
	if isParsedNull && m.Value == nil {
		return pluginError(ctx, stageValue, r.Topic, errParsedNull)
	}
	addHeaders(c, m, headers)
	return nil
}

var errParsedNull = errors.New("the value is the JSON text null, and this converter would write a tombstone, which deletes its key: " +
	"to drop such records, put a Filter with the predicate RecordIsTombstone after ParseJson")

// addHeaders moves the headers that a converter added to m, whose own are last in headers.
func addHeaders(c *connect.Conversion, m *producer.Message, headers *[]producer.Header) {
	if len(c.Headers) == 0 {
		return
	}
	first := len(*headers) - len(m.Headers)
	for _, h := range c.Headers {
		*headers = append(*headers, producer.Header{Name: h.Name, Value: h.Value})
	}
	m.Headers, c.Headers = (*headers)[first:len(*headers):len(*headers)], nil
}

// pluginError decides whether the record is at fault for a plugin's error. Only
// then may errors.tolerance skip it.
func pluginError(ctx context.Context, at stage, topic string, err error) error {
	var class string
	if failed, ok := errors.AsType[*chain.StageError](err); ok {
		class = failed.Class
	} else if failed, ok := errors.AsType[*chain.DecodeError](err); ok {
		at, class = decoderStage(failed.Part), failed.Class
	} else if failed, ok := errors.AsType[classError](err); ok {
		class = failed.class
	}
	switch {
	case connect.IsRetriable(err) || plugin.Interrupted(ctx, err):
		return connect.Retriable(&conversionOutage{stage: at, topic: topic, cause: err})
	case errors.Is(err, connect.ErrFatal):
		return fmt.Errorf("a record for topic %.300q %s: %w", topic, at.failure, err)
	case at == stageTransform && errors.Is(err, java.ErrMatchTimeout):
		// A pattern that is too slow is the config's fault.
		return fmt.Errorf("transforming a record for topic %.300q: %w", topic, err)
	}
	return &RecordError{stage: at, topic: topic, class: class, cause: err}
}

type conversionOutage struct {
	stage stage
	topic string
	cause error
}

func (e *conversionOutage) Error() string {
	return fmt.Sprintf("a record for topic %.300q %s, and will be tried again: %v", e.topic, e.stage.failure, e.cause)
}

// IsConversionOutage reports whether err is a retriable error from a converter,
// a transform or a predicate, or such a plugin's answer to being cancelled.
func IsConversionOutage(err error) bool {
	_, is := errors.AsType[*conversionOutage](err)
	return is
}
