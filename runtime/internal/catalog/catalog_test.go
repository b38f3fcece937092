package catalog

import (
	"slices"
	"strings"
	"testing"

	"github.com/penstock-connect/penstock/connect"
	"github.com/penstock-connect/penstock/runtime/convert"
	"github.com/penstock-connect/penstock/runtime/transform"
)

const jsonClass = "org.apache.kafka.connect.json.JsonConverter"

var newTransform = transform.Transforms()[0].New

func TestConverterNames(t *testing.T) {
	plugins := BuiltIn()
	for _, name := range []string{jsonClass, " " + jsonClass, "JsonConverter", "Json"} {
		if p, _ := plugins.Converter(connect.PartValue, name); p.Class != jsonClass {
			t.Errorf("%q found %q", name, p.Class)
		}
	}
	for _, name := range []string{"", "com.example.AvroConverter", "com.example.JsonConverter", "SimpleHeaderConverter"} {
		if p, err := plugins.Converter(connect.PartValue, name); err == nil {
			t.Errorf("%q found %q", name, p.Class)
		}
	}
}

func TestOwnPlugins(t *testing.T) {
	plugins, err := New(Plugins{
		Converters: []connect.ConverterPlugin{{Class: "a.JsonConverter", Parts: []connect.Part{connect.PartValue}, New: convert.JSON}},
		Transforms: []connect.TransformPlugin{{Class: "a.Twin", New: newTransform}, {Class: "b.Twin", New: newTransform}},
	})
	if err != nil {
		t.Fatal(err)
	}
	if p, _ := plugins.Converter(connect.PartValue, "JsonConverter"); p.Class != jsonClass {
		t.Errorf("%s took a built-in converter's short name", p.Class)
	}
	for part, serves := range map[connect.Part]bool{connect.PartValue: true, connect.PartKey: false, connect.PartHeader: false} {
		if _, err := plugins.Converter(part, "a.JsonConverter"); (err == nil) != serves {
			t.Errorf("for a %s: %v", part, err)
		}
	}
	if _, err := plugins.Transform("Twin"); err == nil || !strings.Contains(err.Error(), "a.Twin") {
		t.Errorf("a short name that two classes have gave %v", err)
	}
	if classes := plugins.Classes(); !slices.Contains(classes, "b.Twin") || !slices.Contains(classes, jsonClass) {
		t.Errorf("got %q", classes)
	}
}

func TestUnusablePluginsAreRefused(t *testing.T) {
	for want, plugins := range map[string]Plugins{
		"two converter plugins":    {Converters: []connect.ConverterPlugin{{Class: jsonClass, New: convert.JSON}}},
		`predicate plugin "p" nee`: {Predicates: []connect.PredicatePlugin{{Class: "p"}}},
		`transform plugin "" need`: {Transforms: []connect.TransformPlugin{{New: newTransform}}},
		`the part "values"`:        {Converters: []connect.ConverterPlugin{{Class: "c", Parts: []connect.Part{"values"}, New: convert.JSON}}},
	} {
		if _, err := New(plugins); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func TestMissing(t *testing.T) {
	classes := append(BuiltIn().Classes(), "a.QueueConnector")
	for pairs, want := range map[string]string{
		"connector.class=Queue value.converter=Json header.converter=Simple":                       "",
		"connector.class=b.QueueConnector key.converter=Hex value.converter=":                      "b.QueueConnector Hex",
		"transforms=a,b.c transforms.a.type=Cast$Key transforms.b.c.type=Sign":                     "Sign",
		"transforms=a transforms.a.type=TimestampConverter$Key transforms.a.target.type=unix":      "",
		"transforms.unlisted.type=Sign value.converter=${env:CONVERTER}":                           "",
		"predicates=p,q predicates.p.type=IsLarge predicates.q.type=RecordIsTombstone type=string": "IsLarge",
	} {
		config := map[string]string{}
		for pair := range strings.FieldsSeq(pairs) {
			key, value, _ := strings.Cut(pair, "=")
			config[key] = value
		}
		if got := strings.Join(Missing(config, classes), " "); got != want {
			t.Errorf("%s: got %q, want %q", pairs, got, want)
		}
	}
}
