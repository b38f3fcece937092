package convert

import (
	"context"
	"encoding/base64"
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

// Decode keeps what is not UTF-8 as bytes.
func (s *simpleHeader) Decode(_ context.Context, _ *connect.Conversion, b []byte) (connect.Data, error) {
	switch {
	case b == nil:
		return connect.Data{}, nil
	case !utf8.Valid(b):
		return connect.Bytes(b), nil
	}
	return connect.Data{Schema: requiredString, Raw: b}, nil
}
