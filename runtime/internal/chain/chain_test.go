package chain

import (
	"errors"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/penstock-connect/penstock/connect"
	"github.com/penstock-connect/penstock/internal/java"
	"github.com/penstock-connect/penstock/runtime/internal/catalog"
)

// What transforms make of records is checked against Java in package parity.

const classPath = "org.apache.kafka.connect.transforms."

// parseOne declares a chain of one transform, a, from key=value pairs
// separated by spaces. A key that starts with a slash is not under the alias.
func parseOne(pairs string) (*Chain, connect.Report) {
	values := map[string]string{"transforms": "a"}
	for pair := range strings.FieldsSeq(pairs) {
		key, value, _ := strings.Cut(pair, "=")
		values[strings.TrimPrefix("transforms.a."+key, "transforms.a./")] = value
	}
	chain := &Chain{}
	return chain, connect.Parse(func(c *connect.Config) { chain.Declare(c, catalog.BuiltIn()) }, values, nil)
}

func applyOne(t *testing.T, pairs string, r *connect.Record) error {
	t.Helper()
	chain, report := parseOne(pairs)
	if err := report.Err(); err != nil || report.Unknown != nil {
		t.Fatal(err, report.Unknown)
	}
	_, err := chain.Apply(t.Context(), r)
	return err
}

func TestMistakesAreCaughtAtValidation(t *testing.T) {
	for _, c := range []struct{ pairs, key, want string }{
		{"", "transforms.a.type", "Missing required"},
		{"type=io.debezium.transforms.ExtractNewRecordState add.fields=op", "transforms.a.type", "Cast, DropHeaders, ExtractField"},
		{"type=io.confluent.connect.transforms.Filter$Value", "transforms.a.type", "plugin.path"},
		{"type=" + classPath + "Cast spec=int8", "transforms.a.type", "Cast$Key or "},
		{"type=Filter /transforms=a,a", "transforms", "once"},
		{"type=Filter /transforms=a,", "transforms", "stray comma"},
		{"type=Filter predicate=p", "transforms.a.predicate", "listed in predicates"},
		{"type=Filter negate=true", "transforms.a.negate", "no predicate"},
		{"type=Filter /predicates=p /predicates.p.type=Filter", "predicates.p.type", "HeaderValueMatches, RecordIsTombstone"},
		{"type=Filter /predicates=p /predicates.p.type=TopicNameMatches /predicates.p.pattern=*", "predicates.p.pattern", "write .*"},
		{"type=Cast$Key spec=a:bytes", "transforms.a.spec", "int8, int16"},
		{"type=Cast$Key spec=int8,a:int8", "transforms.a.spec", "stand alone"},
		{"type=ExtractField$Key field=`a.b field.syntax.version=V2", "transforms.a.field", "backtick"},
		{"type=HeaderFrom$Key fields=a,b headers=h operation=copy", "transforms.a.headers", "as many"},
		{"type=InsertField$Key", "transforms.a.topic.field", "nothing to insert"},
		{"type=InsertField$Key static.field=f", "transforms.a.static.value", "needs a value"},
		{"type=InsertHeader header=h", "transforms.a.value.literal", "Missing required"},
		{"type=MaskField$Key fields=a replacement=", "transforms.a.replacement", "remove the setting"},
		{"type=RegexRouter regex=(.*) replacement=$2", "transforms.a.replacement", "no group 2"},
		{"type=RegexRouter regex=( replacement=$2", "transforms.a.regex", "not closed"},
		{"type=ReplaceField$Key renames=a", "transforms.a.renames", "old:new"},
		{"type=SetSchemaMetadata$Key", "transforms.a.schema.name", "nothing to change"},
		{"type=MaskField$Key fields=`a" + v2, "transforms.a.fields", "backtick"},
		{"type=MaskField$Key fields=" + strings.Repeat("a.", 100) + v2, "transforms.a.fields", "at most 100"},
		{"type=MaskField$Key fields=a missing.field=skip", "transforms.a.missing.field", "fail, ignore"},
		{"type=ReplaceField$Key exclude=`a" + v2, "transforms.a.exclude", "backtick"},
		{"type=ReplaceField$Key include=`a" + v2, "transforms.a.include", "backtick"},
		{"type=ReplaceField$Key renames=a.b:c.b" + v2, "transforms.a.renames", "stays where it is"},
		{"type=InsertField$Key topic.field=a timestamp.field=a.b" + v2, "transforms.a.timestamp.field", "another inserted field"},
		{"type=InsertField$Key topic.field=a.b timestamp.field=a" + v2, "transforms.a.timestamp.field", "another inserted field"},
		{"type=TemplateRouter", "transforms.a.topic.format", "Missing required"},
		{"type=TemplateRouter topic.format=a${value.b", "transforms.a.topic.format", "close each"},
		{"type=TemplateRouter topic.format=a${type}", "transforms.a.topic.format", "${value.PATH}"},
		{"type=TemplateRouter topic.format=a${header}", "transforms.a.topic.format", "${header.NAME}"},
		{"type=TemplateRouter topic.format=a/${key}", "transforms.a.topic.format", "a-z"},
		{"type=TemplateRouter topic.format=__${key}", "transforms.a.topic.format", "internal"},
		{"type=TemplateRouter topic.format=a default.topic=__b", "transforms.a.default.topic", "internal"},
		{"type=TemplateRouter topic.format=a max.topics=0", "transforms.a.max.topics", "1 or more"},
		{"type=TimestampConverter$Key target.type=string", "transforms.a.format", "needs a format"},
		{"type=TimestampRouter timestamp.format=yyyyQ", "transforms.a.timestamp.format", "Q is not a letter"},
	} {
		_, report := parseOne(c.pairs)
		if p := report.Problems; len(p) != 1 || p[0].Key != c.key || !strings.Contains(p[0].Message, c.want) || report.Unknown != nil {
			t.Errorf("%s: got %v and unknown keys %v, want %q on %s", c.pairs, p, report.Unknown, c.want, c.key)
		}
	}
}

func TestFailureNamesTheStageAndTheFix(t *testing.T) {
	err := applyOne(t, "type=MaskField$Value fields=a", &connect.Record{Value: connect.Text(`{"a":"secret"}`)})
	stage, ok := errors.AsType[*StageError](err)
	if !ok || stage.Alias != "a" || stage.Class != classPath+"MaskField$Value" ||
		!strings.Contains(err.Error(), "ParseJson$Value") || strings.Contains(err.Error(), "HoistField") ||
		strings.Contains(err.Error(), "secret") {
		t.Errorf("got %v", err)
	}
}

func TestRunawayPatternFailsTheRecord(t *testing.T) {
	err := applyOne(t, "type=RegexRouter regex=(.*a){30}b replacement=x", &connect.Record{Topic: strings.Repeat("a", 200)})
	if !errors.Is(err, java.ErrMatchTimeout) {
		t.Errorf("got %v", err)
	}
}

func TestReplaceFieldNeverWritesAnExcludedValue(t *testing.T) {
	schema := &connect.Schema{Type: connect.TypeStruct, Fields: []connect.SchemaField{
		{Name: "card", Schema: connect.OptionalString}, {Name: "id", Schema: connect.OptionalString},
	}}
	original := connect.Data{Schema: schema, Value: &connect.Struct{Schema: schema, Values: []any{"secret", "7"}}}
	for _, pairs := range []string{"blacklist=card", "whitelist=id", "exclude=card renames=card:id"} {
		r := connect.Record{Value: original}
		if err := applyOne(t, "type=ReplaceField$Value "+pairs, &r); err != nil {
			t.Fatal(err)
		}
		if got := r.Value.Value.(*connect.Struct).Values; !reflect.DeepEqual(got, []any{"7"}) {
			t.Errorf("%s left %v", pairs, got)
		}
	}
	if err := applyOne(t, "type=ReplaceField$Value renames=card:id", &connect.Record{Value: original}); err == nil {
		t.Error("two fields got one name")
	}
}

func TestSpareRoomInHeadersIsLeftAlone(t *testing.T) {
	shared := []connect.Header{{Name: "mine"}, {Name: "the next record's"}}
	for _, pairs := range []string{"type=InsertHeader header=h value.literal=", "type=HeaderFrom$Value fields=f headers=h operation=copy"} {
		r := connect.Record{Headers: shared[:1], Value: connect.Data{Value: &connect.Map{}}}
		if err := applyOne(t, pairs, &r); err != nil || len(r.Headers) != 2 || shared[1].Name == "h" {
			t.Errorf("%s: %v, %v, %v", pairs, err, r.Headers, shared)
		}
	}
}

func TestTimestampRouterFollowsTimeAndTopic(t *testing.T) {
	chain, _ := parseOne("type=TimestampRouter")
	for _, want := range []string{"a-20240101", "a-20240101", "b-20240101", "b-20240102", "a-20240102", "a-20240101"} {
		topic, day, _ := strings.Cut(want, "-")
		at, _ := time.Parse("20060102", day)
		r := connect.Record{Topic: topic, Time: at}
		if _, err := chain.Apply(t.Context(), &r); err != nil || r.Topic != want {
			t.Errorf("got %s, %v, want %s", r.Topic, err, want)
		}
	}
}

func TestOffsetIsInsertedOnlyInSinks(t *testing.T) {
	const pairs = "type=InsertField$Value offset.field=at! static.field=s static.value=x partition.field=p"
	schema := &connect.Schema{Type: connect.TypeStruct}
	r := connect.Record{HasOffset: true, Offset: 1 << 40, Value: connect.Data{Schema: schema, Value: &connect.Struct{Schema: schema}}}
	if err := applyOne(t, pairs, &r); err != nil || !reflect.DeepEqual(r.Value.Value.(*connect.Struct).Values, []any{nil, int64(1 << 40), "x"}) ||
		!reflect.DeepEqual(r.Value.Schema.Fields[1], connect.SchemaField{Name: "at", Schema: &connect.Schema{Type: connect.TypeInt64}}) {
		t.Errorf("got %+v, %v", r.Value.Value, err)
	}
	r = connect.Record{HasOffset: true, Value: connect.Data{Value: &connect.Map{}}}
	if err := applyOne(t, "type=InsertField$Value offset.field=at", &r); err != nil ||
		!reflect.DeepEqual(r.Value.Value.(*connect.Map).Entries, []connect.MapEntry{{Key: "at", Value: int64(0)}}) {
		t.Errorf("got %+v, %v", r.Value.Value, err)
	}

	r.HasOffset = false
	if err := applyOne(t, pairs, &r); err == nil || !strings.Contains(err.Error(), "only in sinks") {
		t.Errorf("a source's record gave %v", err)
	}
	chain, _ := parseOne(pairs)
	if p, _ := chain.Try(nil, Converters{}); len(p) != 1 || p[0].Key != "transforms.a.offset.field" || !strings.Contains(p[0].Message, "only in sinks") {
		t.Errorf("a source's trial gave %v", p)
	}
}
