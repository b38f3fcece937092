package convert

import (
	"bytes"
	"encoding/binary"
	"errors"
	"strings"
	"unicode/utf16"
	"unicode/utf8"

	"golang.org/x/text/encoding/charmap"
)

type charset interface {
	// encode appends text. As in Java, a character that the set lacks becomes a question mark.
	encode(dst []byte, text string) []byte
	// decode appends b as UTF-8, and reports whether all of it is text.
	decode(dst, b []byte) ([]byte, bool)
}

// findCharset returns nil for UTF-8, which needs no encoding.
func findCharset(name string) (charset, error) {
	switch name = plainName(name); name {
	case "UTF8":
		return nil, nil
	case "UTF16":
		return utf16Charset{order: binary.BigEndian, marked: true}, nil
	case "UTF16BE":
		return utf16Charset{order: binary.BigEndian}, nil
	case "UTF16LE":
		return utf16Charset{order: binary.LittleEndian}, nil
	case "USASCII", "ASCII":
		return byteCharset{table: charmap.ISO8859_1, onlyASCII: true}, nil
	case "LATIN1":
		return byteCharset{table: charmap.ISO8859_1}, nil
	}
	name = strings.Replace(name, "CP125", "WINDOWS125", 1)
	for _, encoding := range charmap.All {
		if table, ok := encoding.(*charmap.Charmap); ok && plainName(table.String()) == name {
			return byteCharset{table: table}, nil
		}
	}
	return nil, errors.New("use UTF-8, UTF-16, UTF-16BE, UTF-16LE, US-ASCII, or a one-byte set such as ISO-8859-1 or windows-1252")
}

var nameSeparators = strings.NewReplacer("-", "", "_", "", " ", "")

func plainName(name string) string { return strings.ToUpper(nameSeparators.Replace(name)) }

type utf16Charset struct {
	order interface {
		binary.ByteOrder
		binary.AppendByteOrder
	}
	// marked text starts with a byte order mark, which may name the other order.
	marked bool
}

func (c utf16Charset) encode(dst []byte, text string) []byte {
	if c.marked {
		dst = c.order.AppendUint16(dst, 0xFEFF)
	}
	var units [2]uint16
	for _, r := range text {
		for _, unit := range utf16.AppendRune(units[:0], r) {
			dst = c.order.AppendUint16(dst, unit)
		}
	}
	return dst
}

func (c utf16Charset) decode(dst, b []byte) ([]byte, bool) {
	if c.marked && bytes.HasPrefix(b, []byte("\xFF\xFE")) {
		c.order, b = binary.LittleEndian, b[2:]
	} else if c.marked {
		b = bytes.TrimPrefix(b, []byte("\xFE\xFF"))
	}
	for ; len(b) >= 2; b = b[2:] {
		r := rune(c.order.Uint16(b))
		if utf16.IsSurrogate(r) {
			if b = b[2:]; len(b) < 2 {
				return nil, false
			}
			if r = utf16.DecodeRune(r, rune(c.order.Uint16(b))); r == utf8.RuneError {
				return nil, false
			}
		}
		dst = utf8.AppendRune(dst, r)
	}
	return dst, len(b) == 0
}

type byteCharset struct {
	table     *charmap.Charmap
	onlyASCII bool
}

func (c byteCharset) encode(dst []byte, text string) []byte {
	for _, r := range text {
		b, ok := c.table.EncodeRune(r)
		if !ok || c.onlyASCII && r >= utf8.RuneSelf {
			b = '?'
		}
		dst = append(dst, b)
	}
	return dst
}

func (c byteCharset) decode(dst, b []byte) ([]byte, bool) {
	for _, each := range b {
		r := c.table.DecodeByte(each)
		if r == utf8.RuneError || c.onlyASCII && r >= utf8.RuneSelf {
			return nil, false
		}
		dst = utf8.AppendRune(dst, r)
	}
	return dst, true
}
