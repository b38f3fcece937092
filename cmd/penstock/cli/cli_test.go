package cli

import (
	"context"
	"os"
	"strings"
	"testing"

	"github.com/penstock-connect/penstock/connect"
)

// own is a converter, a transform and a predicate.
type own struct{}

func (own) Declare(*connect.Config)                              {}
func (own) Apply(context.Context, *connect.Record) (bool, error) { return true, nil }
func (own) Test(context.Context, *connect.Record) (bool, error)  { return true, nil }
func (own) Encode(context.Context, *connect.Conversion, connect.Data) ([]byte, error) {
	return nil, nil
}

func TestABinaryKnowsItsOwnConvertersTransformsAndPredicates(t *testing.T) {
	t.Chdir(t.TempDir())
	for name, text := range map[string]string{
		"worker.properties": "value.converter=example.OwnConverter",
		"orders.properties": `name=orders
			connector.class=PubSubPullSourceConnector
			project=demo
			subscription=orders
			topic=orders
			transforms=a
			transforms.a.type=example.OwnTransform
			transforms.a.predicate=b
			predicates=b
			predicates.b.type=example.OwnPredicate`,
	} {
		if err := os.WriteFile(name, []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	validate := func(options Options) (int, string) {
		var out strings.Builder
		code := execute(t.Context(), rootCommand(options), []string{"validate", "--worker", "worker.properties", "orders.properties"}, &out, &out)
		return code, out.String()
	}
	code, out := validate(Options{
		Converters: []connect.ConverterPlugin{{Class: "example.OwnConverter", New: func() connect.Converter { return own{} }}},
		Transforms: []connect.TransformPlugin{{Class: "example.OwnTransform", New: func() connect.Transform { return own{} }}},
		Predicates: []connect.PredicatePlugin{{Class: "example.OwnPredicate", New: func() connect.Predicate { return own{} }}},
	})
	if code != 0 || out != "worker.properties: ok\norders.properties: ok\n" {
		t.Errorf("with the plugins, it exited %d:\n%s", code, out)
	}
	code, out = validate(Options{})
	for _, class := range []string{"OwnConverter", "OwnTransform", "OwnPredicate"} {
		if code == 0 || !strings.Contains(out, class) {
			t.Errorf("without %s, it exited %d:\n%s", class, code, out)
		}
	}
}
