package avro

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/penstock-connect/penstock/connect"
	"github.com/penstock-connect/penstock/runtime/convert/registry/internal/format"
	"github.com/penstock-connect/penstock/runtime/internal/model"
)

// connectBuilder makes the Connect schema for one Avro schema.
type connectBuilder struct {
	*settings
	// named has a schema for each named type. Its uses are copies that share its
	// fields, so a record that holds itself gives a schema with a cycle.
	named    map[*node]*connect.Schema
	unions   int
	writer   defaultWriter
	defaults []pendingDefault
}

// pendingDefault waits until every schema is whole, since reading it needs them.
type pendingDefault struct {
	node   *node
	schema *connect.Schema
	bytes  []byte
}

func toConnect(o *settings, root *node, version int) (*connect.Schema, error) {
	b := &connectBuilder{settings: o, named: map[*node]*connect.Schema{}}
	s, err := b.use(root, nil)
	if err != nil {
		return nil, err
	}
	if s.Version == 0 && !b.unwraps(root) {
		s.Version = version
	}
	for _, d := range b.defaults {
		// Java too ignores a default that it cannot read.
		d.schema.Default, _ = b.readAll(d.node, d.schema, d.bytes, true)
	}
	expansion := defaultWriter{}
	for _, d := range b.defaults {
		expansion.expand(d.schema, nil, 0)
	}
	if b.writer.exhausted() || expansion.exhausted() {
		return nil, errDefaultsTooLarge()
	}
	return s, nil
}

// unwraps reports whether n is a union that Connect shows as its one type.
func (o *settings) unwraps(n *node) bool {
	return n.optional != nil || len(n.branches) == 1 && o.flattenUnions
}

// use returns a new schema for one use of n. A field passes its properties, which hold its doc and default.
func (b *connectBuilder) use(n *node, ofField object) (*connect.Schema, error) {
	if b.unwraps(n) {
		s, err := b.use(cmp.Or(n.optional, n.branches[0]), ofField.without("default"))
		if err == nil {
			s.Optional = n.optional != nil
		}
		return s, err
	}
	base, err := b.base(n)
	if err != nil {
		return nil, err
	}
	s := *base
	if b.fieldDocs {
		s.Doc = cmp.Or(ofField.text("doc"), s.Doc)
	}
	from, name := ofField, "default"
	if from.index(name) < 0 {
		from, name = n.props, "connect.default"
	}
	if from.index(name) < 0 {
		return &s, nil
	}
	if d := b.writer.encode(n, from.get(name)); d.valid {
		b.defaults = append(b.defaults, pendingDefault{n, &s, d.bytes})
		if b.metadata && !b.fieldDocs && n.props.get("connect.default") == nil {
			s.Parameters = append(slices.Clip(s.Parameters), connect.Field{Name: fieldDefaultParam, Value: "true"})
		}
	}
	return &s, nil
}

var connectTypes = [...]connect.Type{
	kindBoolean: connect.TypeBoolean, kindInt: connect.TypeInt32, kindLong: connect.TypeInt64,
	kindFloat: connect.TypeFloat32, kindDouble: connect.TypeFloat64,
	kindBytes: connect.TypeBytes, kindFixed: connect.TypeBytes, kindString: connect.TypeString, kindEnum: connect.TypeString,
	kindArray: connect.TypeArray, kindMap: connect.TypeMap, kindRecord: connect.TypeStruct, kindUnion: connect.TypeStruct,
}

func (b *connectBuilder) base(n *node) (s *connect.Schema, err error) {
	if s = b.named[n]; s != nil {
		return s, nil
	}
	s = &connect.Schema{Type: connectTypes[n.kind]}
	if err := b.label(s, n); err != nil {
		return nil, err
	}
	if n.name != "" {
		b.named[n] = s
	}
	switch {
	case n.kind == kindNull:
		err = errors.New("null is a type only in a union with another")
	case n.kind == kindInt && n.logical == "":
		s.Type = connect.Type("INT" + strconv.Itoa(n.bits))
	case n.kind == kindMap:
		s.Keys = &connect.Schema{Type: connect.TypeString}
		s.Values, err = b.use(n.items, nil)
	case n.kind == kindArray && n.items.isEntry:
		// By way of the record, which may hold this map again.
		var entry *connect.Schema
		if entry, err = b.base(n.items); err == nil && entry.Fields[1].Schema == nil {
			err = errors.New("the entries of a map hold such entries again")
		}
		if err == nil {
			s.Type, s.Keys, s.Values = connect.TypeMap, entry.Fields[0].Schema, entry.Fields[1].Schema
		}
	case n.kind == kindArray:
		s.Values, err = b.use(n.items, nil)
	case n.kind == kindUnion:
		err = b.fillUnion(s, n)
	case n.kind == kindRecord:
		s.Fields = make([]connect.SchemaField, len(n.fields))
		for i, f := range n.fields {
			if s.Fields[i].Name = f.name; n.isEntry {
				f.props = nil // Java takes only the types of a map's key and value
			}
			if s.Fields[i].Schema, err = b.use(f.node, f.props); err != nil {
				return nil, format.InField(f.name, err)
			}
		}
	}
	return s, err
}

func (b *connectBuilder) fillUnion(s *connect.Schema, n *node) error {
	s.Name, s.Optional = unionStruct, n.null >= 0
	if b.generalized {
		s.Name = "connect_union_" + strconv.Itoa(b.unions)
		s.Parameters = connect.Fields{{Name: generalUnionParam, Value: s.Name}}
		b.unions++
	}
	taken := map[string]bool{}
	for i, branch := range n.branches {
		if i == n.null {
			continue
		}
		name := cmp.Or(branch.name, branch.kind.String())
		if b.generalized {
			name = "connect_union_field_" + strconv.Itoa(i)
		} else if !b.enhanced {
			_, name = splitName(name)
		}
		if taken[name] {
			return fmt.Errorf("a union has two types named %.100q: set the converter's enhanced.avro.schema.support=true", name)
		}
		taken[name] = true
		member, err := b.use(branch, nil)
		if err != nil {
			return err
		}
		member.Optional = true
		s.Fields = append(s.Fields, connect.SchemaField{Name: name, Schema: member})
	}
	return nil
}

// label sets the name, the version, the doc and the parameters of s.
func (b *connectBuilder) label(s *connect.Schema, n *node) error {
	s.Name = cmp.Or(n.props.text("connect.name"), n.name)
	if strings.HasPrefix(s.Name, unnamedRecord) {
		s.Name = ""
	}
	if logical := connectLogical(n.logical); logical != "" {
		s.Name, s.Version = logical, 1
	} else if model.IsLogical(s.Name) {
		return fmt.Errorf("%s cannot be a %s", n.describe(), s.Name)
	}
	if version, ok := n.props.integer("connect.version"); ok && version >= 0 {
		s.Version = version
	}
	if b.fieldDocs {
		s.Doc = cmp.Or(n.doc, n.props.text("connect.doc"))
	} else if b.metadata {
		s.Doc = n.props.text("connect.doc")
	}
	parameters := b.ownParameters(n)
	if given, _ := n.props.get("connect.parameters").(object); b.metadata {
		for _, p := range given {
			if n.logical != logicalDecimal || p.Name != "scale" { // the bytes have the scale of the Avro type
				parameters.add(p.Name, plainText(p.Value))
			}
		}
	}
	for _, p := range n.props {
		if strings.HasPrefix(p.Name, "avro") {
			parameters.add(p.Name, plainText(p.Value))
		}
	}
	s.Parameters = connect.Fields(parameters.distinct())
	return nil
}

// ownParameters gives the parameters that keep what Connect's types cannot say of n.
func (b *connectBuilder) ownParameters(n *node) (parameters object) {
	if n.logical == logicalDecimal {
		parameters.add("scale", strconv.Itoa(n.scale))
		if n.precision != 0 && n.precision != defaultPrecision {
			parameters.add(precisionParam, strconv.Itoa(n.precision))
		}
	}
	_, short := splitName(n.name)
	switch keepsDocs := b.metadata && !b.fieldDocs; {
	case n.kind == kindFixed:
		parameters.add(fixedSizeParam, strconv.Itoa(n.size))
	case n.kind == kindRecord && keepsDocs:
		parameters.addText(recordDocParam, n.doc)
		for _, f := range n.fields {
			parameters.addText(fieldDocParam+f.name, f.props.text("doc"))
		}
	case n.kind == kindEnum && keepsDocs:
		parameters.addText(enumDocParam+short, n.doc)
		parameters.addText(enumDefaultParam+short, n.props.text("default"))
	case n.kind == kindEnum && b.metadata:
		parameters.addText(oldEnumDocParam, n.doc)
	}
	if n.kind == kindEnum {
		parameters.add(b.enumKey(), n.name)
	}
	for i, symbol := range n.symbols {
		value := symbol
		if b.generalized {
			value = strconv.Itoa(i)
		}
		parameters.add(b.enumKey()+"."+symbol, value)
	}
	if b.metadata && b.fieldDocs {
		parameters.addText(oldRecordDocParam, n.doc)
	}
	return parameters
}

func plainText(tree any) string {
	if text, ok := tree.(string); ok {
		return text
	}
	return string(appendJSON(nil, tree, false))
}
