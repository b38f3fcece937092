// Package model holds what converters and transforms share about the values of
// Connect's data model: their types, casts, literals, logical encodings and a bounded cache.
package model

import (
	"errors"
	"fmt"
	"strings"
	"time"
	"unsafe"

	"github.com/penstock-connect/penstock/connect"
	"github.com/penstock-connect/penstock/internal/java"
)

// TypeOf returns the type that a value has without a schema. It is empty for
// null, and for dates and decimals, which need one.
func TypeOf(value any) connect.Type {
	switch value.(type) {
	case string:
		return connect.TypeString
	case int64:
		return connect.TypeInt64
	case int32:
		return connect.TypeInt32
	case int16:
		return connect.TypeInt16
	case int8:
		return connect.TypeInt8
	case float64:
		return connect.TypeFloat64
	case float32:
		return connect.TypeFloat32
	case bool:
		return connect.TypeBoolean
	case []byte:
		return connect.TypeBytes
	case []any:
		return connect.TypeArray
	case *connect.Map:
		return connect.TypeMap
	case *connect.Struct:
		return connect.TypeStruct
	}
	return ""
}

// Describe names a value's kind for an error. It never shows the content,
// which may be private.
func Describe(value any) string {
	switch value.(type) {
	case nil:
		return "null"
	case time.Time:
		return "a date or time"
	case connect.Decimal:
		return "a decimal"
	}
	if kind := TypeOf(value); kind != "" {
		return DescribeType(kind)
	}
	return fmt.Sprintf("a Go %T", value)
}

// DescribeType names a type for an error.
func DescribeType(kind connect.Type) string {
	switch name := strings.ToLower(string(kind)); {
	case kind == connect.TypeBytes:
		return name
	case kind == connect.TypeArray || strings.HasPrefix(name, "int"):
		return "an " + name
	default:
		return "a " + name
	}
}

// IsRawText reports whether d is unboxed text.
func IsRawText(d connect.Data) bool {
	return d.Value == nil && d.Raw != nil && d.Schema != nil && d.Schema.Type == connect.TypeString
}

// String views record bytes, which do not change until the record is settled, as a string.
func String(b []byte) string { return unsafe.String(unsafe.SliceData(b), len(b)) }

// Box is [connect.Data.Boxed] without the copy of text.
func Box(d connect.Data) any {
	if IsRawText(d) {
		return String(d.Raw)
	}
	return d.Boxed()
}

// ErrStructShape is the error for a struct that its schema does not describe.
var ErrStructShape = errors.New("a struct does not have the fields of its schema")

// Fits reports whether s has the fields of schema, by name and in order.
func Fits(s *connect.Struct, schema *connect.Schema) bool {
	if s == nil || s.Schema == nil || len(s.Values) != len(schema.Fields) || len(s.Schema.Fields) != len(s.Values) {
		return false
	}
	for i := 0; s.Schema != schema && i < len(s.Values); i++ {
		if s.Schema.Fields[i].Name != schema.Fields[i].Name {
			return false
		}
	}
	return true
}

// IsTemporal reports whether name is that of Date, Time or Timestamp.
func IsTemporal(name string) bool {
	return name == connect.LogicalTimestamp || name == connect.LogicalDate || name == connect.LogicalTime
}

// IsLogical reports whether name is that of any logical type.
func IsLogical(name string) bool { return name == connect.LogicalDecimal || IsTemporal(name) }

// TemporalSchema returns a new schema of Date, Time or Timestamp.
func TemporalSchema(name string) *connect.Schema {
	if name == connect.LogicalTimestamp {
		return &connect.Schema{Type: connect.TypeInt64, Name: name, Version: 1}
	}
	return &connect.Schema{Type: connect.TypeInt32, Name: name, Version: 1}
}

// TemporalNumber returns the integer that stands for t under a logical name.
func TemporalNumber(name string, t time.Time) (int64, error) {
	millis := t.UnixMilli()
	switch {
	case name == connect.LogicalDate && millis%java.MillisPerDay != 0:
		return 0, errors.New("a Date must be midnight in UTC")
	case name == connect.LogicalDate:
		return int64(int32(millis / java.MillisPerDay)), nil
	case name == connect.LogicalTime && (millis < 0 || millis > java.MillisPerDay):
		return 0, errors.New("a Time must lie on 1970-01-01 in UTC")
	}
	return millis, nil
}

// The text forms of dates and times in headers and literals.
var (
	DateFormat      = java.MustCompileDateFormat("yyyy-MM-dd")
	TimeFormat      = java.MustCompileDateFormat("HH:mm:ss.SSS'Z'")
	TimestampFormat = java.MustCompileDateFormat("yyyy-MM-dd'T'HH:mm:ss.SSS'Z'")
)

// AppendTemporal appends t in the form that Java picks by its value alone.
func AppendTemporal(dst []byte, t time.Time) []byte {
	switch millis := t.UnixMilli(); {
	case millis < java.MillisPerDay:
		return TimeFormat.Append(dst, millis)
	case millis%java.MillisPerDay == 0:
		return DateFormat.Append(dst, millis)
	default:
		return TimestampFormat.Append(dst, millis)
	}
}
