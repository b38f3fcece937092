package codec

import (
	"fmt"
	"math"
	"math/big"
	"reflect"
	"slices"
	"testing"
	"time"

	"github.com/penstock-connect/penstock/connect"
)

func sample(name string) connect.Record {
	point := &connect.Schema{Type: connect.TypeStruct, Fields: []connect.SchemaField{{Name: "x", Schema: &connect.Schema{Type: connect.TypeInt8}}}}
	row := &connect.Schema{
		Type: connect.TypeStruct, Name: name, Version: 2, Doc: "A row.", Parameters: connect.Fields{{Name: "a", Value: "b"}},
		Fields: []connect.SchemaField{
			{Name: "points", Schema: &connect.Schema{Type: connect.TypeArray, Values: point}},
			{Name: "note", Schema: &connect.Schema{Type: connect.TypeString, Optional: true, Default: "none"}},
		},
	}
	inner := &connect.Struct{Schema: point, Values: []any{int8(-1)}}
	return connect.Record{
		Topic: "t", Partition: 3, HasPartition: true, Time: time.UnixMilli(5), Key: connect.Text(""),
		Value: connect.Data{Schema: row, Value: &connect.Struct{Schema: row, Values: []any{[]any{inner}, nil}}},
		Headers: []connect.Header{{Name: "null"}, {Name: "bytes", Value: connect.Bytes([]byte{})}, {Name: "any", Value: connect.Data{Value: []any{
			true, int16(2), int32(3), int64(math.MinInt64), float32(-0.1), 2e23, "😀", time.UnixMilli(-1).UTC(), inner,
			connect.Decimal{Unscaled: big.NewInt(-128), Scale: 2}, connect.Decimal{Unscaled: big.NewInt(128), Scale: -2},
			&connect.Map{Entries: []connect.MapEntry{{Key: int64(1), Value: []byte{0}}}},
		}}}},
	}
}

func frameOf(t testing.TB, w *Writer, r connect.Record) []byte {
	w.Begin()
	w.Record(&r)
	frame, err := w.Finish(OK)
	if err != nil {
		t.Fatal(err)
	}
	return slices.Clone(frame)
}

func TestRecordsSurviveAndSchemasAreSentOnce(t *testing.T) {
	var w Writer
	var schemas Schemas
	send := func(want connect.Record) (got connect.Record, size int) {
		frame := frameOf(t, &w, want)
		_, r := schemas.Open(frame)
		if r.Record(&got); r.Err() != nil || r.Len() > 0 || !reflect.DeepEqual(got, want) {
			t.Fatalf("got %+v, %v; want %+v", got, r.Err(), want)
		}
		return got, len(frame)
	}
	first, long := send(sample("Row"))
	if second, short := send(sample("Row")); second.Value.Schema != first.Value.Schema || short >= long {
		t.Errorf("an equal schema was sent again: %d bytes, then %d", long, short)
	}
	for i := range maxSchemas + 2 {
		send(connect.Record{Value: connect.Data{Schema: &connect.Schema{Type: connect.TypeInt8, Name: fmt.Sprint(i)}}})
	}
	if send(sample("Row")); len(schemas.defined) > 100 {
		t.Errorf("%d schemas are still kept", len(schemas.defined))
	}
}

func TestAValueWithNoFormCostsOnlyItself(t *testing.T) {
	loop := &connect.Schema{Type: connect.TypeStruct}
	loop.Fields = []connect.SchemaField{{Name: "a", Schema: loop}, {Name: "b", Schema: loop}}
	good := sample("Row")
	var w Writer
	w.Begin()
	for _, bad := range []connect.Data{{Schema: loop}, {Schema: good.Value.Schema, Value: uint(1)}, {Value: &connect.Struct{}}} {
		if w.Try(func() { w.Data(bad) }) == nil {
			t.Errorf("%v was written", bad)
		}
	}
	w.Record(&good)
	frame, err := w.Finish(OK)
	var got connect.Record
	_, r := new(Schemas).Open(frame)
	if r.Record(&got); err != nil || !reflect.DeepEqual(got, good) {
		t.Errorf("got %+v, %v", got, err)
	}
}

func TestARecordRepeatsPartsOfTheOneBefore(t *testing.T) {
	text := connect.SchemaField{Schema: connect.OptionalString}
	inner := &connect.Schema{Type: connect.TypeStruct, Fields: []connect.SchemaField{text, text}}
	outer := &connect.Schema{Type: connect.TypeStruct, Fields: []connect.SchemaField{{Schema: inner}, text}}
	record := func(changing any) connect.Record {
		nested := &connect.Struct{Schema: inner, Values: []any{"a", changing}}
		return connect.Record{
			Topic: "t", Headers: []connect.Header{{Name: "h", Value: connect.Text("v")}},
			Value: connect.Data{Schema: outer, Value: &connect.Struct{Schema: outer, Values: []any{nested, "b"}}},
		}
	}
	var w Writer
	w.Begin()
	w.Record(new(record("first")))
	for _, changing := range []byte{tagNull, tagSame} {
		w.Number(sameTopic)
		w.body = append(w.body, 0, 0, 0, tagNull) // no partition, time or key
		w.Count(w.byPointer[outer])
		w.body = append(w.body, tagStruct, tagStruct, tagSame, changing, tagSame)
		w.Number(sameHeaders)
	}
	frame, _ := w.Finish(OK)
	_, r := new(Schemas).Open(frame)
	for _, want := range []connect.Record{record("first"), record(nil), record(nil)} {
		var got connect.Record
		if r.Record(&got); r.Err() != nil || !reflect.DeepEqual(got, want) {
			t.Fatalf("got %+v, %v; want %+v", got, r.Err(), want)
		}
	}
	if want := 2 * (len("ab") + r.headersSize); r.headersSize < len("hv") || r.Repeated() != want {
		t.Errorf("%d bytes count as repeated, want %d", r.Repeated(), want)
	}
}

func FuzzReader(f *testing.F) {
	f.Add(frameOf(f, new(Writer), sample("Row")))
	f.Fuzz(func(t *testing.T, frame []byte) {
		UnpackFields(string(frame))
		_, r := new(Schemas).Open(frame)
		if r.Record(new(connect.Record)); r.Err() != nil && r.Len() > 0 {
			t.Error("reading goes on after a fault")
		}
	})
}
