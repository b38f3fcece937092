package jsondata

import (
	"fmt"
	"math"
	"math/big"
	"strconv"
	"strings"

	"github.com/penstock-connect/penstock/connect"
	"github.com/penstock-connect/penstock/internal/java"
)

// digits reads one digit or more, and adds them to n, which may overflow.
func (p *Parser) digits(n int64) (_ int64, count int) {
	text, i := p.text, p.at
	for ; i < len(text) && text[i]-'0' <= 9; i++ {
		n = n*10 + int64(text[i]-'0')
	}
	if count, p.at = i-p.at, i; count == 0 {
		p.expected("a digit")
	}
	return n, count
}

// skip passes over the next byte if it is a or b.
func (p *Parser) skip(a, b byte) bool {
	if p.at == len(p.text) || p.text[p.at] != a && p.text[p.at] != b {
		return false
	}
	p.at++
	return true
}

func (p *Parser) number() any {
	start, sign := p.at, int64(1)
	if p.skip('-', '-') {
		sign = -1
	}
	n, whole := p.digits(0)
	if whole > 1 && p.text[p.at-whole] == '0' && !p.AsJava {
		p.at = start
		p.fail("a number must not have leading zeros")
	}
	fraction := 0
	if p.skip('.', '.') {
		n, fraction = p.digits(n)
	}
	hasExponent := p.skip('e', 'E')
	if hasExponent {
		p.skip('+', '-')
		p.digits(0)
	}
	// Up to these lengths, an int64 and a float64 hold every number's digits.
	const intDigits, floatDigits = 18, 15
	switch {
	case p.err != nil:
		return nil
	case hasExponent || n == 0 && sign < 0:
	case fraction == 0 && whole <= intDigits:
		return p.slabs.boxInt(sign * n)
	case whole+fraction <= floatDigits:
		f := float64(n) / math.Pow10(fraction)
		// Java writes a float with no needless zero, and with an exponent outside this range.
		if p.AsJava || (fraction == 1 || n%10 != 0) && (n == 0 || f >= 1e-3 && f < 1e7) {
			return p.slabs.boxFloat(float64(sign) * f)
		}
		if f >= 1e-6 { // likewise for a decimal
			return connect.Decimal{Unscaled: big.NewInt(sign * n), Scale: int32(fraction)}
		}
	}
	value, problem := p.rareNumber(p.text[start:p.at], fraction == 0 && !hasExponent)
	if problem != "" {
		p.at = start
		p.fail(problem)
	}
	return value
}

// rareNumber converts the text of any number.
func (p *Parser) rareNumber(text string, isInteger bool) (value any, problem string) {
	if len(text) > MaxNumberLength {
		return nil, fmt.Sprintf("a number is longer than the limit of %d characters", MaxNumberLength)
	}
	var space [32]byte
	if isInteger {
		if n, err := strconv.ParseInt(text, 10, 64); err == nil && (n != 0 || p.AsJava) {
			return n, ""
		}
	} else if f, err := strconv.ParseFloat(text, 64); err == nil {
		// A float is never off by a power of ten, so the same digits mean the same value.
		written := string(java.AppendFloat(space[:0], f, 64))
		if written == text || p.AsJava && significant(written) == significant(text) {
			return f, ""
		}
	}
	unscaled, scale, ok := java.ParseDecimal(text)
	if !ok {
		return nil, "a number's exponent does not fit 32 bits"
	}
	d := connect.Decimal{Unscaled: unscaled, Scale: scale}
	if string(java.AppendDecimal(space[:0], unscaled, scale)) != text {
		d.Text = text
	}
	return d, ""
}

// significant returns a number's digits, from the first to the last that is not zero.
func significant(number string) string {
	if i := strings.IndexAny(number, "eE"); i >= 0 {
		number = number[:i]
	}
	return strings.Replace(strings.Trim(number, "-0."), ".", "", 1)
}

// AppendDecimal appends d as a JSON number: its Text if that still stands for it,
// and otherwise as Java prints it.
func AppendDecimal(dst []byte, d connect.Decimal) []byte {
	if d.Text != "" {
		p := Parser{text: d.Text}
		if read, ok := p.number().(connect.Decimal); ok && read.Text == d.Text && read.Scale == d.Scale && read.Unscaled.Cmp(d.Unscaled) == 0 {
			return append(dst, d.Text...)
		}
	}
	return java.AppendDecimal(dst, d.Unscaled, d.Scale)
}

// asDecimal converts any number that the parser gives.
func asDecimal(value any) (connect.Decimal, bool) {
	switch v := value.(type) {
	case int64:
		return connect.Decimal{Unscaled: big.NewInt(v)}, true
	case float64:
		unscaled, scale, ok := java.ParseDecimal(java.FormatDouble(v))
		return connect.Decimal{Unscaled: unscaled, Scale: scale}, ok
	case connect.Decimal:
		return v, true
	}
	return connect.Decimal{}, false
}

// rescale returns d with another scale, unless that would lose digits or add very many.
func rescale(d connect.Decimal, scale int32) (connect.Decimal, bool) {
	const mostAdded = 400 // more than any float64 needs
	shift := int64(scale) - int64(d.Scale)
	switch {
	case shift == 0:
		return d, true
	case d.Unscaled.Sign() == 0:
		return connect.Decimal{Unscaled: d.Unscaled, Scale: scale}, true
	case shift > mostAdded || -shift > int64(d.Unscaled.BitLen()):
		return d, false
	}
	n := new(big.Int).Exp(big.NewInt(10), big.NewInt(max(shift, -shift)), nil)
	if shift > 0 {
		n.Mul(d.Unscaled, n)
	} else if _, rest := n.QuoRem(d.Unscaled, n, new(big.Int)); rest.Sign() != 0 {
		return d, false
	}
	return connect.Decimal{Unscaled: n, Scale: scale}, true
}

func twosComplement(b []byte) *big.Int {
	n := new(big.Int).SetBytes(b)
	if b[0] >= 0x80 {
		n.Sub(n, new(big.Int).Lsh(big.NewInt(1), uint(8*len(b))))
	}
	return n
}

// CanonicalNumber returns the same text for parsed numbers that are equal, however they were spelled.
func CanonicalNumber(value any) string {
	d, ok := asDecimal(value)
	if !ok || d.Unscaled.Sign() == 0 {
		return "0"
	}
	digits := d.Unscaled.String()
	trimmed := strings.TrimRight(digits, "0")
	return trimmed + "e" + strconv.FormatInt(int64(len(digits)-len(trimmed))-int64(d.Scale), 10)
}
