package console

import (
	"strings"
	"testing"
)

func TestUsersTextStaysOnItsLine(t *testing.T) {
	var out strings.Builder
	PrintLine(&out, "%s", "é \"a\"\n\x1b[2J\u202e\xff")
	if want := `é "a"\n\x1b[2J\u202e` + "\ufffd\n"; out.String() != want {
		t.Errorf("got %q, want %q", out.String(), want)
	}
}

func TestColumnsLineUpInAnyScript(t *testing.T) {
	table := NewTable("NAME", "N")
	table.Add("注文書", 1)
	table.Add("e\u0301", 2)
	var out strings.Builder
	if table.Print(&out); out.String() != "NAME    N\n注文書  1\ne\u0301       2\n\n" {
		t.Errorf("got\n%s", &out)
	}
}
