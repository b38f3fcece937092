// Package format says what a schema format gives the registry converters. A format
// does no I/O, and knows nothing of ids, subjects or framing. Each of its errors is
// the record's fault. The converter caches what it makes, and calls it from one
// goroutine at a time, so encoders and decoders may keep scratch space.
package format

import (
	"errors"

	"github.com/penstock-connect/penstock/connect"
)

// The registry's names for the formats.
const (
	Avro     = "AVRO"
	Protobuf = "PROTOBUF"
	JSON     = "JSON"
)

// Format maps between Connect's schemas and those of one format. Each converter has its own.
type Format interface {
	// Type is [Avro], [Protobuf] or [JSON].
	Type() string
	// Declare binds the settings that only this format has.
	Declare(*connect.Config)
	// Print returns the schema that Confluent's converter would register for
	// schema, which is nil for schemaless data.
	Print(schema *connect.Schema) (*Text, error)
	// Parse reads a schema that came from Print or from a registry, which may be hostile.
	Parse(*Text) (Schema, error)
}

// NullWriter is a [Format] that writes some nulls as a payload. With any other,
// a null stays a null and never reaches an [Encoder].
type NullWriter interface {
	WritesNull(schema *connect.Schema) bool
}

// Text is a schema as a registry holds it.
type Text struct {
	Schema     string
	References []Reference
}

// Reference is a schema that another one imports. References form no cycle, and
// their number and depth are bounded. Those from Print are registered before
// the schema that imports them, each with its Name as the subject.
type Reference struct {
	// Name is how the importing schema calls it: a type's full name, a path or a URL.
	Name string
	Text *Text
}

// Imports lists what t refers to, directly or not. Each name comes once, and
// after the names that it refers to itself.
func (t *Text) Imports() []Reference {
	var all []Reference
	seen := map[string]bool{}
	var visit func(*Text)
	visit = func(t *Text) {
		for _, r := range t.References {
			if !seen[r.Name] {
				seen[r.Name] = true
				visit(r.Text)
				all = append(all, r)
			}
		}
	}
	visit(t)
	return all
}

// Schema is a parsed schema. In its methods, indexes is the path to a message
// in a Protobuf file. It comes from the record, so it may lead nowhere. It is nil
// for the other formats, and nil also means the file's first message.
type Schema interface {
	// Name is the record's full name, for the subject strategies that use it, or "" if it has none.
	Name(indexes []int) string
	// Equal reports whether other, of the same format, says the same however it is spelled
	// or ordered. The converter then takes other's id and registers nothing, so
	// bytes that are encoded for one must be right for the other.
	Equal(other Schema) bool
	// Encoder prepares to write data whose Connect schema is from, or nil for
	// schemaless data such as parsed JSON. With a latest or fixed schema, this schema
	// was not printed from it, and fields are matched by name.
	Encoder(from *connect.Schema) (Encoder, error)
	// Decoder prepares to read. version is the schema's in its subject, or 0 if that is
	// not known; it becomes the Connect schema's version unless the text gives one.
	Decoder(indexes []int, version int) (Decoder, error)
}

// Encoder writes the data of one Connect schema.
type Encoder interface {
	// Append appends the payload for d, with no framing, and keeps nothing of d or dst.
	Append(dst []byte, d connect.Data) ([]byte, error)
}

// Indexed is an [Encoder] of Protobuf. The converter frames its indexes, and
// takes [0] for an encoder that has no such method.
type Indexed interface {
	Indexes() []int
}

// MaxRepeatedText bounds the field names, enum symbols and defaults in one decoded record.
// Decoding only points to them, but the next converter writes out each use.
const MaxRepeatedText = 128 << 20

// ErrRepeatedText is the fault of a record that is over [MaxRepeatedText].
var ErrRepeatedText = errors.New("the record repeats its schema's names, symbols and defaults for more than the limit of 128 MiB")

// Decoder reads the payloads of one schema.
type Decoder interface {
	// Decode reads a payload with no framing, which may be empty or hostile. The
	// result may point into payload, and must not change in later calls.
	Decode(payload []byte) (connect.Data, error)
}
