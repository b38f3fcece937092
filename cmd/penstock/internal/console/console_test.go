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
