package wire

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"math"
	"slices"
	"strconv"

	"github.com/penstock-connect/penstock/connect"
	"github.com/penstock-connect/penstock/internal/java"
)

// errNotJSON stands in for the decoder's error, which may quote a secret.
var errNotJSON = errors.New("it is not JSON of the expected shape")

// appendObject writes a flat object with the bytes that Java would write.
func appendObject(dst []byte, fields connect.Fields) ([]byte, error) {
	dst = append(dst, '{')
	for i, field := range fields {
		if i > 0 {
			dst = append(dst, ',')
		}
		dst = append(java.AppendJSONString(dst, field.Name), ':')
		var ok bool
		if dst, ok = appendPrimitive(dst, field.Value); !ok {
			return nil, fmt.Errorf("%q holds a %T: use a string, a finite number, a boolean or null", field.Name, field.Value)
		}
	}
	return append(dst, '}'), nil
}

func appendPrimitive(dst []byte, value any) ([]byte, bool) {
	switch v := value.(type) {
	case nil:
		return append(dst, "null"...), true
	case string:
		return java.AppendJSONString(dst, v), true
	case bool:
		return strconv.AppendBool(dst, v), true
	case int, int8, int16, int32, int64:
		return fmt.Append(dst, v), true
	case connect.Number:
		_, err := strconv.ParseFloat(string(v), 64)
		return append(dst, v...), err == nil && json.Valid([]byte(v))
	case float32:
		return appendPrimitive(dst, float64(v))
	case float64:
		return append(dst, java.FormatDouble(v)...), !math.IsNaN(v) && !math.IsInf(v, 0)
	}
	return dst, false
}

// object encodes fields whose values this package knows to be primitive.
func object(fields ...connect.Field) []byte {
	encoded, _ := appendObject(nil, fields)
	return encoded
}

func field(name string, value any) connect.Field { return connect.Field{Name: name, Value: value} }

// nested returns {"name":inner}.
func nested(name string, inner []byte) []byte {
	return slices.Concat([]byte(`{"`+name+`":`), inner, []byte("}"))
}

// decodeExact is json.Unmarshal with numbers kept as json.Number.
func decodeExact[T any](data []byte) (T, error) {
	var into T
	decoder := json.NewDecoder(bytes.NewReader(data))
	decoder.UseNumber()
	if err := decoder.Decode(&into); err != nil {
		return into, errNotJSON
	}
	if _, err := decoder.Token(); !errors.Is(err, io.EOF) {
		return into, errNotJSON
	}
	return into, nil
}

// FieldsOf turns a decoded JSON object into fields, in the order a Java
// HashMap would have. Whole numbers become int64, others float64.
func FieldsOf(members map[string]any) (connect.Fields, error) {
	if members == nil {
		return nil, nil
	}
	fields := make(connect.Fields, 0, len(members))
	for _, name := range java.HashOrder(slices.Sorted(maps.Keys(members))) {
		value := members[name]
		if number, ok := value.(json.Number); ok {
			value = parseNumber(number)
		}
		fields = append(fields, field(name, value))
	}
	_, err := appendObject(nil, fields)
	return fields, err
}

func parseNumber(number json.Number) any {
	if whole, err := number.Int64(); err == nil {
		return whole
	}
	fraction, _ := number.Float64()
	return fraction
}
