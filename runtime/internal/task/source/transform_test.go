package source

import (
	"context"
	"fmt"
	"testing"

	"github.com/penstock-connect/penstock/connect"
	"github.com/penstock-connect/penstock/internal/kafka/producer"
	"github.com/penstock-connect/penstock/runtime/internal/catalog"
	"github.com/penstock-connect/penstock/runtime/internal/task"
)

func threeTransforms() properties {
	const classes = "org.apache.kafka.connect.transforms."
	return properties{
		"value.converter": "org.apache.kafka.connect.json.JsonConverter", "value.converter.schemas.enable": "false",
		"transforms":            "hoist,insert,rename",
		"transforms.hoist.type": classes + "HoistField$Value", "transforms.hoist.field": "payload",
		"transforms.insert.type": classes + "InsertField$Value", "transforms.insert.partition.field": "partition",
		"transforms.rename.type": classes + "ReplaceField$Value", "transforms.rename.renames": "payload:data",
	}
}

func encodeWith(tb testing.TB, given properties, plugins catalog.Plugins) func(*connect.Record) []byte {
	options := task.Options{Spec: loadSpec(tb, new(script), given, plugins)}
	pipeline := task.NewPipeline(options.Spec, task.NewReporter(options))
	var m producer.Message
	var headers []producer.Header
	return func(r *connect.Record) []byte {
		if _, err := pipeline.Encode(context.Background(), r, &m, &headers); err != nil {
			tb.Fatal(err)
		}
		return m.Value
	}
}

func TestBuiltInTransformsReuseTheirStructs(t *testing.T) {
	encode := encodeWith(t, threeTransforms(), catalog.Plugins{})
	r := &connect.Record{Topic: "t", Value: connect.Text("a"), Partition: 3, HasPartition: true}
	first, second := encode(r), encode(&connect.Record{Topic: "t", Value: connect.Data{Schema: connect.OptionalString}})
	wantEqual(t, "values", []string{string(first), string(second)}, `{"data":"a","partition":3}`, `{"data":null,"partition":null}`)
	if each := testing.AllocsPerRun(1000, func() { encode(r) }); each > 1 {
		t.Errorf("%v allocations for each record", each)
	}
}

// keeper is a transform that remembers the values it has seen.
type keeper struct{ seen []*connect.Struct }

func (*keeper) Declare(*connect.Config) {}

func (k *keeper) Apply(_ context.Context, r *connect.Record) (bool, error) {
	k.seen = append(k.seen, r.Value.Value.(*connect.Struct))
	return true, nil
}

func TestACustomTransformMayKeepWhatItIsGiven(t *testing.T) {
	kept, given := new(keeper), threeTransforms()
	given["transforms"], given["transforms.keep.type"] = "hoist,insert,rename,keep", "test.Keeper"
	encode := encodeWith(t, given, catalog.Plugins{
		Transforms: []connect.TransformPlugin{{Class: "test.Keeper", New: func() connect.Transform { return kept }}},
	})
	for _, record := range numbered(0, 2) {
		encode(&record)
	}
	wantEqual(t, "values", []string{fmt.Sprint(kept.seen[0].Values[0]), fmt.Sprint(kept.seen[1].Values[0])}, "0", "1")
}

func BenchmarkJSONWithThreeTransforms(b *testing.B) {
	encode := encodeWith(b, threeTransforms(), catalog.Plugins{})
	r := &connect.Record{Topic: "t", Value: connect.Bytes(make([]byte, 100)), HasPartition: true}
	b.ReportAllocs()
	for b.Loop() {
		encode(r)
	}
}
