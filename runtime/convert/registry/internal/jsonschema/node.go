package jsonschema

import "github.com/penstock-connect/penstock/connect"

type kind uint8

const (
	untyped kind = iota
	null
	scalar
	array
	objectMap
	entryMap // an array of objects with a key and a value
	object
	union
)

// node is a JSON Schema with its references expanded, and the Connect schema that it stands for.
type node struct {
	kind   kind
	schema *connect.Schema
	// nullable says that JSON Schema allows null. A setting can make the Connect schema optional without it.
	nullable bool
	// hasUntyped says that it, or something in it, may have any type.
	hasUntyped bool
	// enum holds the digest of each legal value, or is nil.
	enum map[string]bool

	items   *node          // of an array or a map; an entryMap's is the entry
	members []*node        // of an object or a union, as in schema.Fields
	places  map[string]int // of an object's members, by name
	closed  bool           // the object allows no other property

	// These are of a property.
	required bool
	index    int64

	// cost is what each value takes of a reader's budget, and defaultCost what its default adds.
	cost, defaultCost int
}

// element returns what n holds if it is an array or a map, or else nil.
func (n *node) element() *node {
	if n != nil && n.kind == entryMap {
		return n.items.property("value")
	} else if n != nil {
		return n.items
	}
	return nil
}

// property returns nil unless n is an object that lists name.
func (n *node) property(name string) *node {
	if n != nil {
		if i, ok := n.places[name]; ok {
			return n.members[i]
		}
	}
	return nil
}

// leavesOutNull reports whether n's property, nil if it is not listed, may be missing but not null.
func (n *node) leavesOutNull(property *node) bool {
	if property == nil {
		return n.closed
	}
	return !property.nullable && !property.required
}
