package java

import (
	"encoding/binary"
	"unicode/utf16"
	"unicode/utf8"
)

// AppendJSONString appends s in quotes, escaped as Jackson does when it writes
// UTF-8. A byte that is not valid UTF-8 becomes U+FFFD.
func AppendJSONString(dst []byte, s string) []byte {
	dst = append(dst, '"')
	if isPlain(s) {
		return append(append(dst, s...), '"')
	}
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

// isPlain reports whether s is all ASCII that needs no escape. Its reads overlap,
// so that no length needs a loop over bytes.
func isPlain(s string) bool {
	switch n := len(s); {
	case n >= 8:
		for i := 0; i < n-8; i += 8 {
			if !allPlain(binary.LittleEndian.Uint64([]byte(s[i : i+8]))) {
				return false
			}
		}
		return allPlain(binary.LittleEndian.Uint64([]byte(s[n-8:])))
	case n >= 4:
		return allPlain(uint64(binary.LittleEndian.Uint32([]byte(s[:4])))<<32 | uint64(binary.LittleEndian.Uint32([]byte(s[n-4:]))))
	case n > 0:
		const spaces = 0x2020202020 << 24
		return allPlain(spaces | uint64(s[0])<<16 | uint64(s[n/2])<<8 | uint64(s[n-1]))
	}
	return true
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
