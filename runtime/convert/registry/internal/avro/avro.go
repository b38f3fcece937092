// Package avro maps between Connect's data and Avro as Confluent's AvroConverter does.
package avro

import (
	"fmt"

	"github.com/penstock-connect/penstock/connect"
	"github.com/penstock-connect/penstock/runtime/convert/registry/internal/format"
)

// Confluent's names for what one model has and the other lacks.
const (
	confluent     = "io.confluent.connect.avro."
	unnamedRecord = confluent + "ConnectDefault"
	entryRecord   = confluent + "MapEntry"
	unionStruct   = confluent + "Union"

	// Parameters of Connect schemas.
	enumParam         = confluent + "Enum"
	recordDocParam    = confluent + "record.doc"
	fieldDocParam     = confluent + "field.doc."
	enumDocParam      = confluent + "enum.doc."
	enumDefaultParam  = confluent + "enum.default."
	fieldDefaultParam = confluent + "field.default"
	generalEnumParam  = "org.apache.kafka.connect.data.Enum"
	generalUnionParam = "org.apache.kafka.connect.data.Union"
	fixedSizeParam    = "connect.fixed.size"
	precisionParam    = "connect.decimal.precision"
	oldRecordDocParam = "connect.record.doc"
	oldEnumDocParam   = "connect.enum.doc"

	defaultPrecision = 64
)

// Limits on schemas and records, which may be hostile. The manual lists them.
const (
	maxDepth        = 1000    // of a value, of a schema and of its JSON
	maxSchemaSize   = 100_000 // types, with a named type counted at each use; also values in defaults
	maxDecimalBytes = 4096
	maxNameBytes    = 1000
)

func errTooDeep() error {
	return fmt.Errorf("it is nested more than %d levels deep", maxDepth)
}

type settings struct {
	metadata, enhanced, generalized, scrub bool
	optionalKeys, keepNulls                bool
	flattenUnions, fieldDocs               bool
}

// New returns the format of AvroConverter. Its settings take effect through Declare.
func New() format.Format { return &settings{metadata: true, flattenUnions: true} }

func (*settings) Type() string { return format.Avro }

func (o *settings) Declare(c *connect.Config) {
	c.Bool(&o.metadata, "connect.meta.data", "Keep Connect's names, versions, docs, parameters and defaults in the Avro schema.").Default("true")
	c.Bool(&o.enhanced, "enhanced.avro.schema.support", "Write enums as enums, and name a union's fields by their types' full names.").Default("false")
	c.Bool(&o.generalized, "generalized.sum.type.support", "Describe enums and unions in the form that the three registry converters share.").Default("false")
	c.Bool(&o.scrub, "scrub.invalid.names", "Replace the characters that Avro does not allow in a name.").Default("false")
	c.Bool(&o.optionalKeys, "allow.optional.map.keys", "Write a map whose keys are optional strings as an Avro map.").Default("false")
	c.Bool(&o.keepNulls, "ignore.default.for.nullables", "Write an optional field's null as null, not as its default.").Default("false")
	c.Bool(&o.flattenUnions, "flatten.singleton.unions", "Read a union of one type as that type.").Default("true")
	c.Bool(&o.fieldDocs, "discard.type.doc.default", "Map a field's Avro doc to the doc of its Connect schema, not to a parameter.").Default("false")
	for _, key := range []string{"schemas.cache.size", "schemas.cache.config"} {
		c.NoEffect(key, "the caches have fixed bounds")
	}
	for _, key := range []string{"avro.use.logical.type.converters", "avro.reflection.allow.null", "avro.remove.java.properties", "specific.avro.reader"} {
		c.NoEffect(key, "it concerns Java classes, and records here are Connect data")
	}
}

// enumKey is the parameter that holds an enum's name, and starts those of its symbols.
func (o *settings) enumKey() string {
	if o.generalized {
		return generalEnumParam
	}
	return enumParam
}

func (o *settings) Print(s *connect.Schema) (*format.Text, error) {
	root, err := fromConnect(o, s)
	if err != nil {
		return nil, fmt.Errorf("the schema cannot be written as Avro: %w", err)
	}
	return &format.Text{Schema: printSchema(root, false)}, nil
}

func (o *settings) Parse(text *format.Text) (format.Schema, error) {
	root, err := parse(text)
	if err != nil {
		return nil, fmt.Errorf("invalid Avro schema: %w", err)
	}
	return &schema{settings: o, root: root}, nil
}

type schema struct {
	settings *settings
	root     *node
}

func (s *schema) Name([]int) string {
	root := s.root
	if root.optional != nil {
		root = root.optional
	}
	if root.kind != kindRecord {
		return ""
	}
	return root.name
}

func (s *schema) Equal(other format.Schema) bool {
	o, ok := other.(*schema)
	return ok && printSchema(s.root, true) == printSchema(o.root, true)
}

func (s *schema) Encoder(from *connect.Schema) (format.Encoder, error) {
	return &encoder{settings: s.settings, root: s.root, from: from}, nil
}

func (s *schema) Decoder(_ []int, version int) (format.Decoder, error) {
	to, err := toConnect(s.settings, s.root, version)
	if err != nil {
		return nil, fmt.Errorf("the Avro schema cannot be read as Connect's: %w", err)
	}
	return &decoder{settings: s.settings, root: s.root, schema: to}, nil
}

func param(s *connect.Schema, name string) string {
	text, _ := s.Parameters.Get(name).(string)
	return text
}

// isUnion reports whether s is a struct that stands for a union, with a field for each branch.
func isUnion(s *connect.Schema) bool {
	return s.Type == connect.TypeStruct && (s.Name == unionStruct || param(s, generalUnionParam) != "")
}
