package transform

import (
	"errors"
	"strings"
	"testing"

	"github.com/penstock-connect/penstock/connect"
	"github.com/penstock-connect/penstock/runtime/convert"
	"github.com/penstock-connect/penstock/runtime/internal/model"
)

// throughJSON applies stages such as "MaskField$Value fields=a", and writes the value as plain JSON.
func throughJSON(t *testing.T, d connect.Data, stages ...string) ([]byte, error) {
	t.Helper()
	r := connect.Record{Topic: "orders", Value: d}
	for _, stage := range stages {
		words, settings := strings.Fields(stage), map[string]string{}
		for _, word := range words[1:] {
			key, value, _ := strings.Cut(word, "=")
			settings[key] = value
		}
		var transform connect.Transform
		for _, p := range Transforms() {
			if strings.HasSuffix(p.Class, "."+words[0]) {
				transform = p.New()
			}
		}
		if err := connect.Parse(transform.Declare, settings, nil).Err(); err != nil {
			return nil, err
		}
		if _, err := transform.Apply(t.Context(), &r); err != nil {
			return nil, err
		}
	}
	converter := convert.JSON()
	connect.Parse(converter.Declare, map[string]string{"schemas.enable": "false"}, nil)
	return converter.Encode(t.Context(), new(connect.Conversion), r.Value)
}

func TestParsedJSONKeepsItsNumbersAndItsOrder(t *testing.T) {
	const numbers = `[1.50,1e2,-0,0.00000001,18446744073709551617,3.14159265358979323846,1E+400]`
	const text = `{"z":` + numbers + `,"m":{"y":1.10,"x":"s","b":2},"a":19.90}`
	for stage, want := range map[string]string{
		"DropHeaders headers=h":                                  text,
		"MaskField$Value fields=z,a":                             `{"z":[],"m":{"y":1.10,"x":"s","b":2},"a":0}`,
		"MaskField$Value fields=m.x field.syntax.version=V2":     strings.Replace(text, `"s"`, `""`, 1),
		"ReplaceField$Value exclude=z renames=m:n":               `{"n":{"y":1.10,"x":"s","b":2},"a":19.90}`,
		"ReplaceField$Value exclude=m.x field.syntax.version=V2": strings.Replace(text, `"x":"s",`, ``, 1),
		"Cast$Value spec=a:string":                               strings.Replace(text, `19.90`, `"19.90"`, 1),
		"Cast$Value spec=a:float64":                              strings.Replace(text, `19.90`, `19.9`, 1),
		"InsertField$Value topic.field=b":                        strings.Replace(text, `19.90`, `19.90,"b":"orders"`, 1),
		"HeaderFrom$Value fields=z headers=z operation=move":     `{"m":{"y":1.10,"x":"s","b":2},"a":19.90}`,
		"ExtractField$Value field=z":                             numbers,
		"Flatten$Value":                                          `{"z":` + numbers + `,"m.y":1.10,"m.x":"s","m.b":2,"a":19.90}`,
	} {
		for _, d := range []connect.Data{connect.Text(text), connect.Bytes([]byte(text)), {Value: text}, {Value: []byte(text)}} {
			// The last stage shows whether the one before it passed the order on.
			if got, err := throughJSON(t, d, "ParseJson$Value", stage); string(got) != want {
				t.Errorf("%s: got %s, %v", stage, got, err)
			} else if got, err := throughJSON(t, d, "ParseJson$Value", stage, "ReplaceField$Value exclude=none"); want != numbers && string(got) != want {
				t.Errorf("after %s: got %s, %v", stage, got, err)
			}
		}
	}
}

func TestParsingMakesAndLosesNoTombstone(t *testing.T) {
	for _, stage := range []string{"ParseJson$Value", `ParseJson$Value schema.content={"type":"int8","optional":true}`} {
		if got, err := throughJSON(t, connect.Bytes(nil), stage); got != nil || err != nil {
			t.Errorf("%s: a tombstone became %q, %v", stage, got, err)
		}
		if got, err := throughJSON(t, connect.Text("null"), stage); string(got) != "null" {
			t.Errorf("%s: the text null became %q, %v", stage, got, err)
		}
	}
}

func TestParsedValuesLastUntilTheScratchIsReset(t *testing.T) {
	var scratch model.Scratch
	parse := &keyOrValue{model.Value, &parseJSON{}}
	parse.UseScratch(&scratch)
	for _, want := range []string{"a", "b", "c"} {
		r := connect.Record{Value: connect.Text(`{"k":"` + want + `"}`)}
		if _, err := parse.Apply(t.Context(), &r); err != nil {
			t.Fatal(err)
		}
		m := r.Value.Value.(*connect.Map)
		if got := entryValue(m, "k"); got != want {
			t.Errorf("got %v, want %s", got, want)
		}
		if scratch.Reset(); m.Entries != nil {
			t.Errorf("after a reset, the parser still holds %v", m.Entries)
		}
	}
}

func TestParsingByASchema(t *testing.T) {
	const stage = `ParseJson$Value schema.content={"type":"struct","fields":[{"field":"id","type":"int32"},{"field":"n","type":"double","default":1}]}`
	if got, err := throughJSON(t, connect.Text(`{"more":0,"id":7}`), stage+" unknown.fields=drop"); string(got) != `{"id":7,"n":1.0}` {
		t.Errorf("got %s, %v", got, err)
	}
	for text, want := range map[string]string{
		`{"more":0,"id":7}`: "unknown.fields=drop", `{"id":"7"}`: `field "id"`, `{"id":7`: "line 1, column 8", ``: "the text ends",
	} {
		if _, err := throughJSON(t, connect.Text(text), stage); !errors.As(err, new(model.ContentError)) || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", text, err, want)
		}
	}
	if _, err := throughJSON(t, connect.Data{}, `ParseJson$Value schema.content={"type":"object"}`); err == nil || !strings.Contains(err.Error(), "schema.content") {
		t.Errorf("a bad schema gave %v", err)
	}
}

func TestParsingSkipsAByteOrderMark(t *testing.T) {
	if got, err := throughJSON(t, connect.Text("\uFEFF"+`{"a":1}`), "ParseJson$Value"); string(got) != `{"a":1}` {
		t.Errorf("got %q, %v", got, err)
	}
}

func TestParsingIsAdvisedOnlyForText(t *testing.T) {
	for text, advised := range map[string]bool{`[]`: false, `5`: false, `true`: false, `"{}"`: true} {
		_, err := throughJSON(t, connect.Text(text), "ParseJson$Value", "ReplaceField$Value exclude=a")
		if err == nil || strings.Contains(err.Error(), "start the chain with ParseJson") != advised {
			t.Errorf("%s: got %v", text, err)
		}
	}
}
