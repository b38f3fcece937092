package chain

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/penstock-connect/penstock/connect"
	"github.com/penstock-connect/penstock/runtime/convert"
	"github.com/penstock-connect/penstock/runtime/internal/catalog"
)

const v2 = " field.syntax.version=V2"

// parsed reads JSON as ParseJson does, by a schema unless that is empty.
func parsed(t *testing.T, schema, text string) connect.Data {
	t.Helper()
	class, _ := catalog.BuiltIn().Transform("ParseJson$Value")
	parser, r := class.New(), connect.Record{Value: connect.Text(text)}
	if err := connect.Parse(parser.Declare, map[string]string{"schema.content": schema}, nil).Err(); err != nil {
		t.Fatal(err)
	}
	if _, err := parser.Apply(t.Context(), &r); err != nil {
		t.Fatal(err)
	}
	return r.Value
}

// asJSON also holds the data to its schema.
func asJSON(t *testing.T, d connect.Data) string {
	t.Helper()
	converter := convert.JSON()
	connect.Parse(converter.Declare, map[string]string{"schemas.enable": "false"}, nil)
	text, err := converter.Encode(t.Context(), new(connect.Conversion), d)
	if err != nil {
		t.Fatal(err)
	}
	return string(text)
}

// outcome returns the value after one transform, or "error: " and the error.
func outcome(t *testing.T, pairs string, value connect.Data) string {
	t.Helper()
	before := asJSON(t, value)
	r := connect.Record{Topic: "t", Time: time.UnixMilli(5), Value: value}
	err := applyOne(t, "type="+pairs, &r)
	if after := asJSON(t, value); after != before {
		t.Errorf("%s changed its input to %s", pairs, after)
	}
	if err != nil {
		return "error: " + err.Error()
	}
	text := asJSON(t, r.Value)
	for _, h := range r.Headers {
		text += " " + h.Name + "=" + asJSON(t, h.Value)
	}
	return text
}

func wantOutcome(t *testing.T, pairs string, value connect.Data, want string) {
	t.Helper()
	got := outcome(t, pairs, value)
	if part, isError := strings.CutPrefix(want, "error: "); got != want && (!isError || !strings.HasPrefix(got, "error: ") || !strings.Contains(got, part)) {
		t.Errorf("%s on %s:\n got %s\nwant %s", pairs, asJSON(t, value), got, want)
	}
}

const (
	order       = `{"z":1,"user":{"mail":"m","age":"7"},"items":[{"sku":"s","at":0},null],"gift":null}`
	orderSchema = `{"type":"struct","fields":[{"field":"z","type":"int64"},
		{"field":"user","type":"struct","fields":[{"field":"mail","type":"string"},{"field":"age","type":"string"}]},
		{"field":"items","type":"array","items":{"type":"struct","optional":true,"fields":[{"field":"sku","type":"string"},{"field":"at","type":"int64"}]}},
		{"field":"gift","type":"struct","optional":true,"fields":[{"field":"to","type":"string"}]}]}`
)

func TestPathsWorkAlikeInStructsAndMaps(t *testing.T) {
	with := func(pairs ...string) string { return strings.NewReplacer(pairs...).Replace(order) }
	for pairs, want := range map[string]string{
		"MaskField$Value fields=user.mail,items.sku,gift.to replacement=*": with(`"m"`, `"*"`, `"s"`, `"*"`),
		"MaskField$Value fields=z":                                                                           with(`"z":1`, `"z":0`),
		"MaskField$Value fields=user.mail,user.male":                                                         `error: "user.male"`,
		"MaskField$Value fields=items.name":                                                                  "error: missing.field=ignore",
		"MaskField$Value fields=user.mail,who.mail missing.field=ignore":                                     with(`"m"`, `""`),
		"MaskField$Value fields=user.mail.host missing.field=ignore":                                         `error: "user.mail", which holds a string`,
		"Cast$Value spec=user.age:int32,items.at:string,gift.to:int8":                                        with(`"7"`, `7`, `"at":0`, `"at":"0"`),
		"Cast$Value spec=user.mail:int32":                                                                    `error: field "user.mail": the text is not a number`,
		"TimestampConverter$Value field=items.at target.type=string format=yyyy":                             with(`"at":0`, `"at":"1970"`),
		"ReplaceField$Value exclude=user.mail,items.at,no.such":                                              with(`"mail":"m",`, ``, `,"at":0`, ``),
		"ReplaceField$Value exclude=no.such missing.field=fail":                                              `error: field "no"`,
		"ReplaceField$Value include=items.sku,user.age,z exclude=z":                                          `{"user":{"age":"7"},"items":[{"sku":"s"},null]}`,
		"ReplaceField$Value include=user.age,user":                                                           `{"user":{"mail":"m","age":"7"}}`,
		"ReplaceField$Value include=user,user.age":                                                           `{"user":{"mail":"m","age":"7"}}`,
		"ReplaceField$Value renames=user:who,user.mail:email,items.at:items.on":                              with(`"user"`, `"who"`, `"mail"`, `"email"`, `"at"`, `"on"`),
		"InsertField$Value topic.field=user.t timestamp.field=meta.at.ms static.field=gift.s static.value=x": with(`"7"`, `"7","t":"t"`, `"gift":null`, `"gift":null,"meta":{"at":{"ms":5}}`),
		"HeaderFrom$Value fields=user.mail,gift.to headers=a,b operation=copy":                               order + ` a="m" b=`,
		"HeaderFrom$Value fields=user.mail headers=a operation=move":                                         with(`"mail":"m",`, ``) + ` a="m"`,
		"HeaderFrom$Value fields=items.sku headers=a operation=move":                                         "error: through an array",
		"HoistField$Value field=a.`b.c`.d":                                                                   `{"a":{"b.c":{"d":` + order + `}}}`,
		"ExtractField$Value field=user.mail":                                                                 `"m"`,
	} {
		wantOutcome(t, pairs+v2, parsed(t, "", order), want)
		wantOutcome(t, pairs+v2, parsed(t, orderSchema, order), want)
	}
}

func TestPathsInAMapWithASchema(t *testing.T) {
	d := parsed(t, `{"type":"struct","fields":[{"field":"tags","type":"map","keys":{"type":"string"},"values":{"type":"string"}}]}`, `{"tags":{"a":"1","b":"2"}}`)
	for pairs, want := range map[string]string{
		"MaskField$Value fields=tags.a":                           `{"tags":{"a":"","b":"2"}}`,
		"ReplaceField$Value exclude=tags.a":                       `{"tags":{"b":"2"}}`,
		"InsertField$Value topic.field=tags.t":                    `{"tags":{"a":"1","b":"2","t":"t"}}`,
		"HeaderFrom$Value fields=tags.b headers=h operation=move": `{"tags":{"a":"1"}} h="2"`,
		"InsertField$Value timestamp.field=tags.t":                "error: share one schema",
		"Cast$Value spec=tags.a:int8":                             "error: share one schema",
	} {
		wantOutcome(t, pairs+v2, d, want)
	}
}

func TestAMaskNeverMissesInSilence(t *testing.T) {
	const mask = "MaskField$Value fields=user.mail"
	for _, c := range []struct{ pairs, text, want string }{
		{mask, `{"user":{"mail":"m"}}`, "error: field.syntax.version=V2"},
		{mask, `{"user":[{"mail":"m"}]}`, "error: field.syntax.version=V2"},
		{"ReplaceField$Value exclude=user.mail", `{"user":{"mail":"m"}}`, "error: field.syntax.version=V2"},
		{mask, `{"user.mail":"m"}`, `{"user.mail":""}`},
		{"MaskField$Value fields=mail missing.field=fail", `{"Mail":"m"}`, "error: no such field"},
		{mask + v2, `{"user.mail":"m"}`, "error: no such field"},
		{mask + v2, `{"user":{"Mail":"m"}}`, "error: no such field"},
		{mask + v2 + " missing.field=ignore", `{"user":"{\"mail\":\"m\"}"}`, "error: holds a string"},
		{mask + v2 + " missing.field=ignore", `["{\"user\":{\"mail\":\"m\"}}"]`, "error: an array that holds a string"},
		{mask + v2, `[{"user":[[{"mail":"m"}]]},{"user":{"mail":["m"]}}]`, `[{"user":[[{"mail":""}]]},{"user":{"mail":[]}}]`},
		{mask + v2, `{"user":{"mail":1e400},"n":1.50}`, `{"user":{"mail":0},"n":1.50}`},
		{"MaskField$Value fields=`user.mail`" + v2, `{"user.mail":"m"}`, `{"user.mail":""}`},
	} {
		wantOutcome(t, c.pairs, parsed(t, "", c.text), c.want)
	}
	twice := connect.Data{Value: &connect.Map{Entries: []connect.MapEntry{{Key: "mail", Value: "m"}, {Key: "mail", Value: "n"}}}}
	for _, syntax := range []string{"", v2} {
		wantOutcome(t, "MaskField$Value fields=mail"+syntax, twice, `{"mail":"","mail":""}`)
	}
	wantOutcome(t, mask+v2, connect.Text(`{"user":{"mail":"m"}}`), "error: ParseJson")
	wantOutcome(t, mask+v2, connect.Data{}, "")
}

func TestAMaskKeepsTheSchema(t *testing.T) {
	r := connect.Record{Value: parsed(t, orderSchema, order)}
	before := r.Value.Schema
	if err := applyOne(t, "type=MaskField$Value fields=items.sku"+v2, &r); err != nil || r.Value.Schema != before {
		t.Errorf("got %+v, %v", r.Value.Schema, err)
	}
}

func TestSchemasThatHoldThemselves(t *testing.T) {
	node := &connect.Schema{Type: connect.TypeStruct, Optional: true}
	node.Fields = []connect.SchemaField{{Name: "name", Schema: connect.OptionalString}, {Name: "next", Schema: node}}
	list := &connect.Schema{Type: connect.TypeArray}
	list.Values = list
	wide := &connect.Schema{Type: connect.TypeStruct, Optional: true}
	for range 60 {
		wide = &connect.Schema{Type: connect.TypeStruct, Optional: true, Fields: []connect.SchemaField{{Name: "a", Schema: wide}, {Name: "b", Schema: wide}}}
	}
	last := &connect.Struct{Schema: node, Values: []any{"b", nil}}
	nodes := connect.Data{Schema: node, Value: &connect.Struct{Schema: node, Values: []any{"a", last}}}
	for _, c := range []struct {
		pairs string
		value connect.Data
		want  string
	}{
		{"MaskField$Value fields=next.name" + v2, nodes, "<nil>"},
		{"Flatten$Value", nodes, "holds itself"},
		{"Flatten$Value", connect.Data{Schema: wide, Value: &connect.Struct{Schema: wide, Values: []any{nil, nil}}}, "100000 fields"},
		{"MaskField$Value fields=name" + v2, connect.Data{Schema: list, Value: []any{}}, "an array"},
	} {
		if err := applyOne(t, "type="+c.pairs, &connect.Record{Value: c.value}); !strings.Contains(fmt.Sprint(err), c.want) {
			t.Errorf("%s: got %v", c.pairs, err)
		}
	}
}
