package jsondata

import (
	"errors"
	"fmt"
	"math"
	"strings"

	"github.com/penstock-connect/penstock/connect"
)

// Schema is a Connect schema, prepared for reading JSON. A nil Schema stands for none.
type Schema struct {
	schema       *connect.Schema
	keys, values *Schema
	fields       []*Schema
	places       map[string]int // of fields, by name
	// cost is what each value takes of a reader's budget, and defaultCost what its default adds.
	cost, defaultCost int
}

// Connect returns the schema that s's values have.
func (s *Schema) Connect() *connect.Schema {
	if s == nil {
		return nil
	}
	return s.schema
}

// ParseSchema reads a schema in the form that JsonConverter writes beside a payload.
func ParseSchema(text string) (*Schema, error) {
	value, err := (&Parser{AsJava: true}).Parse([]byte(text))
	if err != nil {
		return nil, err
	}
	r := reader{Rules: Rules{UseDefaults: true}, budget: readBudget}
	return r.schema(value)
}

// Member returns the value of an object's key, and whether it has that key.
func Member(object *connect.Map, key string) (any, bool) {
	for _, entry := range object.Entries {
		if entry.Key == key {
			return entry.Value, true
		}
	}
	return nil, false
}

// member returns the zero T where the key is missing or holds something else.
func member[T any](object *connect.Map, key string) T {
	value, _ := Member(object, key)
	typed, _ := value.(T)
	return typed
}

func (r *reader) schema(value any) (*Schema, error) {
	object, ok := value.(*connect.Map)
	if value == nil {
		return nil, nil
	} else if !ok {
		return nil, fmt.Errorf(`a schema must be an object such as {"type":"string"}, not %s`, describe(value))
	}
	s := &Schema{cost: 1, schema: &connect.Schema{
		Optional: member[bool](object, "optional"), Name: member[string](object, "name"), Doc: member[string](object, "doc"),
	}}
	if version := member[int64](object, "version"); version >= math.MinInt32 && version <= math.MaxInt32 {
		s.schema.Version = int(version)
	}
	if err := r.readType(s, object); err != nil {
		return nil, err
	}
	if parameters := member[*connect.Map](object, "parameters"); parameters != nil {
		for _, entry := range parameters.Entries {
			if _, ok := entry.Value.(string); !ok {
				return nil, fmt.Errorf("the parameter %.100q must be a string", entry.Key)
			}
			s.schema.Parameters = append(s.schema.Parameters, connect.Field{Name: entry.Key.(string), Value: entry.Value})
		}
	}
	if fallback, given := Member(object, "default"); given {
		before := r.budget
		read, err := r.value(s, fallback)
		if err != nil {
			return nil, fmt.Errorf("its default: %w", err)
		}
		s.schema.Default, s.defaultCost = read, before-r.budget
	}
	return s, nil
}

func (r *reader) readType(s *Schema, object *connect.Map) (err error) {
	name := member[string](object, "type")
	s.schema.Type = connect.Type(strings.ToUpper(name))
	switch name {
	case "boolean", "int8", "int16", "int32", "int64", "bytes", "string":
	case "float":
		s.schema.Type = connect.TypeFloat32
	case "double":
		s.schema.Type = connect.TypeFloat64
	case "array":
		s.values, err = r.part(object, "items")
	case "map":
		if s.keys, err = r.part(object, "keys"); err == nil {
			s.values, err = r.part(object, "values")
		}
	case "struct":
		err = r.readFields(s, member[[]any](object, "fields"))
	default:
		err = errors.New(`"type" must be boolean, int8, int16, int32, int64, float, double, bytes, string, array, map or struct`)
	}
	s.schema.Keys, s.schema.Values = s.keys.Connect(), s.values.Connect()
	return err
}

func (r *reader) part(object *connect.Map, key string) (*Schema, error) {
	s, err := r.schema(member[any](object, key))
	if s == nil && err == nil {
		err = fmt.Errorf("%q must be a schema", key)
	}
	return s, err
}

func (r *reader) readFields(s *Schema, fields []any) error {
	if fields == nil {
		return errors.New(`a struct's "fields" must be an array of schemas`)
	}
	s.places = make(map[string]int, len(fields))
	for i, field := range fields {
		var name string
		object, named := field.(*connect.Map)
		if named {
			name, named = member[any](object, "field").(string)
		}
		if !named {
			return fmt.Errorf(`field number %d needs its name in "field"`, i+1)
		}
		if _, repeated := s.places[name]; repeated {
			return fmt.Errorf("two fields are named %.100q", name)
		}
		child, err := r.schema(object)
		if err != nil {
			return At(name, err)
		}
		child.cost += len(name) / bytesPerValue
		s.places[name], s.fields = i, append(s.fields, child)
		s.schema.Fields = append(s.schema.Fields, connect.SchemaField{Name: name, Schema: child.schema})
	}
	return nil
}
