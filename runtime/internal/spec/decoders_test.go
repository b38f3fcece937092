package spec

import (
	"context"
	"fmt"
	"strings"
	"testing"

	"github.com/penstock-connect/penstock/connect"
	"github.com/penstock-connect/penstock/runtime/internal/catalog"
)

// unlocking is a decoder with a secret whose name does not give it away.
type unlocking struct{ closing }

func (unlocking) Declare(c *connect.Config) { c.Password(nil, "pin", "") }

func (unlocking) Decode(context.Context, *connect.Conversion, []byte) (connect.Data, error) {
	return connect.Data{}, nil
}

func TestADecodersSettingsAreCheckedAndMasked(t *testing.T) {
	loader := newLoader(t, "")
	var err error
	if loader.Plugins, err = catalog.New(catalog.Plugins{Connectors: plugins, Converters: []connect.ConverterPlugin{
		{Class: "Unlocking", New: func() connect.Converter { return unlocking{} }},
		{Class: "WriteOnly", New: func() connect.Converter { return closing{} }},
	}}); err != nil {
		t.Fatal(err)
	}
	const base = "name=c|connector.class=Plain|"
	for config, want := range map[string]string{
		"value.decoder=Absent|value.decoder.x=1":           "value.decoder: there is no such value converter",
		"key.decoder=WriteOnly":                            "key.decoder: this converter only writes",
		"key.decoder=SimpleHeader":                         "key.decoder: there is no such key converter",
		"value.decoder=Json|value.decoder.schemas.enable=": "value.decoder.schemas.enable: use true or false",
	} {
		if _, report := loader.Load(parse(base + config)); len(report.Problems) != 1 || !strings.Contains(report.Problems[0].Message, want) || report.Unknown != nil {
			t.Errorf("%s: got %v, and unknown keys %v", config, report.Problems, report.Unknown)
		}
	}

	config := parse(base + "value.decoder=Unlocking|value.decoder.pin=271828")
	if c, report := loader.Load(config); c == nil || c.Redact("271828") != "[hidden]" {
		t.Errorf("the secret is not redacted: %v", report.Err())
	}
	config["key.decoder"], config["key.decoder.unknown"] = "Absent", "314159"
	if masked := fmt.Sprint(loader.Mask(config)); strings.Contains(masked, "271828") || strings.Contains(masked, "314159") || !strings.Contains(masked, "Unlocking") {
		t.Errorf("got %s", masked)
	}
	if missing := catalog.Missing(config, loader.Plugins.Classes()); fmt.Sprint(missing) != "[Absent]" {
		t.Errorf("the worker is said to lack %v", missing)
	}
}
