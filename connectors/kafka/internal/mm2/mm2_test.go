package mm2

import (
	"bytes"
	"testing"
)

type record interface {
	comparable
	Key() []byte
	Value() []byte
}

var (
	aSync       = OffsetSync{Topic: "tö", Partition: 3, Upstream: 258, Downstream: 1 << 32}
	aCheckpoint = Checkpoint{Group: "g", Topic: "A.t", Partition: 1, Upstream: 7, Downstream: 5, Metadata: "m"}
	aHeartbeat  = Heartbeat{Source: "A", Target: "BB", UnixMilli: 0x0102030405}
)

func checkFormat[R record](t *testing.T, r R, parse func(key, value []byte) (R, error), key, value string) {
	t.Helper()
	if string(r.Key()) != key || string(r.Value()) != value {
		t.Errorf("%+v is written as %q, %q; want %q, %q", r, r.Key(), r.Value(), key, value)
	}
	if got, err := parse([]byte(key), []byte(value)); got != r || err != nil {
		t.Errorf("read %+v, %v; want %+v", got, err, r)
	}
	for n := range len(key) {
		if _, err := parse([]byte(key[:n]), []byte(value)); err == nil {
			t.Errorf("%T: %d bytes of the key were accepted", r, n)
		}
	}
	for n := range len(value) {
		if _, err := parse([]byte(key), []byte(value[:n])); err == nil {
			t.Errorf("%T: %d bytes of the value were accepted", r, n)
		}
	}
}

func TestFormats(t *testing.T) {
	checkFormat(t, aSync, ParseOffsetSync, "\x00\x03tö\x00\x00\x00\x03", "\x00\x00\x00\x00\x00\x00\x01\x02\x00\x00\x00\x01\x00\x00\x00\x00")
	checkFormat(t, aCheckpoint, ParseCheckpoint, "\x00\x01g\x00\x03A.t\x00\x00\x00\x01",
		"\x00\x00\x00\x00\x00\x00\x00\x00\x00\x07\x00\x00\x00\x00\x00\x00\x00\x05\x00\x01m")
	checkFormat(t, aHeartbeat, ParseHeartbeat, "\x00\x01A\x00\x02BB", "\x00\x00\x00\x00\x00\x01\x02\x03\x04\x05")
}

func TestAnotherVersionIsRefused(t *testing.T) {
	value := aCheckpoint.Value()
	value[1] = 1
	if c, err := ParseCheckpoint(aCheckpoint.Key(), value); err == nil {
		t.Errorf("read %+v", c)
	}
}

func TestNames(t *testing.T) {
	for separator, want := range map[string][4]string{
		".": {"mm2-offset-syncs.B.internal", "mm2-offset-syncs.A.internal", "A.checkpoints.internal", "mm2-offset-map.A.internal"},
		"_": {"mm2-offset-syncs_B_internal", "mm2-offset-syncs_A_internal", "A_checkpoints_internal", "mm2-offset-map_A_internal"},
		"":  {"mm2-offset-syncsBinternal", "mm2-offset-syncsAinternal", "Acheckpointsinternal", "mm2-offset-mapAinternal"},
	} {
		n := Names{Source: "A", Target: "B", Separator: separator}
		if got := [4]string{n.OffsetSyncs(false), n.OffsetSyncs(true), n.Checkpoints(), n.OffsetMap()}; got != want {
			t.Errorf("separator %q: %q, want %q", separator, got, want)
		}
		for _, topic := range want {
			if !n.IsInternal(topic) {
				t.Errorf("separator %q: %s would be mirrored", separator, topic)
			}
		}
		if n.IsInternal("orders" + separator + "internal") {
			t.Errorf("separator %q: a user's topic counts as internal", separator)
		}
	}
}

// fuzz checks that whatever is accepted is written back as the same bytes.
func fuzz[R record](f *testing.F, seed R, parse func(key, value []byte) (R, error)) {
	f.Add(seed.Key(), seed.Value())
	f.Add([]byte{0xff, 0xff}, []byte(nil))
	f.Fuzz(func(t *testing.T, key, value []byte) {
		if r, err := parse(key, value); err == nil && (!bytes.HasPrefix(key, r.Key()) || !bytes.HasPrefix(value, r.Value())) {
			t.Errorf("%q, %q was read as %+v", key, value, r)
		}
	})
}

func FuzzParseOffsetSync(f *testing.F) { fuzz(f, aSync, ParseOffsetSync) }
func FuzzParseCheckpoint(f *testing.F) { fuzz(f, aCheckpoint, ParseCheckpoint) }
func FuzzParseHeartbeat(f *testing.F)  { fuzz(f, aHeartbeat, ParseHeartbeat) }
