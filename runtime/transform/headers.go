package transform

import (
	"context"
	"errors"
	"slices"

	"github.com/penstock-connect/penstock/connect"
	"github.com/penstock-connect/penstock/runtime/internal/model"
)

// growHeaders gives r its own copy of its headers, with room for more.
func growHeaders(r *connect.Record, room int) {
	r.Headers = append(make([]connect.Header, 0, len(r.Headers)+room), r.Headers...)
}

type insertHeader struct{ header connect.Header }

func (t *insertHeader) Declare(c *connect.Config) {
	c.String(&t.header.Name, "header", "The name of the header to add.").Required()
	requiredText(c, nil, "value.literal", "Its value. Numbers, booleans, dates, lists and maps are read as such.").
		Parse(func(text string) error {
			t.header.Value = model.ParseLiteral(text)
			return nil
		})
}

func (t *insertHeader) Apply(_ context.Context, r *connect.Record) (bool, error) {
	growHeaders(r, 1)
	r.Headers = append(r.Headers, t.header)
	return true, nil
}

type dropHeaders struct{ names []string }

func (t *dropHeaders) Declare(c *connect.Config) {
	declareNames(c, &t.names, "headers", "The names of the headers to remove.").Required()
}

func (t *dropHeaders) Apply(_ context.Context, r *connect.Record) (bool, error) {
	if dropped := func(h connect.Header) bool { return slices.Contains(t.names, h.Name) }; slices.ContainsFunc(r.Headers, dropped) {
		r.Headers = slices.DeleteFunc(slices.Clone(r.Headers), dropped)
	}
	return true, nil
}

type headerFrom struct {
	structs         structRewriter
	fields, headers []string
	operation       string
	// These are for V2.
	paths  []path
	nested *nestedEditor
}

func (t *headerFrom) Declare(c *connect.Config) {
	c.List(&t.fields, "fields", "The fields that become headers.").Required().Parse(t.parsePaths)
	c.List(&t.headers, "headers", "The headers' names, one for each field.").Required()
	c.String(&t.operation, "operation", "Whether the fields are removed (move) or stay (copy).").Required().OneOf("move", "copy")
	declareDefaults(c, &t.structs.useDefaults)
	t.nested = declareNested(c, &t.structs.useDefaults)
	c.Check(func() error {
		if len(t.fields) != len(t.headers) {
			return errors.New("list as many headers as fields")
		}
		return nil
	}, "headers", "fields")
}

func (t *headerFrom) parsePaths(string) error {
	if t.nested == nil {
		return nil
	}
	return t.nested.edit(t.fields, false, func(_ string, e *fieldEdit) { e.drop, t.paths = true, append(t.paths, e.path) })
}

// rewriteNested gives a null header for what a map lacks, as V1 does.
func (t *headerFrom) rewriteNested(r *connect.Record, d connect.Data) (connect.Data, error) {
	if d.IsNull() {
		return d, needsFields(nil)
	}
	growHeaders(r, len(t.paths))
	for n, p := range t.paths {
		value, err := p.read(d, t.structs.useDefaults)
		if errors.Is(err, errNoField) {
			if _, inStruct := value.Value.(*connect.Struct); inStruct {
				return d, unknownField(p.String())
			}
			value = connect.Data{}
		} else if err != nil {
			return d, fieldError(p.String(), err)
		}
		r.Headers = append(r.Headers, connect.Header{Name: t.headers[n], Value: value})
	}
	if t.operation == "copy" {
		return d, nil
	}
	return t.nested.rewrite(r, d)
}

func (t *headerFrom) rewrite(r *connect.Record, d connect.Data) (connect.Data, error) {
	if t.nested != nil {
		return t.rewriteNested(r, d)
	}
	if d.Schema == nil {
		return t.rewriteMap(r, d)
	}
	in, err := asStruct(d)
	if err != nil {
		return d, err
	}
	growHeaders(r, len(t.fields))
	for n, name := range t.fields {
		i := fieldIndex(d.Schema, name)
		if i < 0 {
			return d, unknownField(name)
		}
		value := connect.Data{Schema: d.Schema.Fields[i].Schema, Value: fieldValue(in, i, t.structs.useDefaults)}
		if value.IsNull() && !value.Schema.Optional {
			return d, nullInRequired(name)
		}
		r.Headers = append(r.Headers, connect.Header{Name: t.headers[n], Value: value})
	}
	if t.operation == "copy" {
		return d, nil
	}
	return t.structs.update(d, t.planMove, nil)
}

func (t *headerFrom) rewriteMap(r *connect.Record, d connect.Data) (connect.Data, error) {
	in, err := asMap(d)
	if err != nil {
		return d, err
	}
	growHeaders(r, len(t.fields))
	out := copyMap(in, 0)
	for n, name := range t.fields {
		r.Headers = append(r.Headers, connect.Header{Name: t.headers[n], Value: connect.Data{Value: entryValue(in, name)}})
		if i := entryIndex(out.entries, name); i >= 0 && t.operation == "move" {
			out.entries = slices.Delete(out.entries, i, i+1)
		}
	}
	return connect.Data{Value: out.hashed()}, nil
}

func (t *headerFrom) planMove(source *connect.Schema) (*layout, error) {
	l := &layout{schema: derivedSchema(source, connect.TypeStruct)}
	for i, field := range source.Fields {
		if !slices.Contains(t.fields, field.Name) {
			l.carry(i, field.Name, field.Schema)
		}
	}
	return l, nil
}
