package convert

import (
	"encoding/binary"
	"errors"
	"strings"
	"unicode/utf16"
	"unicode/utf8"

	"golang.org/x/text/encoding/charmap"
)

// charset appends text in an encoding. As in Java, a character that the
// encoding lacks becomes a question mark.
type charset func(dst []byte, text string) []byte

// findCharset returns nil for UTF-8, which needs no encoding.
func findCharset(name string) (charset, error) {
	switch name = plainName(name); name {
	case "UTF8":
		return nil, nil
	case "UTF16":
		return utf16Charset(binary.BigEndian, "\xFE\xFF"), nil
	case "UTF16BE":
		return utf16Charset(binary.BigEndian, ""), nil
	case "UTF16LE":
		return utf16Charset(binary.LittleEndian, ""), nil
	case "USASCII", "ASCII":
		return byteCharset(func(r rune) (byte, bool) { return byte(r), r < utf8.RuneSelf }), nil
	case "LATIN1":
		return byteCharset(charmap.ISO8859_1.EncodeRune), nil
	}
	name = strings.Replace(name, "CP125", "WINDOWS125", 1)
	for _, encoding := range charmap.All {
		if table, ok := encoding.(*charmap.Charmap); ok && plainName(table.String()) == name {
			return byteCharset(table.EncodeRune), nil
		}
	}
	return nil, errors.New("use UTF-8, UTF-16, UTF-16BE, UTF-16LE, US-ASCII, or a one-byte set such as ISO-8859-1 or windows-1252")
}

var nameSeparators = strings.NewReplacer("-", "", "_", "", " ", "")

func plainName(name string) string { return strings.ToUpper(nameSeparators.Replace(name)) }

func utf16Charset(order binary.AppendByteOrder, mark string) charset {
	return func(dst []byte, text string) []byte {
		dst = append(dst, mark...)
		var units [2]uint16
		for _, r := range text {
			for _, unit := range utf16.AppendRune(units[:0], r) {
				dst = order.AppendUint16(dst, unit)
			}
		}
		return dst
	}
}

func byteCharset(encode func(rune) (byte, bool)) charset {
	return func(dst []byte, text string) []byte {
		for _, r := range text {
			b, ok := encode(r)
			if !ok {
				b = '?'
			}
			dst = append(dst, b)
		}
		return dst
	}
}
