package registry

import (
	"strings"
	"testing"
)

func TestUnreadableSchemaLeavesNoTextInTheCache(t *testing.T) {
	r := newCoreRig(t)
	c := r.converter()
	record := withID(r.add("t-value", `{"type":"unheard-of","description":"`+strings.Repeat("a", 1000)+`"}`), "{}")
	r.wantError(r.read(c, record), badRecord, "not a type of JSON Schema")
	f, _, _ := cutFrame(record, false)
	if s := c.caches.fetched.slot(f.id); !s.filled || s.value != nil {
		t.Errorf("filled: %t, holds the schema: %t; want only the fault", s.filled, s.value != nil)
	}
}
