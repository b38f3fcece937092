package java

import (
	"encoding/hex"
	"encoding/json"
	"math"
	"math/big"
	"slices"
	"strings"
	"testing"
	"time"
)

func TestHashCode(t *testing.T) {
	for s, want := range map[string]int32{"": 0, "Aa": 2112, "BB": 2112, "hello": 99162322, "😀": 1772899, "polygenelubricants": math.MinInt32} {
		if got := HashCode(s); got != want {
			t.Errorf("HashCode(%q) = %d, want %d", s, got, want)
		}
	}
}

func TestHashOrder(t *testing.T) {
	for given, want := range map[string]string{
		"c b a":                     "a b c",
		"BB Aa":                     "BB Aa", // one bucket keeps insertion order
		"o p":                       "p o",   // 16 buckets
		"a b c d e f g h i j k p":   "p a b c d e f g h i j k",
		"a b c d e f g h i j k l p": "a b c d e f g h i j k l p", // the 13th key doubles them
	} {
		if got := HashOrder(strings.Fields(given)); !slices.Equal(got, strings.Fields(want)) {
			t.Errorf("HashOrder(%s) = %v, want %s", given, got, want)
		}
	}
}

func TestFormatDouble(t *testing.T) {
	for f, want := range map[float64]string{
		1: "1.0", 0.001: "0.001", 9999999: "9999999.0", 1e7: "1.0E7", -1e-4: "-1.0E-4", 1.25e100: "1.25E100",
		math.Copysign(0, -1): "-0.0", math.NaN(): "NaN", math.Inf(-1): "-Infinity", math.SmallestNonzeroFloat64: "4.9E-324",
	} {
		if got := FormatDouble(f); got != want {
			t.Errorf("got %s, want %s", got, want)
		}
	}
}

func TestDecimals(t *testing.T) {
	for _, text := range strings.Fields("0 1.50 -0.000001 1E-8 1.23E+5 0E-8 -12") {
		unscaled, scale, ok := ParseDecimal(text)
		if !ok || string(AppendDecimal(nil, unscaled, scale)) != text {
			t.Errorf("%s was read as %v with scale %d", text, unscaled, scale)
		}
	}
	for _, text := range []string{"", ".", "1e", "1_0", ".-5", "0x1", " 1", "1e-2147483648"} {
		if _, _, ok := ParseDecimal(text); ok {
			t.Errorf("%q was accepted", text)
		}
	}
	for n, want := range map[int64]string{0: "00", 127: "7f", 128: "0080", -1: "ff", -128: "80", -129: "ff7f"} {
		if got := hex.EncodeToString(AppendTwosComplement(nil, big.NewInt(n))); got != want {
			t.Errorf("%d gave %s, want %s", n, got, want)
		}
	}
}

func TestJSONStringEscapes(t *testing.T) {
	got := string(AppendJSONString(nil, "plain text \"\\\n\x1f\x7f</é\u2028😀\xff"))
	if want := `"plain text \"\\\n\u001F` + "\x7f</é\u2028" + `\uD83D\uDE00` + "\uFFFD\""; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}

func FuzzJSONString(f *testing.F) {
	f.Add("1234567\"12345678\\1234567\x00é😀\xf0\x9f")
	f.Fuzz(func(t *testing.T, s string) {
		var back string
		if err := json.Unmarshal(AppendJSONString(nil, s), &back); err != nil || back != string([]rune(s)) {
			t.Fatalf("read back %q, %v", back, err)
		}
	})
}

func TestDatePatternRefusals(t *testing.T) {
	for pattern, want := range map[string]string{"yyyy-MM-ddTHH": "'T'", "HH 'h": "close the single quote", "XXXX": "X, XX or XXX"} {
		if _, err := CompileDateFormat(pattern); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", pattern, err, want)
		}
	}
}

func TestTwoDigitYearsStartEightyYearsBack(t *testing.T) {
	f := MustCompileDateFormat("yy-MM")
	f.centuryStart = time.Date(1950, time.June, 15, 0, 0, 0, 0, time.UTC)
	for text, want := range map[string]int{"49-12": 2049, "50-06": 2050, "50-07": 1950, "99-01": 1999, "1900-01": 1900} {
		if millis, ok := f.Parse(text); !ok || time.UnixMilli(millis).UTC().Year() != want {
			t.Errorf("%s gave %v, want year %d", text, time.UnixMilli(millis).UTC(), want)
		}
	}
}

func FuzzDateFormat(f *testing.F) {
	f.Add("yyyy-MM-dd'T'HH:mm:ss.SSSXXX", "2024-02-33T25:00:00.1+05:30", int64(1709164800000))
	f.Add("EEE, d MMM yy h:mm a z", "thu, 1 JANUARY 70 12:00 am GMT-1:00", int64(-12219292800001))
	f.Add("YYYYwwu G W F D k K ''", "2024011 BC 1 1 1 24 0 '", int64(math.MinInt64))
	lossless := MustCompileDateFormat("G yyyy-MM-dd HH:mm:ss.SSS")
	f.Fuzz(func(t *testing.T, pattern, text string, millis int64) {
		if format, err := CompileDateFormat(pattern); err == nil {
			format.Parse(text)
			format.Parse(string(format.Append(nil, millis)))
		}
		written := string(lossless.Append(nil, millis))
		if back, ok := lossless.Parse(written); !ok || back != millis {
			t.Fatalf("%d was written as %s and read as %d", millis, written, back)
		}
	})
}
