package task

import (
	"context"
	"fmt"
	"time"

	"github.com/penstock-connect/penstock/connect"
	"github.com/penstock-connect/penstock/internal/kafka"
	"github.com/penstock-connect/penstock/internal/kafka/recordbatch"
	"github.com/penstock-connect/penstock/runtime/internal/chain"
	"github.com/penstock-connect/penstock/runtime/internal/spec"
)

// Decoder is a [Pipeline] in a sink's direction: converters, then transforms. One
// goroutine uses it at a time, and guards it against a plugin's panic.
type Decoder struct {
	key, value, header spec.Decoder
	transforms         *chain.Chain
	report             *Reporter

	conversion connect.Conversion
	raw        []connect.RawHeader
}

// NewDecoder returns the Decoder of a sink's plugins.
func NewDecoder(c *spec.Connector, report *Reporter) *Decoder {
	return &Decoder{key: c.Sink.Key, value: c.Sink.Value, header: c.Sink.Header, transforms: &c.Transforms, report: report}
}

// Decode converts and transforms a consumed record into r, and reports whether r is
// to be delivered. r's headers are appended to headers, which a batch can share.
// Its errors are as [Pipeline.Encode]'s.
func (d *Decoder) Decode(ctx context.Context, from kafka.TopicPartition, in *recordbatch.Record, r *connect.Record, headers *[]connect.Header) (keep bool, err error) {
	*r = connect.Record{Topic: from.Topic, Partition: from.Partition, HasPartition: true, Offset: in.Offset, HasOffset: true}
	if in.Timestamp >= 0 {
		r.Time = time.UnixMilli(in.Timestamp)
	}
	if err := d.convert(ctx, in, r, headers); err != nil {
		return false, err
	}
	if d.transforms.Empty() {
		return true, nil
	}
	if keep, err = d.transforms.Apply(ctx, r); err != nil {
		return false, pluginError(ctx, stageTransform, from.Topic, err)
	}
	r.Offset, r.HasOffset = in.Offset, true
	return keep, nil
}

// RetryDecode repeats a Decode that meets an outage, with backoff, until the outage
// ends or ctx does.
func (d *Decoder) RetryDecode(ctx context.Context, decode func() error) error {
	return d.report.Retry(ctx, Converting, decode)
}

func (d *Decoder) convert(ctx context.Context, in *recordbatch.Record, r *connect.Record, headers *[]connect.Header) (err error) {
	d.raw = d.raw[:0]
	for _, h := range in.Headers {
		d.raw = append(d.raw, connect.RawHeader(h))
	}
	c := &d.conversion
	*c = connect.Conversion{Topic: r.Topic, Part: connect.PartKey, Headers: d.raw}
	if r.Key, err = d.key.Decode(ctx, c, in.Key); err != nil {
		return converterError(ctx, stageKey, r.Topic, d.key, err)
	}
	c.Part, c.Headers = connect.PartValue, d.raw
	if r.Value, err = d.value.Decode(ctx, c, in.Value); err != nil {
		return converterError(ctx, stageValue, r.Topic, d.value, err)
	}
	if len(in.Headers) == 0 {
		return nil
	}
	first := len(*headers)
	c.Part, c.Headers = connect.PartHeader, nil
	for _, h := range in.Headers {
		c.Header = h.Name
		value, err := d.header.Decode(ctx, c, h.Value)
		if err != nil {
			return converterError(ctx, stageHeader, r.Topic, d.header, fmt.Errorf("header %.100q: %w", h.Name, err))
		}
		*headers = append(*headers, connect.Header{Name: h.Name, Value: value})
	}
	r.Headers = (*headers)[first:len(*headers):len(*headers)]
	return nil
}

func converterError(ctx context.Context, at stage, topic string, converter spec.Decoder, err error) error {
	return pluginError(ctx, at, topic, classError{converter.Class, err})
}

// classError carries a converter's class to its record's dead letter.
type classError struct {
	class string
	error
}

func (e classError) Unwrap() error { return e.error }
