// Package jsondata reads JSON into the values of Connect's data model, with or
// without a schema. Its errors give the place of a fault, and never show a value.
package jsondata

import (
	"bytes"
	"fmt"
	"strings"
	"unsafe"

	"github.com/penstock-connect/penstock/connect"
)

// The limits of one text. Together they bound the time and memory that it can take.
const (
	MaxBytes        = 32 << 20
	MaxDepth        = 1000
	MaxValues       = 1_000_000
	MaxNumberLength = 10_000
)

// Parser reads JSON texts, on one goroutine. The zero Parser is ready, and takes
// only what RFC 8259 allows.
type Parser struct {
	// AsJava follows Kafka's JsonConverter where that loses nothing. It allows a byte
	// order mark and leading zeros, and makes 1.50 and 1e2 floats.
	AsJava bool

	text          string
	at            int
	depth, values int
	err           error
	// entries and items hold the members of the objects and arrays that are open.
	entries []connect.MapEntry
	items   []any
	slabs   slabs
	reuse   bool
}

// Parse returns the value of text: nil, a bool, a string, an int64, a float64, a
// [connect.Decimal], an []any or a *[connect.Map]. A number is a Decimal unless
// JsonConverter would write the int64 or float64 just as text has it. A repeated key
// keeps its first place and its last value. Strings may point into text.
func (p *Parser) Parse(text []byte) (any, error) {
	if len(text) > MaxBytes {
		return nil, fmt.Errorf("the JSON has %d bytes, and the limit is %d", len(text), MaxBytes)
	}
	if p.AsJava {
		text = bytes.TrimPrefix(text, []byte("\uFEFF"))
	}
	if p.reuse {
		p.slabs.end(true)
	}
	p.text, p.at, p.depth, p.values, p.err = unsafe.String(unsafe.SliceData(text), len(text)), 0, 0, 0, nil
	value := p.value()
	if p.peek(); p.at < len(text) {
		p.expected("the end of the text")
	}
	p.text = ""
	if !p.reuse {
		p.slabs.end(false)
	}
	// A fault leaves members behind, and a large text leaves room that an idle task should not hold.
	if p.err != nil || cap(p.entries)+cap(p.items) > 4096 {
		p.entries, p.items = nil, nil
	}
	if p.err != nil {
		return nil, p.err
	}
	return value, nil
}

// Reuse makes each result valid only until the next Parse, or until release, which
// drops the parser's references to the last text. Parsing then allocates next to nothing.
func (p *Parser) Reuse() (release func()) {
	p.reuse = true
	return func() { p.slabs.end(true) }
}

// fail keeps the first fault, and moves to the end so that every loop stops.
func (p *Parser) fail(problem string) {
	if p.err == nil {
		before := p.text[:p.at]
		line, column := 1+strings.Count(before, "\n"), p.at-strings.LastIndexByte(before, '\n')
		p.err = fmt.Errorf("bad JSON at line %d, column %d (byte %d): %s", line, column, p.at+1, problem)
	}
	p.at = len(p.text)
}

func (p *Parser) expected(what string) {
	switch {
	case p.err != nil:
	case p.at == len(p.text):
		p.fail("expected " + what + ", but the text ends")
	default:
		p.fail("expected " + what)
	}
}

// peek skips blanks, and returns the next byte, or 0 at the end.
func (p *Parser) peek() byte {
	for ; uint(p.at) < uint(len(p.text)); p.at++ {
		if c := p.text[p.at]; c > ' ' || c != ' ' && c != '\n' && c != '\r' && c != '\t' {
			return c
		}
	}
	return 0
}

func (p *Parser) accept(c byte) bool {
	if p.peek() != c {
		return false
	}
	p.at++
	return true
}

func (p *Parser) value() any {
	c := p.peek()
	if p.values++; p.values > MaxValues {
		p.fail(fmt.Sprintf("it has more than the limit of %d values", MaxValues))
		return nil
	}
	switch c {
	case '"':
		return pointAt("", p.slabs.strings.add(p.quoted()))
	case '{':
		return p.object()
	case '[':
		return p.array()
	case 't':
		return p.word("true", true)
	case 'f':
		return p.word("false", false)
	case 'n':
		return p.word("null", nil)
	case '-', '0', '1', '2', '3', '4', '5', '6', '7', '8', '9':
		return p.number()
	}
	p.expected("a value")
	return nil
}

func (p *Parser) word(word string, value any) any {
	if strings.HasPrefix(p.text[p.at:], word) {
		p.at += len(word)
	} else {
		p.expected("a value")
	}
	return value
}

// open steps into an object or an array, and reports whether it has a member.
func (p *Parser) open(closer byte) bool {
	if p.depth == MaxDepth {
		p.fail(fmt.Sprintf("it nests deeper than the limit of %d levels", MaxDepth))
		return false
	}
	if p.at++; p.accept(closer) {
		return false
	}
	p.depth++
	return true
}

// next reports whether another member follows, and otherwise steps out.
func (p *Parser) next(closer byte) bool {
	if p.accept(',') {
		return true
	}
	if p.depth--; !p.accept(closer) {
		p.expected("a comma or " + string(closer))
	}
	return false
}

func (p *Parser) array() any {
	start := len(p.items)
	for more := p.open(']'); more; more = p.next(']') {
		item := p.value()
		p.items = append(p.items, item)
	}
	return p.slabs.boxArray(pop(&p.items, p.slabs.items.take(len(p.items)-start)))
}

// pop moves the top of a stack to dst.
func pop[T any](stack *[]T, dst []T) []T {
	start := len(*stack) - len(dst)
	copy(dst, (*stack)[start:])
	clear((*stack)[start:])
	*stack = (*stack)[:start]
	return dst
}

func (p *Parser) object() any {
	start := len(p.entries)
	var seen [4]uint64 // a bit for each key's hash
	mayRepeat := false
	for more := p.open('}'); more; more = p.next('}') {
		if p.peek() != '"' {
			p.expected("a key in double quotes")
			break
		}
		key := p.quoted()
		if !p.accept(':') {
			p.expected("a colon")
			break
		}
		hash := quickHash(key)
		if bit := uint64(1) << (hash % 64); seen[hash/64]&bit == 0 {
			seen[hash/64] |= bit
		} else if !mayRepeat {
			mayRepeat = mayHold(p.entries[start:], key)
		}
		value := p.value()
		p.entries = append(p.entries, connect.MapEntry{}) // filled in place, which is faster than copying one in
		entry := &p.entries[len(p.entries)-1]
		entry.Key, entry.Value = pointAt("", p.slabs.strings.add(key)), value
	}
	entries := pop(&p.entries, p.slabs.entries.take(len(p.entries)-start))
	if mayRepeat && p.err == nil {
		entries = dropRepeats(entries)
	}
	return p.slabs.maps.add(connect.Map{Entries: entries, KeepOrder: true})
}

// quickHash tells most keys of one object apart.
func quickHash(key string) uint8 {
	n := len(key)
	if n == 0 {
		return 0
	}
	return uint8((uint32(n) | uint32(key[0])<<8 | uint32(key[n/2])<<16 | uint32(key[n-1])<<24) * 0x9E3779B1 >> 24)
}

// mayHold is exact for a few entries, and true for more, where searching for each key would be quadratic.
func mayHold(entries []connect.MapEntry, key string) bool {
	if len(entries) > 128 {
		return true
	}
	for i := range entries {
		if entries[i].Key.(string) == key {
			return true
		}
	}
	return false
}

// dropRepeats keeps the first place and the last value of a repeated key.
func dropRepeats(entries []connect.MapEntry) []connect.MapEntry {
	places, kept := make(map[any]int, len(entries)), entries[:0]
	for _, entry := range entries {
		switch entry.Key.(type) {
		case []any, []byte: // A slice cannot be looked up.
		default:
			if place, repeated := places[entry.Key]; repeated {
				kept[place].Value = entry.Value
				continue
			}
			places[entry.Key] = len(kept)
		}
		kept = append(kept, entry)
	}
	return kept
}
