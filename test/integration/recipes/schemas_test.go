//go:build integration

package recipes

import (
	"encoding/binary"
	"encoding/json"
	"reflect"
	"testing"

	"github.com/bufbuild/protocompile"
	"github.com/twmb/avro"
	"github.com/twmb/franz-go/pkg/kgo"
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/dynamicpb"

	"github.com/penstock-connect/penstock/test/rig"
)

// Records are written and read here with each format's library, not with the converters.

type schema struct {
	ID   int    `json:"id,omitempty"`
	Type string `json:"schemaType,omitempty"`
	Text string `json:"schema"`
}

func register(t *testing.T, url, subject, language, text string) schema {
	s := schema{Text: text}
	if language == "protobuf" {
		s.Type = "PROTOBUF"
	}
	reply, err := rig.REST{URL: url}.Do("POST", "/subjects/"+subject+"/versions", s)
	rig.Check(t, err)
	if rig.Check(t, reply.JSON(&s)); s.ID == 0 {
		t.Fatalf("registering %s: %v", subject, reply)
	}
	return s
}

func (s schema) prefix() []byte { return binary.BigEndian.AppendUint32([]byte{0}, uint32(s.ID)) }

func (s schema) encodeAvro(t *testing.T, text []byte) []byte {
	parsed, err := avro.Parse(s.Text)
	rig.Check(t, err)
	var value any
	rig.Check(t, parsed.DecodeJSON(text, &value))
	framed, err := parsed.AppendEncode(s.prefix(), value)
	rig.Check(t, err)
	return framed
}

// decodeFramed returns a record's value as JSON. It must have the latest schema of its topic.
func decodeFramed(t *testing.T, url string, record *kgo.Record) (text []byte) {
	var s schema
	rig.Check(t, rig.REST{URL: url}.Get("/subjects/"+record.Topic+"-value/versions/latest", &s))
	prefix := s.prefix()
	if !json.Valid([]byte(s.Text)) {
		s.Type, prefix = "PROTOBUF", append(prefix, 0) // the first message
	}
	if len(record.Value) < len(prefix) || string(record.Value[:len(prefix)]) != string(prefix) {
		t.Fatalf("%q does not start with %q", record.Value, prefix)
	}
	payload := record.Value[len(prefix):]
	if s.Type == "PROTOBUF" {
		return decodeProtobuf(t, s.Text, payload)
	}
	parsed, err := avro.Parse(s.Text)
	rig.Check(t, err)
	var value any
	_, err = parsed.Decode(payload, &value)
	rig.Check(t, err)
	text, err = json.Marshal(value)
	rig.Check(t, err)
	return text
}

func decodeProtobuf(t *testing.T, source string, payload []byte) []byte {
	compiler := protocompile.Compiler{Resolver: &protocompile.SourceResolver{Accessor: protocompile.SourceAccessorFromMap(settings{"a.proto": source})}}
	files, err := compiler.Compile(t.Context(), "a.proto")
	rig.Check(t, err)
	message := dynamicpb.NewMessage(files[0].Messages().Get(0))
	rig.Check(t, proto.Unmarshal(payload, message))
	text, err := protojson.Marshal(message)
	rig.Check(t, err)
	return text
}

func sameJSON(t *testing.T, a, b []byte) bool {
	var x, y any
	rig.Check(t, json.Unmarshal(a, &x))
	rig.Check(t, json.Unmarshal(b, &y))
	return reflect.DeepEqual(x, y)
}
