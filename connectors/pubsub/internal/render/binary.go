package render

import (
	"encoding/binary"
	"errors"
	"time"

	"github.com/penstock-connect/penstock/connect"
	"github.com/penstock-connect/penstock/internal/java"
)

// AppendBinary appends a value as Google's sink defines a message's data: numbers
// big-endian, logical types as the type they are stored in, and arrays end to end.
func AppendBinary(dst []byte, schema *connect.Schema, value any) (_ []byte, err error) {
	switch v := value.(type) {
	case nil:
		return nil, errors.New("an array with a null element cannot be a message's data")
	case string:
		return append(dst, v...), nil
	case []byte:
		return append(dst, v...), nil
	case bool, int8, int16, int32, int64, float32, float64:
		return binary.Append(dst, binary.BigEndian, v)
	case connect.Decimal:
		return java.AppendTwosComplement(dst, v.Unscaled), nil
	case time.Time:
		return AppendBinary(dst, nil, storedTime(schema, v))
	case []any:
		if schema != nil {
			schema = schema.Values
		}
		for _, item := range v {
			if dst, err = AppendBinary(dst, schema, item); err != nil {
				return nil, err
			}
		}
		return dst, nil
	}
	return nil, errors.New("an array of maps or structs cannot be a message's data: publish the record's bytes with ByteArrayConverter")
}

func storedTime(schema *connect.Schema, t time.Time) any {
	day, ofDay := java.SplitDay(t.UnixMilli())
	switch {
	case schema != nil && schema.Name == connect.LogicalDate:
		return int32(day)
	case schema != nil && schema.Name == connect.LogicalTime:
		return int32(ofDay)
	}
	return t.UnixMilli()
}
