package spec

import (
	"fmt"
	"strings"
	"testing"

	"github.com/penstock-connect/penstock/connect"
)

var (
	requiredBytes = &connect.Schema{Type: connect.TypeBytes}
	nullKey       = connect.DataShape{Schema: connect.OptionalString, Null: connect.AlwaysNull}
	message       = connect.Shape{Key: nullKey, Value: connect.DataShape{Schema: requiredBytes, Null: connect.NeverNull}}
	shapes        = map[string][]connect.Shape{
		"message": {message},
		"copy":    {{Key: connect.DataShape{Schema: connect.OptionalBytes}, Value: connect.DataShape{Schema: connect.OptionalBytes}}},
		"attributes": {message, {Key: nullKey, Value: connect.DataShape{MoreFields: true, Null: connect.NeverNull, Schema: &connect.Schema{
			Type: connect.TypeStruct, Fields: []connect.SchemaField{{Name: "message", Schema: requiredBytes}},
		}}}},
		"row": {{Value: connect.DataShape{Null: connect.NeverNull, Schema: &connect.Schema{Type: connect.TypeStruct, Fields: []connect.SchemaField{
			{Name: "at", Schema: connect.OptionalString}, {Name: "photo", Schema: connect.OptionalBytes},
		}}}}},
	}
)

// shaped has the shapes that its mood names.
type shaped struct{ source }

func (s *shaped) Shapes() []connect.Shape { return shapes[s.mood] }

// chainOf makes settings of stages such as "MaskField$Value fields=a", whose
// aliases are a, b and so on.
func chainOf(stages ...string) string {
	config := "|predicates.field.type=FieldValueMatches$Value|predicates.field.field=at|predicates.field.pattern=x" +
		"|predicates=null,some,field|predicates.null.type=RecordIsTombstone|predicates.some.type=TopicNameMatches|predicates.some.pattern=x"
	var aliases []string
	for i, stage := range stages {
		alias := string(rune('a' + i))
		aliases = append(aliases, alias)
		for setting := range strings.FieldsSeq("type=" + stage) {
			config += "|transforms." + alias + "." + setting
		}
	}
	return config + "|transforms=" + strings.Join(aliases, ",")
}

const (
	toJSON    = "|value.converter=Json"
	hoist     = "HoistField$Value field=body"
	parseAny  = "ParseJson$Value"
	parseByID = parseAny + ` schema.content={"type":"struct","fields":[{"field":"id","type":"int64"}]}`
	drop      = "ReplaceField$Value exclude=ssn"
)

func TestChainThatCanNeverWorkIsRefused(t *testing.T) {
	for _, test := range []struct{ shape, config, key, says string }{
		{"message", chainOf(drop), "transforms.a.type", "ParseJson$Value"},
		{"copy", chainOf(drop), "transforms.a.type", "got bytes"},
		{"copy", chainOf(drop + " predicate=null negate=true"), "transforms.a.type", "got bytes"},
		{"copy", chainOf("ValueToKey fields=id"), "transforms.a.type", "got bytes"},
		{"message", chainOf("RegexRouter regex=.* replacement=x", "Filter predicate=some", drop), "transforms.c.type", "got bytes"},
		{"message", chainOf("MaskField$Key fields=a"), "transforms.a.type", "got null"},
		{"message", chainOf("Cast$Value spec=int32"), "transforms.a.type", "cannot be cast"},
		{"message", chainOf(hoist, "MaskField$Value fields=ssn") + toJSON, "transforms.b.fields", "mask nothing"},
		{"message", chainOf(hoist, "MaskField$Value fields=ssn predicate=some") + toJSON, "transforms.b.fields", "mask nothing"},
		{"message", chainOf(hoist, "MaskField$Value fields=body") + toJSON, "transforms.b.type", "cannot be masked"},
		{"message", chainOf(hoist, "ExtractField$Value field=id"), "transforms.b.type", `no field "id"`},
		{"message", chainOf("TemplateRouter topic.format=e${value.type}"), "transforms.a.type", "ParseJson"},
		{"copy", chainOf("Filter predicate=field"), "predicates.field.type", "ParseJson"},
		{"row", "|value.decoder=Json" + toJSON, "value.decoder", "the source gave a struct"},
		{"message", chainOf(hoist), "value.converter", "JsonConverter"},
		{"message", chainOf(parseAny, drop, "MaskField$Value fields=email", "Flatten$Value"), "value.converter", "JsonConverter"},
		{"copy", chainOf(parseAny), "value.converter", "JsonConverter"},
		{"message", chainOf(parseByID, "MaskField$Value fields=email") + toJSON, "transforms.b.fields", "mask nothing"},
		{"message", chainOf(hoist, parseAny) + toJSON, "transforms.b.type", "ExtractField"},
		{"copy", "|value.converter=Long", "value.converter", "only an int64"},
		{"message", "|key.converter=ByteArray", "key.converter", "StringConverter"},
		{"unknown", chainOf("InsertHeader header=h value.literal=1") + "|header.converter=ByteArray", "header.converter", `header "h"`},
	} {
		for _, tolerance := range []string{"none", "all"} {
			c, report := load(t, "", "connector.class=Shaped|errors.tolerance="+tolerance+"|mood="+test.shape+test.config)
			if c != nil || len(report.Problems) != 1 || report.Problems[0].Key != test.key || !strings.Contains(report.Problems[0].Message, test.says) {
				t.Errorf("%+v: got %q", test, report.Problems)
			}
			if strings.Contains(fmt.Sprint(report.Problems), "HoistField") {
				t.Errorf("HoistField is advised, and would hide the fault: %q", report.Problems)
			}
		}
	}
}

func TestChainThatCanWorkIsAccepted(t *testing.T) {
	for _, test := range []struct{ shape, config, warnedKey string }{
		{"unknown", chainOf(drop, "MaskField$Key fields=a"), ""},
		{"message", chainOf("ReplaceField$Key exclude=a"), ""},
		{"message", chainOf("Filter"), ""},
		{"message", chainOf(drop + " predicate=null"), ""},
		{"copy", chainOf(drop + " predicate=null"), ""},
		{"copy", chainOf("Filter predicate=null negate=true", drop), ""},
		{"copy", chainOf(hoist, "InsertField$Value partition.field=p! timestamp.field=t!", "ValueToKey fields=p") + toJSON + "|key.converter=Json", ""},
		{"copy", chainOf("Cast$Value spec=string", "Cast$Value spec=int64") + "|value.converter=Long", ""},
		{"copy", chainOf(hoist+" predicate=some", "ExtractField$Value field=body predicate=some"), ""},
		{"message", chainOf(parseAny, drop, "MaskField$Value fields=email missing.field=fail", "ValueToKey fields=id") + toJSON + "|key.converter=Json", ""},
		{"copy", chainOf("Cast$Value spec=string", parseAny, drop) + toJSON, ""},
		{"copy", chainOf(parseAny, "ExtractField$Value field=body"), ""},
		{"copy", chainOf(parseAny, "Cast$Value spec=string"), ""},
		{"copy", chainOf(parseByID, "MaskField$Value fields=id") + toJSON, ""},
		{"attributes", "", ""},
		{"copy", chainOf(drop, "TemplateRouter topic.format=e${value.type}", "Filter predicate=field") + toJSON + "|value.decoder=Json", ""},
		{"copy", chainOf("TemplateRouter topic.format=e${key}${header.h}"), ""},
		{"row", chainOf("Filter predicate=field negate=true", "MaskField$Value fields=at field.syntax.version=V2") + toJSON, ""},
		{"row", chainOf("TimestampConverter$Value field=at format=yyyy-MM-dd target.type=unix", "MaskField$Value fields=at") + toJSON, ""},

		{"row", chainOf("MaskField$Value fields=photo") + toJSON, "transforms.a.type"},
		{"row", chainOf("MaskField$Value fields=at,ssn") + toJSON, "transforms.a.fields"},
		{"message", chainOf(drop + " predicate=some"), "transforms.a.type"},
		{"message", chainOf(hoist, drop) + toJSON, "transforms.b.exclude"},
		{"copy", chainOf("ReplaceField$Key exclude=a"), "transforms.a.type"},
		{"message", chainOf("ParseJson$Value", "MaskField$Value fields=a") + toJSON, "transforms.b.fields"},
		{"message", chainOf("MaskField$Value fields=a") + toJSON + "|value.decoder=Json", "transforms.a.fields"},
		{"message", chainOf("ParseJson$Value", "MaskField$Value fields=a missing.field=ignore", "MaskField$Value fields=a field.syntax.version=V2") + toJSON, ""},
		{"copy", "|value.decoder=Json", "value.decoder"},
		{"copy", chainOf("TemplateRouter topic.format=${key}"), "transforms.a.topic.format"},
		{"row", chainOf("Filter predicate=field negate=true", "MaskField$Value fields=at,ssn") + toJSON, "transforms.b.fields"},
		{"copy", "|key.converter=Long", "key.converter"},
		{"attributes", chainOf("ExtractField$Value field=color"), "transforms.a.type"},
		{"attributes", chainOf("MaskField$Value fields=ssn") + toJSON, "transforms.a.type"},
	} {
		c, report := load(t, "", "connector.class=Shaped|mood="+test.shape+test.config)
		warned := ""
		for _, warning := range report.KeyedWarnings {
			warned += warning.Key
		}
		if c == nil || warned != test.warnedKey {
			t.Errorf("%+v: got %v and %q", test, report.Err(), report.Warnings)
		}
	}
}

func TestManyPredicatesDoNotHoldValidationUp(t *testing.T) {
	var stages []string
	for range 26 {
		stages = append(stages, "DropHeaders headers=h predicate=some")
	}
	mustLoad(t, "", "connector.class=Shaped|mood=copy"+chainOf(stages...))
}

// drain is a sink that is never run.
type drain struct{ connect.Sink }

func (drain) Declare(*connect.Config) {}

func TestSinksChainIsTriedOnWhatItsConvertersGive(t *testing.T) {
	for _, test := range []struct{ worker, config, refusedKey string }{
		{"", chainOf(drop), "transforms.a.type"},
		{"", chainOf(drop) + "|value.converter=ByteArray|errors.tolerance=all", "transforms.a.type"},
		{"value.converter=String", chainOf("MaskField$Value fields=a"), "transforms.a.type"},
		{"", chainOf(hoist, "MaskField$Value fields=ssn"), "transforms.b.fields"},
		{"", "", ""},
		{"", chainOf(drop) + toJSON, ""},
		{"value.converter=Json", chainOf(drop), ""},
		{"", chainOf(parseAny, drop), ""},
		{"", chainOf(hoist, "InsertField$Value offset.field=o!"), ""},
	} {
		_, report := load(t, test.worker, "connector.class=Drain|topics=t"+test.config)
		refused := ""
		for _, p := range report.Problems {
			refused += p.Key
		}
		if refused != test.refusedKey {
			t.Errorf("%+v: got %q", test, report.Problems)
		}
	}
}
