package protobuf

import (
	"fmt"
	"math"
	"math/big"
	"strconv"
	"strings"

	"github.com/penstock-connect/penstock/connect"
	"github.com/penstock-connect/penstock/internal/java"
	"github.com/penstock-connect/penstock/runtime/convert/registry/internal/format"
	"github.com/penstock-connect/penstock/runtime/internal/model"
)

// maxShift is how many zeros a change of scale may add or drop. It covers every double.
const maxShift = 400

// toDecimal takes any number. A float counts as its shortest text, which is how JSON spells it.
func toDecimal(value any, want string) (connect.Decimal, error) {
	if n, ok := model.Integer(value); ok {
		return connect.Decimal{Unscaled: big.NewInt(n)}, nil
	}
	var text string
	switch v := value.(type) {
	case connect.Decimal:
		if v.Unscaled.BitLen() >= 8*maxDecimalBytes {
			return v, errLongDecimal
		}
		return v, nil
	case float64:
		text = strconv.FormatFloat(v, 'f', -1, 64)
	case float32:
		text = strconv.FormatFloat(float64(v), 'f', -1, 32)
	default:
		return connect.Decimal{}, mismatch(value, want)
	}
	unscaled, scale, ok := java.ParseDecimal(text)
	if !ok {
		return connect.Decimal{}, fmt.Errorf("%s does not fit the type %s", text, want) // NaN or infinity
	}
	return connect.Decimal{Unscaled: unscaled, Scale: scale}, nil
}

// rescale returns d with another scale, or d and false if that would change it.
func rescale(d connect.Decimal, scale int32) (_ connect.Decimal, exact bool) {
	shift := int64(scale) - int64(d.Scale)
	if shift == 0 || d.Unscaled.Sign() == 0 {
		return connect.Decimal{Unscaled: d.Unscaled, Scale: scale}, true
	}
	if max(shift, -shift) > maxShift {
		return d, false
	}
	n := new(big.Int).Exp(big.NewInt(10), big.NewInt(max(shift, -shift)), nil)
	if shift > 0 {
		n.Mul(d.Unscaled, n)
	} else if _, rest := n.QuoRem(d.Unscaled, new(big.Int).Set(n), new(big.Int)); rest.Sign() != 0 {
		return d, false
	}
	return connect.Decimal{Unscaled: n, Scale: scale}, true
}

func digitsOf(d connect.Decimal) string { return strings.TrimPrefix(d.Unscaled.String(), "-") }

// toInteger takes any number that is whole and between least and most. It returns the
// upper half of a uint64 as negative.
func toInteger(value any, want string, least int64, most uint64) (int64, error) {
	n, ok := model.Integer(value)
	if !ok {
		d, err := toDecimal(value, want)
		if err != nil {
			return 0, err
		}
		if d, ok = rescale(d, 0); !ok && d.Scale > 0 {
			return 0, fmt.Errorf("a number with a fraction does not fit the type %s", want)
		}
		if ok && d.Unscaled.IsUint64() && d.Unscaled.Uint64() <= most {
			return int64(d.Unscaled.Uint64()), nil
		}
		n, ok = d.Unscaled.Int64(), ok && d.Unscaled.IsInt64()
	}
	if !ok || n < least || n > 0 && uint64(n) > most {
		return 0, fmt.Errorf("the number is out of range for the type %s", want)
	}
	return n, nil
}

// toFloat takes a number if a float of that size gives back all of its digits. So 0.1
// fits, and 9007199254740993 does not.
func toFloat(value any, want string, bits int) (float64, error) {
	switch v := value.(type) {
	case float32:
		return float64(v), nil
	case float64:
		if bits == 64 || float64(float32(v)) == v || math.IsNaN(v) {
			return v, nil
		}
	}
	d, err := toDecimal(value, want)
	if err != nil {
		return 0, err
	}
	if f, exact := format.ExactFloat(d, bits); exact {
		return f, nil
	}
	return 0, fmt.Errorf("the number would lose digits in the type %s: round it, or give the field a wider type", want)
}
