package source

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/penstock-connect/penstock/connect"
	"github.com/penstock-connect/penstock/internal/kafka/producer"
	"github.com/penstock-connect/penstock/runtime/internal/catalog"
	"github.com/penstock-connect/penstock/runtime/internal/task"
)

// Decode has the steps "KEY_DECODER" and so on. It adds "?" to a value.
func (p *testPlugins) Decode(ctx context.Context, c *connect.Conversion, b []byte) (connect.Data, error) {
	d := connect.Bytes(b)
	if c.Part == connect.PartValue {
		d = connect.Text(string(b) + "?")
	}
	return d, p.hook(ctx, strings.ToUpper(string(c.Part))+"_DECODER", string(b))
}

func TestADecoderWaitsOutAnOutageAndNamesItselfInADeadLetter(t *testing.T) {
	for _, step := range []string{"KEY_DECODER", "VALUE_DECODER", "HEADER_DECODER"} {
		t.Run(step, func(t *testing.T) {
			r, k, p := withPlugins(t, properties{"key.decoder": "test.Converter", "value.decoder": "test.Converter", "header.decoder": "test.Converter"})
			mended := make(chan struct{})
			p.failRecord2(step, func(context.Context) error {
				select {
				case <-mended:
					return errors.New("unknown magic byte")
				default:
					return errRegistryDown
				}
			})
			trouble := r.start().untilTrouble("the registry is down").Trouble
			wantText(t, trouble.Error(), strings.ToLower(strings.ReplaceAll(step, "_", ".")))
			wantNoneSkipped(r, k)
			close(mended)
			r.untilStored("a", 5)
			r.stop()
			wantEqual(t, "topic", k.values("t"), "0?!", "1?!", "3?!", "4?!")
			wantEqual(t, "dead letters", k.values("dead"), "2")
			for _, want := range []string{"{h 2}", "stage " + step, "class.name test.Converter", "unknown magic byte"} {
				wantText(t, fmt.Sprintf("%s", k.topic("dead")[0].Headers), want)
			}
			if closes := p.closes.Load(); closes != 8 {
				t.Errorf("three decoders and five other plugins had %d calls of Close", closes)
			}
		})
	}
}

// describing decodes anything into what it was told about it.
type describing struct{ connect.Converter }

func (describing) Declare(*connect.Config) {}

func (describing) Decode(_ context.Context, c *connect.Conversion, b []byte) (connect.Data, error) {
	return connect.Text(fmt.Sprintf("%s %s %s %s", b, c.Topic, c.Part, c.Headers)), nil
}

func TestADecoderIsToldWhereItsBytesCameFrom(t *testing.T) {
	options := task.Options{Spec: loadSpec(t, new(script), properties{"value.decoder": "Describing"}, catalog.Plugins{
		Converters: []connect.ConverterPlugin{{Class: "Describing", New: func() connect.Converter { return describing{} }}},
	})}
	pipeline := task.NewPipeline(options.Spec, task.NewReporter(options))
	if pipeline.AcceptsEncoded() {
		t.Error("batches would be forwarded undecoded")
	}
	headers := []connect.Header{{Name: "__value_schema_id", Value: connect.Text("1")}, {Name: "__key_schema_id", Value: connect.Text("2")}}
	for want, r := range map[string]connect.Record{
		`"v copy value []" []`: {Value: connect.Text("v")},
		`"" []`:                {},
		`"v origin value [{__value_schema_id 1} {__key_schema_id 2}]" [{__key_schema_id 2}]`: {
			Value: connect.Text("v"), Headers: headers, Position: connect.Position{Partition: &connect.Partition{Topic: "origin"}},
		},
	} {
		var m producer.Message
		r.Topic = "copy"
		_, err := pipeline.Encode(t.Context(), &r, &m, new([]producer.Header))
		if got := fmt.Sprintf("%q %s", m.Value, m.Headers); err != nil || got != want || (m.Value == nil) != r.Value.IsNull() {
			t.Errorf("got %s, %v, want %s", got, err, want)
		}
	}
	if !slices.ContainsFunc(headers, func(h connect.Header) bool { return h.Name == "__value_schema_id" }) {
		t.Error("the source's own headers were changed")
	}
}
