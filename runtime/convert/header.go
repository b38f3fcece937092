package convert

import (
	"context"
	"encoding/base64"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/penstock-connect/penstock/connect"
	"github.com/penstock-connect/penstock/runtime/internal/model"
)

type simpleHeader struct {
	out model.Arena
}

func (*simpleHeader) Declare(*connect.Config) {}

func (s *simpleHeader) Encode(_ context.Context, _ *connect.Conversion, d connect.Data) ([]byte, error) {
	if b, ok := ownBytes(d); ok {
		if isBytes(d) {
			b = s.out.Keep(base64.StdEncoding.AppendEncode(s.out.Draft, b))
		}
		return b, nil
	}
	draft, err := headerText.append(s.out.Draft, d.Value)
	if err != nil {
		return nil, err
	}
	return s.out.Keep(draft), nil
}

var requiredString = &connect.Schema{Type: connect.TypeString}

// Decode infers a type as Java does, but only if Encode then gives the same text.
// Other text is a string, and what is not UTF-8 is bytes.
func (s *simpleHeader) Decode(_ context.Context, _ *connect.Conversion, b []byte) (connect.Data, error) {
	switch {
	case b == nil:
		return connect.Data{}, nil
	case !utf8.Valid(b):
		return connect.Bytes(b), nil
	}
	if d, ok := s.infer(model.String(b)); ok {
		return d, nil
	}
	return connect.Data{Schema: requiredString, Raw: b}, nil
}

// longestTyped bounds the work on one header.
const longestTyped = 1024

func (s *simpleHeader) infer(text string) (connect.Data, bool) {
	if len(text) > longestTyped || !mayBeTyped(text) {
		return connect.Data{}, false
	}
	d := model.ParseLiteral(text)
	if _, isText := d.Value.(string); isText {
		return d, false
	}
	if _, isShort := d.Value.(float32); isShort && !s.writes(d, text) {
		f, _ := strconv.ParseFloat(text, 64)
		d = connect.Data{Schema: &connect.Schema{Type: connect.TypeFloat64}, Value: f}
	}
	return d, s.writes(d, text)
}

// mayBeTyped passes over most text at no cost, IDs included. It also leaves alone a
// number with an exponent of four digits or more, which a sink might try to write in full.
func mayBeTyped(text string) bool {
	switch {
	case text == "true" || text == "false":
		return true
	case text == "" || text[0] != '[' && text[0] != '{' && strings.Trim(text, "0123456789+-.:ETZ") != "":
		return false
	}
	for _, rest, found := strings.Cut(text, "E"); found; _, rest, found = strings.Cut(rest, "E") {
		if exponent := strings.TrimLeft(rest, "+-"); len(exponent)-len(strings.TrimLeft(exponent, "0123456789")) >= 4 {
			return false
		}
	}
	return true
}

func (s *simpleHeader) writes(d connect.Data, text string) bool {
	written, err := headerText.append(s.out.Draft, d.Value)
	s.out.Draft = written[:0]
	return err == nil && string(written) == text
}
