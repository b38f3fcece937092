package protobuf

import (
	"fmt"
	"testing"

	"github.com/penstock-connect/penstock/connect"
	"github.com/penstock-connect/penstock/runtime/convert/registry/internal/format"
)

func TestPrint(t *testing.T) {
	address := structOf("shop.Address", "city", text, "spot", structOf("", "x", number))
	order := structOf("shop.v1.Order",
		"id", of(connect.TypeInt64, "", typeParameter, "fixed64"),
		"rank", of(connect.TypeInt8, ""),
		"total", of(connect.TypeBytes, connect.LogicalDecimal, "scale", "2", precisionParameter, "9"),
		"at", of(connect.TypeInt64, connect.LogicalTimestamp),
		"state", of(connect.TypeString, "shop.State", enumParameter, "State", enumParameter+".NEW", "0", enumParameter+".PAID", "3"),
		"home", address, "work", address,
		"Note", structOf("Note"),
		"stock", mapOf("", text, arrayOf(number)),
		"prices", mapOf("unit_price", number, text),
		"pay_0", structOf(unionPrefix+"pay", "card", text, "cash", number),
	)
	const want = `syntax = "proto3";
package shop.v1;

import "confluent/type/decimal.proto";
import "google/protobuf/timestamp.proto";

message Order {
  fixed64 id = 1;
  int32 rank = 2 [(confluent.field_meta) = {
    params: [
      {
        value: "int8",
        key: "connect.type"
      }
    ]
  }];
  confluent.type.Decimal total = 3 [(confluent.field_meta) = {
    params: [
      {
        value: "9",
        key: "precision"
      },
      {
        value: "2",
        key: "scale"
      }
    ]
  }];
  google.protobuf.Timestamp at = 4;
  State state = 5;
  Address home = 6;
  Address work = 7;
  NoteMessage Note = 8;
  repeated ConnectDefault2Entry stock = 9;
  repeated UnitPriceEntry prices = 10;

  oneof pay {
    string card = 11;
    int32 cash = 12;
  }

  message Address {
    string city = 1;
    ConnectDefault1 spot = 2;
` + "  \n" + `    message ConnectDefault1 {
      int32 x = 1;
    }
  }
  message NoteMessage {}
  message ConnectDefault2Entry {
    string key = 1;
    repeated int32 value = 2;
  }
  message UnitPriceEntry {
    int32 key = 1;
    string value = 2;
  }
  enum State {
    NEW = 0;
    PAID = 3;
  }
}
`
	f := newFormat()
	got := must(f.Print(order))
	if got.Schema != want || got.References != nil {
		t.Fatalf("got\n%s\nwith references %v", got.Schema, got.References)
	}
	// What is read from a topic is written to the next under the same schema.
	own := must(f.Parse(got))
	again := must(f.Print(must(decode(own, nil)).Schema))
	again.Schema = proto3 + "package shop.v1;" + again.Schema[len(`syntax = "proto3";`):]
	if !own.Equal(must(f.Parse(again))) {
		t.Errorf("once read, it prints as\n%s", again.Schema)
	}
}

func TestPrintSettings(t *testing.T) {
	tagged := of(connect.TypeString, "", tagParameter, "1")
	for _, c := range []struct {
		setting string
		schema  *connect.Schema
		want    string
	}{
		{"", structOf("A", "added", text, "read", tagged), `message A { string added = 2; string read = 1; }`},
		{"", structOf("", "a", connect.OptionalString), `message ConnectDefault1 { string a = 1; }`},
		{"optional.for.nullables=true", structOf("A", "a", connect.OptionalString, "b", text), `message A { optional string a = 1; string b = 2; }`},
		{"wrapper.for.nullables=true", structOf("A", "a", connect.OptionalString, "b", text),
			`import "google/protobuf/wrappers.proto"; message A { google.protobuf.StringValue a = 1; string b = 2; }`},
		{"scrub.invalid.names=true", structOf("my-db.1st", "a b/é", text, "_id", text), `package my_db; message x1st { string a_b_2F_C3_A9 = 1; string x_id = 2; }`},
		{"", structOf("A", "e", of(connect.TypeString, "E", generalizedEnum, "E", generalizedEnum+".X", "0", generalizedEnum+".Y", "0")),
			`message A { E e = 1; enum E { option allow_alias = true; X = 0; Y = 0; } }`},
	} {
		f := newFormat(c.setting)
		if got := must(f.Print(c.schema)); !must(f.Parse(got)).Equal(parsed(proto3 + c.want)) {
			t.Errorf("with %s, got\n%s\nwant %s", c.setting, got.Schema, c.want)
		}
	}
}

func TestKnownTypesAsReferences(t *testing.T) {
	f := newFormat("skip.known.types=false")
	got := must(f.Print(structOf("A", "day", of(connect.TypeInt32, connect.LogicalDate))))
	if len(got.References) != 1 || got.References[0].Name != dateFile {
		t.Fatalf("got the references %v", got.References)
	}
	if name := must(must(f.Parse(got)).Decoder(nil, 0)).(*decoder).root.schema.Fields[0].Schema.Name; name != connect.LogicalDate {
		t.Errorf("the field is read as %q", name)
	}
}

func TestPrintRefuses(t *testing.T) {
	deep := structOf("Node")
	for range maxNesting {
		deep = structOf("Node", "next", deep)
	}
	doubling := structOf("Leaf")
	for i := range 25 {
		doubling = structOf(fmt.Sprint("Level", i), "a", doubling, "b", doubling)
	}
	for want, schema := range map[string]*connect.Schema{
		"use.latest.version=true":            nil,
		"HoistField":                         arrayOf(text),
		`field "a.b": a repeated field`:      structOf("", "a", structOf("", "b", arrayOf(arrayOf(text)))),
		"scrub.invalid.names=true":           structOf("", "a = 1; string b", text),
		`"a;b" is not a Protobuf name`:       structOf("a;b.C"),
		"not a whole number":                 structOf("", "a", of(connect.TypeString, "", tagParameter, "1; string b = 2")),
		`both have the short name "Address"`: structOf("", "a", structOf("x.Address", "n", number), "b", structOf("y.Address", "n", text)),
		"nested deeper":                      deep,
		"limit of 50000 fields":              doubling,
	} {
		_, err := newFormat().Print(schema)
		wantError(t, err, want)
	}
}

func TestEqual(t *testing.T) {
	const base = `package p; message A { int32 a = 1; B b = 2; } message B { repeated string c = 1; }`
	for other, want := range map[string]bool{
		`package p; option go_package = "x"; /* why */ message A { .p.B b = 2; int32 a = 1 [deprecated = true]; } message B { repeated string c = 1; }`: true,
		`package p; message B { repeated string c = 1; } message A { int32 a = 1; B b = 2; }`:                                                           false,
		`package q; message A { int32 a = 1; B b = 2; } message B { repeated string c = 1; }`:                                                           false,
		`package p; message A { sint32 a = 1; B b = 2; } message B { repeated string c = 1; }`:                                                          false,
		`package p; message A { optional int32 a = 1; B b = 2; } message B { repeated string c = 1; }`:                                                  false,
		`package p; message A { int32 a = 3; B b = 2; } message B { repeated string c = 1; }`:                                                           false,
		`package p; message A { int32 a = 1; B b = 2; } message B { string c = 1; }`:                                                                    false,
		`package p; message A { int32 a = 1 [(confluent.field_meta).params = {key: "connect.type" value: "int8"}]; B b = 2; }
			message B { repeated string c = 1; }`: false,
	} {
		if got := parsed(proto3 + base).Equal(parsed(proto3 + other)); got != want {
			t.Errorf("Equal is %v for %s", got, other)
		}
	}
}

func TestIndexes(t *testing.T) {
	file := parsed(proto3 + `package p; message A { map<string, string> m = 1; message B {} message C {} } message C {}`)
	for from, want := range map[*connect.Schema]string{
		nil: "[0] p.A", structOf("Other"): "[0] p.A", structOf("C"): "[1] p.C", structOf("p.A.C"): "[0 2] p.A.C", structOf("q.B"): "[0 1] p.A.B",
	} {
		indexes := must(file.Encoder(from)).(format.Indexed).Indexes()
		if got := fmt.Sprint(indexes, " ", file.Name(indexes)); got != want {
			t.Errorf("for %v, got %s, want %s", from, got, want)
		}
	}
	for _, indexes := range [][]int{{2}, {-1}, {0, 3}, {1, 0}} {
		_, err := file.Decoder(indexes, 0)
		wantError(t, err, "lead to no message")
	}
}
