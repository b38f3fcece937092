package transform

import (
	"fmt"
	"slices"

	"github.com/penstock-connect/penstock/connect"
	"github.com/penstock-connect/penstock/runtime/internal/model"
)

// needsFields is the error for a value that has no fields to work on.
func needsFields(value any) error {
	if value == nil {
		return noFields("null", "skip nulls with a negated RecordIsTombstone predicate")
	}
	return noFields(model.Describe(value), fixFor(model.TypeOf(value)))
}

func schemaNeedsFields(schema *connect.Schema) error {
	return noFields(model.DescribeType(schema.Type), fixFor(schema.Type))
}

// fixFor does not suggest HoistField: after it, MaskField and ReplaceField
// would run without an error and leave the fields inside the text as they are.
func fixFor(got connect.Type) string {
	if got == connect.TypeBytes || got == connect.TypeString {
		return model.NeverParsed
	}
	return "only an object has fields"
}

func noFields(got, fix string) error {
	return fmt.Errorf("it needs a struct, or a map with no schema, and got %s: %s", got, fix)
}

func fieldError(name string, err error) error { return fmt.Errorf("field %.100q: %w", name, err) }

func unknownField(name string) error { return model.MissingFieldError(name) }

func nullInRequired(name string) error {
	return fmt.Errorf("field %.100q is required, and is null", name)
}

func asStruct(d connect.Data) (*connect.Struct, error) {
	s, ok := d.Value.(*connect.Struct)
	if !ok {
		return nil, needsFields(model.Box(d))
	}
	if d.Schema.Type != connect.TypeStruct || !model.Fits(s, d.Schema) {
		return nil, model.ErrStructShape
	}
	return s, nil
}

func structData(s *connect.Struct) connect.Data { return connect.Data{Schema: s.Schema, Value: s} }

// newStruct makes a struct of nulls, in one allocation if it is small.
func newStruct(schema *connect.Schema) *connect.Struct {
	const small = 4
	n := len(schema.Fields)
	if n > small {
		return &connect.Struct{Schema: schema, Values: make([]any, n)}
	}
	both := new(struct {
		connect.Struct
		space [small]any
	})
	both.Struct = connect.Struct{Schema: schema, Values: both.space[:n:n]}
	return &both.Struct
}

// structMaker is newStruct, until it is given a scratch to take structs from.
type structMaker struct{ scratch *model.Scratch }

func (m structMaker) newStruct(schema *connect.Schema) *connect.Struct {
	if m.scratch == nil {
		return newStruct(schema)
	}
	return m.scratch.Struct(schema)
}

func fieldIndex(schema *connect.Schema, name string) int {
	return slices.IndexFunc(schema.Fields, func(f connect.SchemaField) bool { return f.Name == name })
}

// derivedSchema starts a schema that keeps only the labels of its source, as
// Java's transforms do: it is required, and has no default.
func derivedSchema(source *connect.Schema, kind connect.Type) *connect.Schema {
	return &connect.Schema{Type: kind, Name: source.Name, Version: source.Version, Doc: source.Doc, Parameters: source.Parameters}
}

// layout says how to make structs of one schema from those of another. It is
// worked out once for each source schema.
type layout struct {
	schema *connect.Schema
	// from has the source index of each leading field; the others are new.
	from []int
	// targets are the indexes of the fields that the transform works on.
	targets []int
}

// structRewriter makes new structs from old ones, with a layout for each schema.
type structRewriter struct {
	layouts     model.Cache[*connect.Schema, *layout]
	useDefaults bool
	maker       structMaker
}

func declareDefaults(c *connect.Config, dst *bool) {
	c.Bool(dst, "replace.null.with.default", "Read a struct's null field as its schema's default.").Default("true")
}

func fieldValue(s *connect.Struct, i int, useDefault bool) any {
	if s.Values[i] == nil && useDefault {
		return s.Schema.Fields[i].Schema.Default
	}
	return s.Values[i]
}

// project copies the struct in d into a new one, laid out by plan.
func (w *structRewriter) project(d connect.Data, plan func(*connect.Schema) (*layout, error)) (*connect.Struct, *layout, error) {
	in, err := asStruct(d)
	if err != nil {
		return nil, nil, err
	}
	to, err := w.layouts.Get(d.Schema, plan)
	if err != nil {
		return nil, nil, err
	}
	out := w.maker.newStruct(to.schema)
	for i, from := range to.from {
		if out.Values[i] = fieldValue(in, from, w.useDefaults); out.Values[i] == nil && !to.schema.Fields[i].Schema.Optional {
			return nil, nil, nullInRequired(to.schema.Fields[i].Name)
		}
	}
	return out, to, nil
}

// update is project, with each target field that is not null then changed.
func (w *structRewriter) update(d connect.Data, plan func(*connect.Schema) (*layout, error),
	change func(field connect.SchemaField, value any) (any, error),
) (connect.Data, error) {
	out, to, err := w.project(d, plan)
	if err != nil {
		return d, err
	}
	for _, i := range to.targets {
		if field := d.Schema.Fields[to.from[i]]; out.Values[i] != nil {
			if out.Values[i], err = change(field, out.Values[i]); err != nil {
				return d, fieldError(field.Name, err)
			}
		}
	}
	return structData(out), nil
}

// sameFields lays out every field of source where it was, under a derived
// schema. Those that are named become targets.
func sameFields(source *connect.Schema, names ...string) *layout {
	l := &layout{schema: derivedSchema(source, connect.TypeStruct)}
	for i, field := range source.Fields {
		l.carry(i, field.Name, field.Schema)
		if slices.Contains(names, field.Name) {
			l.targets = append(l.targets, i)
		}
	}
	return l
}

func (l *layout) carry(from int, name string, schema *connect.Schema) {
	l.from = append(l.from, from)
	l.schema.Fields = append(l.schema.Fields, connect.SchemaField{Name: name, Schema: schema})
}

func checkDistinct(schema *connect.Schema) error {
	seen := make(map[string]bool, len(schema.Fields))
	for _, field := range schema.Fields {
		if seen[field.Name] {
			return fmt.Errorf("the result would have two fields named %.100q: choose another name", field.Name)
		}
		seen[field.Name] = true
	}
	return nil
}
