package parity

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"os"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/penstock-connect/penstock/connect"
	"github.com/penstock-connect/penstock/runtime/internal/catalog"
	"github.com/penstock-connect/penstock/runtime/internal/chain"
)

const vectorsFile = "testdata/vectors.jsonl"

func TestVectors(t *testing.T) { compareAll(t, readVectors(t)) }

func readVectors(t *testing.T) []testCase {
	text, err := os.ReadFile(vectorsFile)
	if err != nil {
		t.Fatal(err)
	}
	return decodeLines[testCase](t, text)
}

func decodeLines[T any](t *testing.T, text []byte) []T {
	var all []T
	for line := range bytes.Lines(text) {
		var each T
		if err := json.Unmarshal(line, &each); err != nil {
			t.Fatalf("%s: %v", line, err)
		}
		all = append(all, each)
	}
	if len(all) == 0 {
		t.Fatal("there are no lines")
	}
	return all
}

func encodeLine(v any) string {
	var line strings.Builder
	encoder := json.NewEncoder(&line)
	encoder.SetEscapeHTML(false)
	if err := encoder.Encode(v); err != nil {
		panic(err)
	}
	return line.String()
}

// pipeline is the record path of one task, up to the writer.
type pipeline struct {
	chain              chain.Chain
	key, value, header connect.Converter
}

var builtIn = catalog.BuiltIn()

func newPipeline(config map[string]string) (*pipeline, error) {
	p := &pipeline{}
	return p, connect.Parse(func(c *connect.Config) {
		converter := func(part connect.Part, fallback string) connect.Converter {
			key := string(part) + ".converter"
			class, _ := builtIn.Converter(part, cmp.Or(config[key], fallback))
			converter := class.New()
			c.Under(key+".", converter.Declare)
			return converter
		}
		p.chain.Declare(c, builtIn)
		p.key, p.value = converter(connect.PartKey, "Json"), converter(connect.PartValue, "Json")
		p.header = converter(connect.PartHeader, "Simple")
	}, config, nil).Err()
}

func (p *pipeline) run(r connect.Record) outcome {
	r, err := p.read(r)
	if err != nil {
		return outcome{Failed: err.Error()}
	}
	keep, err := p.chain.Apply(context.Background(), &r)
	if err == nil && !keep {
		return outcome{Dropped: true}
	}
	o := outcome{Topic: r.Topic}
	add := func(converter connect.Converter, d connect.Data) {
		if r.HasOffset {
			converter = newViewer()
		}
		b, failure := converter.Encode(context.Background(), new(connect.Conversion), d)
		err, o.Parts = cmp.Or(err, failure), append(o.Parts, latin1(b))
	}
	add(p.key, r.Key)
	add(p.value, r.Value)
	for _, h := range r.Headers {
		o.Parts = append(o.Parts, &h.Name)
		add(p.header, h.Value)
	}
	if err != nil {
		return outcome{Failed: err.Error()}
	}
	return o
}

func latin1(b []byte) *string {
	if b == nil {
		return nil
	}
	runes := make([]rune, len(b))
	for i, each := range b {
		runes[i] = rune(each)
	}
	return new(string(runes))
}

// The verdicts on a case. All but the first two are differences that docs/records.md lists.
const (
	identical      = "identical"
	bothFail       = "both fail"
	bytesAsText    = "StringConverter passes bytes through"
	shorterFloat   = "floats have the shortest digits"
	refusedEarlier = "refused at validation"
	nestedMissed   = "a nested field is not passed over"
	bareDecimal    = "a decimal needs no schema"
	valueKept      = "a value that Java damages is kept"
)

// compareAll checks each case against Java's outcome, and counts the verdicts.
func compareAll(t *testing.T, cases []testCase) map[string]int {
	verdicts, shown := map[string]int{}, 0
	for _, c := range cases {
		ours := runAllWays(t, c)
		verdict := c.verdict(ours)
		if verdicts[verdict]++; verdict == "" && shown < 40 {
			shown++
			theirs := c.Java
			c.Java = nil
			t.Errorf("case %sJava %sours %s", encodeLine(c), encodeLine(theirs), encodeLine(ours))
		}
	}
	t.Logf("%d cases: %v", len(cases), verdicts)
	return verdicts
}

// runAllWays also checks that unboxed data and warm caches change nothing, and
// that the caller's shallow copy of the record is left alone.
func runAllWays(t *testing.T, c testCase) outcome {
	p, err := newPipeline(c.Config)
	if err != nil {
		return outcome{Failed: err.Error()}
	}
	viewer, _ := newPipeline(map[string]string{"key.converter": "String", "value.converter": "String"})
	boxed := c.record(false)
	unread := boxed
	unread.HasOffset = false
	before, first := viewer.run(unread), p.run(boxed)
	if after := viewer.run(unread); encodeLine(after) != encodeLine(before) {
		t.Errorf("the original changed: %s", encodeLine(c))
	}
	for _, r := range []connect.Record{boxed, c.record(true)} {
		if again := p.run(r); encodeLine(again) != encodeLine(first) {
			t.Errorf("case %sfirst %sthen %s", encodeLine(c), encodeLine(first), encodeLine(again))
		}
	}
	return first
}

// verdict adds the listed differences that depend on the case.
func (c testCase) verdict(ours outcome) string {
	verdict := judge(ours, *c.Java)
	switch {
	case verdict != "":
	case c.javaDamages() && ours.Failed == "":
		verdict = valueKept
	case ours.Failed == "" && (c.Java.Failed != "" || c.Offset != nil) && c.hasBareDecimal():
		verdict = bareDecimal
	}
	return verdict
}

// hasBareDecimal reports whether the record has a decimal with no schema, before or after its transforms.
func (c testCase) hasBareDecimal() bool {
	var bare func(*connect.Schema, any) bool
	bare = func(s *connect.Schema, value any) bool {
		inner := cmp.Or(s, &connect.Schema{})
		switch v := value.(type) {
		case []any:
			return slices.ContainsFunc(v, func(item any) bool { return bare(inner.Values, item) })
		case *connect.Map:
			return slices.ContainsFunc(v.Entries, func(e connect.MapEntry) bool { return bare(inner.Keys, e.Key) || bare(inner.Values, e.Value) })
		}
		_, isDecimal := value.(connect.Decimal)
		return isDecimal && s == nil
	}
	p, _ := newPipeline(c.Config)
	r, _ := p.read(c.record(false))
	all := []connect.Data{r.Key, r.Value}
	_, _ = p.chain.Apply(context.Background(), &r) // it has worked once
	for _, h := range r.Headers {
		all = append(all, h.Value)
	}
	return slices.ContainsFunc(all, func(d connect.Data) bool { return bare(d.Schema, d.Value) })
}

// lateInJava matches the settings that Java accepts until a record needs them.
var lateInJava = regexp.MustCompile(`^Invalid value .* configuration transforms\.\w+\.(replacement|offset\.field|timestamp\.format):`)

// judge returns the verdict, or nothing for a difference that is not listed.
func judge(ours, java outcome) string {
	switch {
	case ours.Failed != "" && java.Failed != "":
		return bothFail
	case lateInJava.MatchString(ours.Failed):
		return refusedEarlier
	case strings.Contains(ours.Failed, "is nested, and would be left as it is"):
		return nestedMissed
	case ours.Failed != java.Failed || ours.Dropped != java.Dropped || ours.Topic != java.Topic || len(ours.Parts) != len(java.Parts):
		return ""
	}
	verdict := identical
	for i, part := range ours.Parts {
		switch theirs := java.Parts[i]; {
		case (part == nil) != (theirs == nil):
			return ""
		case part == nil || *part == *theirs:
		case strings.Contains(strings.ReplaceAll(*theirs, "\x00", ""), "[B@"):
			verdict = bytesAsText
		case onlyFloatsShorter(*part, *theirs):
			verdict = shorterFloat
		default:
			return ""
		}
	}
	return verdict
}

var floatText = regexp.MustCompile(`\d\.\d+E-?\d+`)

// onlyFloatsShorter allows for Java 17, whose digits are not always the
// shortest and closest that identify a float.
func onlyFloatsShorter(ours, java string) bool {
	ours, java = strings.ReplaceAll(ours, "\x00", ""), strings.ReplaceAll(java, "\x00", "")
	return slices.Equal(floatText.Split(ours, -1), floatText.Split(java, -1)) &&
		slices.EqualFunc(floatText.FindAllString(ours, -1), floatText.FindAllString(java, -1), func(a, b string) bool {
			bits := 64
			if digits, _, _ := strings.Cut(b, "E"); len(digits) <= len("1.23456789") {
				bits = 32
			}
			x, _ := strconv.ParseFloat(a, bits)
			y, _ := strconv.ParseFloat(b, bits)
			return x == y && len(a) <= len(b)
		})
}
