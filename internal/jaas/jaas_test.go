package jaas

import (
	"fmt"
	"maps"
	"strings"
	"testing"
)

type values = map[string]string

var jaasForms = map[string]values{
	`M required username="u" password="p";`:                      {"username": "u", "password": "p"},
	`  M   REQUIRED  username = 'u'   password='p"q' ; `:         {"username": "u", "password": `p"q`},
	"M required\n\tusername=\"$ConnectionString\" \\\n x=y.z;":   {"username": "$ConnectionString", "x": "y.z"},
	`M required password="a\"b\\c;d=e //f" serviceName="kafka";`: {"password": `a"b\c;d=e //f`, "serviceName": "kafka"},
	`M optional /* note */ p="\t\101\qé" // note` + "\n;":        {"p": "\tAqé"},
	`M required;`:      {},
	`M required p="";`: {"p": ""},
}

func TestJAASForms(t *testing.T) {
	for text, want := range jaasForms {
		if got, err := ParseModule(text); err != nil || got.Class != "M" || !maps.Equal(got.Options, want) {
			t.Errorf("%s: got %q, %v", text, got, err)
		}
	}
}

func FuzzJAAS(f *testing.F) {
	for text := range jaasForms {
		f.Add(text)
	}
	f.Add(`M required p="\`)
	f.Fuzz(func(t *testing.T, text string) {
		if entry, err := ParseModule(text); err == nil && entry.Class == "" {
			t.Error("an entry without a module")
		}
		if modules, err := ParseEntry(text, "M"); err == nil && len(modules) == 0 {
			t.Error("a file's entry without a module")
		}
		quoted := strings.NewReplacer(`\`, `\\`, `"`, `\"`).Replace(text)
		if entry, err := ParseModule(`M required p="` + quoted + `";`); err != nil || entry.Options["p"] != text {
			t.Errorf("%q came back as %q, %v", text, entry.Options, err)
		}
	})
}

func TestAFilesEntryIsFoundAmongOthers(t *testing.T) {
	for text, want := range map[string]string{
		`E{M required a="1";};`:      "[{M map[a:1]}] <nil>",
		`"E" { M required a=/x/y };`: "[{M map[a:/x/y]}] <nil>",
		`Other { broken p="E {" }; /* E { */ E { M required; N optional; };`: "[{M map[]} {N map[]}] <nil>",
		`Other { M required; };`:    "[] no such entry",
		`E { M required p="secret"`: "[] expected an option",
		`E { };`:                    "[] expected the login module",
	} {
		if got := strings.TrimSpace(fmt.Sprintln(ParseEntry(text, "E"))); !strings.HasPrefix(got, want) || strings.Contains(got, "secret") {
			t.Errorf("%s: got %s, want %s", text, got, want)
		}
	}
}
