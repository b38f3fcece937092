package conffile

import (
	"maps"
	"strings"
	"testing"
)

const cleanYAML = `---
name: café # a comment
initial_state: paused
config:
  connector.class: &class "Source"
  again: *class
  ratio: 1.50
  octal: 010
  flag: no
  empty:
  regex: '.*\.x'
  jaas: >-
    Module required
    password="${file:/s:pw}";
---
`

func TestYAMLIsReadAsYAML(t *testing.T) {
	want := map[string]string{
		"connector.class": "Source", "again": "Source", "ratio": "1.50", "octal": "010", "flag": "no", "empty": "",
		"regex": `.*\.x`, "jaas": `Module required password="${file:/s:pw}";`,
	}
	for name, text := range map[string]string{"c.yaml": cleanYAML, "c.YML": byteOrderMark + strings.ReplaceAll(cleanYAML, "\n", "\r\n")} {
		got, err := readBytes(t, name, text)
		if err != nil || got.Name != "café" || got.InitialState != "PAUSED" || !maps.Equal(got.Values, want) {
			t.Errorf("%s: got %q, %v", name, got, err)
		}
	}
}

func TestAFileIsNeverReadAsWhatItIsNot(t *testing.T) {
	for _, c := range []struct{ name, content, want string }{
		{"f.yaml", "a=1\nb=s3cret", "line 1: not a YAML mapping"},
		{"f.yaml", "- a: 1", "line 1: not a YAML mapping"},
		{"f.yaml", "kind: KafkaConnector\nspec:\n  class: X", `line 2: "spec" holds a list or a mapping`},
		{"f.yaml", "config:\n  topics: [a, b]", `line 2: "topics" holds a list`},
		{"f.yaml", "config: &c\n  config: *c", `line 2: "config" holds a list or a mapping`},
		{"f.yaml", "a: 1\n---\nb: 2", "line 3: a second YAML document"},
		{"f.yaml", "a: 1\na: 2", `line 2: "a" is given twice`},
		{"f.yaml", "a: 1\nb: *s3cret", "line 2: not valid YAML"},
		{"f.yaml", "a: !s3cret", `line 1: the value of "a" starts with a YAML tag`},
		{"f.yaml", "a: null", `"a" is null`},
		{"f.yaml", "a: " + strings.Repeat("x", maxYAMLSize), "larger than the limit of 1 MiB"},
		{"f.toml", `group.id = "g"`, "TOML is not read"},
		{"f.conf", "name: a\nconfig: # nested\n\n  connector.class: X", "line 2: this is nested YAML"},
		{"f.conf", "jaas: |\n  Module required s3cret", "line 1: this is nested YAML"},
		{"f.conf", "---\na: 1", `line 1: no key starts with "-"`},
		{"f.conf", "[producer]\nlinger.ms=5", `line 1: no key starts with "["`},
		{"f.conf", "<?xml version=\"1.0\"?>\n<properties/>", `line 1: no key starts with "<"`},
		{"f.conf", "// note\n{\"a\": \"s3cret\"}", `line 2: no key starts with "{"`},
	} {
		_, err := readBytes(t, c.name, c.content)
		if err == nil || !strings.Contains(err.Error(), c.name+": "+c.want) || strings.Contains(err.Error(), "s3cret") {
			t.Errorf("%.40q: got %v, want %s", c.content, err, c.want)
		}
	}
}

func TestPropertiesThatOnlyResembleAnotherFormatAreRead(t *testing.T) {
	got, err := readBytes(t, "f.properties", "a:\n  b=1\nc:\nd: [x]\npem=\\\n  -----BEGIN")
	if want := map[string]string{"a": "", "b": "1", "c": "", "d": "[x]", "pem": "-----BEGIN"}; err != nil || !maps.Equal(got.Values, want) {
		t.Errorf("got %q, %v", got, err)
	}
}

func FuzzYAML(f *testing.F) {
	for _, seed := range []string{cleanYAML, resource, "? [a]\n: b", "a: &a [*a]", "--- !!map\n", "\t"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		if c, err := parse(text, ".yaml"); err == nil && c.Values == nil {
			t.Fatalf("got %q", c)
		}
	})
}
