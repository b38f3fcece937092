package transform

import (
	"fmt"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/penstock-connect/penstock/connect"
	"github.com/penstock-connect/penstock/runtime/convert"
	"github.com/penstock-connect/penstock/runtime/internal/model"
)

// Package chain tests the settings, and package parity compares the results with Java's.

func TestLargeMapsStillMergeRepeatedNames(t *testing.T) {
	m := &connect.Map{}
	for i := range 3 * largeMap {
		m.Entries = append(m.Entries, connect.MapEntry{Key: fmt.Sprint(i), Value: int64(i)})
	}
	r := connect.Record{Value: connect.Data{Value: m}}
	rename := &keyOrValue{model.Value, &replaceField{}}
	connect.Parse(rename.Declare, map[string]string{"renames": "150:0,151:100"}, nil)
	if _, err := rename.Apply(t.Context(), &r); err != nil {
		t.Fatal(err)
	}
	if m = r.Value.Value.(*connect.Map); len(m.Entries) != 3*largeMap-2 || entryValue(m, "0") != int64(150) || entryValue(m, "100") != int64(151) {
		t.Errorf("got %v", m.Entries)
	}
}

func TestParsePath(t *testing.T) {
	for text, want := range map[string]path{
		"a.b": {"a", "b"}, "a.": {"a", ""}, "`a.b`.c": {"a.b", "c"}, "`a`b`": {"a`b"}, "`a\\`.b`": {"a`.b"}, "a`b": {"a`b"},
		"`a": nil, "`a\\`": nil,
	} {
		if got, _ := parsePath(text); !reflect.DeepEqual(got, want) {
			t.Errorf("%s gave %q, want %q", text, got, want)
		}
	}
}

func FuzzPath(f *testing.F) {
	f.Add("a.`b.\\`.c`.")
	f.Fuzz(func(t *testing.T, text string) {
		if p, _ := parsePath(text); !strings.Contains(text, "`") && strings.Count(text, ".") < maxSteps && strings.Join(p, ".") != text {
			t.Fatalf("got %q", p)
		}
	})
}

func FuzzLiteral(f *testing.F) {
	for _, text := range []string{`[1, 2.5, 1e2147483647]`, `{"a\"": [null], {}: 2024-01-01, [1]: 1}`, `10:20:30.400Z`, `1e-999999999`, `\`} {
		f.Add(text)
	}
	classes := convert.Converters()
	class := classes[slices.IndexFunc(classes, func(p connect.ConverterPlugin) bool { return strings.HasSuffix(p.Class, ".SimpleHeaderConverter") })]
	f.Fuzz(func(t *testing.T, text string) {
		d := model.ParseLiteral(text)
		written, err := class.New().Encode(t.Context(), new(connect.Conversion), d)
		if _, isText := d.Value.(string); err != nil || isText && string(written) != text {
			t.Fatalf("written as %q, %v", written, err)
		}
	})
}
