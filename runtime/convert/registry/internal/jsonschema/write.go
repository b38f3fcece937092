package jsonschema

import (
	"cmp"
	"encoding/base64"
	"errors"
	"fmt"
	"math"
	"slices"
	"strconv"
	"time"

	"github.com/penstock-connect/penstock/connect"
	"github.com/penstock-connect/penstock/internal/java"
	"github.com/penstock-connect/penstock/runtime/internal/jsondata"
	"github.com/penstock-connect/penstock/runtime/internal/model"
)

// writer writes one value as JSON, by its Connect schema. Its methods also take
// the value's place in a foreign schema, or nil, to know which nulls to leave out.
type writer struct {
	format *jsonFormat
	depth  int
}

var errRequired = errors.New("null where the schema requires a value")

func (w *writer) orDefault(s *connect.Schema, value any) any {
	if value == nil && s != nil && (!s.Optional || !w.format.keepNulls) {
		return s.Default
	}
	return value
}

func (w *writer) value(dst []byte, s *connect.Schema, to *node, value any) (_ []byte, err error) {
	switch value = w.orDefault(s, value); {
	case value == nil && s != nil && !s.Optional:
		return nil, errRequired
	case value == nil:
		return append(dst, "null"...), nil
	case s != nil && model.IsLogical(s.Name):
		return w.logical(dst, s, value)
	case s != nil && model.TypeOf(value) != s.Type:
		return nil, fmt.Errorf("%s where the schema wants %s", model.Describe(value), model.DescribeType(s.Type))
	case w.depth == jsondata.MaxDepth:
		return nil, fmt.Errorf("the value nests more than %d deep", jsondata.MaxDepth)
	}
	w.depth++
	switch v := value.(type) {
	case []any:
		dst, err = w.array(dst, s, to, v)
	case *connect.Map:
		dst, err = w.entries(dst, s, to, v)
	case *connect.Struct:
		dst, err = w.fields(dst, s, to, v)
	default:
		dst, err = appendScalar(dst, value)
	}
	w.depth--
	return dst, err
}

func appendScalar(dst []byte, value any) ([]byte, error) {
	quoted := false
	switch v := value.(type) {
	case string:
		return java.AppendJSONString(dst, v), nil
	case []byte:
		return appendBase64(dst, v), nil
	case connect.Decimal:
		return jsondata.AppendDecimal(dst, v), nil
	case float64:
		quoted = math.IsNaN(v) || math.IsInf(v, 0)
	case float32:
		quoted = math.IsNaN(float64(v)) || math.IsInf(float64(v), 0)
	}
	if quoted { // as Jackson does, since JSON has no such number
		dst, _ = model.AppendScalar(append(dst, '"'), value)
		return append(dst, '"'), nil
	}
	dst, ok := model.AppendScalar(dst, value)
	if !ok {
		return nil, fmt.Errorf("%s cannot be written without a schema: make it a string or a number first", model.Describe(value))
	}
	return dst, nil
}

func appendBase64(dst, b []byte) []byte {
	return append(base64.StdEncoding.AppendEncode(append(dst, '"'), b), '"')
}

func (w *writer) logical(dst []byte, s *connect.Schema, value any) ([]byte, error) {
	if t, ok := value.(time.Time); ok && model.IsTemporal(s.Name) {
		number, err := model.TemporalNumber(s.Name, t)
		return strconv.AppendInt(dst, number, 10), err
	}
	d, ok := value.(connect.Decimal)
	switch scale := s.Parameters.Get("scale"); {
	case !ok || s.Name != connect.LogicalDecimal:
		return nil, fmt.Errorf("%s where the schema is %s", model.Describe(value), s.Name)
	case w.format.numericDecimals:
		return jsondata.AppendDecimal(dst, d), nil
	case scale != strconv.Itoa(int(d.Scale)):
		return nil, fmt.Errorf("a decimal has scale %d, its schema %v: set the converter's decimal.format=NUMERIC", d.Scale, scale)
	}
	var space [32]byte
	return appendBase64(dst, java.AppendTwosComplement(space[:0], d.Unscaled)), nil
}

func (w *writer) array(dst []byte, s *connect.Schema, to *node, items []any) (_ []byte, err error) {
	if s != nil {
		s = s.Values
	}
	dst = append(dst, '[')
	for i, item := range items {
		if i > 0 {
			dst = append(dst, ',')
		}
		if dst, err = w.value(dst, s, to.element(), item); err != nil {
			return nil, jsondata.At(strconv.Itoa(i), err)
		}
	}
	return append(dst, ']'), nil
}

func (w *writer) entries(dst []byte, s *connect.Schema, to *node, m *connect.Map) (_ []byte, err error) {
	var keys, values *connect.Schema
	var isObject bool
	if s != nil {
		keys, values, isObject = s.Keys, s.Values, isObjectMap(s)
	} else {
		isObject = !slices.ContainsFunc(m.Entries, func(e connect.MapEntry) bool { return model.TypeOf(e.Key) != connect.TypeString })
	}
	brackets, before, between, after := "{}", "", ":", ""
	if !isObject {
		brackets, before, between, after = "[]", `{"key":`, `,"value":`, "}"
	}
	dst = append(dst, brackets[0])
	for i, entry := range m.Entries {
		if i > 0 {
			dst = append(dst, ',')
		}
		if dst, err = w.value(append(dst, before...), keys, nil, entry.Key); err == nil {
			dst, err = w.value(append(dst, between...), values, to.element(), entry.Value)
		}
		if err != nil { // A map's keys are data, so the error counts entries.
			return nil, jsondata.At(strconv.Itoa(i), err)
		}
		dst = append(dst, after...)
	}
	return append(dst, brackets[1]), nil
}

func (w *writer) fields(dst []byte, s *connect.Schema, to *node, value *connect.Struct) (_ []byte, err error) {
	if value != nil {
		s = cmp.Or(s, value.Schema)
	}
	if s == nil || !model.Fits(value, s) {
		return nil, model.ErrStructShape
	}
	if isUnion(s) {
		return w.union(dst, s, value)
	}
	dst = append(dst, '{')
	for i, field := range s.Fields {
		target := to.property(field.Name)
		if to != nil && w.orDefault(field.Schema, value.Values[i]) == nil && to.leavesOutNull(target) {
			continue
		}
		if dst[len(dst)-1] != '{' {
			dst = append(dst, ',')
		}
		dst = append(java.AppendJSONString(dst, field.Name), ':')
		if dst, err = w.value(dst, field.Schema, target, value.Values[i]); err != nil {
			return nil, jsondata.At(field.Name, err)
		}
	}
	return append(dst, '}'), nil
}

// union writes the one branch that is set.
func (w *writer) union(dst []byte, s *connect.Schema, value *connect.Struct) ([]byte, error) {
	isSet := func(v any) bool { return v != nil }
	switch i := slices.IndexFunc(value.Values, isSet); {
	case i >= 0 && slices.ContainsFunc(value.Values[i+1:], isSet):
		return nil, errors.New("a union has more than one field set")
	case i >= 0:
		return w.value(dst, s.Fields[i].Schema, nil, value.Values[i])
	case !s.Optional:
		return nil, errRequired
	}
	return append(dst, "null"...), nil
}
