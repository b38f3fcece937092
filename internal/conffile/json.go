package conffile

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"unicode/utf8"
)

const (
	maxJSONDepth = 32
	// maxJSONItems bounds memory: a two-byte item decodes to some fifty.
	maxJSONItems = 250_000
)

// DecodeJSON reads one JSON value, in UTF-8 or with a byte order mark, into
// v. Numbers keep their spelling, as json.Number.
func DecodeJSON(data []byte, v any) error {
	text, err := decode(data)
	if err != nil {
		return err
	}
	return parseJSON(text, v)
}

func parseJSON(text string, v any) error {
	if strings.TrimSpace(text) == "" {
		return errors.New("empty, where JSON is expected")
	}
	if err := cmp.Or(checkUTF8(text), checkLimits(text)); err != nil {
		return err
	}
	// Unmarshal looks at all of the text, and so places a fault better than a Decoder.
	if syntax, ok := errors.AsType[*json.SyntaxError](json.Unmarshal([]byte(text), new(json.RawMessage))); ok {
		at := max(int(syntax.Offset)-1, 0)
		return &lineError{lineAt(text, at), "not valid JSON: " + syntaxCause(syntax, text, at)}
	}
	decoder := json.NewDecoder(strings.NewReader(text))
	decoder.UseNumber()
	err := decoder.Decode(v)
	if mismatch, ok := errors.AsType[*json.UnmarshalTypeError](err); ok {
		where := "the top level"
		if mismatch.Field != "" {
			where = fmt.Sprintf("%q", mismatch.Field)
		}
		return fmt.Errorf("a JSON %s does not belong at %s", mismatch.Value, where)
	}
	return err
}

func syntaxCause(syntax *json.SyntaxError, text string, at int) string {
	r, _ := utf8.DecodeRuneInString(text[at:])
	switch {
	case strings.HasPrefix(syntax.Error(), "unexpected end"):
		return "it ends early: close every string, bracket and brace"
	case strings.ContainsRune("'‘’“”", r):
		return `use straight double quotes (")`
	case r == '/' || r == '#':
		return "JSON has no comments: remove it"
	case (r == '}' || r == ']') && strings.HasSuffix(strings.TrimSpace(text[:at]), ","):
		return fmt.Sprintf("remove the comma before %c", r)
	case r == '\n':
		return `a string must end on its line: write \n for a line break`
	case r >= utf8.RuneSelf:
		return fmt.Sprintf("remove the character %U", r)
	}
	return syntax.Error()
}

func checkLimits(text string) error {
	depth, items, quoted := 0, 0, false
	for at := 0; at < len(text); at++ {
		switch c := text[at]; {
		case c == '"':
			quoted = !quoted
		case quoted && c == '\\':
			at++
		case quoted:
		case c == ',':
			if items++; items >= maxJSONItems {
				return &lineError{lineAt(text, at), fmt.Sprintf("JSON has more than the limit of %d items", maxJSONItems)}
			}
		case c == '}' || c == ']':
			depth--
		case c == '{' || c == '[':
			if depth++; depth > maxJSONDepth {
				return &lineError{lineAt(text, at), fmt.Sprintf("JSON nests deeper than the limit of %d levels", maxJSONDepth)}
			}
		}
	}
	return nil
}
