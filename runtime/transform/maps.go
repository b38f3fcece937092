package transform

import (
	"errors"
	"slices"

	"github.com/penstock-connect/penstock/connect"
	"github.com/penstock-connect/penstock/internal/java"
	"github.com/penstock-connect/penstock/runtime/internal/model"
)

var errKeyNotText = errors.New("a map has a key that is not a string")

func asMap(d connect.Data) (*connect.Map, error) {
	m, ok := d.Value.(*connect.Map)
	if !ok {
		return nil, needsFields(model.Box(d))
	}
	return m, nil
}

func entryIndex(entries []connect.MapEntry, name string) int {
	return slices.IndexFunc(entries, func(e connect.MapEntry) bool {
		key, ok := e.Key.(string)
		return ok && key == name
	})
}

func entryValue(m *connect.Map, name string) any {
	if i := entryIndex(m.Entries, name); i >= 0 {
		return m.Entries[i].Value
	}
	return nil
}

// mapDraft is a schemaless map being built.
type mapDraft struct {
	entries []connect.MapEntry
	// capacity is the initial one of the HashMap that Java's class makes here,
	// which decides the order of the result.
	capacity int
	index    map[any]int // only for large maps
	// keepOrder is that of the map that the draft replaces.
	keepOrder bool
}

const largeMap = 64

func newMap(capacity int) mapDraft {
	return mapDraft{entries: make([]connect.MapEntry, 0, capacity), capacity: capacity}
}

// copyMap starts from m's entries, with room for more.
func copyMap(m *connect.Map, room int) mapDraft {
	draft := mapDraft{capacity: java.CopyCapacity(len(m.Entries)), keepOrder: m.KeepOrder}
	draft.entries = append(make([]connect.MapEntry, 0, len(m.Entries)+room), m.Entries...)
	return draft
}

// put sets the value of a key, which must be a string.
func (d *mapDraft) put(key, value any) {
	if i := d.find(key); i >= 0 {
		d.entries[i].Value = value
		return
	}
	if d.index != nil {
		d.index[key] = len(d.entries)
	}
	d.entries = append(d.entries, connect.MapEntry{Key: key, Value: value})
}

func (d *mapDraft) find(key any) int {
	if d.index == nil {
		name, _ := key.(string)
		return entryIndex(d.entries, name)
	}
	if i, ok := d.index[key]; ok {
		return i
	}
	return -1
}

// putOfMany is put for a draft that gets as many keys as a record has.
func (d *mapDraft) putOfMany(key, value any) {
	if d.index == nil && len(d.entries) >= largeMap {
		d.index = make(map[any]int, cap(d.entries))
		for i, entry := range d.entries {
			d.index[entry.Key] = i
		}
	}
	d.put(key, value)
}

// hashed finishes the map in the order of a HashMap, unless it keeps its own.
func (d *mapDraft) hashed() *connect.Map {
	if d.keepOrder {
		return &connect.Map{Entries: d.entries, KeepOrder: true}
	}
	java.SortAsHashMap(d.entries, d.capacity, func(e connect.MapEntry) int32 {
		if name, ok := e.Key.(string); ok {
			return java.HashCode(name)
		}
		n, _ := model.Integer(e.Key)
		return int32(n)
	})
	return &connect.Map{Entries: d.entries}
}

// updateMap changes the named entries of a copy of the map in d. As in Java, a
// missing one is added as null.
func updateMap(d connect.Data, names []string, change func(name string, value any) (any, error)) (connect.Data, error) {
	in, err := asMap(d)
	if err != nil {
		return d, err
	}
	out := copyMap(in, 0)
	for _, name := range names {
		found := false
		for i := range out.entries { // all of them, since a name may repeat
			entry := &out.entries[i]
			if key, ok := entry.Key.(string); !ok || key != name {
				continue
			}
			if found = true; entry.Value != nil {
				if entry.Value, err = change(name, entry.Value); err != nil {
					return d, fieldError(name, err)
				}
			}
		}
		if !found {
			out.put(name, nil)
		}
	}
	return connect.Data{Value: out.hashed()}, nil
}
