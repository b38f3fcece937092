package conffile

import (
	"bytes"
	"fmt"
	"strings"
	"unicode/utf8"

	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/charmap"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/encoding/unicode/utf32"
)

const byteOrderMark = "\uFEFF"

var lineEnds = strings.NewReplacer("\r\r\n", "\n", "\r\n", "\n", "\r", "\n")

// lineError is a fault at a line of a text.
type lineError struct {
	line  int
	cause string
}

func (e *lineError) Error() string { return fmt.Sprintf("line %d: %s", e.line, e.cause) }

// decode turns UTF-8, UTF-16, UTF-32 or Latin-1 into text with Unix line ends.
func decode(data []byte) (string, error) {
	if wide, width := wideEncoding(data); wide != nil {
		if len(data)%width != 0 {
			return "", fmt.Errorf("the text starts as UTF-%d but ends in the middle of a character: save it again as UTF-8", 8*width)
		}
		var err error
		if data, err = wide.NewDecoder().Bytes(data); err != nil {
			return "", err
		}
	}
	text := lineEnds.Replace(string(data))
	text = strings.TrimRight(strings.TrimLeft(text, byteOrderMark), "\x1a") // DOS ends files with Ctrl-Z
	if at := strings.IndexByte(text, 0); at >= 0 {
		return "", &lineError{lineAt(text, at), "a NUL byte, so this is not text: save it as plain UTF-8"}
	}
	if utf8.ValidString(text) {
		return text, nil
	}
	if err := checkNotMixed(text); err != nil {
		return "", err
	}
	return charmap.Windows1252.NewDecoder().String(text)
}

// wideEncoding recognises UTF-16 and UTF-32 by their mark, or by the zeros of
// a first character that is ASCII.
func wideEncoding(data []byte) (enc encoding.Encoding, width int) {
	starts := func(mark string) bool { return bytes.HasPrefix(data, []byte(mark)) }
	switch {
	case len(data) < 2:
		return nil, 0
	case starts("\xff\xfe\x00\x00"):
		return utf32.UTF32(utf32.LittleEndian, utf32.IgnoreBOM), 4
	case starts("\x00\x00\xfe\xff"):
		return utf32.UTF32(utf32.BigEndian, utf32.IgnoreBOM), 4
	case starts("\xff\xfe"), data[0] != 0 && data[1] == 0:
		return unicode.UTF16(unicode.LittleEndian, unicode.IgnoreBOM), 2
	case starts("\xfe\xff"), data[0] == 0 && data[1] != 0:
		return unicode.UTF16(unicode.BigEndian, unicode.IgnoreBOM), 2
	}
	return nil, 0
}

// checkNotMixed refuses text that is UTF-8 in part, since either reading would
// spoil some of it.
func checkNotMixed(text string) error {
	valid, invalid := -1, -1
	for at := 0; at < len(text); {
		r, size := utf8.DecodeRuneInString(text[at:])
		if size > 1 && valid < 0 {
			valid = at
		} else if size == 1 && r == utf8.RuneError && invalid < 0 {
			invalid = at
		}
		at += size
	}
	if valid < 0 {
		return nil
	}
	return &lineError{lineAt(text, invalid), fmt.Sprintf(
		"a byte that is not UTF-8, though line %d is UTF-8: save all of the text in one encoding", lineAt(text, valid))}
}

func lineAt(text string, offset int) int {
	return 1 + strings.Count(text[:min(max(offset, 0), len(text))], "\n")
}
