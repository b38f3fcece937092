package protobuf

import (
	"bytes"
	"strings"
	"testing"

	"google.golang.org/protobuf/encoding/protowire"
)

// What is read keeps its bytes, under its own schema and under the one printed from it.
func TestRecursiveMessages(t *testing.T) {
	for _, c := range []struct{ schema, json, want string }{
		{proto3 + `package a.b; message N { int32 n = 1; N next = 2; }`, `{"n":1,"next":{"n":2,"next":{"n":3}}}`, `{"n":1,"next":{"n":2,"next":{"n":3,"next":null}}}`},
		{proto3 + `message A { B b = 1; } message B { map<string, A> a = 1; repeated B more = 2; }`, `{"b":{"more":[{"a":{"k":{"b":{}}}}]}}`, `"a":{"k":{"b":{"a":{},"more":[]}}}`},
		{message(`google.protobuf.Struct a = 1;`), `{"a":{"k":[null,{"x":true}]}}`, `{"fields":{"x":{"kind_0":{"null_value":null,"number_value":null,"string_value":null,"bool_value":true,`},
	} {
		for _, setting := range []string{"generate.struct.for.nulls=false", "generate.struct.for.nulls=true"} {
			s := parsed(c.schema, setting)
			payload := must(encode(s, fromJSON(c.json)))
			read := must(decode(s, payload))
			if got := toJSON(t, read); !strings.Contains(got, c.want) {
				t.Errorf("%s: read %s, want it to hold %s", setting, got, c.want)
			}
			printed := must(newFormat().Print(read.Schema)).Schema
			if again, own := must(encode(s, read)), must(encode(parsed(printed), read)); !bytes.Equal(again, payload) || !bytes.Equal(own, payload) {
				t.Errorf("%s: wrote %x, and %x with\n%s\nwant %x", setting, again, own, printed, payload)
			}
		}
	}
}

func TestDepthOfRecursiveData(t *testing.T) {
	s := parsed(proto3 + `message N { N next = 1; }`)
	var payload []byte
	for range maxDepth {
		payload = protowire.AppendBytes([]byte{0x0a}, payload)
	}
	must(encode(s, must(decode(s, payload))))
	_, err := decode(s, protowire.AppendBytes([]byte{0x0a}, payload))
	wantError(t, err, "deeper than the limit of 100")

	groups := parsed(`message N { optional group G = 1 { optional group H = 1 { optional N n = 1; } } }`)
	payload = nil
	for range maxDepth {
		payload = append(protowire.AppendBytes([]byte{0x0b, 0x0b, 0x0a}, payload), 0x0c, 0x0c)
	}
	_, err = decode(groups, payload)
	wantError(t, err, "deeper than the limit of 100")
}
