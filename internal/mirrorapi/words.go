package mirrorapi

import "fmt"

// Count writes a number with its noun, as in "1 record" and "2 records".
func Count[N int | int64](n N, noun string) string {
	if n == 1 {
		return "1 " + noun
	}
	return fmt.Sprintf("%d %ss", n, noun)
}
