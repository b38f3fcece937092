package task

import (
	"bytes"
	"math/big"
	"strings"
	"testing"
	"time"

	"github.com/penstock-connect/penstock/connect"
)

func asLetter(r *connect.Record) connect.Record {
	raw := Polled(r)
	letter := connect.Record{Key: connect.Bytes(raw.Key), Value: connect.Bytes(raw.Value)}
	for _, h := range raw.Headers {
		letter.Headers = append(letter.Headers, connect.Header{Name: h.Name, Value: connect.Bytes(h.Value)})
	}
	return letter
}

func TestALetterBecomesTheRecordThatWasPolled(t *testing.T) {
	decimal := &connect.Schema{Type: connect.TypeBytes, Name: connect.LogicalDecimal, Parameters: connect.Fields{{Name: "scale", Value: "2"}}}
	row := &connect.Schema{Type: connect.TypeStruct, Name: "Row", Fields: []connect.SchemaField{
		{Name: "id", Schema: &connect.Schema{Type: connect.TypeInt64}}, {Name: "body", Schema: connect.OptionalBytes},
		{Name: "at", Schema: &connect.Schema{Type: connect.TypeInt64, Name: connect.LogicalTimestamp}},
		{Name: "note", Schema: &connect.Schema{Type: connect.TypeString, Optional: true, Default: "none"}},
	}}
	for i, d := range []connect.Data{
		{}, connect.Bytes(nil), connect.Bytes([]byte{}), connect.Bytes([]byte{0xff}), connect.Text(""), connect.Text("é\""),
		{Raw: []byte("x")}, {Value: "x"}, {Value: int64(1) << 60}, {Value: []any{"a", true}},
		{Schema: &connect.Schema{Type: connect.TypeString}, Raw: []byte("x")}, {Schema: &connect.Schema{Type: connect.TypeBytes}, Raw: []byte("x")},
		{Schema: &connect.Schema{Type: connect.TypeString, Name: "Json"}, Value: `{"a":1}`},
		{Schema: &connect.Schema{Type: connect.TypeInt16, Optional: true}}, {Schema: &connect.Schema{Type: connect.TypeInt16}, Value: int16(7)},
		{Schema: decimal, Value: connect.Decimal{Unscaled: big.NewInt(1234), Scale: 2}},
		{Schema: row, Value: &connect.Struct{Schema: row, Values: []any{int64(1), []byte{0, 0xff}, time.UnixMilli(5), nil}}},
	} {
		r := connect.Record{Topic: "t", Key: d, Value: d, Headers: []connect.Header{{Name: "h", Value: d}}}
		got := asLetter(&r)
		if err := RestorePolled(&got, describePolled(&r)); err != nil || got.Topic != "t" {
			t.Errorf("case %d: topic %q, %v", i, got.Topic, err)
			continue
		}
		want, err := envelopes().Encode(t.Context(), new(connect.Conversion), d)
		for _, part := range []connect.Data{got.Key, got.Value, got.Headers[0].Value} {
			if text, _ := envelopes().Encode(t.Context(), new(connect.Conversion), part); err != nil || !bytes.Equal(text, want) {
				t.Errorf("case %d: got %s, want %s (%v)", i, text, want, err)
			}
		}
	}
}

func TestADescriptionOfAnotherVersionIsRefused(t *testing.T) {
	if err := RestorePolled(new(connect.Record), []byte(`{"version":2,"topic":"t"}`)); err == nil || !strings.Contains(err.Error(), "newer") {
		t.Errorf("got %v", err)
	}
}

func FuzzRestorePolled(f *testing.F) {
	f.Add([]byte(`{"version":1,"key":"text","value":{"type":"int8"},"headers":["schemaless json"]}`), []byte("1"))
	f.Fuzz(func(t *testing.T, description, raw []byte) {
		r := connect.Record{Key: connect.Bytes(raw), Value: connect.Bytes(raw), Headers: []connect.Header{{Value: connect.Bytes(raw)}}}
		if RestorePolled(&r, description) == nil && len(r.Headers) != 1 {
			t.Errorf("it has %d headers", len(r.Headers))
		}
	})
}
