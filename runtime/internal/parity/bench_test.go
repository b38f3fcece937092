package parity

import (
	"strings"
	"testing"
	"time"

	"github.com/penstock-connect/penstock/connect"
)

// jsonWithThreeTransforms returns a function that takes one record of 100
// bytes through the chain and the converters, and gives its value.
func jsonWithThreeTransforms(tb testing.TB, schema *connect.Schema) func() []byte {
	p, err := newPipeline(map[string]string{
		"transforms":                    "wrap, stamp, route",
		"transforms.wrap.type":          "HoistField$Value",
		"transforms.wrap.field":         "body",
		"transforms.stamp.type":         "InsertField$Value",
		"transforms.stamp.topic.field":  "topic",
		"transforms.stamp.static.field": "site",
		"transforms.stamp.static.value": "eu",
		"transforms.route.type":         "RegexRouter",
		"transforms.route.regex":        "(.*)",
		"transforms.route.replacement":  "$1_copy",
	})
	if err != nil {
		tb.Fatal(err)
	}
	original := connect.Record{Topic: "orders", Time: time.UnixMilli(1), Key: connect.Text("cust-7"), Value: connect.Text(strings.Repeat("0123456789", 10))}
	original.Value.Schema = schema
	ctx, r, conversion := tb.Context(), new(connect.Record), new(connect.Conversion)
	return func() []byte {
		*r = original
		_, chainErr := p.chain.Apply(ctx, r)
		_, keyErr := p.key.Encode(ctx, conversion, r.Key)
		value, err := p.value.Encode(ctx, conversion, r.Value)
		if chainErr != nil || keyErr != nil || err != nil {
			tb.Fatal(chainErr, keyErr, err)
		}
		return value
	}
}

func BenchmarkJSONWithThreeTransforms(b *testing.B) {
	for name, schema := range map[string]*connect.Schema{"text": connect.OptionalString, "bytes": connect.OptionalBytes, "schemaless": nil} {
		b.Run(name, func(b *testing.B) {
			one := jsonWithThreeTransforms(b, schema)
			b.ReportAllocs()
			for b.Loop() {
				one()
			}
		})
	}
}

func TestJSONWithThreeTransformsAllocatesLittle(t *testing.T) {
	one := jsonWithThreeTransforms(t, connect.OptionalString)
	if got := string(one()); !strings.HasSuffix(got, `789","topic":"orders","site":"eu"}}`) {
		t.Fatalf("got %s", got)
	}
	// One for the boxed text, and one for each of the two structs.
	if n := testing.AllocsPerRun(1000, func() { one() }); n > 3 {
		t.Errorf("%v allocations a record, want 3", n)
	}
}
