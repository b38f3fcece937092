package avro

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/penstock-connect/penstock/runtime/convert/registry/internal/format"
)

// parser holds the named types of a schema and of its references.
//
// twmb/avro's parser cannot serve here. It refuses invalid defaults, which registries
// hold and Confluent's converter ignores, and it loses the order of
// connect.parameters, which is the order of an enum's symbols.
type parser map[string]*node

func parse(text *format.Text) (*node, error) {
	p := parser{}
	seen := map[string]bool{} // a schema that defines several types may be imported under each name
	for _, r := range text.Imports() {
		if seen[r.Text.Schema] {
			continue
		}
		seen[r.Text.Schema] = true
		if _, err := p.document(r.Text.Schema); err != nil {
			return nil, fmt.Errorf("reference %.100q: %w", r.Name, err)
		}
	}
	root, err := p.document(text.Schema)
	if err != nil {
		return nil, err
	}
	if _, err := measure(root, map[*node]int{}, 0); err != nil {
		return nil, err
	}
	if n := p[anythingRecord]; n != nil {
		n.isAnything = printSchema(n, true) == printSchema(anythingSchema(), true)
	}
	return root, nil
}

func (p parser) document(text string) (*node, error) {
	tree, err := parseJSON(text)
	if err != nil {
		return nil, err
	}
	return p.node(tree, "")
}

func (p parser) node(tree any, space string) (*node, error) {
	switch t := tree.(type) {
	case string:
		return p.node(object{{Name: "type", Value: t}}, space)
	case []any:
		return p.union(t, space)
	case object:
		return p.object(t, space)
	}
	return nil, errors.New("a type is missing, or is not a name, a list or an object")
}

func (p parser) object(o object, space string) (n *node, err error) {
	name := o.text("type")
	if name == "error" {
		name = "record"
	}
	at := slices.Index(kindNames[:], name)
	if at < 0 || kind(at) == kindUnion {
		if n = cmp.Or(p[space+"."+name], p[name]); n == nil {
			return nil, fmt.Errorf("type %.100q is not defined", name)
		}
		return n, nil
	}
	switch n = (&node{kind: kind(at), props: o.without("type"), bits: 64}); n.kind {
	case kindInt:
		n.bits = cmp.Or(map[string]int{"int8": 8, "int16": 16}[o.text("connect.type")], 32)
	case kindFloat:
		if at := n.props.index("connect.default"); at >= 0 {
			n.props[at].Value = respell(n.props[at].Value, 32)
		}
	case kindArray:
		n.props = n.props.without("items")
		n.items, err = p.node(o.get("items"), space)
	case kindMap:
		n.props = n.props.without("values")
		n.items, err = p.node(o.get("values"), space)
	case kindRecord, kindEnum, kindFixed:
		err = p.define(n, o, space)
	}
	n.readLogical()
	return n, err
}

func (p parser) define(n *node, o object, space string) error {
	if own, ok := o.get("namespace").(string); ok {
		space = own
	}
	if n.name = o.text("name"); n.name != "" && space != "" && !strings.Contains(n.name, ".") {
		n.name = space + "." + n.name
	}
	if !isName(n.name) {
		return badName(n, n.name)
	}
	if p[n.name] != nil {
		return fmt.Errorf("%s is defined twice", n.describe())
	}
	p[n.name] = n
	n.doc, n.props = o.text("doc"), n.props.without("name", "namespace", "doc", "fields", "symbols", "size")
	switch n.kind {
	case kindRecord:
		return p.fields(n, o.get("fields"))
	case kindEnum:
		return readSymbols(n, o.get("symbols"))
	}
	var ok bool
	if n.size, ok = o.integer("size"); !ok || n.size < 0 {
		return fmt.Errorf("%s has no valid size", n.describe())
	}
	return nil
}

// isName allows any characters, since registries differ in those. It bounds the
// length, because a value of one byte or none can stand for a name in JSON.
func isName(name string) bool { return name != "" && len(name) <= maxNameBytes }

func badName(in *node, name string) error {
	return fmt.Errorf("in %s, the name %.100q is empty, repeated or longer than %d bytes", in.describe(), name, maxNameBytes)
}

func (p parser) fields(n *node, tree any) error {
	list, ok := tree.([]any)
	if !ok {
		return fmt.Errorf("%s has no list of fields", n.describe())
	}
	space, _ := splitName(n.name)
	n.places = make(map[string]int, len(list))
	for i, item := range list {
		o, _ := item.(object)
		f := field{name: o.text("name"), props: o.without("name", "type")}
		if n.places[f.name] = i; !isName(f.name) || len(n.places) <= i {
			return badName(n, f.name)
		}
		var err error
		if f.node, err = p.node(o.get("type"), space); err != nil {
			return format.InField(f.name, err)
		}
		n.fields = append(n.fields, f)
	}
	if n.name == entryRecord || n.props.text("connect.internal.type") == "MapEntry" {
		n.isEntry = len(list) == 2 && n.fields[0].name == "key" && n.fields[1].name == "value"
	}
	return nil
}

func readSymbols(n *node, tree any) error {
	list, ok := tree.([]any)
	if !ok {
		return fmt.Errorf("%s has no list of symbols", n.describe())
	}
	n.places = make(map[string]int, len(list))
	for i, item := range list {
		symbol, _ := item.(string)
		if n.places[symbol] = i; !isName(symbol) || len(n.places) <= i {
			return badName(n, symbol)
		}
		n.symbols = append(n.symbols, symbol)
	}
	return nil
}

func (p parser) union(list []any, space string) (*node, error) {
	n := &node{kind: kindUnion, null: -1}
	seen := map[string]bool{}
	for i, item := range list {
		branch, err := p.node(item, space)
		if err != nil {
			return nil, err
		}
		name := cmp.Or(branch.name, branch.kind.String())
		if seen[name] || branch.kind == kindUnion {
			return nil, fmt.Errorf("a union holds a union, or holds %.100s twice", name)
		}
		if seen[name] = true; branch.kind == kindNull {
			n.null = i
		}
		n.branches = append(n.branches, branch)
	}
	if len(list) == 2 && n.null >= 0 {
		n.optional = n.branches[1-n.null]
	}
	return n, nil
}

func errSchemaTooLarge() error {
	return fmt.Errorf("it has more than %d types and symbols, with a named type counted at each use", maxSchemaSize)
}

// ownSize counts symbols and long text too, since JsonConverter repeats them at each use.
func (n *node) ownSize() int {
	const bytesPerType = 100
	text := len(n.name) + len(n.doc) + len(appendJSON(nil, n.props, false))
	for _, f := range n.fields {
		text += len(f.name) + len(appendJSON(nil, f.props, false))
	}
	for _, symbol := range n.symbols {
		text += bytesPerType + len(symbol)
	}
	return 1 + text/bytesPerType
}

// measure returns the size of n with its named types written out. Forty records that each
// use the one before twice make a short text, but no transform could walk them.
func measure(n *node, sizes map[*node]int, depth int) (int, error) {
	if size, ok := sizes[n]; ok {
		return size, nil
	}
	if depth > maxDepth {
		return 0, errTooDeep()
	}
	sizes[n] = 1 // for uses inside itself
	children := slices.Clone(n.branches)
	if n.items != nil {
		children = append(children, n.items)
	}
	for _, f := range n.fields {
		children = append(children, f.node)
	}
	total := n.ownSize()
	for _, child := range children {
		size, err := measure(child, sizes, depth+1)
		if err != nil {
			return 0, err
		}
		if total += size; total > maxSchemaSize {
			return 0, errSchemaTooLarge()
		}
	}
	sizes[n] = total
	return total, nil
}
