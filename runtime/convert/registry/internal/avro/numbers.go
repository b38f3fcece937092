package avro

import (
	"bytes"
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

// asDecimal returns any finite number. A float gives the digits that it prints as.
func asDecimal(value any) (d connect.Decimal, ok bool) {
	switch v := value.(type) {
	case connect.Decimal:
		return v, v.Unscaled != nil
	case float64:
		d.Unscaled, d.Scale, ok = java.ParseDecimal(strconv.FormatFloat(v, 'e', -1, 64))
	case float32:
		d.Unscaled, d.Scale, ok = java.ParseDecimal(strconv.FormatFloat(float64(v), 'e', -1, 32))
	default:
		var n int64
		n, ok = model.Integer(value)
		d.Unscaled = big.NewInt(n)
	}
	return d, ok
}

func errDecimalTooLarge() error {
	return fmt.Errorf("the number needs more than %d bytes", maxDecimalBytes)
}

// rescale returns d's unscaled value at another scale, if that holds it exactly.
func rescale(d connect.Decimal, scale int) (*big.Int, error) {
	const maxDigits = maxDecimalBytes * 5 / 2
	shift := int64(scale) - int64(d.Scale)
	switch {
	case d.Unscaled.BitLen() >= 8*maxDecimalBytes:
		return nil, errDecimalTooLarge()
	case shift == 0 || d.Unscaled.Sign() == 0:
		return d.Unscaled, nil
	case shift > maxDigits:
		return nil, errDecimalTooLarge()
	}
	power := new(big.Int).Exp(big.NewInt(10), big.NewInt(min(max(shift, -shift), maxDigits)), nil)
	if shift > 0 {
		return power.Mul(power, d.Unscaled), nil
	}
	whole, rest := new(big.Int).QuoRem(d.Unscaled, power, new(big.Int))
	if rest.Sign() != 0 {
		return nil, fmt.Errorf("the number has more decimal places than the Avro schema's scale of %d", scale)
	}
	return whole, nil
}

// appendUnscaled appends the bytes of a number as n, which is a decimal. dst is empty.
func appendUnscaled(dst []byte, n *node, s *connect.Schema, value any) ([]byte, error) {
	d, ok := asDecimal(value)
	if !ok {
		return nil, mismatch(n, value)
	}
	unscaled, err := rescale(d, n.scale)
	if err != nil {
		return nil, err
	}
	// A Connect decimal need not state a precision, so Java does not hold it to the one that it makes up.
	madeUp := n.precision == defaultPrecision && s != nil && s.Name == connect.LogicalDecimal
	if n.precision > 0 && !madeUp && unscaled.BitLen()/3 >= n.precision && len(strings.TrimPrefix(unscaled.String(), "-")) > n.precision {
		return nil, fmt.Errorf("the number has more digits than the Avro schema's precision of %d", n.precision)
	}
	if dst = java.AppendTwosComplement(dst, unscaled); max(len(dst), n.size) > maxDecimalBytes {
		return nil, errDecimalTooLarge()
	}
	return widen(dst, n.size), nil
}

// widen extends the sign of a two's complement number until it has size bytes.
func widen(b []byte, size int) []byte {
	if len(b) >= size {
		return b
	}
	return append(bytes.Repeat([]byte{byte(int8(b[0]) >> 7)}, size-len(b)), b...)
}

func toFloat(n *node, value any) (float64, error) {
	switch v := value.(type) {
	case float32:
		return float64(v), nil
	case float64:
		if n.kind == kindDouble || float64(float32(v)) == v || math.IsNaN(v) {
			return v, nil
		}
	case int64:
		if fitsBits(v, 24) || n.kind == kindDouble && fitsBits(v, 53) {
			return float64(v), nil
		}
	}
	d, ok := asDecimal(value)
	if !ok {
		return 0, mismatch(n, value)
	}
	return exactFloat(d, n.kind)
}

// exactFloat returns the float or double nearest to d, if that keeps every digit
// of d. So a float takes 0.1, but not 0.123456789012.
func exactFloat(d connect.Decimal, k kind) (float64, error) {
	bits := 64
	if k == kindFloat {
		bits = 32
	}
	if d.Unscaled.BitLen() >= 8*maxDecimalBytes {
		return 0, errDecimalTooLarge()
	}
	f, exact := format.ExactFloat(d, bits)
	if !exact {
		return 0, fmt.Errorf("an Avro %s cannot hold every digit of the number", k)
	}
	return f, nil
}
