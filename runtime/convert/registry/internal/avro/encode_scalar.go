package avro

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

// appendScalar writes the scalars that encoder.value does not write itself.
func appendScalar(dst []byte, n *node, s *connect.Schema, value any) ([]byte, error) {
	switch n.kind {
	case kindNull:
		if value == nil {
			return dst, nil
		}
	case kindInt, kindLong:
		v, err := toInteger(n, s, value)
		if err == nil && !fitsBits(v, n.bits) {
			err = fmt.Errorf("the number does not fit the %d bits of the Avro schema's %s", n.bits, n.describe())
		}
		if err == nil && n.logical == logicalTime && (v < 0 || v > java.MillisPerDay) {
			err = errNotTimeOfDay
		}
		return appendLong(dst, v), err
	case kindFloat, kindDouble:
		v, err := toFloat(n, value)
		return appendFloat(dst, n.kind, v), err
	case kindEnum:
		if v, ok := value.(string); ok {
			place, ok := n.places[v]
			if !ok {
				return nil, fmt.Errorf("the text is not a symbol of %s, which has %.200s", n.describe(), strings.Join(n.symbols[:min(len(n.symbols), 50)], ", "))
			}
			return appendLong(dst, int64(place)), nil
		}
	case kindBytes, kindFixed:
		return appendBytes(dst, n, s, value)
	}
	return nil, mismatch(n, value)
}

func appendBytes(dst []byte, n *node, s *connect.Schema, value any) (_ []byte, err error) {
	b, ok := value.([]byte)
	text, isText := value.(string)
	switch {
	case n.logical == logicalDecimal:
		var space [32]byte
		if b, err = appendUnscaled(space[:0], n, s, value); err != nil {
			return nil, err
		}
	case isText && s == nil: // as JsonConverter writes bytes
		if b, err = base64.StdEncoding.DecodeString(text); err != nil {
			return nil, fmt.Errorf("text for %s must be base64: %w", n.describe(), err)
		}
	case !ok:
		return nil, mismatch(n, value)
	}
	if n.kind == kindBytes {
		return appendSized(dst, b), nil
	}
	if len(b) != n.size {
		return nil, fmt.Errorf("%d bytes where %s has %d", len(b), n.describe(), n.size)
	}
	return append(dst, b...), nil
}

func fitsBits(v int64, bits int) bool { return v>>(bits-1) == 0 || v>>(bits-1) == -1 }

func toInteger(n *node, s *connect.Schema, value any) (int64, error) {
	if v, ok := model.Integer(value); ok {
		return v, nil
	}
	switch v := value.(type) {
	case time.Time:
		if s != nil && model.IsTemporal(s.Name) && (n.logical == "" || n.logical == avroLogical(s.Name)) {
			return model.TemporalNumber(s.Name, v)
		}
		if timeUnit(n.logical) != 0 {
			return countTime(n, v)
		}
	case string:
		if s == nil && timeUnit(n.logical) != 0 {
			return parseTime(n, v)
		}
	}
	d, ok := asDecimal(value)
	if !ok {
		return 0, mismatch(n, value)
	}
	whole, err := rescale(d, 0)
	if err != nil || !whole.IsInt64() {
		return 0, fmt.Errorf("the number has a fraction or is too large, where the Avro schema wants %s", n.describe())
	}
	return whole.Int64(), nil
}

var errNotTimeOfDay = errors.New("a time of day is negative or more than 24 hours")

// timeUnit is what a logical type counts, or 0 if it is not a date or a time.
func timeUnit(logical string) time.Duration {
	switch strings.TrimPrefix(logical, "local-") {
	case logicalDate:
		return 24 * time.Hour
	case logicalTime, logicalTimestamp:
		return time.Millisecond
	case "time-micros", "timestamp-micros":
		return time.Microsecond
	case "timestamp-nanos":
		return time.Nanosecond
	}
	return 0
}

func parseTime(n *node, text string) (int64, error) {
	layout, example := time.RFC3339, "2026-01-31T23:59:59Z"
	switch {
	case n.logical == logicalDate:
		layout, example = time.DateOnly, "2026-01-31"
	case strings.HasPrefix(n.logical, "time-"):
		layout, example, text = time.DateTime, "23:59:59", "1970-01-01 "+text
	case strings.HasPrefix(n.logical, "local-"):
		layout, example = "2006-01-02T15:04:05", "2026-01-31T23:59:59"
	}
	t, err := time.Parse(layout, text)
	if err != nil {
		return 0, fmt.Errorf("text for %s must look like %s", n.logical, example)
	}
	return countTime(n, t)
}

// countTime returns the number of n's units from 1970 to t.
func countTime(n *node, t time.Time) (int64, error) {
	var count int64
	var back time.Time
	switch timeUnit(n.logical) {
	case time.Nanosecond:
		count = t.UnixNano()
		back = time.Unix(0, count)
	case time.Microsecond:
		count = t.UnixMicro()
		back = time.UnixMicro(count)
	case time.Millisecond:
		count = t.UnixMilli()
		back = time.UnixMilli(count)
	default:
		count = t.UnixMilli() / java.MillisPerDay
		back = time.UnixMilli(count * java.MillisPerDay)
	}
	if !back.Equal(t) {
		return 0, fmt.Errorf("%s cannot hold this time exactly", n.logical)
	}
	return count, nil
}
