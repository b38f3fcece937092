package transform

import (
	"encoding/base64"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/penstock-connect/penstock/connect"
	"github.com/penstock-connect/penstock/internal/java"
	"github.com/penstock-connect/penstock/runtime/internal/model"
)

type cast struct {
	structs structRewriter
	whole   connect.Type // empty when fields are cast
	fields  []string
	kinds   map[string]connect.Type
	nested  *nestedEditor // nil under V1
}

const castTypes = "int8, int16, int32, int64, float32, float64, boolean, string"

func (t *cast) Declare(c *connect.Config) {
	c.List(nil, "spec", "A list of field:type, or one type for the whole key or value. Types: "+castTypes+".").
		Required().Parse(t.parseSpec)
	declareDefaults(c, &t.structs.useDefaults)
	t.nested = declareNested(c, &t.structs.useDefaults)
}

func (t *cast) parseSpec(text string) error {
	t.kinds = map[string]connect.Type{}
	items := connect.SplitList(text)
	for _, item := range items {
		field, name, isPair := strings.Cut(strings.TrimRight(item, ":"), ":")
		if !isPair {
			name = field
		}
		kind := connect.Type(strings.ToUpper(strings.TrimSpace(name)))
		switch {
		case !model.IsNumeric(kind) && kind != connect.TypeBoolean && kind != connect.TypeString:
			return fmt.Errorf("write field:type or a type alone, with a type from %s", castTypes)
		case !isPair && len(items) > 1:
			return errors.New("a type with no field casts the whole key or value, so it must stand alone")
		case !isPair:
			t.whole = kind
		default:
			field = strings.TrimSpace(field)
			t.fields, t.kinds[field] = append(t.fields, field), kind
		}
	}
	if t.fields = java.HashOrder(distinct(t.fields)); t.nested == nil {
		return nil
	}
	return t.nested.edit(t.fields, false, func(field string, e *fieldEdit) {
		kind := t.kinds[field]
		e.change = func(schema *connect.Schema, value any) (any, error) { return castValue(schema, value, kind) }
		e.retype = func(source *connect.Schema) (*connect.Schema, error) {
			schema := &connect.Schema{Type: kind}
			return schema, castOptions(source, schema)
		}
	})
}

func (t *cast) rewrite(r *connect.Record, d connect.Data) (connect.Data, error) {
	switch {
	case d.IsNull():
		return d, nil
	case t.whole != "":
		return t.castWhole(d)
	case t.nested != nil:
		return t.nested.rewrite(r, d)
	case d.Schema == nil:
		return updateMap(d, t.fields, func(name string, value any) (any, error) { return castValue(nil, value, t.kinds[name]) })
	}
	return t.structs.update(d, t.plan, func(field connect.SchemaField, value any) (any, error) {
		return castValue(field.Schema, value, t.kinds[field.Name])
	})
}

func (t *cast) castWhole(d connect.Data) (connect.Data, error) {
	value, err := castValue(d.Schema, model.Box(d), t.whole)
	if err != nil || d.Schema == nil {
		return connect.Data{Value: value}, err
	}
	to, err := t.structs.layouts.Get(d.Schema, func(source *connect.Schema) (*layout, error) {
		schema := derivedSchema(source, t.whole)
		if source.Default != nil && model.IsLogical(source.Name) {
			return nil, fmt.Errorf("the schema stays a %s, which its cast default would not fit: cast it as a field, after HoistField", source.Name)
		}
		return &layout{schema: schema}, castOptions(source, schema)
	})
	if err != nil {
		return d, err
	}
	return connect.Data{Schema: to.schema, Value: value}, nil
}

func (t *cast) plan(source *connect.Schema) (*layout, error) {
	l := sameFields(source, t.fields...)
	l.schema.Optional = source.Optional
	for _, i := range l.targets {
		field := &l.schema.Fields[i]
		field.Schema = &connect.Schema{Type: t.kinds[field.Name]}
		if err := castOptions(source.Fields[i].Schema, field.Schema); err != nil {
			return nil, fieldError(field.Name, err)
		}
	}
	return l, nil
}

// castOptions carries optionality and the default over to a cast's schema.
func castOptions(source, target *connect.Schema) (err error) {
	if target.Optional = source.Optional; source.Default != nil {
		if target.Default, err = castValue(source, source.Default, target.Type); err != nil {
			return fmt.Errorf("its default: %w", err)
		}
	}
	return nil
}

func castValue(schema *connect.Schema, value any, to connect.Type) (any, error) {
	var result any
	switch v := value.(type) {
	case string:
		return model.CastText(v, to)
	case []byte:
		if to == connect.TypeString {
			result = base64.StdEncoding.EncodeToString(v)
		}
	case time.Time:
		if schema != nil && to == connect.TypeString {
			result = string(model.AppendTemporal(nil, v))
		} else if schema != nil && model.IsTemporal(schema.Name) {
			n, err := model.TemporalNumber(schema.Name, v)
			return model.CastScalar(n, to), err
		}
	default:
		result = model.CastScalar(value, to)
	}
	if result == nil {
		return nil, fmt.Errorf("%s cannot be cast to %s", model.Describe(value), model.DescribeType(to))
	}
	return result, nil
}
