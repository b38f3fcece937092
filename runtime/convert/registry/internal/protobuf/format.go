// Package protobuf maps between Connect's data and Protobuf, as Confluent's
// ProtobufConverter does. protocompile parses schema text, and dynamicpb reads
// and writes the bytes.
package protobuf

import (
	"github.com/penstock-connect/penstock/connect"
	"github.com/penstock-connect/penstock/runtime/convert/registry/internal/format"
)

// Limits on schemas and records, which may be hostile.
const (
	maxSchemaBytes = 4 << 20 // of a schema with all that it imports
	maxTokens      = 300_000 // likewise
	maxFields      = 50_000  // fields and enum symbols, counting a type each time that it is used
	maxNameLength  = 512
	maxDepth       = 100 // of brackets in a schema's text, and of messages in data
	maxDecodeBytes = 128 << 20
)

// New returns the format. Its settings take effect through its Declare.
func New() format.Format { return &settings{} }

type settings struct {
	fullNames, scrubNames, intForEnums      bool
	optionalForNulls, wrapperForNulls       bool
	structForNulls, ignoreDefaults          bool
	flattenUnions, indexUnions, generalized bool
	unwrapRoot, optionalForProto2           bool
	skipKnownTypes                          bool
}

func (*settings) Type() string { return format.Protobuf }

func (s *settings) Declare(c *connect.Config) {
	c.Bool(&s.fullNames, "enhanced.protobuf.schema.support", "Read messages and enums under their full names.").Default("false")
	c.Bool(&s.scrubNames, "scrub.invalid.names", "Rewrite the names that Protobuf does not allow.").Default("false")
	c.Bool(&s.intForEnums, "int.for.enums", "Read enums as their numbers.").Default("false")
	c.Bool(&s.optionalForNulls, "optional.for.nullables", "Keep nulls apart from zeros with the keyword optional.").Default("false")
	c.Bool(&s.wrapperForNulls, "wrapper.for.nullables", "Keep nulls apart from zeros with Google's wrapper messages.").Default("false")
	c.Bool(&s.structForNulls, "generate.struct.for.nulls", "Read an unset message as a struct of zeros.").Default("false")
	c.Bool(&s.ignoreDefaults, "ignore.default.for.nullables", "Leave a null field unset though its schema has a default.").Default("false")
	c.Bool(&s.flattenUnions, "flatten.unions", "Read a oneof's members as fields of their message.").Default("false")
	c.Bool(&s.indexUnions, "generate.index.for.unions", "Add its index to the name of a oneof's field.").Default("true")
	c.Bool(&s.generalized, "generalized.sum.type.support", "Mark the unions and enums that are read in the way that all three formats know.").Default("false")
	c.Bool(&s.unwrapRoot, "wrapper.for.raw.primitives", "Read a record that is one of Google's wrapper messages as its value.").Default("true")
	c.Bool(&s.optionalForProto2, "optional.for.proto2", "Read an unset optional field of proto2 as null.").Default("true")
	c.Bool(&s.skipKnownTypes, "skip.known.types", "Do not register Google's and Confluent's files as references.").Default("true")
}
