package copier

import (
	"fmt"
	"testing"

	"github.com/penstock-connect/penstock/connect"
)

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func wantEqual[T any](t testing.TB, what string, got, want T) {
	t.Helper()
	if fmt.Sprint(got) != fmt.Sprint(want) {
		t.Fatalf("%s: got %.600v, want %.600v", what, fmt.Sprint(got), fmt.Sprint(want))
	}
}

func FuzzSyntax(f *testing.F) {
	for _, seed := range []string{`{"a":[0,1]}`, `{"a":{"0":23,"1":-1}}`, "a-b-0,c-12", "2026-01-01T00:00:00Z", "-", "{"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		if assigned, err := ParseAssign(text); err == nil {
			again, err := parsePartitions(formatPartitions(assigned))
			must(t, err)
			wantEqual(t, "partitions", again, assigned)
		}
		if start, err := ParseStart(text); err == nil {
			again, err := parseOffsets(formatOffsets(start.Each))
			must(t, err)
			wantEqual(t, "offsets", again, start.Each)
		}
		_, _ = parsePartitions(text)
	})
}

func TestAFingerprintIsStoredWhereThereIsNoTopicID(t *testing.T) {
	s := Format{OffsetField: "next_offset", TopicIDField: "topic_id"}
	stored := s.render(connect.Position{Index: 42, Label: "v1:41:9f3a"})
	wantEqual(t, "stored", stored, connect.Fields{{Name: "next_offset", Value: 42}, {Name: "fingerprint", Value: "v1:41:9f3a"}})
	offset, err := s.parse(stored)
	must(t, err)
	wantEqual(t, "read back", []string{offset.TopicID, offset.Fingerprint}, []string{"", "v1:41:9f3a"})
}
