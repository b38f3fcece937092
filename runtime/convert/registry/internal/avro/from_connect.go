package avro

import (
	"cmp"
	"errors"
	"fmt"
	"net/url"
	"strconv"
	"strings"

	twmb "github.com/twmb/avro"

	"github.com/penstock-connect/penstock/connect"
	"github.com/penstock-connect/penstock/runtime/convert/registry/internal/format"
)

// avroBuilder makes the Avro schema for one Connect schema.
type avroBuilder struct {
	*settings
	identities identities
	defined    map[string]*node // by name and content
	uses       map[string]int   // of each name
	taken      map[string]bool
	anything   *node
	size       int
}

func fromConnect(o *settings, s *connect.Schema) (*node, error) {
	b := &avroBuilder{settings: o, defined: map[string]*node{}, uses: map[string]int{}, taken: map[string]bool{}}
	return b.node(s, 0)
}

func (b *avroBuilder) node(s *connect.Schema, depth int) (*node, error) {
	n, err := b.required(s, depth)
	if err != nil || s == nil || !s.Optional {
		return n, err
	}
	null := &node{kind: kindNull}
	switch {
	case n.kind == kindUnion:
		n.branches = append([]*node{null}, n.branches...)
		return n, nil
	case s.Default != nil && s.Type != connect.TypeStruct:
		return &node{kind: kindUnion, branches: []*node{n, null}}, nil
	}
	return &node{kind: kindUnion, branches: []*node{null, n}}, nil
}

// required makes the type for s as if s were not optional.
func (b *avroBuilder) required(s *connect.Schema, depth int) (n *node, err error) {
	if b.size++; b.size > maxSchemaSize {
		return nil, errSchemaTooLarge()
	}
	if depth > maxDepth {
		return nil, errTooDeep()
	}
	if s == nil {
		if b.anything == nil {
			b.anything, b.taken[entryRecord] = anythingSchema(), true
		}
		return b.anything, nil
	}
	if isUnion(s) {
		return b.union(s, depth)
	}
	n = &node{}
	if n.props, err = b.properties(s); err != nil {
		return nil, err
	}
	switch s.Type {
	case connect.TypeBoolean:
		n.kind = kindBoolean
	case connect.TypeInt8, connect.TypeInt16, connect.TypeInt32:
		n.kind = kindInt
	case connect.TypeInt64:
		n.kind = kindLong
	case connect.TypeFloat32:
		n.kind = kindFloat
	case connect.TypeFloat64:
		n.kind = kindDouble
	case connect.TypeString:
		return b.text(n, s)
	case connect.TypeBytes:
		return b.bytes(n, s)
	case connect.TypeArray:
		n.kind = kindArray
		n.items, err = b.node(s.Values, depth+1)
	case connect.TypeMap:
		err = b.fillMap(n, s, depth)
	case connect.TypeStruct:
		n.doc = param(s, recordDocParam)
		if b.fieldDocs {
			n.doc = param(s, oldRecordDocParam)
		}
		return b.record(n, cmp.Or(s.Name, unnamedRecord), s, s.Fields, depth)
	default:
		err = fmt.Errorf("%.100q is not a type of Connect's", s.Type)
	}
	return n, err
}

func (b *avroBuilder) union(s *connect.Schema, depth int) (*node, error) {
	n := &node{kind: kindUnion}
	for _, f := range s.Fields {
		branch, err := b.required(f.Schema, depth+1)
		if err != nil {
			return nil, format.InField(f.Name, err)
		}
		n.branches = append(n.branches, branch)
	}
	return n, nil
}

func (b *avroBuilder) text(n *node, s *connect.Schema) (*node, error) {
	name := param(s, b.enumKey())
	if n.kind = kindString; name == "" || !b.enhanced && !b.generalized {
		return n, nil
	}
	n.kind = kindEnum
	for _, p := range s.Parameters {
		if symbol, ok := strings.CutPrefix(p.Name, b.enumKey()+"."); ok {
			n.symbols = append(n.symbols, symbol)
		}
	}
	_, short := splitName(b.scrubbedPath(s.Name))
	n.doc = param(s, enumDocParam+short)
	if b.fieldDocs {
		n.doc = param(s, oldEnumDocParam)
	} else if symbol := param(s, enumDefaultParam+short); symbol != "" {
		n.props = append(object{{Name: "default", Value: symbol}}, n.props...)
	}
	return b.define(n, name, fmt.Sprintf("%q", n.symbols))
}

func (b *avroBuilder) bytes(n *node, s *connect.Schema) (_ *node, err error) {
	size := param(s, fixedSizeParam)
	if n.kind = kindBytes; size == "" || s.Name == "" {
		return n, nil
	}
	n.kind = kindFixed
	if n.size, err = intParam(s, fixedSizeParam, 0); err != nil {
		return nil, err
	}
	return b.define(n, s.Name, size+" "+param(s, "scale")+" "+param(s, precisionParam))
}

func (b *avroBuilder) hasTextKeys(s *connect.Schema) bool {
	return s.Keys != nil && s.Keys.Type == connect.TypeString && (!s.Keys.Optional || b.optionalKeys)
}

func (b *avroBuilder) fillMap(n *node, s *connect.Schema, depth int) (err error) {
	if b.hasTextKeys(s) {
		n.kind = kindMap
		n.items, err = b.node(s.Values, depth+1)
		return err
	}
	pair := []connect.SchemaField{{Name: "key", Schema: s.Keys}, {Name: "value", Schema: s.Values}}
	n.kind = kindArray
	entry := &node{}
	if n.items, err = b.record(entry, cmp.Or(s.Name, entryRecord), &connect.Schema{}, pair, depth); err == nil && n.items == entry && entry.name != entryRecord {
		entry.props.add("connect.internal.type", "MapEntry")
	}
	return err
}

// record fills in n, or returns the record that is already defined for the same fields.
func (b *avroBuilder) record(n *node, name string, s *connect.Schema, fields []connect.SchemaField, depth int) (*node, error) {
	n.kind = kindRecord
	content := b.identities.ofFields(fields, depth)
	if name == unnamedRecord {
		content = strconv.Itoa(b.identities.of(s, depth))
	}
	if defined, err := b.define(n, name, content); defined != n {
		return defined, err
	}
	for _, from := range fields {
		f, err := b.field(s, from, depth)
		if err != nil {
			return nil, format.InField(from.Name, err)
		}
		n.fields = append(n.fields, f)
	}
	return n, nil
}

func (b *avroBuilder) field(parent *connect.Schema, from connect.SchemaField, depth int) (f field, err error) {
	f.name = b.scrubbed(from.Name)
	if twmb.JavaNaming(f.name) != nil {
		return f, errBadName
	}
	s := from.Schema
	if f.node, err = b.node(s, depth+1); err != nil || s == nil {
		return f, err
	}
	if b.fieldDocs {
		f.props.addText("doc", s.Doc)
	} else {
		f.props.addText("doc", param(parent, fieldDocParam+from.Name))
	}
	if s.Default == nil && !s.Optional {
		return f, nil
	}
	style := defaultStyle{avroBuilder: b, ofField: true}
	value, err := style.tree(s, s.Default, 0)
	if err == nil {
		f.props.add("default", value)
	} else if errors.Is(err, errPairsInDefault) {
		err = nil
	}
	return f, err
}

var errBadName = errors.New("an Avro name has only letters, digits and _, and starts with no digit: rename it, or set the converter's scrub.invalid.names=true")

// define names n, or returns the type that already has this name and content.
// If another type has the name, n's gets a number.
func (b *avroBuilder) define(n *node, name, content string) (*node, error) {
	name = b.scrubbedPath(name)
	key := fmt.Sprintf("%s %q %s", n.kind, name, content)
	if earlier := b.defined[key]; earlier != nil {
		return earlier, nil
	}
	if _, short := splitName(name); twmb.JavaNaming(short) != nil {
		return nil, fmt.Errorf("schema %.100q: %w", name, errBadName)
	}
	for n.name = name; b.taken[n.name]; n.name = name + strconv.Itoa(b.uses[name]+1) {
		b.uses[name]++
	}
	b.defined[key], b.taken[n.name] = n, true
	return n, nil
}

func (o *settings) scrubbedPath(full string) string {
	parts := strings.Split(full, ".")
	for i, part := range parts {
		parts[i] = o.scrubbed(part)
	}
	return strings.Join(parts, ".")
}

// scrubbed encodes a name as Java's URLEncoder does, and then replaces what is still illegal.
func (o *settings) scrubbed(name string) string {
	if !o.scrub || name == "" {
		return name
	}
	name = strings.ReplaceAll(url.QueryEscape(strings.ReplaceAll(name, "*", "_")), "~", "%7E")
	if name[0] >= '0' && name[0] <= '9' {
		name = "x" + name
	}
	return strings.Map(func(r rune) rune {
		if strings.ContainsRune("%+-.", r) {
			return '_'
		}
		return r
	}, name)
}
