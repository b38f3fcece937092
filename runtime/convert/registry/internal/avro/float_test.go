package avro

import (
	"math"
	"strconv"
	"testing"

	"github.com/penstock-connect/penstock/runtime/internal/jsondata"
)

// At a power of two, the shortest text of a float may not be the nearest with as many digits.
func TestFloatTakesTheJSONOfAnyPowerOfTwo(t *testing.T) {
	wants := []float64{math.Copysign(0, -1)}
	for exponent := -149; exponent < 128; exponent++ {
		wants = append(wants, math.Ldexp(1, exponent))
	}
	for _, want := range wants {
		text := strconv.FormatFloat(want, 'g', -1, 32)
		value, _ := new(jsondata.Parser).Parse([]byte(text))
		if got, err := toFloat(&node{kind: kindFloat}, value); err != nil || math.Float64bits(got) != math.Float64bits(want) {
			t.Errorf("%s: got %v, %v", text, got, err)
		}
	}
}
