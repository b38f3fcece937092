package java

import (
	"slices"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf16"
)

var (
	spaces          = spans("\t\r  ")
	lineTerminators = spans("\n\n\r\r\u0085\u0085\u2028\u2029")
	shorthands      = map[rune]runeSet{
		'd': spans("09"),
		'w': spans("09AZ__az"),
		's': spaces,
		'h': spans("\t\t  \u00a0\u00a0\u1680\u1680\u180e\u180e\u2000\u200a\u202f\u202f\u205f\u205f\u3000\u3000"),
		'v': spans("\n\r\u0085\u0085\u2028\u2029"),
	}
	posixClasses = map[string]string{
		"Lower": "az", "Upper": "AZ", "Alpha": "AZaz", "Digit": "09", "Alnum": "09AZaz", "XDigit": "09AFaf",
		"ASCII": "\x00\x7f", "Punct": "!/:@[`{~", "Graph": "!~", "Print": " ~", "Blank": "\t\t  ",
		"Cntrl": "\x00\x1f\x7f\x7f", "Space": "\t\r  ",
	}
	controlEscapes = map[rune]rune{'t': '\t', 'n': '\n', 'r': '\r', 'f': '\f', 'a': '\a', 'e': 0x1b}
)

// class reads a bracketed class, after its opening bracket.
func (t *translator) class() runeSet {
	defer t.descend()()
	negated := t.accept('^')
	set := t.classOperand(true)
	for t.atIntersection() {
		t.at += 2
		if r := t.peek(); r == ']' || r == '&' {
			t.fail("&& needs a class on each side")
		}
		set = set.negate().union(t.classOperand(false).negate()).negate()
		t.spend(len(set))
	}
	if !t.accept(']') {
		t.fail("a [ is not closed")
	}
	if negated {
		return set.negate()
	}
	return set
}

func (t *translator) atIntersection() bool {
	return t.peek() == '&' && t.at+1 < len(t.in) && t.in[t.at+1] == '&'
}

// classOperand reads members up to && or the closing bracket, which is a
// member itself if it comes first.
func (t *translator) classOperand(first bool) runeSet {
	if first && t.atIntersection() {
		t.fail("&& needs a class on each side")
	}
	var set runeSet
	for ; t.peek() != end && !t.atIntersection() && (first || t.peek() != ']'); first = false {
		if t.accept('[') {
			set = set.union(t.class())
		} else {
			set = set.union(t.classRange())
		}
		t.spend(len(set))
	}
	return set
}

func (t *translator) classRange() runeSet {
	low, single := t.classMember()
	if !single {
		return low
	}
	if t.peek() != '-' || t.at+1 == len(t.in) || t.in[t.at+1] == ']' || t.in[t.at+1] == '[' {
		return t.fold(low)
	}
	t.next()
	high, single := t.classMember()
	if !single || high[0].low < low[0].low {
		t.fail("a range must run from a character up to another")
		return nil
	}
	return t.fold(span(low[0].low, high[0].low))
}

func (t *translator) classMember() (set runeSet, single bool) {
	r := t.next()
	if r == '\\' {
		return t.escapedSet(t.raw())
	}
	return span(r, r), true
}

// escapedSet reads the escape that starts with r: one character, or a class.
func (t *translator) escapedSet(r rune) (set runeSet, single bool) {
	switch {
	case r == 'p':
		return t.property(), false
	case r == 'P':
		return t.property().negate(), false
	case shorthands[r] != nil:
		return shorthands[r], false
	case isLetter(r) && shorthands[r|0x20] != nil:
		return shorthands[r|0x20].negate(), false
	}
	r = t.escapedRune(r)
	return span(r, r), true
}

func (t *translator) escapedRune(r rune) rune {
	switch {
	case controlEscapes[r] != 0:
		return controlEscapes[r]
	case r == '0':
		return t.octal()
	case r == 'x' && t.accept('{'):
		return t.hex(t.untilBrace())
	case r == 'x':
		return t.hex(t.take(2))
	case r == 'u':
		return t.utf16Escape()
	case r == 'c' && t.peek() != end:
		return t.next() ^ 64
	case r == end:
		t.fail("it ends in a backslash")
	case isLetter(r) || isDigit(r):
		t.fail(`\%c is not supported here`, r)
	}
	return r
}

func (t *translator) octal() rune {
	var r rune
	digits := 0
	for ; digits < 3 && r < 0o40 && t.peek() >= '0' && t.peek() <= '7'; digits++ {
		r = r*8 + t.next() - '0'
	}
	if digits == 0 {
		t.fail(`\0 needs octal digits`)
	}
	return r
}

func (t *translator) utf16Escape() rune {
	r := t.hex(t.take(4))
	if mark := t.at; utf16.IsSurrogate(r) {
		if t.take(2) == `\u` {
			if pair := utf16.DecodeRune(r, t.hex(t.take(4))); pair != unicode.ReplacementChar {
				return pair
			}
		}
		t.at = mark
	}
	return r
}

func (t *translator) hex(digits string) rune {
	n, err := strconv.ParseUint(digits, 16, 31)
	if err != nil || n > unicode.MaxRune {
		t.fail("%q is not a character's hexadecimal code", digits)
		return 0
	}
	return rune(n)
}

// take reads n characters; those past the end read as U+FFFD.
func (t *translator) take(n int) string {
	text := make([]rune, n)
	for i := range text {
		text[i] = t.next()
	}
	return string(text)
}

func (t *translator) untilBrace() string {
	length := slices.Index(t.in[t.at:], '}')
	if length < 0 {
		t.fail("a { is not closed")
		return ""
	}
	t.at += length + 1
	return string(t.in[t.at-length-1 : t.at-1])
}

// property reads the name after \p: a POSIX class, a category or a script.
func (t *translator) property() runeSet {
	name := t.take(1)
	if name == "{" {
		name = t.untilBrace()
	}
	if bounds, ok := posixClasses[name]; ok {
		return spans(bounds).foldASCII(t.flags.ignoreCase)
	}
	kind, value, qualified := strings.Cut(name, "=")
	if !qualified {
		value = strings.TrimPrefix(name, "Is")
	}
	if t.flags.ignoreCase && (value == "Lu" || value == "Ll" || value == "Lt") {
		value = "LC"
	}
	if table := unicode.Categories[value]; table != nil && (!qualified || kind == "gc" || kind == "general_category") {
		return tableSet(table)
	}
	if kind == "sc" || kind == "script" || strings.HasPrefix(name, "Is") {
		for script, table := range unicode.Scripts {
			if strings.EqualFold(script, value) {
				return tableSet(table)
			}
		}
	}
	t.fail(`\p{%.40s} is not supported: use a POSIX class, a Unicode category or a script`, name)
	return nil
}

// fold adds the other cases of a set's letters, as the flags ask.
func (t *translator) fold(set runeSet) runeSet {
	if t.flags.ignoreCase && t.flags.unicodeCase {
		others := set.otherCases()
		t.spend(len(others))
		return set.union(others)
	}
	return set.foldASCII(t.flags.ignoreCase)
}
