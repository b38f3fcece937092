package transform

import (
	"errors"
	"fmt"

	"github.com/penstock-connect/penstock/connect"
	"github.com/penstock-connect/penstock/runtime/internal/model"
)

type flatten struct {
	delimiter string
	schemas   model.Cache[*connect.Schema, *connect.Schema]
	planned   int // fields visited for the schema in hand
	joined    int // bytes of names made for the record in hand
}

// maxFlattened bounds the work on a schema that uses its structs many times over.
const maxFlattened = 100_000

// maxJoined bounds the names made for one record, since each leaf repeats those around it.
const maxJoined = 32 << 20

var errLongNames = errors.New("the joined names would take more than the limit of 32 MiB")

func (t *flatten) Declare(c *connect.Config) {
	c.String(&t.delimiter, "delimiter", "What joins the names of nested fields.").Default(".")
}

func (t *flatten) rewrite(_ *connect.Record, d connect.Data) (connect.Data, error) {
	if d.IsNull() {
		return d, nil
	}
	t.joined = 0
	if d.Schema == nil {
		in, err := asMap(d)
		if err != nil {
			return d, err
		}
		out := newMap(len(in.Entries))
		err = t.addEntries(&out, "", in)
		return connect.Data{Value: &connect.Map{Entries: out.entries, KeepOrder: in.KeepOrder}}, err
	}
	if _, err := asStruct(d); err != nil {
		return d, err
	}
	schema, err := t.schemas.Get(d.Schema, t.plan)
	if err != nil {
		return d, err
	}
	out := newStruct(schema)
	_, err = fillLeaves(out, 0, d)
	return structData(out), err
}

func (t *flatten) join(prefix, name string) (string, error) {
	if prefix == "" {
		return name, nil
	}
	if t.joined += len(prefix) + len(t.delimiter) + len(name); t.joined > maxJoined {
		return "", errLongNames
	}
	return prefix + t.delimiter + name, nil
}

func (t *flatten) addEntries(out *mapDraft, prefix string, in *connect.Map) error {
	for _, entry := range in.Entries {
		name, ok := entry.Key.(string)
		if !ok {
			return errKeyNotText
		}
		name, err := t.join(prefix, name)
		if err != nil {
			return err
		}
		if nested, ok := entry.Value.(*connect.Map); ok {
			if err := t.addEntries(out, name, nested); err != nil {
				return err
			}
			continue
		}
		_, isDecimal := entry.Value.(connect.Decimal)
		if kind := model.TypeOf(entry.Value); kind == connect.TypeStruct || kind == "" && entry.Value != nil && !isDecimal {
			return fieldError(name, fmt.Errorf("%s cannot be flattened without a schema", model.Describe(entry.Value)))
		}
		if prefix != "" {
			entry.Key = name
		}
		out.putOfMany(entry.Key, entry.Value)
	}
	return nil
}

func (t *flatten) plan(source *connect.Schema) (*connect.Schema, error) {
	flat := derivedSchema(source, connect.TypeStruct)
	t.planned = 0
	if err := t.addFields(flat, "", *source, 0); err != nil {
		return nil, err
	}
	return flat, checkDistinct(flat)
}

// addFields adds the leaves under parent, which pass its optionality and its default on.
func (t *flatten) addFields(flat *connect.Schema, prefix string, parent connect.Schema, depth int) error {
	if t.planned += len(parent.Fields); depth > maxSteps || t.planned > maxFlattened {
		return fmt.Errorf("the schema holds itself, or has more than %d levels or %d fields: drop some with ReplaceField first", maxSteps, maxFlattened)
	}
	for i, field := range parent.Fields {
		name, err := t.join(prefix, field.Name)
		if err != nil {
			return err
		}
		child := *field.Schema
		child.Optional = child.Optional || parent.Optional
		if defaults, ok := parent.Default.(*connect.Struct); ok && child.Default == nil && model.Fits(defaults, &parent) {
			child.Default = defaults.Values[i]
		}
		switch child.Type {
		case connect.TypeMap:
			return fieldError(name, errors.New("a map in a struct cannot be flattened: drop it with ReplaceField first"))
		case connect.TypeStruct:
			if err := t.addFields(flat, name, child, depth+1); err != nil {
				return err
			}
		default:
			flat.Fields = append(flat.Fields, connect.SchemaField{Name: name, Schema: &child})
		}
	}
	return nil
}

// fillLeaves copies the leaves of d to out from index next on, and returns the
// index after them. Those of a null struct stay null.
func fillLeaves(out *connect.Struct, next int, d connect.Data) (_ int, err error) {
	var in *connect.Struct
	if !d.IsNull() {
		if in, err = asStruct(d); err != nil {
			return 0, err
		}
	}
	for i, field := range d.Schema.Fields {
		isLeaf := field.Schema.Type != connect.TypeStruct
		var value any
		if in != nil {
			value = fieldValue(in, i, isLeaf)
		}
		if !isLeaf {
			if next, err = fillLeaves(out, next, connect.Data{Schema: field.Schema, Value: value}); err != nil {
				return 0, err
			}
			continue
		}
		if leaf := out.Schema.Fields[next]; in != nil && value == nil && !leaf.Schema.Optional {
			return 0, nullInRequired(leaf.Name)
		}
		out.Values[next] = value
		next++
	}
	return next, nil
}
