package jsondata

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/penstock-connect/penstock/connect"
)

// Rules say what becomes of JSON that has less or more than its schema.
type Rules struct {
	// UseDefaults reads a null or missing value as its schema's default.
	UseDefaults bool
	// DropUnknown passes over keys that a struct lacks, which otherwise are an error.
	DropUnknown bool
}

// DeclareUnknownFields declares the setting for DropUnknown.
func (r *Rules) DeclareUnknownFields(c *connect.Config) {
	c.String(nil, "unknown.fields", "What becomes of a record whose JSON has a field that its schema lacks: fail, or drop the field.").
		Default("fail").OneOf("fail", "drop").Parse(func(text string) error {
		r.DropUnknown = text == "drop"
		return nil
	})
}

// A small text can stand for a huge value, since each {} takes every field and
// default of its schema. So reading has a budget, in which long text counts as many values.
const (
	bytesPerValue = 64
	readBudget    = MaxValues + MaxBytes/bytesPerValue
)

var errTooLarge = fmt.Errorf("with its schema's fields and defaults, the JSON has more than the limit of %d values", MaxValues)

// Read gives a value from [Parser.Parse] the types of s. It refuses what does not
// fit them; only floats are rounded. It may reuse the value's arrays and maps.
func (s *Schema) Read(value any, rules Rules) (connect.Data, error) {
	if s == nil {
		return connect.Data{Value: value}, nil
	}
	r := reader{Rules: rules, budget: readBudget}
	value, err := r.value(s, value)
	return connect.Data{Schema: s.schema, Value: value}, err
}

type reader struct {
	Rules
	budget int
}

func (r *reader) value(s *Schema, value any) (any, error) {
	r.budget -= s.cost
	if text, ok := value.(string); ok {
		r.budget -= len(text) / bytesPerValue
	} else if value == nil {
		r.budget -= s.defaultCost
	}
	switch schema := s.schema; {
	case r.budget < 0:
		return nil, errTooLarge
	case value == nil && schema.Default != nil && r.UseDefaults:
		return schema.Default, nil
	case value == nil && schema.Optional:
		return nil, nil
	case value == nil:
		return nil, errors.New("the schema requires a value, and the JSON has none")
	case schema.Type == connect.TypeStruct:
		return r.fields(s, value)
	case schema.Type == connect.TypeArray:
		return r.items(s, value)
	case schema.Type == connect.TypeMap:
		return r.entries(s, value)
	default:
		return Scalar(schema, value)
	}
}

func (r *reader) fields(s *Schema, value any) (_ any, err error) {
	object, ok := value.(*connect.Map)
	if !ok {
		return nil, Mismatch("an object", value)
	}
	values := make([]any, len(s.fields))
	for i, entry := range object.Entries {
		name := entry.Key.(string)
		known := i < len(values) && s.schema.Fields[i].Name == name
		if !known {
			i, known = s.places[name]
		}
		if known {
			values[i] = entry.Value
		} else if !r.DropUnknown {
			return nil, At(name, errors.New("the schema lacks it: add it there, or set unknown.fields=drop"))
		}
	}
	for i, field := range s.fields {
		if values[i], err = r.value(field, values[i]); err != nil {
			return nil, At(s.schema.Fields[i].Name, err)
		}
	}
	return &connect.Struct{Schema: s.schema, Values: values}, nil
}

func (r *reader) items(s *Schema, value any) (_ any, err error) {
	items, ok := value.([]any)
	if !ok {
		return nil, Mismatch("an array", value)
	}
	for i := range items {
		if items[i], err = r.value(s.values, items[i]); err != nil {
			return nil, At(strconv.Itoa(i), err)
		}
	}
	return value, nil
}

// entries reads an object if the keys are strings, else an array of pairs.
func (r *reader) entries(s *Schema, value any) (_ any, err error) {
	m, isObject := value.(*connect.Map)
	if s.keys.schema.Type != connect.TypeString {
		if m, err = pairs(value); err != nil {
			return nil, err
		}
	} else if !isObject {
		return nil, Mismatch("an object", value)
	}
	for i := range m.Entries {
		entry := &m.Entries[i]
		if entry.Key, err = r.value(s.keys, entry.Key); err == nil {
			entry.Value, err = r.value(s.values, entry.Value)
		}
		if err != nil { // A map's keys are data, so the error counts entries.
			return nil, At(strconv.Itoa(i), err)
		}
	}
	if !isObject {
		m.Entries = dropRepeats(m.Entries)
	}
	return m, nil
}

func pairs(value any) (*connect.Map, error) {
	items, ok := value.([]any)
	if !ok {
		return nil, Mismatch("an array of [key, value] pairs", value)
	}
	m := &connect.Map{Entries: make([]connect.MapEntry, len(items)), KeepOrder: true}
	for i, item := range items {
		pair, _ := item.([]any)
		if len(pair) != 2 {
			return nil, At(strconv.Itoa(i), errors.New("the schema wants a [key, value] pair"))
		}
		m.Entries[i] = connect.MapEntry{Key: pair[0], Value: pair[1]}
	}
	return m, nil
}

// Mismatch is the error for a parsed value of the wrong kind.
func Mismatch(want string, value any) error {
	return fmt.Errorf("the schema wants %s, and the JSON has %s", want, describe(value))
}

func describe(value any) string {
	switch value.(type) {
	case string:
		return "a string"
	case bool:
		return "a boolean"
	case []any:
		return "an array"
	case *connect.Map:
		return "an object"
	}
	return "a number"
}

// pathError is a fault inside a value or a schema.
type pathError struct {
	steps []string // innermost first
	err   error
}

// At puts a field or an index in front of the path that err gives.
func At(step string, err error) error {
	e, ok := err.(*pathError) //nolint:errorlint // a wrapped one is inside a default, and keeps its own path
	if !ok {
		e = &pathError{err: err}
	}
	e.steps = append(e.steps, fmt.Sprintf("%.100s", step))
	return e
}

func (e *pathError) Error() string {
	steps := slices.Clone(e.steps)
	slices.Reverse(steps)
	return fmt.Sprintf("field %.300q: %v", strings.Join(steps, "."), e.err)
}
