package avro

import (
	"strconv"
	"strings"

	"github.com/penstock-connect/penstock/connect"
)

type kind uint8

const (
	kindNull kind = iota
	kindBoolean
	kindInt
	kindLong
	kindFloat
	kindDouble
	kindBytes
	kindString // the last primitive
	kindArray
	kindMap
	kindUnion
	kindRecord
	kindEnum
	kindFixed
)

var kindNames = [...]string{
	"null", "boolean", "int", "long", "float", "double", "bytes", "string", "array", "map", "union", "record", "enum", "fixed",
}

func (k kind) String() string { return kindNames[k] }

// node is an Avro type. Every use of a named type is the same node, so nodes may form cycles.
type node struct {
	kind     kind
	name     string // the full name of a record, an enum or a fixed
	doc      string
	props    object
	fields   []field
	symbols  []string
	size     int
	items    *node // of an array or a map
	branches []*node

	// The parser works out the rest.
	places           map[string]int // of fields or symbols
	logical          string
	scale, precision int   // of a decimal
	bits             int   // of an integer, which connect.type may narrow
	null             int   // the index of a union's null, or -1
	optional         *node // the other branch, if a union has only that and null
	isEntry          bool  // a record that is a map's key and value
	isAnything       bool

	// lastLayout saves the encoder a lookup for each struct that it writes as this record.
	lastLayout *layout
}

type field struct {
	name  string
	node  *node
	props object // with its doc and its default

	// whenMissing is what is written for data that lacks the field. It is made on first use.
	whenMissing *encodedDefault
}

// describe names the type for an error.
func (n *node) describe() string {
	switch {
	case n.name != "":
		return n.kind.String() + " " + n.name[:min(len(n.name), 100)]
	case n.logical != "":
		return n.logical
	case n.kind == kindUnion:
		var names []string
		for _, branch := range n.branches[:min(len(n.branches), 10)] {
			names = append(names, branch.describe())
		}
		return "[" + strings.Join(names, ", ") + "]"
	}
	return n.kind.String()
}

func splitName(full string) (space, name string) {
	dot := strings.LastIndexByte(full, '.')
	return full[:max(dot, 0)], full[dot+1:]
}

// Avro's logical types that Connect has too.
const (
	logicalDecimal   = "decimal"
	logicalDate      = "date"
	logicalTime      = "time-millis"
	logicalTimestamp = "timestamp-millis"
)

var logicalTypes = [...]struct{ avro, connect string }{
	{logicalDecimal, connect.LogicalDecimal}, {logicalDate, connect.LogicalDate},
	{logicalTime, connect.LogicalTime}, {logicalTimestamp, connect.LogicalTimestamp},
}

func avroLogical(connectName string) string {
	for _, l := range logicalTypes {
		if l.connect == connectName {
			return l.avro
		}
	}
	return ""
}

func connectLogical(avroName string) string {
	for _, l := range logicalTypes {
		if l.avro == avroName {
			return l.connect
		}
	}
	return ""
}

// carries reports whether a logical type is known, and belongs on this kind. Avro ignores any other.
func (k kind) carries(logical string) bool {
	switch logical {
	case logicalDecimal:
		return k == kindBytes || k == kindFixed
	case logicalDate, logicalTime:
		return k == kindInt
	}
	return k == kindLong && timeUnit(logical) != 0
}

// readLogical takes n's logical type from its properties. Early converters wrote only Connect's name for it.
func (n *node) readLogical() {
	logical := strings.ToLower(n.props.text("logicalType"))
	if logical == "" {
		logical = avroLogical(n.props.text("connect.name"))
	}
	if !n.kind.carries(logical) {
		return
	}
	n.logical = logical
	n.precision, _ = n.props.integer("precision")
	var found bool
	if n.scale, found = n.props.integer("scale"); !found {
		parameters, _ := n.props.get("connect.parameters").(object)
		scale, _ := strconv.ParseInt(parameters.text("scale"), 10, 32)
		n.scale = int(scale)
	}
}

// printSchema gives the text that Java's Avro library would. Sorted, it is the same for equal schemas.
func printSchema(root *node, sorted bool) string {
	return string(appendJSON(nil, root.tree("", map[*node]bool{}), sorted))
}

// tree gives n as JSON, inside a namespace. A type that is already defined is given by name.
func (n *node) tree(enclosing string, defined map[*node]bool) any {
	o := object{{Name: "type", Value: n.kind.String()}}
	if n.name != "" {
		space, name := splitName(n.name)
		switch {
		case defined[n] && space == enclosing:
			return name
		case defined[n]:
			return n.name
		}
		defined[n] = true
		o.add("name", name)
		if space != enclosing {
			o.add("namespace", space)
		}
		o.addText("doc", n.doc)
		enclosing = space
	}
	var list []any
	switch n.kind {
	case kindUnion:
		for _, branch := range n.branches {
			list = append(list, branch.tree(enclosing, defined))
		}
		return list
	case kindRecord:
		for _, f := range n.fields {
			list = append(list, append(object{{Name: "name", Value: f.name}, {Name: "type", Value: f.node.tree(enclosing, defined)}}, f.props...))
		}
		o.add("fields", list)
	case kindEnum:
		for _, symbol := range n.symbols {
			list = append(list, symbol)
		}
		o.add("symbols", list)
	case kindFixed:
		o.add("size", number(n.size))
	case kindArray:
		o.add("items", n.items.tree(enclosing, defined))
	case kindMap:
		o.add("values", n.items.tree(enclosing, defined))
	default:
		if len(n.props) == 0 {
			return n.kind.String()
		}
	}
	return append(o, n.props...)
}
