package java

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"unicode"
)

// runeSet is a set of characters, as sorted ranges that do not touch.
type runeSet []runeRange

type runeRange struct{ low, high rune }

func span(low, high rune) runeSet { return runeSet{{low, high}} }

// spans makes a set from the sorted first and last characters of its ranges.
func spans(bounds string) runeSet {
	var set runeSet
	for pair := range slices.Chunk([]rune(bounds), 2) {
		set = append(set, runeRange{pair[0], pair[1]})
	}
	return set
}

func tableSet(table *unicode.RangeTable) runeSet {
	var ranges runeSet
	add := func(low, high, stride rune) {
		if stride == 1 {
			ranges = append(ranges, runeRange{low, high})
			return
		}
		for r := low; r <= high; r += stride {
			ranges = append(ranges, runeRange{r, r})
		}
	}
	for _, r := range table.R16 {
		add(rune(r.Lo), rune(r.Hi), rune(r.Stride))
	}
	for _, r := range table.R32 {
		add(rune(r.Lo), rune(r.Hi), rune(r.Stride))
	}
	return ranges.union(nil)
}

func (s runeSet) has(r rune) bool {
	return slices.ContainsFunc(s, func(each runeRange) bool { return each.low <= r && r <= each.high })
}

// union also puts ranges that are out of order right.
func (s runeSet) union(other runeSet) runeSet {
	all := slices.Concat(s, other)
	slices.SortFunc(all, func(a, b runeRange) int { return cmp.Compare(a.low, b.low) })
	merged := all[:0]
	for _, r := range all {
		if last := len(merged) - 1; last >= 0 && r.low <= merged[last].high+1 {
			merged[last].high = max(merged[last].high, r.high)
		} else {
			merged = append(merged, r)
		}
	}
	return merged
}

func (s runeSet) negate() runeSet {
	var gaps runeSet
	var next rune
	for _, r := range s {
		if r.low > next {
			gaps = append(gaps, runeRange{next, r.low - 1})
		}
		next = r.high + 1
	}
	if next <= unicode.MaxRune {
		gaps = append(gaps, runeRange{next, unicode.MaxRune})
	}
	return gaps
}

func (s runeSet) foldASCII(wanted bool) runeSet {
	if !wanted {
		return s
	}
	var others runeSet
	for r := 'A'; r <= 'z'; r++ {
		if isLetter(r) && s.has(r) {
			others = append(others, runeRange{r ^ 0x20, r ^ 0x20})
		}
	}
	return s.union(others)
}

// otherCases returns, unsorted, the other cases of every letter in s.
func (s runeSet) otherCases() runeSet {
	var others runeSet
	for _, cased := range unicode.CaseRanges {
		for _, each := range s {
			for r := max(rune(cased.Lo), each.low); r <= min(rune(cased.Hi), each.high); r++ {
				for other := unicode.SimpleFold(r); other != r; other = unicode.SimpleFold(other) {
					others = append(others, runeRange{other, other})
				}
			}
		}
	}
	return others
}

// String writes the set in regexp2's syntax.
func (s runeSet) String() string {
	switch {
	case len(s) == 0:
		return "(?!)"
	case len(s) == 1 && s[0].low == s[0].high:
		return literal(s[0].low)
	}
	var out strings.Builder
	for _, r := range s {
		out.WriteString(literal(r.low) + "-" + literal(r.high))
	}
	return "[" + out.String() + "]"
}

func literal(r rune) string {
	if isLetter(r) || isDigit(r) || r > 0xFFFF {
		return string(r)
	}
	return fmt.Sprintf(`\u%04X`, r)
}
