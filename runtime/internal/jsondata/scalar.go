package jsondata

import (
	"cmp"
	"encoding/base64"
	"errors"
	"fmt"
	"math"
	"strconv"
	"time"

	"github.com/penstock-connect/penstock/connect"
	"github.com/penstock-connect/penstock/internal/java"
)

// Scalar gives a value from [Parser.Parse] the type of schema, which is not a container.
func Scalar(schema *connect.Schema, value any) (any, error) {
	switch schema.Name {
	case connect.LogicalDecimal:
		return decimal(schema, value)
	case connect.LogicalDate:
		days, err := integer(value, math.MinInt32, math.MaxInt32)
		return time.UnixMilli(days * java.MillisPerDay), err
	case connect.LogicalTime:
		millis, err := integer(value, 0, java.MillisPerDay)
		return time.UnixMilli(millis), err
	case connect.LogicalTimestamp:
		millis, err := integer(value, math.MinInt64, math.MaxInt64)
		return time.UnixMilli(millis), err
	}
	switch schema.Type {
	case connect.TypeString:
		return exactly[string]("a string", value)
	case connect.TypeBoolean:
		return exactly[bool]("a boolean", value)
	case connect.TypeBytes:
		return fromBase64(value)
	case connect.TypeFloat32:
		f, err := float(value, 32)
		return float32(f), err
	case connect.TypeFloat64:
		return float(value, 64)
	case connect.TypeInt8:
		n, err := integer(value, math.MinInt8, math.MaxInt8)
		return int8(n), err
	case connect.TypeInt16:
		n, err := integer(value, math.MinInt16, math.MaxInt16)
		return int16(n), err
	case connect.TypeInt32:
		n, err := integer(value, math.MinInt32, math.MaxInt32)
		return int32(n), err
	}
	return integer(value, math.MinInt64, math.MaxInt64)
}

func exactly[T any](want string, value any) (any, error) {
	if _, ok := value.(T); !ok {
		return nil, Mismatch(want, value)
	}
	return value, nil
}

func fromBase64(value any) ([]byte, error) {
	text, ok := value.(string)
	if !ok {
		return nil, Mismatch("bytes in base64", value)
	}
	b, err := base64.StdEncoding.DecodeString(text)
	if err != nil {
		return nil, fmt.Errorf("the schema wants bytes in base64: %w", err)
	}
	return b, nil
}

func integer(value any, least, most int64) (int64, error) {
	n, fits := value.(int64)
	if !fits {
		d, ok := asDecimal(value)
		if !ok {
			return 0, Mismatch("an integer", value)
		}
		d, fits = rescale(d, 0)
		n, fits = d.Unscaled.Int64(), fits && d.Unscaled.IsInt64()
	}
	if !fits || n < least || n > most {
		return 0, fmt.Errorf("the schema wants an integer from %d to %d, and the JSON has another number", least, most)
	}
	return n, nil
}

func float(value any, bits int) (float64, error) {
	if f, ok := value.(float64); ok && (bits == 64 || f == 0) {
		return f, nil
	}
	if value == "NaN" || value == "Infinity" || value == "-Infinity" { // as JsonConverter writes them
		return strconv.ParseFloat(value.(string), bits)
	}
	d, ok := asDecimal(value)
	if !ok {
		return 0, Mismatch("a number", value)
	}
	f, err := strconv.ParseFloat(string(AppendDecimal(nil, d)), bits)
	if err != nil {
		return 0, fmt.Errorf("the schema wants a float of %d bits, and the number is too large", bits)
	}
	return f, nil
}

// decimal takes base64 or a number. A number with more places than the schema keeps them.
func decimal(schema *connect.Schema, value any) (any, error) {
	text, _ := schema.Parameters.Get("scale").(string)
	scale, err := strconv.ParseInt(text, 10, 32)
	if err != nil {
		return nil, errors.New(`a Decimal's schema needs an integer in its parameter "scale"`)
	}
	if d, ok := asDecimal(value); ok {
		d, _ = rescale(d, int32(scale))
		return d, nil
	}
	b, err := fromBase64(value)
	if err != nil || len(b) == 0 || len(b) > MaxNumberLength {
		return nil, cmp.Or(err, fmt.Errorf("a Decimal must have from 1 to %d bytes", MaxNumberLength))
	}
	return connect.Decimal{Unscaled: twosComplement(b), Scale: int32(scale)}, nil
}
