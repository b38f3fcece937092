package format

import (
	"math"
	"math/big"
	"strconv"
	"strings"

	"github.com/penstock-connect/penstock/connect"
)

// ExactFloat returns the float of that size nearest to d, and reports whether it gives
// back all of d's digits. So 0.1 fits, and 9007199254740993 does not.
func ExactFloat(d connect.Decimal, bits int) (f float64, exact bool) {
	switch {
	case d.Unscaled.Sign() == 0 && strings.HasPrefix(d.Text, "-"):
		return math.Copysign(0, -1), true
	case d.Unscaled.Sign() == 0:
		return 0, true
	case bits == 64 && d.Unscaled.BitLen() <= 49 && d.Scale >= 0 && d.Scale <= 22: // up to 15 digits, and both sides are exact
		return float64(d.Unscaled.Int64()) / math.Pow10(int(d.Scale)), true
	}
	text := d.Unscaled.String()
	digits := strings.Trim(text, "-0")
	f, _ = strconv.ParseFloat(text+"e"+strconv.FormatInt(-int64(d.Scale), 10), bits) // out of range gives an infinity
	for _, precision := range []int{-1, len(digits) - 1} {
		mantissa, _, _ := strings.Cut(strconv.FormatFloat(math.Abs(f), 'e', precision, bits), "e")
		if strings.Replace(mantissa, ".", "", 1) == digits {
			return f, true
		}
	}
	return 0, false
}

// TwosComplement reads a big-endian signed number, as a decimal's bytes hold it.
func TwosComplement(b []byte) *big.Int {
	n := new(big.Int).SetBytes(b)
	if len(b) > 0 && b[0] >= 0x80 {
		n.Sub(n, new(big.Int).Lsh(big.NewInt(1), uint(8*len(b))))
	}
	return n
}
