package model

import (
	"math"
	"math/big"
	"strconv"
	"strings"

	"github.com/penstock-connect/penstock/connect"
	"github.com/penstock-connect/penstock/internal/java"
)

// NumericTypes run from the narrowest to the widest.
var NumericTypes = []connect.Type{
	connect.TypeInt8, connect.TypeInt16, connect.TypeInt32, connect.TypeInt64, connect.TypeFloat32, connect.TypeFloat64,
}

// bitsOf is the width of a numeric type, and 0 for any other.
func bitsOf(kind connect.Type) int {
	switch kind {
	case connect.TypeInt8:
		return 8
	case connect.TypeInt16:
		return 16
	case connect.TypeInt32, connect.TypeFloat32:
		return 32
	case connect.TypeInt64, connect.TypeFloat64:
		return 64
	}
	return 0
}

// IsNumeric reports whether kind is an integer or a float.
func IsNumeric(kind connect.Type) bool { return bitsOf(kind) != 0 }

func isFloat(kind connect.Type) bool {
	return kind == connect.TypeFloat32 || kind == connect.TypeFloat64
}

// CastText reads text as another type, by Java's rules.
func CastText(text string, to connect.Type) (any, error) {
	switch {
	case to == connect.TypeString:
		return text, nil
	case to == connect.TypeBoolean:
		return strings.EqualFold(text, "true"), nil
	case isFloat(to):
		if f, ok := java.ParseFloat(text, bitsOf(to)); ok {
			return fromFloat(f, to), nil
		}
	default:
		if n, err := strconv.ParseInt(text, 10, bitsOf(to)); err == nil {
			return fromInteger(n, to), nil
		}
	}
	return nil, ContentError("the text is not a number that fits " + DescribeType(to))
}

// CastScalar converts a number or a boolean by Java's rules. It returns nil
// for any other value.
func CastScalar(value any, to connect.Type) any {
	if to == connect.TypeString {
		var space [32]byte
		if text, ok := AppendScalar(space[:0], value); ok {
			return string(text)
		}
		return nil
	}
	switch v := value.(type) {
	case float64:
		return fromFloat(v, to)
	case float32:
		return fromFloat(float64(v), to)
	case connect.Decimal:
		return FromDecimal(v, to)
	case bool:
		if v {
			return fromInteger(1, to)
		}
		return fromInteger(0, to)
	}
	if n, ok := Integer(value); ok {
		return fromInteger(n, to)
	}
	return nil
}

// fromInteger wraps around where the type is too narrow.
func fromInteger(n int64, to connect.Type) any {
	switch to {
	case connect.TypeInt8:
		return int8(n)
	case connect.TypeInt16:
		return int16(n)
	case connect.TypeInt32:
		return int32(n)
	case connect.TypeFloat32:
		return float32(n)
	case connect.TypeFloat64:
		return float64(n)
	case connect.TypeBoolean:
		return n != 0
	}
	return n
}

// fromFloat truncates, and saturates at 32 bits or, for an int64, at 64.
func fromFloat(f float64, to connect.Type) any {
	limit := int64(math.MaxInt32)
	if to == connect.TypeInt64 {
		limit = math.MaxInt64
	}
	switch {
	case to == connect.TypeFloat64:
		return f
	case to == connect.TypeFloat32:
		return float32(f)
	case math.IsNaN(f):
		return fromInteger(0, to)
	case f >= float64(limit):
		return fromInteger(limit, to)
	case f <= float64(-limit-1):
		return fromInteger(-limit-1, to)
	}
	return fromInteger(int64(f), to)
}

// FromDecimal converts d to a numeric type or a boolean, by Java's rules.
func FromDecimal(d connect.Decimal, to connect.Type) any {
	if isFloat(to) {
		// Out of range gives an infinity, as in Java.
		f, _ := strconv.ParseFloat(string(java.AppendDecimal(nil, d.Unscaled, d.Scale)), bitsOf(to))
		return fromFloat(f, to)
	}
	whole, _ := wholePart(d)
	return fromInteger(int64(whole.And(whole, new(big.Int).SetUint64(math.MaxUint64)).Uint64()), to)
}

// wholePart truncates d. A huge exponent is cut down to one that leaves the
// low 64 bits alike, and still too large for them.
func wholePart(d connect.Decimal) (whole *big.Int, exact bool) {
	scale := min(max(int64(d.Scale), -64), int64(d.Unscaled.BitLen())+1)
	power := new(big.Int).Exp(big.NewInt(10), big.NewInt(max(scale, -scale)), nil)
	if scale < 0 {
		return power.Mul(power, d.Unscaled), true
	}
	whole, rest := new(big.Int).QuoRem(d.Unscaled, power, new(big.Int))
	return whole, rest.Sign() == 0
}

// ParseDecimal reads text as Java's BigDecimal does.
func ParseDecimal(text string) (d connect.Decimal, ok bool) {
	d.Unscaled, d.Scale, ok = java.ParseDecimal(text)
	return d, ok
}
