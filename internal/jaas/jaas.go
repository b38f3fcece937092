// Package jaas parses Java's login configuration: one login module, as in
// sasl.jaas.config, or an entry of a JAAS file. Its errors give a position and
// never quote the text, which holds secrets.
package jaas

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
)

// ErrNoEntry means that a file has no entry of the name that was asked for.
var ErrNoEntry = errors.New("no such entry")

// Module is a login module with its options.
type Module struct {
	Class   string
	Options map[string]string
}

// ParseModule reads `class flag name="value" ...;`.
func ParseModule(text string) (Module, error) {
	s := &scanner{text: text, marks: moduleMarks}
	module, err := s.module()
	if s.skipBlanks(); err == nil && s.at < len(text) {
		return Module{}, errors.New("there is text after the semicolon: give exactly one login module")
	}
	return module, err
}

// ParseEntry returns the modules, at least one, of the entry `name { ... };` in
// a JAAS file. The other entries are skipped unchecked, since they are for other programs.
func ParseEntry(text, name string) ([]Module, error) {
	s := &scanner{text: text, marks: fileMarks}
	for {
		token, ok := s.value()
		if token == name && s.take('{') {
			break
		}
		if s.at == len(text) {
			return nil, ErrNoEntry
		}
		if !ok {
			s.at++ // a mark
		}
	}
	var modules []Module
	for len(modules) == 0 || !s.take('}') {
		module, err := s.module()
		if err != nil {
			return nil, err
		}
		modules = append(modules, module)
	}
	return modules, nil
}

// The characters that end a word.
const (
	moduleMarks = `=;"'\`
	fileMarks   = moduleMarks + "{}"
)

type scanner struct {
	text, marks string
	at          int
}

func (s *scanner) module() (Module, error) {
	module := Module{Class: s.word(), Options: map[string]string{}}
	if module.Class == "" {
		return Module{}, s.expected("the login module's class name")
	}
	if !slices.Contains([]string{"required", "requisite", "sufficient", "optional"}, strings.ToLower(s.word())) {
		return Module{}, s.expected(`"required" after the login module`)
	}
	for !s.take(';') && !s.atEntryEnd() {
		name, ok := s.value()
		if !ok {
			return Module{}, s.expected(`an option such as username="...", or the closing semicolon`)
		}
		if !s.take('=') {
			return Module{}, s.expected("= after an option's name (values need double quotes)")
		}
		if module.Options[name], ok = s.value(); !ok {
			return Module{}, s.expected("a value in double quotes")
		}
	}
	return module, nil
}

// atEntryEnd lets the last module of a file's entry do without its semicolon.
func (s *scanner) atEntryEnd() bool {
	return s.marks == fileMarks && strings.HasPrefix(s.text[s.at:], "}")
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
	for s.at < len(s.text) && s.text[s.at] > ' ' && !strings.ContainsRune(s.marks, rune(s.text[s.at])) {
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
