// Package render turns the values of Connect's data model into a message's bytes and text.
package render

import (
	"encoding/base64"
	"fmt"
	"math"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"
	"unsafe"

	"github.com/penstock-connect/penstock/connect"
	"github.com/penstock-connect/penstock/internal/java"
)

// Style is a way to print numbers, times and nested values.
type Style struct {
	quotes                           bool
	separator, equals                string
	structOpen, fieldSeparator, time string
}

var (
	// Java prints as toString does, but for byte arrays, which give their content.
	Java = Style{separator: ", ", equals: "=", structOpen: "Struct{", fieldSeparator: ",", time: "Mon Jan 02 15:04:05 UTC 2006"}
	// JSON prints JSON, with bytes in base64 and times in RFC 3339.
	JSON = Style{quotes: true, separator: ",", equals: ":", structOpen: "{", fieldSeparator: ",", time: "2006-01-02T15:04:05.000Z"}
)

// Bytes returns bytes and text uncopied, a null as nil, and any other value printed.
func (s *Style) Bytes(d connect.Data) ([]byte, error) {
	switch v := d.Value.(type) {
	case nil:
		return d.Raw, nil
	case string:
		return connect.Text(v).Raw, nil
	case []byte:
		if v == nil {
			return []byte{}, nil
		}
		return v, nil
	case time.Time:
		layout := s.time
		// A header that was read as a date or a time of day gets its own text back.
		if s.quotes && d.Schema != nil && d.Schema.Name == connect.LogicalDate {
			layout = time.DateOnly
		} else if s.quotes && d.Schema != nil && d.Schema.Name == connect.LogicalTime {
			layout = "15:04:05.000Z"
		}
		return v.UTC().AppendFormat(nil, layout), nil
	}
	return s.append(nil, d.Value)
}

// Text returns b as an attribute can hold it: itself, uncopied, if it is UTF-8 with
// no zero byte, and otherwise in base64.
func Text(b []byte) (text string, isBase64 bool) {
	if text = unsafe.String(unsafe.SliceData(b), len(b)); utf8.Valid(b) && strings.IndexByte(text, 0) < 0 {
		return text, false
	}
	return base64.StdEncoding.EncodeToString(b), true
}

func (s *Style) append(dst []byte, value any) ([]byte, error) {
	switch v := value.(type) {
	case nil:
		return append(dst, "null"...), nil
	case bool:
		return strconv.AppendBool(dst, v), nil
	case int8, int16, int32, int64:
		return fmt.Append(dst, v), nil
	case float32:
		return s.appendFloat(dst, float64(v), 32), nil
	case float64:
		return s.appendFloat(dst, v, 64), nil
	case connect.Decimal:
		return java.AppendDecimal(dst, v.Unscaled, v.Scale), nil
	case string:
		return s.appendString(dst, v), nil
	case time.Time:
		return s.appendString(dst, v.UTC().Format(s.time)), nil
	case []byte:
		if s.quotes {
			return s.appendString(dst, base64.StdEncoding.EncodeToString(v)), nil
		}
		text, _ := Text(v)
		return append(dst, text...), nil
	case []any:
		return s.appendList(dst, v)
	case *connect.Map:
		return s.appendEntries(append(dst, '{'), v.Entries, s.separator)
	case *connect.Struct:
		return s.appendStruct(dst, v)
	}
	return nil, fmt.Errorf("a %T is not a value of Connect's data model", value)
}

func (s *Style) appendString(dst []byte, text string) []byte {
	if s.quotes {
		return java.AppendJSONString(dst, text)
	}
	return append(dst, text...)
}

func (s *Style) appendFloat(dst []byte, f float64, bits int) []byte {
	if math.IsNaN(f) || math.IsInf(f, 0) { // JSON has no such number
		return s.appendString(dst, java.FormatDouble(f))
	}
	return java.AppendFloat(dst, f, bits)
}

func (s *Style) appendList(dst []byte, items []any) (_ []byte, err error) {
	dst = append(dst, '[')
	for i, item := range items {
		if i > 0 {
			dst = append(dst, s.separator...)
		}
		if dst, err = s.append(dst, item); err != nil {
			return nil, err
		}
	}
	return append(dst, ']'), nil
}

func (s *Style) appendStruct(dst []byte, v *connect.Struct) ([]byte, error) {
	if err := CheckStruct(v); err != nil {
		return nil, err
	}
	entries := make([]connect.MapEntry, 0, len(v.Values))
	for i, field := range v.Schema.Fields {
		if v.Values[i] != nil || s.quotes {
			entries = append(entries, connect.MapEntry{Key: field.Name, Value: v.Values[i]})
		}
	}
	return s.appendEntries(append(dst, s.structOpen...), entries, s.fieldSeparator)
}

func (s *Style) appendEntries(dst []byte, entries []connect.MapEntry, separator string) ([]byte, error) {
	for i, entry := range entries {
		if i > 0 {
			dst = append(dst, separator...)
		}
		name, isText := entry.Key.(string)
		if !isText {
			printed, err := Java.append(nil, entry.Key)
			if err != nil {
				return nil, err
			}
			name = string(printed)
		}
		var err error
		if dst, err = s.append(append(s.appendString(dst, name), s.equals...), entry.Value); err != nil {
			return nil, err
		}
	}
	return append(dst, '}'), nil
}

// CheckStruct refuses a struct whose values do not match its schema's fields.
func CheckStruct(v *connect.Struct) error {
	if v.Schema == nil || len(v.Values) != len(v.Schema.Fields) {
		return fmt.Errorf("a struct has %d values, and its schema does not have as many fields", len(v.Values))
	}
	return nil
}
