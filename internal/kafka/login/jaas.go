package login

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
)

// jaas is one JAAS entry: a login module and its options.
type jaas struct {
	module  string
	options map[string]string
}

// parseJAAS reads `module flag name="value" ...;`. Its errors give a position
// and never quote the text, which holds secrets.
func parseJAAS(text string) (jaas, error) {
	s := &scanner{text: text}
	entry := jaas{module: s.word(), options: map[string]string{}}
	if entry.module == "" {
		return jaas{}, s.expected("the login module's class name")
	}
	if !slices.Contains([]string{"required", "requisite", "sufficient", "optional"}, strings.ToLower(s.word())) {
		return jaas{}, s.expected(`"required" after the login module`)
	}
	for !s.take(';') {
		name, ok := s.value()
		if !ok {
			return jaas{}, s.expected(`an option such as username="...", or the closing semicolon`)
		}
		if !s.take('=') {
			return jaas{}, s.expected("= after an option's name (values need double quotes)")
		}
		if entry.options[name], ok = s.value(); !ok {
			return jaas{}, s.expected("a value in double quotes")
		}
	}
	if s.skipBlanks(); s.at < len(text) {
		return jaas{}, errors.New("there is text after the semicolon: give exactly one login module")
	}
	return entry, nil
}

type scanner struct {
	text string
	at   int
}

func (s *scanner) expected(what string) error {
	return fmt.Errorf("expected %s, near character %d", what, s.at+1)
}

// skipBlanks passes spaces, comments, and continuation marks left by a shell or YAML.
func (s *scanner) skipBlanks() {
	for s.at < len(s.text) {
		rest := s.text[s.at:]
		switch {
		case rest[0] <= ' ', rest[0] == '\\' && len(rest) > 1 && rest[1] <= ' ':
			s.at++
		case strings.HasPrefix(rest, "//"):
			s.skipPast("\n")
		case strings.HasPrefix(rest, "/*"):
			s.skipPast("*/")
		default:
			return
		}
	}
}

func (s *scanner) skipPast(end string) {
	_, rest, _ := strings.Cut(s.text[s.at+2:], end)
	s.at = len(s.text) - len(rest)
}

func (s *scanner) take(c byte) bool {
	s.skipBlanks()
	found := s.at < len(s.text) && s.text[s.at] == c
	if found {
		s.at++
	}
	return found
}

func (s *scanner) word() string {
	s.skipBlanks()
	start := s.at
	for s.at < len(s.text) && s.text[s.at] > ' ' && !strings.ContainsRune(`=;"'\`, rune(s.text[s.at])) {
		s.at++
	}
	return s.text[start:s.at]
}

// value reads a word or a quoted string.
func (s *scanner) value() (string, bool) {
	for _, quote := range []byte{'"', '\''} {
		if s.take(quote) {
			return s.quoted(quote)
		}
	}
	word := s.word()
	return word, word != ""
}

func (s *scanner) quoted(quote byte) (string, bool) {
	var value []byte
	for s.at < len(s.text) {
		c := s.text[s.at]
		s.at++
		switch {
		case c == quote:
			return string(value), true
		case c == '\\' && s.at < len(s.text):
			value = s.appendEscape(value)
		default:
			value = append(value, c)
		}
	}
	return "", false
}

// appendEscape reads what follows a backslash, as Java's tokenizer does: a
// control character's letter, octal digits, or any character as itself.
func (s *scanner) appendEscape(value []byte) []byte {
	for n := min(3, len(s.text)-s.at); n > 0; n-- {
		if code, err := strconv.ParseUint(s.text[s.at:s.at+n], 8, 8); err == nil {
			s.at += n
			return append(value, string(rune(code))...)
		}
	}
	c := s.text[s.at]
	s.at++
	if i := strings.IndexByte("abfnrtv", c); i >= 0 {
		c = "\a\b\f\n\r\t\v"[i]
	}
	return append(value, c)
}
