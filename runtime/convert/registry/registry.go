// Package registry has Confluent's schema registry converters, under their Java
// class names and with their settings and bytes. Every worker has them.
//
// An error that concerns the registry is retriable, unless the registry itself says
// that it is about the record: an unknown id, or a schema that its subject rejects.
package registry

import (
	"context"
	"fmt"

	"github.com/penstock-connect/penstock/connect"
	"github.com/penstock-connect/penstock/internal/java"
	"github.com/penstock-connect/penstock/runtime/convert/registry/internal/avro"
	"github.com/penstock-connect/penstock/runtime/convert/registry/internal/client"
	"github.com/penstock-connect/penstock/runtime/convert/registry/internal/format"
	"github.com/penstock-connect/penstock/runtime/convert/registry/internal/jsonschema"
	"github.com/penstock-connect/penstock/runtime/convert/registry/internal/protobuf"
	"github.com/penstock-connect/penstock/runtime/internal/model"
)

// Converters lists the registry converters. Each is also a [connect.Decoder].
func Converters() []connect.ConverterPlugin {
	return []connect.ConverterPlugin{
		plugin("io.confluent.connect.avro.AvroConverter", avro.New),
		plugin("io.confluent.connect.json.JsonSchemaConverter", jsonschema.New),
		plugin("io.confluent.connect.protobuf.ProtobufConverter", protobuf.New),
	}
}

func plugin(class string, newFormat func() format.Format) connect.ConverterPlugin {
	return connect.ConverterPlugin{
		Class: class, Parts: []connect.Part{connect.PartKey, connect.PartValue},
		New: func() connect.Converter { return &converter{name: java.SimpleName(class), format: newFormat()} },
	}
}

type converter struct {
	name     string
	format   format.Format
	settings settings
	client   client.Client
	caches   caches
	out      model.Arena
}

func (c *converter) Declare(config *connect.Config) {
	c.client.Declare(config)
	c.client.IsOffline = func(ctx context.Context) bool { return model.TrialOf(ctx) == model.TrialOffline }
	c.settings.declare(config)
	c.format.Declare(config)
}

func (c *converter) Encode(ctx context.Context, to *connect.Conversion, d connect.Data) ([]byte, error) {
	if d.IsNull() {
		if f, ok := c.format.(format.NullWriter); !ok || !f.WritesNull(d.Schema) {
			return nil, nil
		}
	}
	w, err := c.writerFor(ctx, to, d.Schema)
	if err != nil {
		return nil, c.named(err)
	}
	out, err := w.encoder.Append(append(c.out.Draft, w.prefix...), d)
	if err != nil {
		return nil, c.named(err)
	}
	if w.header.Value != nil {
		to.Headers = append(to.Headers, w.header)
	}
	return c.out.Keep(out), nil
}

func (c *converter) Decode(ctx context.Context, from *connect.Conversion, b []byte) (connect.Data, error) {
	if b == nil {
		return connect.Data{}, nil
	}
	f, payload, err := c.unframe(from, b)
	if err != nil {
		return connect.Data{}, c.named(err)
	}
	decoder, err := c.decoderFor(ctx, from, f)
	if err != nil {
		return connect.Data{}, c.named(err)
	}
	d, err := decoder.Decode(payload)
	if err != nil {
		return connect.Data{}, c.named(fmt.Errorf("schema %v: %w", f.id, err))
	}
	return d, nil
}

// PingRegistry checks that the registry answers and accepts the login, for the doctor command.
func (c *converter) PingRegistry(ctx context.Context) error { return c.client.Ping(ctx) }

func (c *converter) Close() error {
	c.client.Close()
	return nil
}

func (c *converter) named(err error) error { return fmt.Errorf("%s: %w", c.name, err) }
