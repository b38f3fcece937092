package chain

import (
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/penstock-connect/penstock/connect"
)

// routeOf returns where a record with that JSON value goes, or its error.
func routeOf(t *testing.T, chain *Chain, value string) string {
	t.Helper()
	r := connect.Record{Topic: "in", Key: connect.Text("k"), Value: parsed(t, "", value), Headers: []connect.Header{
		{Name: "h.1", Value: connect.Text("first")}, {Name: "h.1", Value: connect.Bytes([]byte("last"))}, {Name: "null"},
	}}
	keep, err := chain.Apply(t.Context(), &r)
	if _, ok := errors.AsType[*StageError](err); err != nil && (!ok || connect.IsRetriable(err)) {
		t.Errorf("%v is not the record's fault", err)
	}
	if !keep {
		return fmt.Sprint("error: ", err)
	}
	return r.Topic
}

func mustParse(t *testing.T, pairs string) *Chain {
	t.Helper()
	chain, report := parseOne(pairs)
	if err := report.Err(); err != nil || report.Unknown != nil {
		t.Fatal(err, report.Unknown)
	}
	return chain
}

func TestTemplateRouter(t *testing.T) {
	const byType = "topic.format=e.${value.type}"
	for _, c := range []struct {
		pairs, value, want string
		takesDefault       bool
	}{
		{"topic.format=${topic}-${header.h.1}-${key}-${value.a.`b.c`}", `{"a":{"b.c":"x"}}`, "in-last-k-x", false},
		{byType, `{"type":12345678901234567890123}`, "e.12345678901234567890123", false},
		{byType, `{"type":true}`, "e.true", false},
		{byType, `{"type":"${topic}"}`, "illegal name", true},
		{byType, `{"type":"private/é"}`, "illegal name", true},
		{byType, `{"type":"` + strings.Repeat("x", 248) + `"}`, "illegal name", true},
		{byType, `{"type":"` + strings.Repeat("x", 5000) + `"}`, "too long", true},
		{byType, `{}`, "${value.type} is missing", true},
		{byType, `null`, "is missing", true},
		{byType, `{"type":null}`, "is missing", true},
		{byType, `{"type":""}`, "is missing", true},
		{byType, `{"type":["private"]}`, "not a single value", true},
		{"topic.format=e.${value.a.b}", `{"a":"private"}`, "is missing", true},
		{"topic.format=e.${header.null}", `{}`, "is missing", true},
		{"topic.format=${value}", `".."`, "illegal name", true},
		{byType + " allowed.topics.regex=e.(a|b)", `{"type":"ab"}`, "does not match", true},
		{byType + " allowed.topics.regex=e.(a|b)", `{"type":"b"}`, "e.b", false},
		{"topic.format=e.${key.id}", `{}`, "ParseJson", false},
	} {
		got := routeOf(t, mustParse(t, "type=TemplateRouter "+c.pairs), c.value)
		if got != c.want && (!strings.HasPrefix(got, "error") || !strings.Contains(got, c.want)) || strings.Contains(got, "private") {
			t.Errorf("%s on %.50s: got %s, want %s", c.pairs, c.value, got, c.want)
		}
		if got := routeOf(t, mustParse(t, "type=TemplateRouter default.topic=other "+c.pairs), c.value); (got == "other") != c.takesDefault {
			t.Errorf("%s on %.50s, with a default: got %s", c.pairs, c.value, got)
		}
	}
}

func TestRecordsCannotChooseInternalTopics(t *testing.T) {
	direct := mustParse(t, "type=TemplateRouter topic.format=${value} default.topic=other")
	renamed := mustParse(t, "type=TemplateRouter topic.format=x${value} /transforms=a,b /transforms.b.type=RegexRouter /transforms.b.regex=x(.*) /transforms.b.replacement=$1")
	for _, chain := range []*Chain{direct, renamed} {
		chain.ReserveTopics("configs")
		for _, topic := range []string{
			"configs", "__consumer_offsets", "_schemas", "penstock-ledger-c", "mm2-offset-map.connector.c.internal", "mm2-offset-syncs.b.internal", "a.checkpoints.internal",
		} {
			if got := routeOf(t, chain, `"`+topic+`"`); !strings.Contains(got, "is internal") {
				t.Errorf("%s: got %s", topic, got)
			}
		}
		if got := routeOf(t, chain, `"events.internal"`); got != "events.internal" {
			t.Errorf("got %s", got)
		}
	}
}

func TestTopicsHaveACap(t *testing.T) {
	chain := mustParse(t, "type=TemplateRouter topic.format=e${value} max.topics=2")
	for _, step := range [][2]string{{"1", "e1"}, {`"/"`, "illegal"}, {"1", "e1"}, {"2", "e2"}, {"3", "max.topics=2"}, {"1", "e1"}, {"3", "max.topics=2"}} {
		if got := routeOf(t, chain, step[0]); got != step[1] && (len(step[1]) == 2 || !strings.Contains(got, step[1])) {
			t.Errorf("%s: got %s, want %s", step[0], got, step[1])
		}
	}
	chain = mustParse(t, "type=TemplateRouter topic.format=${topic}-copy max.topics=1")
	for _, topic := range []string{"a", "b"} {
		r := connect.Record{Topic: topic}
		if _, err := chain.Apply(t.Context(), &r); err != nil || r.Topic != topic+"-copy" {
			t.Errorf("a name that no record chose gave %s, %v", r.Topic, err)
		}
	}
}

func TestPredicatesOnValues(t *testing.T) {
	const value = `{"a":{"type":"click","n":12,"none":null,"list":["x"]},"a.n":"literal"}`
	for pairs, want := range map[string]bool{
		"HeaderValueMatches name=h.1 pattern=l.*":                                   true,
		"HeaderValueMatches name=h.1 pattern=first":                                 false,
		"HeaderValueMatches name=null pattern=.*":                                   false,
		"HeaderValueMatches name=absent pattern=.*":                                 false,
		"FieldValueMatches$Key pattern=k":                                           true,
		"FieldValueMatches$Value field=a.type pattern=click|view":                   true,
		"FieldValueMatches$Value field=a.type pattern=cli":                          false,
		"FieldValueMatches$Value field=a.n pattern=12":                              true,
		"FieldValueMatches$Value field=a.n pattern=literal field.syntax.version=V1": true,
		"FieldValueMatches$Value field=a.none pattern=.*":                           false,
		"FieldValueMatches$Value field=a.list pattern=.*":                           false,
		"FieldValueMatches$Value field=a.type.x pattern=.*":                         false,
		"FieldValueMatches$Value field=b pattern=.*":                                false,
	} {
		chain := mustParse(t, "type=Filter predicate=p /predicates=p /predicates.p.type="+strings.ReplaceAll(pairs, " ", " /predicates.p."))
		for range 2 { // the second answer is a remembered one
			if got := routeOf(t, chain, value); got != map[bool]string{true: "error: <nil>", false: "in"}[want] {
				t.Errorf("%s: got %s, want the predicate to say %v", pairs, got, want)
			}
		}
	}
	// A mask behind this predicate would otherwise never apply.
	chain := mustParse(t, "type=Filter predicate=p /predicates=p /predicates.p.type=FieldValueMatches$Key /predicates.p.field=id /predicates.p.pattern=.*")
	if got := routeOf(t, chain, value); !strings.Contains(got, "ParseJson") {
		t.Errorf("a field of text gave %s", got)
	}
}
