package mirrorapi

import (
	"fmt"
	"strings"
)

// Count writes a number with its noun, as in "1 record" and "2 records".
func Count[N int | int64](n N, noun string) string {
	if n == 1 {
		return "1 " + noun
	}
	return fmt.Sprintf("%d %ss", n, noun)
}

// Faults lists what keeps a copy from being whole, as in "2 missing, 1 doubled".
func (c Counts) Faults() string {
	var faults []string
	for i, count := range []int64{c.Missing, c.Changed, c.Doubled, c.Foreign} {
		if count > 0 {
			faults = append(faults, fmt.Sprintf("%d %s", count, []string{"missing", "changed", "doubled", "foreign"}[i]))
		}
	}
	if faults == nil {
		return "see the differences above"
	}
	return strings.Join(faults, ", ")
}
