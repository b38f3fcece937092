package cli

import (
	"slices"
	"testing"
)

func TestAProblemsLineStartsWithEachKeyOnce(t *testing.T) {
	f := checkedFile{Path: "f", Problems: []problem{
		{"host", "host: no login"}, {"a", "a: they clash"}, {"b", "a: they clash"}, {"port", "port is missing"}, {"", "line 2: bad"},
	}}
	want := []string{"f: host: no login", "f: a, b: they clash", "f: port: port is missing", "f: line 2: bad"}
	if got := f.problemLines(); !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}
