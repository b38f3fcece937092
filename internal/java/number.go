package java

import (
	"bytes"
	"errors"
	"math"
	"math/big"
	"regexp"
	"strconv"
	"strings"
)

// FormatDouble returns what Double.toString gives for f. The digits are the
// shortest that identify f, as from Java 19 on.
func FormatDouble(f float64) string { return string(AppendFloat(nil, f, 64)) }

// AppendFloat appends f as Float.toString (32 bits) or Double.toString (64) does.
func AppendFloat(dst []byte, f float64, bits int) []byte {
	switch size := math.Abs(f); {
	case math.IsNaN(f):
		return append(dst, "NaN"...)
	case math.IsInf(f, 1):
		return append(dst, "Infinity"...)
	case math.IsInf(f, -1):
		return append(dst, "-Infinity"...)
	case size == 0 || size >= 1e-3 && size < 1e7:
		// A float64 has only one decimal form of up to 15 digits, and most have a short one.
		if n := int64(size*1e8 + 0.5); bits == 64 && float64(n)/1e8 == size {
			return appendEighthPlaces(dst, math.Signbit(f), n)
		}
		dst = strconv.AppendFloat(dst, f, 'f', -1, bits)
		if f == math.Trunc(f) {
			dst = append(dst, ".0"...)
		}
		return dst
	}
	var space [32]byte
	text := strconv.AppendFloat(space[:0], f, 'e', -1, bits)
	if bytes.IndexByte(text, '.') < 0 {
		// Java always shows two digits, and picks the closest pair.
		text = strconv.AppendFloat(space[:0], f, 'e', 1, bits)
	}
	digits, exponent, _ := bytes.Cut(text, []byte("e"))
	dst = append(append(dst, digits...), 'E')
	if exponent[0] == '-' {
		dst = append(dst, '-')
	}
	return append(dst, bytes.TrimLeft(exponent[1:], "0")...)
}

// appendEighthPlaces appends n / 10^8, with no needless zero but one in the first place.
func appendEighthPlaces(dst []byte, negative bool, n int64) []byte {
	if negative {
		dst = append(dst, '-')
	}
	dst = append(strconv.AppendInt(dst, n/1e8, 10), '.')
	for rest := uint32(n % 1e8); ; {
		if dst, rest = append(dst, '0'+byte(rest/1e7)), rest%1e7*10; rest == 0 {
			return dst
		}
	}
}

// AppendDecimal appends unscaled x 10^-scale as BigDecimal.toString does.
func AppendDecimal(dst []byte, unscaled *big.Int, scale int32) []byte {
	var space [20]byte
	var text []byte
	if unscaled.IsInt64() {
		text = strconv.AppendInt(space[:0], unscaled.Int64(), 10)
	} else {
		text = unscaled.Append(nil, 10)
	}
	digits, negative := bytes.CutPrefix(text, []byte("-"))
	if negative {
		dst = append(dst, '-')
	}
	point := int64(len(digits)) - int64(scale)
	switch {
	case scale == 0:
		return append(dst, digits...)
	case scale > 0 && point > 0:
		return append(append(append(dst, digits[:point]...), '.'), digits[point:]...)
	case scale > 0 && point > -6:
		return append(append(dst, "0.00000"[:2-point]...), digits...)
	}
	dst = append(dst, digits[0])
	if len(digits) > 1 {
		dst = append(append(dst, '.'), digits[1:]...)
	}
	dst = append(dst, 'E')
	if point > 0 {
		dst = append(dst, '+')
	}
	return strconv.AppendInt(dst, point-1, 10)
}

// AppendTwosComplement appends n as BigInteger.toByteArray gives it.
func AppendTwosComplement(dst []byte, n *big.Int) []byte {
	negative := n.Sign() < 0
	if negative {
		n = new(big.Int).Not(n)
	}
	start := len(dst)
	dst = append(dst, make([]byte, n.BitLen()/8+1)...)
	n.FillBytes(dst[start:])
	for i := start; negative && i < len(dst); i++ {
		dst[i] = ^dst[i]
	}
	return dst
}

var floatSyntax = regexp.MustCompile(
	`^[+-]?(NaN|Infinity|((\d+\.?\d*|\.\d+)([eE][+-]?\d+)?|0[xX]([[:xdigit:]]+\.?[[:xdigit:]]*|\.[[:xdigit:]]+)[pP][+-]?\d+)[fFdD]?)$`)

// ParseFloat reads text as Float.parseFloat (32 bits) or Double.parseDouble (64) does.
func ParseFloat(text string, bits int) (float64, bool) {
	text = Trim(text)
	if !floatSyntax.MatchString(text) {
		return 0, false
	}
	if strings.HasSuffix(text, "NaN") {
		return math.NaN(), true
	}
	f, err := strconv.ParseFloat(strings.TrimRight(text, "fFdD"), bits)
	return f, err == nil || errors.Is(err, strconv.ErrRange)
}

// ParseDecimal reads text as the BigDecimal constructor does.
func ParseDecimal(text string) (unscaled *big.Int, scale int32, ok bool) {
	var exponent int64
	if i := strings.IndexAny(text, "eE"); i >= 0 {
		var err error
		if exponent, err = strconv.ParseInt(text[i+1:], 10, 32); err != nil {
			return nil, 0, false
		}
		text = text[:i]
	}
	whole, fraction, _ := strings.Cut(text, ".")
	wide := int64(len(fraction)) - exponent
	if strings.ContainsAny(fraction, "+-") || wide > math.MaxInt32 {
		return nil, 0, false
	}
	unscaled, ok = new(big.Int).SetString(whole+fraction, 10)
	return unscaled, int32(wide), ok
}
