package protobuf

import (
	"cmp"
	"errors"
	"fmt"
	"time"

	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/penstock-connect/penstock/connect"
	"github.com/penstock-connect/penstock/internal/java"
	"github.com/penstock-connect/penstock/runtime/convert/registry/internal/format"
	"github.com/penstock-connect/penstock/runtime/internal/model"
)

// maxDecimalBytes bounds the time that arithmetic on a decimal takes.
const maxDecimalBytes = 4096

var (
	errLongDecimal = errors.New("the decimal is over the limit of 4096 bytes")
	errYear        = errors.New("the year is not between 1 and 9999")
)

func logical(name string, h hints) (reader, error) {
	s := &connect.Schema{Type: connect.TypeInt32, Name: name, Version: 1}
	switch name {
	case connect.LogicalDate:
		return reader{s, readDate}, nil
	case connect.LogicalTime:
		return reader{s, readTime}, nil
	case connect.LogicalTimestamp:
		s.Type = connect.TypeInt64
		return reader{s, readTimestamp}, nil
	}
	h.scale = cmp.Or(h.scale, "0")
	scale, err := wholeNumber("scale", h.scale)
	s.Type, s.Parameters = connect.TypeBytes, connect.Fields{{Name: scaleParameter, Value: h.scale}}
	if h.precision != "" {
		s.Parameters = append(s.Parameters, connect.Field{Name: precisionParameter, Value: h.precision})
	}
	return reader{s, func(v protoreflect.Value) (any, error) { return readDecimal(v.Message(), int32(scale)) }}, err
}

// readDecimal gives the schema's scale if that loses no digit, else the record's.
func readDecimal(m protoreflect.Message, scale int32) (any, error) {
	b := part(m, 0).Bytes()
	if len(b) > maxDecimalBytes {
		return nil, errLongDecimal
	}
	d, _ := rescale(connect.Decimal{Unscaled: format.TwosComplement(b), Scale: int32(part(m, 2).Int())}, scale)
	return d, nil
}

func readDate(v protoreflect.Value) (any, error) {
	year, month, day := int(part(v.Message(), 0).Int()), time.Month(part(v.Message(), 1).Int()), int(part(v.Message(), 2).Int())
	t := time.Date(year, month, day, 0, 0, 0, 0, time.UTC)
	if y, m, d := t.Date(); y != year || m != month || d != day || !hasValidYear(t) {
		return nil, errors.New("the date is partial or does not exist")
	}
	return t, nil
}

func readTime(v protoreflect.Value) (any, error) {
	m := v.Message()
	hours, minutes, seconds, nanos := part(m, 0).Int(), part(m, 1).Int(), part(m, 2).Int(), part(m, 3).Int()
	t := time.Unix(hours*3600+minutes*60+seconds, nanos).UTC()
	if min(hours, minutes, seconds, nanos) < 0 || minutes > 59 || seconds > 60 || nanos >= 1e9 || t.UnixMilli() > java.MillisPerDay {
		return nil, errors.New("the time of day does not exist")
	}
	return t, nil
}

func readTimestamp(v protoreflect.Value) (any, error) {
	nanos := part(v.Message(), 1).Int()
	t := time.Unix(part(v.Message(), 0).Int(), nanos).UTC()
	if nanos < 0 || nanos >= 1e9 || !hasValidYear(t) {
		return nil, errors.New("the timestamp is out of range")
	}
	return t, nil
}

func hasValidYear(t time.Time) bool { return 1 <= t.Year() && t.Year() <= 9999 }

// setDecimal writes a number with the scale that its field asks for. A decimal
// whose own schema has that scale keeps any further digits, as it was read.
func setDecimal(m protoreflect.Message, h hints, from *connect.Schema, value any) error {
	if text, ok := value.(string); ok && from == nil && len(text) <= maxDecimalBytes {
		if unscaled, scale, ok := java.ParseDecimal(text); ok {
			value = connect.Decimal{Unscaled: unscaled, Scale: scale}
		}
	}
	d, err := toDecimal(value, decimalMessage)
	if err != nil {
		return err
	}
	if h.scale != "" {
		scale, err := wholeNumber("scale", h.scale)
		if err != nil {
			return err
		}
		var exact bool
		if d, exact = rescale(d, int32(scale)); !exact && parameter(from, scaleParameter) != h.scale {
			return fmt.Errorf("the number does not fit the field's scale of %d", scale)
		}
	}
	if d.Unscaled.BitLen() >= 8*maxDecimalBytes {
		return errLongDecimal
	}
	fields := m.Descriptor().Fields()
	m.Set(fields.Get(0), protoreflect.ValueOfBytes(java.AppendTwosComplement(nil, d.Unscaled)))
	m.Set(fields.Get(1), protoreflect.ValueOfUint32(uint32(len(digitsOf(d)))))
	m.Set(fields.Get(2), protoreflect.ValueOfInt32(d.Scale))
	return nil
}

// setTemporal takes a time, ISO 8601 text, or the number that JsonConverter writes.
func setTemporal(m protoreflect.Message, name string, value any) error {
	t, err := toTime(name, m.Descriptor().FullName(), value)
	if err != nil {
		return err
	}
	if _, err := model.TemporalNumber(name, t); err != nil {
		return err
	}
	if t = t.UTC(); !hasValidYear(t) {
		return errYear
	}
	fields := m.Descriptor().Fields()
	set := func(i, n int) { m.Set(fields.Get(i), protoreflect.ValueOfInt32(int32(n))) }
	switch name {
	case connect.LogicalDate:
		set(0, t.Year())
		set(1, int(t.Month()))
		set(2, t.Day())
	case connect.LogicalTime:
		set(0, int(t.Unix()/3600)) // 24 at the end of the day
		set(1, t.Minute())
		set(2, t.Second())
		set(3, t.Nanosecond())
	default:
		m.Set(fields.Get(0), protoreflect.ValueOfInt64(t.Unix()))
		set(1, t.Nanosecond())
	}
	return nil
}

func toTime(name string, message protoreflect.FullName, value any) (time.Time, error) {
	switch v := value.(type) {
	case time.Time:
		return v, nil
	case string:
		layout, example := time.RFC3339, "2024-01-31T23:59:00Z"
		switch name {
		case connect.LogicalDate:
			layout, example = time.DateOnly, "2024-01-31"
		case connect.LogicalTime:
			layout, example, v = time.DateTime, "23:59:00", "1970-01-01 "+v
		}
		t, err := time.Parse(layout, v)
		if err != nil {
			return t, fmt.Errorf("the text is not a %s such as %s", message, example)
		}
		return t, nil
	}
	n, ok := model.Integer(value)
	switch {
	case !ok:
		return time.Time{}, mismatch(value, string(message))
	case name != connect.LogicalDate:
		return time.UnixMilli(n), nil
	case n != int64(int32(n)):
		return time.Time{}, errYear
	}
	return time.UnixMilli(n * java.MillisPerDay), nil
}
