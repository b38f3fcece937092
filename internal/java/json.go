package java

import (
	"encoding/binary"
	"slices"
	"unicode/utf16"
	"unicode/utf8"
	"unsafe"
)

// AppendJSONString appends s in quotes, escaped as Jackson does when it writes
// UTF-8. A byte that is not valid UTF-8 becomes U+FFFD.
func AppendJSONString(dst []byte, s string) []byte {
	start, end := len(dst), len(dst)+len(s)+1
	if end >= cap(dst) {
		dst = slices.Grow(dst, len(s)+2)
	}
	dst = dst[:end+1]
	dst[start], dst[end] = '"', '"'
	// Plain text is checked and copied a word at a time. The words overlap, so that no length needs a loop over bytes.
	in, out, plain := unsafe.Slice(unsafe.StringData(s), len(s)), dst[start+1:end], true
	switch n := len(s); {
	case n >= 8:
		for i := 0; i < n-8 && plain; i += 8 {
			plain = allPlain(copy8(out[i:], in[i:]))
		}
		plain = allPlain(copy8(out[n-8:], in[n-8:])) && plain
	case n >= 4:
		plain = allPlain(copy4(out, in)<<32 | copy4(out[n-4:], in[n-4:]))
	case n > 0:
		const spaces = 0x2020202020 << 24
		out[0], out[n/2], out[n-1] = s[0], s[n/2], s[n-1]
		plain = allPlain(spaces | uint64(s[0])<<16 | uint64(s[n/2])<<8 | uint64(s[n-1]))
	}
	if plain {
		return dst
	}
	return appendEscaped(dst[:start+1], s)
}

func copy8(dst, src []byte) uint64 {
	w := binary.LittleEndian.Uint64(src)
	binary.LittleEndian.PutUint64(dst, w)
	return w
}

func copy4(dst, src []byte) uint64 {
	w := binary.LittleEndian.Uint32(src)
	binary.LittleEndian.PutUint32(dst, w)
	return uint64(w)
}

// appendEscaped appends any text, and the closing quote.
func appendEscaped(dst []byte, s string) []byte {
	copied := 0
	for i := 0; i < len(s); {
		for i+8 <= len(s) && allPlain(binary.LittleEndian.Uint64([]byte(s[i:i+8]))) {
			i += 8
		}
		for i < len(s) && s[i] >= ' ' && s[i] < utf8.RuneSelf && s[i] != '"' && s[i] != '\\' {
			i++
		}
		if i == len(s) {
			break
		}
		r, size := utf8.DecodeRuneInString(s[i:])
		if size == 1 || size == 4 {
			dst = appendEscape(append(dst, s[copied:i]...), r)
			copied = i + size
		}
		i += size
	}
	return append(append(dst, s[copied:]...), '"')
}

// allPlain reports whether eight bytes are all ASCII that needs no escape.
func allPlain(w uint64) bool {
	const ones, tops = 0x0101010101010101, 0x8080808080808080
	return (w|(w-ones*' ')|((w^ones*'"')-ones)|((w^ones*'\\')-ones))&tops == 0
}

var shortEscapes = [...]byte{'"': '"', '\\': '\\', '\b': 'b', '\f': 'f', '\n': 'n', '\r': 'r', '\t': 't'}

func appendEscape(dst []byte, r rune) []byte {
	switch {
	case int(r) < len(shortEscapes) && shortEscapes[r] != 0:
		return append(dst, '\\', shortEscapes[r])
	case r == utf8.RuneError:
		return utf8.AppendRune(dst, r)
	case r > 0xFFFF:
		high, low := utf16.EncodeRune(r)
		return appendEscape(appendEscape(dst, high), low)
	}
	const hex = "0123456789ABCDEF"
	return append(dst, '\\', 'u', hex[r>>12], hex[r>>8&15], hex[r>>4&15], hex[r&15])
}
