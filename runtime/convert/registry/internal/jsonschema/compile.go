package jsonschema

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/penstock-connect/penstock/connect"
	"github.com/penstock-connect/penstock/runtime/internal/model"
)

type compiler struct {
	expander
	optionalUnlessRequired bool
	defaults               reader // one budget for them all
}

func compile(all documents, optionalUnlessRequired bool) (*node, error) {
	c := compiler{
		expander:               expander{documents: all, members: map[*connect.Map]map[string]any{}},
		optionalUnlessRequired: optionalUnlessRequired,
		defaults:               reader{budget: readBudget, keepNulls: true},
	}
	root := c.node(&part{value: all[0].root, document: all[0]})
	if c.err != nil {
		return nil, c.err
	}
	return root, nil
}

// node compiles the schemas that all describe one value.
func (c *compiler) node(schemas ...*part) *node {
	var all parts
	for _, p := range schemas {
		all = c.expand(all, p)
	}
	n := c.shape(all)
	c.annotate(n, all)
	return n
}

func newNode(kind kind, connectType connect.Type) *node {
	return &node{kind: kind, schema: &connect.Schema{Type: connectType}, cost: 1}
}

func newUntyped(kind kind) *node {
	n := newNode(kind, "")
	n.nullable, n.hasUntyped = true, true
	return n
}

func (c *compiler) shape(all parts) *node {
	name, _ := keyword[string](all, "type")
	names, _ := keyword[[]any](all, "type")
	_, properties := keyword[*connect.Map](all, "properties")
	_, items := keyword[*connect.Map](all, "items")
	alternatives, in := keyword[[]any](all, "oneOf")
	if in == nil {
		alternatives, in = keyword[[]any](all, "anyOf")
	}
	var branches []*node
	switch {
	// Beside a structure or a scalar type, alternatives only add constraints.
	case in != nil && properties == nil && items == nil && (name == "" || name == "object" || name == "array"):
		for i := 0; i < len(alternatives) && c.err == nil; i++ {
			branches = append(branches, c.node(in.child(alternatives[i])))
		}
	case name != "":
		return c.typed(all, name)
	case names != nil:
		for i := 0; i < len(names) && c.spend(len(all), 0); i++ {
			name, _ := names[i].(string)
			branches = append(branches, c.typed(all, name))
		}
	case properties != nil:
		return c.typed(all, "object")
	case items != nil:
		return c.typed(all, "array")
	case len(enumOf(all)) > 0 && c.spend(len(enumOf(all)), 0) && !slices.ContainsFunc(enumOf(all), isNotString):
		return c.typed(all, "string")
	}
	return unionOf(branches)
}

func isNotString(value any) bool { return model.TypeOf(value) != connect.TypeString }

func enumOf(all parts) []any {
	if value, in := keyword[any](all, "const"); in != nil {
		return []any{value}
	}
	values, _ := keyword[[]any](all, "enum")
	return values
}

// unionOf makes null and one other type an optional of that type.
func unionOf(branches []*node) *node {
	count := len(branches)
	branches = slices.DeleteFunc(branches, func(b *node) bool { return b.kind == null })
	nullable := len(branches) < count || slices.ContainsFunc(branches, func(b *node) bool { return b.nullable })
	n := newNode(union, connect.TypeStruct)
	switch {
	case count == 0:
		return newUntyped(untyped)
	case len(branches) == 0:
		return newUntyped(null)
	case len(branches) == 1 && nullable:
		n = branches[0]
	default:
		n.schema.Name = unionName
		for i, b := range branches {
			b.schema.Optional = true
			n.add(unionName+".field."+strconv.Itoa(i), b)
		}
		n.cost += len(branches)
	}
	n.nullable, n.schema.Optional = nullable, nullable
	return n
}

func (n *node) add(name string, member *node) {
	n.members = append(n.members, member)
	n.schema.Fields = append(n.schema.Fields, connect.SchemaField{Name: name, Schema: member.schema})
	n.hasUntyped = n.hasUntyped || member.hasUntyped
}

func (c *compiler) typed(all parts, name string) *node {
	hint, _ := keyword[string](all, "connect.type")
	pick := func(choices ...connect.Type) *node {
		i := slices.IndexFunc(choices, func(t connect.Type) bool { return strings.EqualFold(string(t), hint) })
		return newNode(scalar, choices[max(i, 0)])
	}
	switch name {
	case "null":
		return newUntyped(null)
	case "boolean":
		return pick(connect.TypeBoolean)
	case "string":
		return pick(connect.TypeString, connect.TypeBytes)
	case "integer":
		return pick(connect.TypeInt64, connect.TypeInt32, connect.TypeInt16, connect.TypeInt8)
	case "number":
		return pick(connect.TypeFloat64, connect.TypeFloat32, connect.TypeBytes)
	case "array":
		return c.array(all, hint == "map")
	case "object":
		_, properties := keyword[*connect.Map](all, "properties")
		if values, in := keyword[*connect.Map](all, "additionalProperties"); in != nil && properties == nil {
			n := holder(objectMap, connect.TypeMap, c.node(in.child(values)))
			n.schema.Keys = &connect.Schema{Type: connect.TypeString}
			return n
		}
		return c.object(all)
	}
	c.fail(fmt.Errorf("%.100q is not a type of JSON Schema", name))
	return newUntyped(untyped)
}

func holder(kind kind, connectType connect.Type, items *node) *node {
	n := newNode(kind, connectType)
	n.items, n.schema.Values, n.hasUntyped = items, items.schema, items.hasUntyped
	return n
}

func (c *compiler) array(all parts, isMap bool) *node {
	items := newUntyped(untyped)
	if schema, in := keyword[*connect.Map](all, "items"); in != nil {
		items = c.node(in.child(schema))
	}
	if !isMap {
		return holder(array, connect.TypeArray, items)
	}
	n, key, value := holder(entryMap, connect.TypeMap, items), items.property("key"), items.property("value")
	if key == nil || value == nil {
		c.fail(errors.New("an array whose connect.type is map needs items with the properties key and value"))
		return n
	}
	n.schema.Keys, n.schema.Values = key.schema, value.schema
	return n
}

func (c *compiler) object(all parts) *node {
	n := newNode(object, connect.TypeStruct)
	var names []string
	schemas, required := map[string][]*part{}, map[string]bool{}
	for _, p := range all {
		n.closed = n.closed || p.keywords["additionalProperties"] == false && p.keywords["patternProperties"] == nil
		listed, _ := p.keywords["required"].([]any)
		for _, item := range listed {
			name, _ := item.(string)
			if required[name] = true; !c.spend(1, len(name)) {
				return n
			}
		}
		properties, _ := p.keywords["properties"].(*connect.Map)
		for i := 0; properties != nil && i < len(properties.Entries) && c.err == nil; i++ {
			name := properties.Entries[i].Key.(string)
			if c.spend(1, len(name)); schemas[name] == nil {
				names = append(names, name)
			}
			schemas[name] = append(schemas[name], p.child(properties.Entries[i].Value))
		}
	}
	members := make(map[string]*node, len(names))
	for _, name := range names {
		member := c.node(schemas[name]...)
		member.required, member.cost = required[name], member.cost+len(name)/bytesPerPart
		member.schema.Optional = member.schema.Optional || c.optionalUnlessRequired && !member.required
		members[name] = member
	}
	slices.SortStableFunc(names, func(a, b string) int { return cmp.Compare(members[a].index, members[b].index) })
	n.places = make(map[string]int, len(names))
	for i, name := range names {
		n.places[name] = i
		n.add(name, members[name])
	}
	return n
}

// annotate adds what is not structure. The inner schema of an optional has had its turn, and wins.
func (c *compiler) annotate(n *node, all parts) {
	s := n.schema
	title, _ := keyword[string](all, "title")
	doc, _ := keyword[string](all, "description")
	if !c.spend(0, len(title)+len(doc)) {
		return
	}
	if title != unionName && (!model.IsLogical(title) || s.Type == logicalType(title)) {
		s.Name = cmp.Or(s.Name, title)
	}
	s.Doc = cmp.Or(s.Doc, doc)
	if version, _ := keyword[int64](all, "connect.version"); version > 0 && version <= math.MaxInt32 {
		s.Version = cmp.Or(s.Version, int(version))
	}
	var in *part
	if n.index, in = keyword[int64](all, "connect.index"); in == nil {
		n.index = math.MaxInt64
	}
	if parameters, in := keyword[*connect.Map](all, "connect.parameters"); in != nil && s.Parameters == nil {
		for _, e := range parameters.Entries {
			value, ok := e.Value.(string)
			if number, isNumber := model.AppendScalar(nil, e.Value); isNumber {
				value, ok = string(number), true
			}
			if name := e.Key.(string); c.spend(1, len(name)+len(value)) && ok {
				s.Parameters = append(s.Parameters, connect.Field{Name: name, Value: value})
			}
		}
	}
	if values := enumOf(all); values != nil && n.enum == nil && c.spend(len(values), 0) {
		c.addEnum(n, values)
	}
	if value, in := keyword[any](all, "default"); in != nil && s.Default == nil {
		c.addDefault(n, value)
	}
}

func logicalType(name string) connect.Type {
	switch name {
	case connect.LogicalDecimal:
		return connect.TypeBytes
	case connect.LogicalTimestamp:
		return connect.TypeInt64
	}
	return connect.TypeInt32
}

func (c *compiler) addEnum(n *node, values []any) {
	if slices.ContainsFunc(values, isContainer) {
		return
	}
	n.enum = make(map[string]bool, len(values))
	isNamed := n.schema.Type == connect.TypeString && n.schema.Parameters.Get(enumName) == nil
	if isNamed {
		n.schema.Parameters = append(n.schema.Parameters, connect.Field{Name: enumName, Value: ""})
	}
	for i := 0; i < len(values) && c.err == nil; i++ {
		digest := digestOf(values[i], false)
		if symbol, ok := values[i].(string); c.spend(0, len(digest)) && ok && isNamed && !n.enum[digest] {
			n.schema.Parameters = append(n.schema.Parameters, connect.Field{Name: enumName + "." + symbol, Value: symbol})
		}
		n.enum[digest] = true
	}
}

func isContainer(value any) bool {
	kind := model.TypeOf(value)
	return kind == connect.TypeMap || kind == connect.TypeArray
}

// addDefault passes over a default that does not fit, since JSON Schema allows one.
func (c *compiler) addDefault(n *node, value any) {
	r, before := &c.defaults, c.defaults.budget
	r.incomplete = false
	if read, err := r.value(n, value); r.budget < 0 {
		c.fail(errTooLarge)
	} else if err == nil && !r.incomplete {
		n.schema.Default, n.defaultCost = read, before-r.budget
	}
}
