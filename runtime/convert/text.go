package convert

import (
	"context"
	"fmt"
	"time"
	"unicode/utf8"

	"github.com/penstock-connect/penstock/connect"
	"github.com/penstock-connect/penstock/internal/java"
	"github.com/penstock-connect/penstock/runtime/internal/model"
)

type stringConverter struct {
	out     model.Arena
	charset charset // nil: UTF-8
}

func (s *stringConverter) Declare(c *connect.Config) {
	c.String(nil, "converter.encoding", "The character set of the text.").Default("UTF-8").
		Parse(connect.Into(&s.charset, findCharset))
}

func (s *stringConverter) Encode(_ context.Context, _ *connect.Conversion, d connect.Data) ([]byte, error) {
	text, own := ownBytes(d)
	if !own {
		draft, err := javaText.append(s.out.Draft, d.Value)
		if err != nil {
			return nil, err
		}
		text = s.out.Keep(draft)
	}
	if s.charset == nil || len(text) == 0 || isBytes(d) {
		return text, nil
	}
	return s.out.Keep(s.charset.encode(s.out.Draft, model.String(text))), nil
}

// Decode keeps what is not text in the character set as bytes, which Encode writes as they are.
func (s *stringConverter) Decode(_ context.Context, _ *connect.Conversion, b []byte) (connect.Data, error) {
	if s.charset == nil || len(b) == 0 {
		if utf8.Valid(b) {
			return connect.Data{Schema: connect.OptionalString, Raw: b}, nil
		}
	} else if text, ok := s.charset.decode(s.out.Draft, b); ok {
		return connect.Data{Schema: connect.OptionalString, Raw: s.out.Keep(text)}, nil
	}
	return connect.Bytes(b), nil
}

func isBytes(d connect.Data) bool {
	_, boxed := d.Value.([]byte)
	return boxed || d.Value == nil && d.Raw != nil && !model.IsRawText(d)
}

// textStyle is one of the two ways in which Java prints nested values.
type textStyle struct {
	// likeJSON quotes text, and shows every field of a struct.
	likeJSON                      bool
	separator, equals, structOpen string
}

var (
	javaText   = &textStyle{separator: ", ", equals: "=", structOpen: "Struct{"}
	headerText = &textStyle{likeJSON: true, separator: ",", equals: ":", structOpen: "{"}
	javaDate   = java.MustCompileDateFormat("EEE MMM dd HH:mm:ss zzz y")
)

func (t *textStyle) append(dst []byte, value any) ([]byte, error) {
	switch v := value.(type) {
	case nil:
		return append(dst, "null"...), nil
	case string:
		return t.appendString(dst, v), nil
	case []byte:
		if t.likeJSON {
			return appendBase64(dst, v), nil
		}
		return append(dst, v...), nil
	case time.Time:
		if t.likeJSON {
			return model.AppendTemporal(dst, v), nil
		}
		return javaDate.Append(dst, v.UnixMilli()), nil
	case []any:
		return t.appendList(dst, v)
	case *connect.Map:
		return t.appendMap(dst, v)
	case *connect.Struct:
		return t.appendStruct(dst, v)
	}
	dst, ok := model.AppendScalar(dst, value)
	if !ok {
		return nil, fmt.Errorf("%s is not a value of Connect's data model", model.Describe(value))
	}
	return dst, nil
}

func (t *textStyle) appendString(dst []byte, s string) []byte {
	if !t.likeJSON {
		return append(dst, s...)
	}
	dst = append(dst, '"')
	for i := range len(s) {
		if s[i] == '"' || s[i] == '\\' {
			dst = append(dst, '\\')
		}
		dst = append(dst, s[i])
	}
	return append(dst, '"')
}

func (t *textStyle) appendList(dst []byte, items []any) (_ []byte, err error) {
	dst = append(dst, '[')
	for i, item := range items {
		if i > 0 {
			dst = append(dst, t.separator...)
		}
		if dst, err = t.append(dst, item); err != nil {
			return nil, err
		}
	}
	return append(dst, ']'), nil
}

func (t *textStyle) appendMap(dst []byte, m *connect.Map) (_ []byte, err error) {
	dst = append(dst, '{')
	for i, entry := range m.Entries {
		if i > 0 {
			dst = append(dst, t.separator...)
		}
		if dst, err = t.append(dst, entry.Key); err != nil {
			return nil, err
		}
		if dst, err = t.append(append(dst, t.equals...), entry.Value); err != nil {
			return nil, err
		}
	}
	return append(dst, '}'), nil
}

func (t *textStyle) appendStruct(dst []byte, s *connect.Struct) (_ []byte, err error) {
	if s.Schema == nil || !model.Fits(s, s.Schema) {
		return nil, model.ErrStructShape
	}
	dst = append(dst, t.structOpen...)
	separator := ""
	for i, field := range s.Schema.Fields {
		value := s.Values[i]
		if value == nil {
			if !t.likeJSON {
				continue
			}
			value = field.Schema.Default
		}
		dst = t.appendString(append(dst, separator...), field.Name)
		if dst, err = t.append(append(dst, t.equals...), value); err != nil {
			return nil, err
		}
		separator = ","
	}
	return append(dst, '}'), nil
}
