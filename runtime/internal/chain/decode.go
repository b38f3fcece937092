package chain

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/penstock-connect/penstock/connect"
	"github.com/penstock-connect/penstock/internal/java"
	"github.com/penstock-connect/penstock/runtime/internal/catalog"
	"github.com/penstock-connect/penstock/runtime/internal/model"
)

// decoder is a converter that reads one part of a source's records before the transforms.
type decoder struct {
	part      connect.Part
	class     string
	converter connect.Decoder
}

// The headers come last, since the other two decoders are given them as bytes.
func decodedParts() []connect.Part {
	return []connect.Part{connect.PartKey, connect.PartValue, connect.PartHeader}
}

// DeclareDecoders declares key.decoder, value.decoder and header.decoder, which
// only a source has. It follows Declare.
func (ch *Chain) DeclareDecoders(c *connect.Config, plugins *catalog.Catalog) {
	for _, part := range decodedParts() {
		key := catalog.DecoderKey(part)
		setting := c.Class(nil, key, fmt.Sprintf("A converter that reads each %s from the source's bytes, before the transforms. "+
			"Its settings go under %s.*.", part, key))
		name, _ := c.Lookup(key)
		if name == "" {
			continue
		}
		class, err := plugins.Converter(part, name)
		if err == nil {
			converter := class.New()
			if reader, reads := converter.(connect.Decoder); reads {
				c.Under(key+".", converter.Declare)
				ch.decoders = append(ch.decoders, decoder{part, class.Class, reader})
				continue
			}
			err = errors.New("this converter only writes: use one that also reads")
		}
		c.Prefixed(key + ".") // its settings cannot be checked
		setting.Validate(func(string) error { return err })
	}
}

// Decoder returns the converter that reads a part before the transforms, or nil.
func (ch *Chain) Decoder(part connect.Part) connect.Decoder {
	for _, d := range ch.decoders {
		if d.part == part {
			return d.converter
		}
	}
	return nil
}

// RefuseDecoders declares the keys of DeclareDecoders for a sink, which has no use for them.
func RefuseDecoders(c *connect.Config) {
	for _, part := range decodedParts() {
		c.Refuse(catalog.DecoderKey(part), fmt.Sprintf("a sink reads its records with %s.converter, so set that instead", part))
	}
}

// DecodeError is the failure of a decoder on one record.
type DecodeError struct {
	Part  connect.Part
	Class string
	Err   error
}

func (e *DecodeError) Error() string { return fmt.Sprintf("%s: %v", java.SimpleName(e.Class), e.Err) }

func (e *DecodeError) Unwrap() error { return e.Err }

func (ch *Chain) decode(ctx context.Context, r *connect.Record) error {
	c := &ch.conversion
	c.Topic, c.Header = r.Topic, ""
	if from := r.Position.Partition; from != nil && from.Topic != "" {
		c.Topic = from.Topic
	}
	ch.rawHeaders = ch.rawHeaders[:0]
	for _, h := range r.Headers {
		if raw, ok := bytesOf(h.Value); ok {
			ch.rawHeaders = append(ch.rawHeaders, connect.RawHeader{Name: h.Name, Value: raw})
		}
	}
	for _, d := range ch.decoders {
		var err error
		switch c.Part, c.Headers = d.part, ch.rawHeaders; d.part {
		case connect.PartKey:
			r.Key, err = d.read(ctx, c, r.Key)
			d.dropSchemaID(r, "__key_schema_id")
		case connect.PartValue:
			r.Value, err = d.read(ctx, c, r.Value)
			d.dropSchemaID(r, "__value_schema_id")
		default:
			err = d.readHeaders(ctx, c, r)
		}
		if err != nil {
			return &DecodeError{d.part, d.class, err}
		}
		if ch.observer != nil {
			ch.observer(Step{Key: catalog.DecoderKey(d.part), Class: d.class}, r)
		}
	}
	return nil
}

// read leaves a null without a schema, so that every converter keeps a tombstone.
func (d *decoder) read(ctx context.Context, c *connect.Conversion, data connect.Data) (connect.Data, error) {
	raw, ok := bytesOf(data)
	switch {
	case !ok:
		return data, notBytes(data)
	case raw == nil:
		return connect.Data{}, nil
	}
	return d.converter.Decode(ctx, c, raw)
}

func (d *decoder) readHeaders(ctx context.Context, c *connect.Conversion, r *connect.Record) (err error) {
	r.Headers, c.Headers = slices.Clone(r.Headers), nil
	for i := range r.Headers {
		h := &r.Headers[i]
		c.Header = h.Name
		if h.Value, err = d.read(ctx, c, h.Value); err != nil {
			return fmt.Errorf("header %.100q: %w", h.Name, err)
		}
	}
	return nil
}

func bytesOf(d connect.Data) (raw []byte, ok bool) {
	switch v := d.Value.(type) {
	case nil:
		return d.Raw, true
	case []byte:
		return v, true
	case string:
		return connect.Text(v).Raw, true
	}
	return nil, false
}

func notBytes(d connect.Data) error {
	return fmt.Errorf("it needs bytes or text, and the source gave %s: remove the decoder, "+
		"or, if Pub/Sub attributes made it a struct, set kafka.record.headers=true", model.Describe(d.Value))
}

// dropSchemaID removes the header that names the schema of bytes now decoded. A
// consumer would otherwise read what is written next by the old schema.
func (d *decoder) dropSchemaID(r *connect.Record, name string) {
	if _, unchanged := d.converter.(interface{ KeepsBytes() }); unchanged {
		return
	}
	if named := func(h connect.Header) bool { return h.Name == name }; slices.ContainsFunc(r.Headers, named) {
		r.Headers = slices.DeleteFunc(slices.Clone(r.Headers), named)
	}
}

// decode returns the samples that a decoder can read. What it makes of them is not known.
func (t *trial) decode(d decoder, converters Converters, samples []sample) (passed []sample) {
	side, next := model.Key, converters.Key
	switch d.part {
	case connect.PartValue:
		side, next = model.Value, converters.Value
	case connect.PartHeader:
		return samples
	}
	key := catalog.DecoderKey(d.part)
	t.parsed[side] = true
	for _, s := range samples {
		switch raw, ok := bytesOf(s.data(side)); {
		case s.known[side] && !ok:
			t.fail(s, failure{key: key, subject: key, err: notBytes(s.data(side)), warn: true})
			continue
		case s.known[side] && raw == nil:
			s.set(side, connect.Data{})
		default:
			s.forget(side)
		}
		passed = append(passed, s)
	}
	if _, onlyBytes := next.(interface{ KeepsBytes() }); onlyBytes && !keepsBytesOrText(d.class) {
		t.warnings = append(t.warnings, connect.Warning{Key: key, Message: fmt.Sprintf(
			"%s is set, but only bytes or text can be written, so any record that is something else by then will fail: set %s.converter", key, d.part)})
	}
	return passed
}

func keepsBytesOrText(class string) bool {
	name := java.SimpleName(class)
	return name == "ByteArrayConverter" || name == "StringConverter"
}

// IsParsedNull reports whether d is what ParseJson made of the text null, and so not a tombstone.
func IsParsedNull(d connect.Data) bool { return d.Schema == model.ParsedNull && d.IsNull() }
