// Package jsonschema maps between JSON Schema and Connect's data model, as
// Confluent's JsonSchemaConverter does.
package jsonschema

import (
	"errors"
	"fmt"
	"strings"

	"github.com/penstock-connect/penstock/connect"
	"github.com/penstock-connect/penstock/runtime/convert/registry/internal/format"
	"github.com/penstock-connect/penstock/runtime/internal/jsondata"
	"github.com/penstock-connect/penstock/runtime/internal/model"
)

// The names that stand, in a Connect schema, for what only JSON Schema has.
const (
	namespace = "io.confluent.connect.json."
	unionName = namespace + "OneOf"
	enumName  = namespace + "Enum"
)

type jsonFormat struct {
	numericDecimals, openObjects, optionalUnlessRequired, keepNulls bool

	parser jsondata.Parser
}

// New returns the format. Its settings take effect through its Declare.
func New() format.Format { return &jsonFormat{openObjects: true} }

func (*jsonFormat) Type() string { return format.JSON }

func (f *jsonFormat) Declare(c *connect.Config) {
	c.String(nil, "decimal.format", "Write decimals as base64 text or as numbers.").Default("BASE64").OneOf("BASE64", "NUMERIC").AnyCase().
		Parse(func(text string) error { f.numericDecimals = text == "NUMERIC"; return nil })
	c.Bool(&f.openObjects, "object.additional.properties", "Let a struct's schema allow properties that it does not list.").Default("true")
	c.Bool(&f.optionalUnlessRequired, "use.optional.for.nonrequired", "Read a property that is not required as an optional field.").Default("false")
	c.Bool(&f.keepNulls, "ignore.default.for.nullables", "Keep a null in an optional field that has a default.").Default("false")
	c.Bool(new(bool), "json.fail.invalid.schema", "Only false is accepted.").Default("false").Validate(func(text string) error {
		if strings.EqualFold(text, "true") {
			return errors.New("records are checked for their types, but not against constraints such as pattern or minimum; remove it")
		}
		return nil
	})
	c.NoEffect("generalized.sum.type.support", "unions and enums keep their JSON Schema names")
	for _, name := range []string{"schemas.cache.size", "schemas.cache.config"} {
		c.NoEffect(name, "the caches have fixed bounds")
	}
}

func (*jsonFormat) WritesNull(s *connect.Schema) bool { return s != nil && s.Optional }

func (f *jsonFormat) Parse(text *format.Text) (format.Schema, error) {
	documents, err := parseDocuments(text)
	if err != nil {
		return nil, err
	}
	root, err := compile(documents, f.optionalUnlessRequired)
	if err != nil {
		return nil, err
	}
	return &schema{format: f, documents: documents, digest: documents.digest(), root: root}, nil
}

type schema struct {
	format    *jsonFormat
	documents documents
	digest    string
	root      *node
}

func (s *schema) Name([]int) string { return s.root.schema.Name }

func (s *schema) Equal(other format.Schema) bool {
	o, ok := other.(*schema)
	return ok && s.digest == o.digest
}

func (s *schema) Encoder(from *connect.Schema) (format.Encoder, error) {
	e := &encoder{format: s.format, from: from, foreign: s.root}
	if from == nil {
		return e, nil
	}
	text, err := s.format.Print(from)
	if err != nil {
		return nil, err
	}
	if own, err := parseDocuments(text); err == nil && own.digest() == s.digest {
		e.foreign = nil
	}
	return e, nil
}

type encoder struct {
	format *jsonFormat
	from   *connect.Schema
	// foreign is the registry's schema, unless that was printed from the data's.
	foreign *node
}

func (e *encoder) Append(dst []byte, d connect.Data) ([]byte, error) {
	w := writer{format: e.format}
	out, err := w.value(dst, e.from, e.foreign, model.Box(d))
	if err != nil || e.foreign == nil {
		return out, err
	}
	// Reading it back is the surest way to know that a consumer can.
	value, err := e.format.parser.Parse(out[len(dst):])
	if err == nil {
		r := reader{budget: readBudget, strict: true}
		_, err = r.value(e.foreign, value)
	}
	if err != nil {
		return nil, fmt.Errorf("the record does not fit the registry's schema: %w", err)
	}
	return out, nil
}

func (s *schema) Decoder(_ []int, version int) (format.Decoder, error) {
	root, err := s.versioned(version, s.format.optionalUnlessRequired)
	return &decoder{schema: s, version: version, root: root}, err
}

func (s *schema) versioned(version int, optionalUnlessRequired bool) (*node, error) {
	root, err := compile(s.documents, optionalUnlessRequired)
	if err == nil && root.schema.Version == 0 {
		root.schema.Version = version
	}
	return root, err
}

type decoder struct {
	schema  *schema
	version int
	root    *node
	// relaxed is root with use.optional.for.nonrequired, made on first need.
	relaxed *node
}

func (d *decoder) Decode(payload []byte) (connect.Data, error) {
	parsed, err := d.schema.format.parser.Parse(payload)
	if err != nil || d.root.hasUntyped { // no Connect schema could describe it
		return connect.Data{Value: parsed}, err
	}
	data, incomplete, err := d.read(d.root, parsed)
	if err != nil || !incomplete {
		return data, err
	}
	// The record is valid, but root's Connect schema requires a field that it lacks.
	if d.relaxed == nil {
		if d.relaxed, err = d.schema.versioned(d.version, true); err != nil {
			return connect.Data{}, err
		}
	}
	data, _, err = d.read(d.relaxed, parsed)
	return data, err
}

func (d *decoder) read(root *node, parsed any) (_ connect.Data, incomplete bool, _ error) {
	r := reader{budget: readBudget, keepNulls: d.schema.format.keepNulls}
	value, err := r.value(root, parsed)
	return connect.Data{Schema: root.schema, Value: value}, r.incomplete, err
}
