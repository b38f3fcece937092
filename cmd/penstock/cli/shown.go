package cli

import (
	"encoding/base64"
	"encoding/json"
	"fmt"
	"io"
	"strings"
	"unicode"
	"unicode/utf16"

	"github.com/penstock-connect/penstock/runtime"
)

// bytesText words a key or a value. It still needs console.PrintLine.
func bytesText(b *runtime.ShownBytes) string {
	var text string
	switch {
	case b == nil:
		return "null"
	case b.Size == 0:
		return `""`
	case b.Text != nil:
		text = *b.Text
	default:
		text = "base64:" + base64.StdEncoding.EncodeToString(b.Base64)
	}
	if b.Truncated {
		text += fmt.Sprintf("... (%d bytes)", b.Size)
	}
	return text
}

func headersText(headers []runtime.ShownHeader) string {
	texts := make([]string, len(headers))
	for i, h := range headers {
		texts[i] = h.Name + "=" + bytesText(h.Value)
	}
	return strings.Join(texts, ", ")
}

// placeText words a record's topic, and its partition and offset if it has them.
func placeText(r runtime.ShownRecord) string {
	place := r.Topic
	if r.Partition >= 0 {
		place += fmt.Sprintf("-%d", r.Partition)
	}
	if r.Offset >= 0 {
		place += fmt.Sprintf("@%d", r.Offset)
	}
	return place
}

// escapingJSON passes JSON on, with the characters that a terminal may act on as
// escapes. Package json leaves those above ASCII as they are. Each write must hold
// whole characters, as an Encoder's does.
type escapingJSON struct{ out io.Writer }

func (e escapingJSON) Write(text []byte) (int, error) {
	escaped := make([]byte, 0, len(text))
	for _, r := range string(text) {
		if r == '\n' || unicode.IsGraphic(r) {
			escaped = append(escaped, string(r)...)
			continue
		}
		for _, unit := range utf16.AppendRune(nil, r) {
			escaped = fmt.Appendf(escaped, `\u%04x`, unit)
		}
	}
	_, err := e.out.Write(escaped)
	return len(text), err
}

func printJSONLine(out io.Writer, value any) error {
	encoder := json.NewEncoder(escapingJSON{out})
	encoder.SetEscapeHTML(false)
	return encoder.Encode(value)
}
