package connect_test

import (
	"errors"
	"fmt"
	"math"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/penstock-connect/penstock/connect"
)

type values = map[string]string

type everything struct {
	Text, Secret, Class, Mode string
	Flag                      bool
	Small                     int
	Large                     int64
	Short, Long               time.Duration
	Ratio                     float64
	List                      []string
}

func (e *everything) declare(c *connect.Config) {
	c.String(&e.Text, "text", "").Alias("words")
	c.Password(&e.Secret, "secret", "").Validate(func(string) error { return errors.New("use another") })
	c.Class(&e.Class, "class", "")
	c.String(&e.Mode, "mode", "").OneOf("fast", "Safe").AnyCase()
	c.Bool(&e.Flag, "flag", "")
	c.Int(&e.Small, "small", "").AtLeast(-1).AtMost(10)
	c.Int64(&e.Large, "large", "")
	c.Millis(&e.Short, "wait.ms", "")
	c.Seconds(&e.Long, "wait.sec", "")
	c.Float(&e.Ratio, "ratio", "")
	c.List(&e.List, "list", "")
	c.NoEffect("legacy", "it is gone")
	c.Refuse("kerberos", "use SCRAM")
}

func TestValuesParseByType(t *testing.T) {
	for _, test := range []struct {
		given values
		want  everything
	}{
		{values{"text": " a b\r\n", "class": "\tC "}, everything{Text: "a b", Class: "C"}},
		{values{"words": "a"}, everything{Text: "a"}},
		{values{"words": "a ", "text": "a"}, everything{Text: "a"}},
		{values{"mode": "SAFE", "flag": "TRUE"}, everything{Mode: "Safe", Flag: true}},
		{values{"small": "+10", "large": "-9223372036854775808"}, everything{Small: 10, Large: math.MinInt64}},
		{values{"small": "-1", "ratio": "1e3"}, everything{Small: -1, Ratio: 1000}},
		{values{"wait.ms": "1500", "wait.sec": "2"}, everything{Short: 1500 * time.Millisecond, Long: 2 * time.Second}},
		{values{"wait.sec": "9223372036854775807"}, everything{Long: math.MaxInt64 / time.Second * time.Second}},
		{values{"list": "a , b,,c"}, everything{List: []string{"a", "b", "", "c"}}},
		{values{"list": " ", "kerberos": ""}, everything{}},
	} {
		var got everything
		if err := connect.Parse(got.declare, test.given, nil).Err(); err != nil || !reflect.DeepEqual(got, test.want) {
			t.Errorf("%q gave %+v, %v", test.given, got, err)
		}
	}
}

func TestBadValuesNameKeyValueAndFix(t *testing.T) {
	for _, test := range []struct{ key, value, fix string }{
		{"flag", "yes", "true or false"},
		{"small", "", "whole number"},
		{"small", "1.0", "whole number"},
		{"small", "2147483648", "32 bits"},
		{"small", "-2", "-1 or more"},
		{"small", "11", "10 or less"},
		{"large", "9223372036854775808", "64 bits"},
		{"wait.ms", "5s", "no unit"},
		{"ratio", "NaN", "a number"},
		{"mode", "slow", "fast, Safe"},
		{"kerberos", "on", "use SCRAM"},
	} {
		problems := connect.Parse(new(everything).declare, values{test.key: test.value}, nil).Problems
		start := fmt.Sprintf("Invalid value %q for configuration %s: ", test.value, test.key)
		if len(problems) != 1 || problems[0].Key != test.key ||
			!strings.HasPrefix(problems[0].Message, start) || !strings.Contains(problems[0].Message, test.fix) {
			t.Errorf("%+v gave %q", test, problems)
		}
	}
}

func TestSecretsStayOutOfProblems(t *testing.T) {
	report := connect.Parse(new(everything).declare, values{"secret": "hunter2"}, nil)
	if got := fmt.Sprint(report.Err()); got != "Invalid value [hidden] for configuration secret: use another" {
		t.Error(got)
	}
	for _, d := range report.Definitions {
		if d.IsSecret() != (d.Name == "secret") {
			t.Errorf("%s: IsSecret is %v", d.Name, d.IsSecret())
		}
	}
}

func TestAliasesMustAgree(t *testing.T) {
	problems := connect.Parse(new(everything).declare, values{"text": "a", "words": "b"}, nil).Problems
	if len(problems) != 1 || problems[0].Key != "text" || !strings.Contains(problems[0].Message, "text and words") {
		t.Errorf("got %q", problems)
	}
}

func TestDefaultsAndRequiredKeys(t *testing.T) {
	kept, filled, emptied := "kept", "", "old"
	report := connect.Parse(func(c *connect.Config) {
		c.String(&kept, "kept", "")
		c.String(&filled, "filled", "").Default("default")
		c.String(&emptied, "emptied", "").Default("default")
		c.String(new(string), "missing", "").Required()
		c.String(new(string), "blank", "").Required()
	}, values{"emptied": "", "blank": " "}, nil)
	if kept != "kept" || filled != "default" || emptied != "" {
		t.Errorf("got %q, %q and %q", kept, filled, emptied)
	}
	if got := keysOf(report); !slices.Equal(got, []string{"missing", "blank"}) {
		t.Errorf("problems are on %q", got)
	}
}

func keysOf(report connect.Report) (keys []string) {
	for _, p := range report.Problems {
		keys = append(keys, p.Key)
	}
	return keys
}

func TestChecksArePlacedOnKeys(t *testing.T) {
	wrong := errors.New("wrong")
	report := connect.Parse(func(c *connect.Config) {
		c.Under("in.", func(c *connect.Config) {
			c.Int(new(int), "bad", "")
			c.Check(func() error { return errors.New("ran despite a bad key") }, "a", "bad")
			c.Check(func() error { return wrong }, "a", "b")
			c.Check(func() error { return errors.Join(connect.Fault(wrong, "c", "d"), connect.Fault(wrong, "e")) })
		})
	}, values{"in.bad": "x"}, nil)
	if got := keysOf(report); !slices.Equal(got, []string{"in.bad", "in.a", "in.c", "in.d", "in.e"}) {
		t.Errorf("problems are on %q", got)
	}
	if got := report.Err().Error(); !strings.HasSuffix(got, "\nin.a: wrong\nin.c: wrong\nin.e: wrong") {
		t.Error(got)
	}
}

func TestLookupsAndPrefixes(t *testing.T) {
	report := connect.Parse(func(c *connect.Config) {
		c.Under("in.", func(c *connect.Config) {
			own, _ := c.Lookup("more.a")
			worker, _ := c.LookupWorker("group.id")
			_, set := c.Lookup("unset")
			if got := fmt.Sprintf("%s %s %v %v", own, worker, set, c.Prefixed("more.")); got != "1 g false map[a:1]" {
				t.Error(got)
			}
		})
	}, values{"in.more.a": " 1", "more.a": "2"}, values{"group.id": "g "})
	if !slices.Equal(report.Unknown, []string{"more.a"}) {
		t.Errorf("unknown: %q", report.Unknown)
	}
}

func TestWarnings(t *testing.T) {
	for key, want := range (values{
		"legacy": "legacy has no effect: it is gone",
		"ration": "did you mean ratio?", "rato": "did you mean ratio?", "raito": "did you mean ratio?",
		"RATIO": "did you mean ratio?", "wait_ms": "did you mean wait.ms?",
		"rations": "", "words": "",
	}) {
		got := connect.Parse(new(everything).declare, values{key: "1"}, nil).Warnings
		if len(got) != min(len(want), 1) || !strings.HasSuffix(strings.Join(got, ""), want) {
			t.Errorf("%s: got %q, want %q", key, got, want)
		}
	}
}

func TestWarningsKnowTheirKeys(t *testing.T) {
	report := connect.Parse(func(c *connect.Config) {
		c.Warn("general")
		c.Under("in.", func(c *connect.Config) {
			c.WarnOn("a", "about a")
			c.NoEffect("legacy", "it is gone")
			c.String(nil, "format", "")
		})
	}, values{"in.legacy": "1", "in.fromat": "x"}, nil)
	var keys, messages []string
	for _, w := range report.KeyedWarnings {
		keys, messages = append(keys, w.Key), append(messages, w.Message)
	}
	if !slices.Equal(keys, []string{"", "in.a", "in.legacy", "in.fromat"}) || !slices.Equal(messages, report.Warnings) {
		t.Errorf("got %q beside %q", report.KeyedWarnings, report.Warnings)
	}
}

func TestParseFunctionRunsAfterTheRules(t *testing.T) {
	for text, want := range map[string]time.Duration{"2s": 2 * time.Second, "3s": -1, "soon": -1} {
		got := time.Duration(-1)
		err := connect.Parse(func(c *connect.Config) {
			c.String(nil, "wait", "").Parse(connect.Into(&got, time.ParseDuration)).OneOf("2s", "soon")
		}, values{"wait": text}, nil).Err()
		if got != want || (err != nil) != (want < 0) {
			t.Errorf("%s gave %v, %v", text, got, err)
		}
	}
}

func FuzzParse(f *testing.F) {
	f.Add("small", "11")
	f.Add("wait.sec", "-9223372036854775808")
	f.Add("raito", "\x00,")
	f.Fuzz(func(t *testing.T, key, value string) {
		var got everything
		report := connect.Parse(got.declare, values{key: value}, nil)
		for _, p := range report.Problems {
			if !strings.Contains(p.Message, key) {
				t.Errorf("%q does not name %q", p.Message, key)
			}
		}
		if report.Err() == nil && (got.Small < -1 || got.Small > 10 || got.Long < 0 && !strings.Contains(value, "-")) {
			t.Errorf("accepted %+v", got)
		}
	})
}
