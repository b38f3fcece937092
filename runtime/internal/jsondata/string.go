package jsondata

import (
	"encoding/binary"
	"math/bits"
	"strconv"
	"strings"
	"unicode/utf16"
	"unicode/utf8"
	"unsafe"
)

// quoted reads a string. One with no escapes points into the text.
func (p *Parser) quoted() string {
	text, start := p.text, p.at+1
	end := skipWords(text, start)
	if uint(end) < uint(len(text)) && text[end] == '"' {
		p.at = end + 1
		return text[start:end]
	}
	p.at = end
	return p.restOfString(start)
}

// restOfString goes on from a byte that needs a closer look, or from the last few bytes of the text.
func (p *Parser) restOfString(start int) string {
	var unescaped []byte
	for {
		if p.at = skipPlain(p.text, p.at); p.at == len(p.text) {
			p.expected("a closing quote")
			return ""
		}
		switch c := p.text[p.at]; {
		case c == '"':
			rest := p.text[start:p.at]
			if p.at++; unescaped == nil {
				return rest
			}
			unescaped = append(unescaped, rest...)
			return unsafe.String(unsafe.SliceData(unescaped), len(unescaped))
		case c == '\\':
			if unescaped == nil {
				unescaped = make([]byte, 0, p.at-start+32)
			}
			unescaped = append(unescaped, p.text[start:p.at]...)
			unescaped = utf8.AppendRune(unescaped, p.escape())
			start = p.at
		case c < ' ':
			p.fail("a control character in a string must be escaped")
		default:
			if _, size := utf8.DecodeRuneInString(p.text[p.at:]); size > 1 {
				p.at += size
			} else {
				p.fail("the text is not UTF-8")
			}
		}
	}
}

// skipWords is skipPlain, eight bytes at a time, and stops where fewer are left. It is small enough to be inlined.
func skipWords(s string, i int) int {
	const ones, tops = 0x0101010101010101, 0x8080808080808080
	for ; i+8 <= len(s); i += 8 {
		w := binary.LittleEndian.Uint64([]byte(s[i : i+8]))
		if special := (w | (w - ones*' ') | ((w ^ ones*'"') - ones) | ((w ^ ones*'\\') - ones)) & tops; special != 0 {
			return i + bits.TrailingZeros64(special)>>3
		}
	}
	return i
}

// skipPlain passes over ASCII that stands for itself in a string.
func skipPlain(s string, i int) int {
	i = skipWords(s, i)
	for i < len(s) && s[i] >= ' ' && s[i] < utf8.RuneSelf && s[i] != '"' && s[i] != '\\' {
		i++
	}
	return i
}

// escape reads from a backslash on.
func (p *Parser) escape() rune {
	rest := p.text[p.at:]
	if len(rest) > 1 {
		if i := strings.IndexByte(`"\/bfnrt`, rest[1]); i >= 0 {
			p.at += 2
			return rune("\"\\/\b\f\n\r\t"[i])
		}
	}
	r, ok := codeUnit(rest)
	if !ok {
		p.fail("a backslash starts no valid escape")
		return 0
	}
	if utf16.IsSurrogate(r) {
		low, _ := codeUnit(rest[escapeLength:])
		if r = utf16.DecodeRune(r, low); r == utf8.RuneError {
			p.fail("an escape is half of a surrogate pair, which UTF-8 cannot hold")
			return 0
		}
		p.at += escapeLength
	}
	p.at += escapeLength
	return r
}

const escapeLength = len(`\u0000`)

func codeUnit(s string) (rune, bool) {
	if len(s) < escapeLength || s[:2] != `\u` {
		return 0, false
	}
	unit, err := strconv.ParseUint(s[2:escapeLength], 16, 16)
	return rune(unit), err == nil
}
