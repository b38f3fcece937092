package conffile

import (
	"fmt"
	"strings"
	"unicode/utf8"

	"golang.org/x/text/encoding/charmap"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

const byteOrderMark = "\uFEFF"

var lineEnds = strings.NewReplacer("\r\r\n", "\n", "\r\n", "\n", "\r", "\n")

// lineError is a fault at a line of a text.
type lineError struct {
	line  int
	cause string
}

func (e *lineError) Error() string { return fmt.Sprintf("line %d: %s", e.line, e.cause) }

// decode honours a byte order mark, and gives Unix line ends. Without a mark the
// bytes stay as they are, for checkUTF8 or propertiesText to judge.
func decode(data []byte) (string, error) {
	data, _, err := transform.Bytes(unicode.BOMOverride(transform.Nop), data)
	if err != nil {
		return "", err
	}
	text := strings.TrimRight(lineEnds.Replace(string(data)), "\x1a") // DOS ends files with Ctrl-Z
	if at := strings.IndexByte(text, 0); at >= 0 {
		return "", &lineError{lineAt(text, at), "a NUL byte, so this is not text: save it as plain UTF-8"}
	}
	if strings.HasSuffix(text, string(utf8.RuneError)) {
		return "", &lineError{lineAt(text, len(text)), "the text ends in the middle of a character: save it again as UTF-8"}
	}
	return text, nil
}

func checkUTF8(text string) error {
	number := 0
	for line := range strings.Lines(text) {
		if number++; !utf8.ValidString(line) {
			return &lineError{number, "a byte that is not UTF-8: save the text as UTF-8"}
		}
	}
	return nil
}

// propertiesText reads what is not UTF-8 as Latin-1, in which Java keeps properties.
func propertiesText(text string) (string, error) {
	notUTF8 := checkUTF8(text)
	if notUTF8 == nil {
		return text, nil
	}
	if strings.ContainsFunc(text, func(r rune) bool { return r >= utf8.RuneSelf && r != utf8.RuneError }) {
		return "", notUTF8 // part of it is UTF-8, which Latin-1 would spoil
	}
	text, err := charmap.ISO8859_1.NewDecoder().String(text)
	for i, line := range strings.Split(text, "\n") {
		// Latin-1 has only control codes where Windows has the euro sign and curly quotes.
		if !isBlankOrComment(line) && strings.ContainsFunc(line, func(r rune) bool { return r >= 0x80 && r < 0xa0 }) {
			return "", &lineError{i + 1, "a byte that is neither UTF-8 nor Latin-1: save the text as UTF-8"}
		}
	}
	return text, err
}

func lineAt(text string, offset int) int {
	return 1 + strings.Count(text[:min(max(offset, 0), len(text))], "\n")
}
