package java

import (
	"fmt"
	"strconv"
	"strings"
)

// Limits on a pattern, far above what settings hold.
const (
	maxNesting    = 100
	maxRepeat     = 100_000
	maxTranslated = 1 << 20
	maxClassWork  = 1 << 20
	end           = rune(-1)
)

// translator rewrites Java's syntax into a small subset of regexp2's. It
// applies every flag itself and spells out every class, because the two
// dialects give the same notation different meanings.
type translator struct {
	in      []rune
	at      int
	quotes  bool // in is longer than the expression, so at is no place in it
	out     []byte
	flags   flags
	depth   int
	groups  int
	names   map[string]int
	lastRef int
	work    int
	err     error
}

type flags struct {
	ignoreCase, unicodeCase, multiline, dotAll, unixLines, comments bool
}

func (t *translator) translate(expr string) (string, error) {
	t.in = expandQuotes([]rune(expr))
	t.quotes = strings.Contains(expr, `\Q`)
	t.alternatives()
	if t.peek() != end {
		t.fail("a ) has no (")
	}
	if t.lastRef > t.groups {
		t.fail("there is no group %d to refer to", t.lastRef)
	}
	return string(t.out), t.err
}

// expandQuotes turns each \Q...\E into single escapes.
func expandQuotes(in []rune) []rune {
	var out []rune
	quoted := false
	for i := 0; i < len(in); i++ {
		escape := in[i] == '\\' && i+1 < len(in)
		switch {
		case escape && (quoted && in[i+1] == 'E' || !quoted && in[i+1] == 'Q'):
			quoted = !quoted
			i++
		case quoted:
			out = append(out, []rune(fmt.Sprintf(`\x{%x}`, in[i]))...)
		case escape:
			out = append(out, in[i], in[i+1])
			i++
		default:
			out = append(out, in[i])
		}
	}
	return out
}

// fail keeps the first error, and skips the rest of the input so that every loop ends.
func (t *translator) fail(format string, args ...any) {
	if t.err == nil {
		// A place, not an excerpt: part of a resolved secret would escape redaction.
		if t.err = fmt.Errorf(format, args...); !t.quotes {
			t.err = fmt.Errorf("%w, at character %d", t.err, t.at)
		}
	}
	t.at = len(t.in)
}

// raw consumes one character, even a space under the comments flag.
func (t *translator) raw() rune {
	if t.at == len(t.in) {
		return end
	}
	t.at++
	return t.in[t.at-1]
}

func (t *translator) peek() rune {
	for inComment := false; t.at < len(t.in); t.at++ {
		r := t.in[t.at]
		inComment = r == '#' || inComment && !t.lineEnds().has(r)
		if !t.flags.comments || !inComment && !spaces.has(r) {
			return r
		}
	}
	return end
}

func (t *translator) next() rune {
	t.peek()
	return t.raw()
}

func (t *translator) accept(r rune) bool {
	found := t.peek() == r
	if found {
		t.at++
	}
	return found
}

func (t *translator) emit(text string) {
	if t.out = append(t.out, text...); len(t.out) > maxTranslated {
		t.fail("it is too long")
	}
}

// spend bounds the time that building classes takes, counted in ranges handled.
func (t *translator) spend(ranges int) {
	if t.work += ranges; t.work > maxClassWork {
		t.fail("its classes are too large")
	}
}

// descend counts a level of nesting, and returns the way back.
func (t *translator) descend() func() {
	if t.depth++; t.depth > maxNesting {
		t.fail("it nests more than %d deep", maxNesting)
	}
	return func() { t.depth-- }
}

func (t *translator) alternatives() {
	for r := t.peek(); r != end && r != ')'; r = t.peek() {
		if start := len(t.out); t.accept('|') {
			t.emit("|")
		} else if t.atom() {
			t.quantifier(start)
		}
	}
}

// atom translates one item, and reports whether a quantifier may follow.
func (t *translator) atom() bool {
	switch r := t.next(); r {
	case '(':
		return t.group()
	case '[':
		t.emit(t.class().String())
	case '.':
		t.emit(t.dot().String())
	case '^':
		t.emit(t.lineStart())
	case '$':
		t.emit(t.lineEnd(t.flags.multiline))
	case '\\':
		t.escape()
	case '*', '+', '?':
		t.fail("%c has nothing to repeat (for any text, write .*)", r)
	case '{':
		t.at-- // Java reads this as a count of nothing.
	default:
		t.emit(t.fold(span(r, r)).String())
	}
	return true
}

func (t *translator) quantifier(start int) {
	var count string
	switch t.peek() {
	case '*', '+', '?':
		count = string(t.next())
	case '{':
		count = t.counts()
	default:
		return
	}
	repeated := "(?:" + string(t.out[start:]) + ")" + count
	if t.accept('?') {
		repeated += "?"
	} else if t.accept('+') {
		repeated = "(?>" + repeated + ")"
	}
	t.out = t.out[:start]
	t.emit(repeated)
}

func (t *translator) counts() string {
	t.next()
	least, ok := t.number()
	text := "{" + strconv.Itoa(least)
	if t.accept(',') {
		text += ","
		if most, bounded := t.number(); bounded {
			text += strconv.Itoa(most)
			ok = ok && most >= least
		}
	}
	if !ok || !t.accept('}') {
		t.fail(`a count must be {n}, {n,} or {n,m}; write \{ for a brace`)
	}
	return text + "}"
}

func (t *translator) number() (n int, found bool) {
	for ; isDigit(t.peek()); found = true {
		if n = n*10 + int(t.next()-'0'); n > maxRepeat {
			t.fail("a count above %d is not supported", maxRepeat)
		}
	}
	return n, found
}

func (t *translator) group() bool {
	defer t.descend()()
	outer := t.flags
	switch {
	case !t.accept('?'):
		t.capture("")
	case t.accept('<'):
		if r := t.peek(); r == '=' || r == '!' {
			t.emit("(?<" + string(t.next()))
		} else {
			t.capture(t.groupName())
		}
	case strings.ContainsRune(":=!>", t.peek()):
		t.emit("(?" + string(t.next()))
	default:
		if t.readFlags(); t.accept(')') {
			return false // The flags last to the end of the enclosing group.
		}
		if t.next() != ':' {
			t.fail("unknown flag or kind of group")
		}
		t.emit("(?:")
	}
	if t.alternatives(); !t.accept(')') {
		t.fail("a ( is not closed")
	}
	t.emit(")")
	t.flags = outer
	return true
}

// capture opens an unnamed group, since regexp2 would number named ones last.
func (t *translator) capture(name string) {
	if t.groups++; t.names[name] != 0 {
		t.fail("two groups are named %s", name)
	} else if name != "" {
		t.names[name] = t.groups
	}
	t.emit("(")
}

func (t *translator) groupName() string {
	var name []rune
	for isLetter(t.peek()) || name != nil && isDigit(t.peek()) {
		name = append(name, t.next())
	}
	if t.next() != '>' || name == nil {
		t.fail("a group name is a letter, then letters or digits, then >")
	}
	return string(name)
}

func (t *translator) readFlags() {
	f := &t.flags
	byLetter := map[rune]*bool{
		'i': &f.ignoreCase, 'u': &f.unicodeCase, 'm': &f.multiline, 's': &f.dotAll, 'd': &f.unixLines, 'x': &f.comments,
	}
	for on := true; ; t.next() {
		switch r := t.peek(); {
		case byLetter[r] != nil:
			*byLetter[r] = on
		case r == '-' && on:
			on = false
		case r == 'U' || r == 'c':
			t.fail("the flag %c is not supported", t.next())
		default:
			return
		}
	}
}

func (t *translator) lineEnds() runeSet {
	if t.flags.unixLines {
		return span('\n', '\n')
	}
	return lineTerminators
}

func (t *translator) dot() runeSet {
	if t.flags.dotAll {
		return runeSet{}.negate()
	}
	return t.lineEnds().negate()
}

// notInsideCRLF keeps an anchor from splitting a two-character line end.
func (t *translator) notInsideCRLF() string {
	if t.flags.unixLines {
		return ""
	}
	return `(?!(?<=\r)\n)`
}

func (t *translator) lineStart() string {
	if !t.flags.multiline {
		return `\A`
	}
	return `(?<!` + t.lineEnds().negate().String() + `)(?!\z)` + t.notInsideCRLF()
}

func (t *translator) lineEnd(anyLine bool) string {
	ends := t.lineEnds().String()
	if anyLine {
		return `(?=` + ends + `|\z)` + t.notInsideCRLF()
	}
	if !t.flags.unixLines {
		ends += `|\r\n`
	}
	return `(?=(?:` + ends + `)?\z)` + t.notInsideCRLF()
}

// escape translates what follows a backslash outside a class.
func (t *translator) escape() {
	const word = `[0-9A-Z_a-z]`
	switch r := t.raw(); {
	case r == 'A' || r == 'G':
		t.emit(`\A`)
	case r == 'z':
		t.emit(`\z`)
	case r == 'Z':
		t.emit(t.lineEnd(false))
	case r == 'b':
		t.emit(`(?(?<=` + word + `)(?!` + word + `)|(?=` + word + `))`)
	case r == 'B':
		t.emit(`(?(?<=` + word + `)(?=` + word + `)|(?!` + word + `))`)
	case r == 'R':
		t.emit(`(?:\r\n|` + shorthands['v'].String() + `)`)
	case r == 'k' && t.accept('<'):
		t.backReference(t.names[t.groupName()])
	case r >= '1' && r <= '9':
		group := int(r - '0')
		for isDigit(t.peek()) && group*10+int(t.peek()-'0') <= t.groups {
			group = group*10 + int(t.next()-'0')
		}
		t.backReference(group)
	default:
		set, single := t.escapedSet(r)
		if single {
			set = t.fold(set)
		}
		t.emit(set.String())
	}
}

func (t *translator) backReference(group int) {
	if group == 0 {
		t.fail("no earlier group has this name")
	}
	t.lastRef = max(t.lastRef, group)
	open := "(?:"
	if t.flags.ignoreCase {
		open = "(?i:"
	}
	t.emit(open + `\k<` + strconv.Itoa(group) + ">)")
}
