package spec

import (
	"context"
	"fmt"
	"strings"
	"testing"

	"github.com/penstock-connect/penstock/connect"
	"github.com/penstock-connect/penstock/runtime/internal/catalog"
)

func TestLoadCommonNeedsNoPlugin(t *testing.T) {
	const config = "name=c|connector.class=Absent|own.password=swordfish|value.converter=Absent|transforms=t|transforms.t.type=Absent|" +
		"producer.override.bootstrap.servers=away:1|offsets.storage.topic="
	loader := newLoader(t, "")
	c, report := loader.LoadCommon(parse(config + "own"))
	if c == nil {
		t.Fatal(report.Err())
	}
	if got := fmt.Sprint(c.Producer.Connection.Servers, c.Source.OffsetsTopic, c.Redact(" swordfish")); got != "[away:1]own [hidden]" {
		t.Errorf("got %s", got)
	}
	if c, _ := loader.LoadCommon(parse(config + "configs")); c != nil {
		t.Error("the config topic was accepted for offsets")
	}
}

// closing panics in Close, having counted the call.
type closing struct{ calls *int }

func (closing) Declare(*connect.Config)                              {}
func (closing) Apply(context.Context, *connect.Record) (bool, error) { return true, nil }
func (closing) Test(context.Context, *connect.Record) (bool, error)  { return true, nil }
func (closing) Encode(context.Context, *connect.Conversion, connect.Data) ([]byte, error) {
	return nil, nil
}

func (c closing) Close() error {
	*c.calls++
	panic("boom")
}

func TestEveryPluginIsClosedOnce(t *testing.T) {
	plugin, loader := closing{new(int)}, newLoader(t, "key.converter=Closing")
	var err error
	if loader.Plugins, err = catalog.New(catalog.Plugins{
		Connectors: plugins,
		Converters: []connect.ConverterPlugin{{Class: "Closing", New: func() connect.Converter { return plugin }}},
		Transforms: []connect.TransformPlugin{{Class: "Closing", New: func() connect.Transform { return plugin }}},
		Predicates: []connect.PredicatePlugin{{Class: "Closing", New: func() connect.Predicate { return plugin }}},
	}); err != nil {
		t.Fatal(err)
	}
	c, report := loader.Load(parse("name=c|connector.class=Plain|value.converter=Closing|predicates=p|predicates.p.type=Closing|transforms=a,b|" +
		"transforms.a.type=Closing|transforms.a.predicate=p|transforms.b.type=Closing|transforms.b.predicate=p"))
	if c == nil {
		t.Fatal(report.Err())
	}
	if err := c.ClosePlugins(); *plugin.calls != 5 || !strings.Contains(fmt.Sprint(err), "boom") {
		t.Errorf("%d calls for two converters, two transforms and a predicate; got %v", *plugin.calls, err)
	}
}
