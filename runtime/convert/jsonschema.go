package convert

import (
	"errors"
	"fmt"
	"strconv"
	"strings"

	"github.com/penstock-connect/penstock/connect"
	"github.com/penstock-connect/penstock/internal/java"
	"github.com/penstock-connect/penstock/runtime/internal/model"
)

// jsonPlan holds all that is the same for every value of one schema.
type jsonPlan struct {
	opening []byte // the envelope up to its payload, if there is one
	root    *jsonNode
}

// jsonNode is a schema prepared for writing. The zero node has no schema.
type jsonNode struct {
	schema            *connect.Schema
	kind              connect.Type
	required, logical bool
	fallback          any    // written in place of null
	label             []byte // of a struct's field: its name, with punctuation
	fields            []*jsonNode
	keys, values      *jsonNode
}

var schemaless = &jsonNode{}

func (n *jsonNode) orSchemaless() *jsonNode {
	if n == nil {
		return schemaless
	}
	return n
}

func (n *jsonNode) takes(kind connect.Type) bool {
	return kind != "" && !n.logical && (n.kind == kind || n.schema == nil)
}

func (n *jsonNode) mismatch(value any) error {
	switch got := model.Describe(value); {
	case n.schema == nil:
		return fmt.Errorf("%s cannot be written without a schema: make it a string or a number first, "+
			"as TimestampConverter does with target.type=string or unix", got)
	case n.logical:
		return fmt.Errorf("%s where the schema is %s", got, n.schema.Name)
	default:
		return fmt.Errorf("%s where the schema wants %s", got, model.DescribeType(n.kind))
	}
}

func (j *jsonConverter) plan(schema *connect.Schema) (*jsonPlan, error) {
	planner := jsonPlanner{useDefaults: j.rules.UseDefaults, structs: map[*connect.SchemaField][]*jsonNode{}}
	plan := &jsonPlan{root: planner.node(schema).orSchemaless()}
	if !j.envelope {
		return plan, nil
	}
	if planner.isRecursive {
		return nil, errors.New("JsonConverter: a recursive schema cannot be written beside its payload: set the converter's schemas.enable=false")
	}
	opening, err := j.appendSchema([]byte(`{"schema":`), plan.root, nil)
	if err != nil {
		return nil, fmt.Errorf("JsonConverter: a schema's default: %w", err)
	}
	plan.opening = append(opening, `,"payload":`...)
	return plan, nil
}

// jsonPlanner makes the nodes of one schema. Structs that share their fields share
// those fields' nodes, which is how a recursive schema comes to an end.
type jsonPlanner struct {
	useDefaults, isRecursive bool
	structs                  map[*connect.SchemaField][]*jsonNode
}

func (p *jsonPlanner) node(schema *connect.Schema) *jsonNode {
	if schema == nil {
		return nil
	}
	n := &jsonNode{
		schema: schema, kind: schema.Type, required: !schema.Optional,
		logical: model.IsLogical(schema.Name),
		keys:    p.node(schema.Keys), values: p.node(schema.Values), fields: p.fields(schema.Fields),
	}
	if p.useDefaults {
		n.fallback = schema.Default
	}
	return n
}

func (p *jsonPlanner) fields(fields []connect.SchemaField) []*jsonNode {
	if len(fields) == 0 {
		return nil
	}
	if nodes := p.structs[&fields[0]]; len(nodes) == len(fields) {
		p.isRecursive = p.isRecursive || nodes[len(nodes)-1] == nil
		return nodes
	}
	nodes := make([]*jsonNode, len(fields))
	p.structs[&fields[0]] = nodes
	for i, field := range fields {
		child := *p.node(field.Schema).orSchemaless()
		if i > 0 {
			child.label = []byte{','}
		}
		child.label = append(java.AppendJSONString(child.label, field.Name), ':')
		nodes[i] = &child
	}
	return nodes
}

// appendSchema writes n's schema, as that of a struct's field if field is set.
func (j *jsonConverter) appendSchema(dst []byte, n *jsonNode, field *string) (_ []byte, err error) {
	s := n.orSchemaless().schema
	if s == nil {
		return append(dst, "null"...), nil
	}
	dst = java.AppendJSONString(append(dst, `{"type":`...), jsonTypeName(s.Type))
	if dst, err = j.appendMembers(dst, n); err != nil {
		return nil, err
	}
	dst = appendMetadata(dst, s)
	if s.Default != nil {
		if dst, err = j.appendValue(append(dst, `,"default":`...), n, s.Default); err != nil {
			return nil, err
		}
	}
	if field != nil {
		dst = java.AppendJSONString(append(dst, `,"field":`...), *field)
	}
	return append(dst, '}'), nil
}

func jsonTypeName(kind connect.Type) string {
	switch kind {
	case connect.TypeFloat32:
		return "float"
	case connect.TypeFloat64:
		return "double"
	}
	return strings.ToLower(string(kind))
}

func (j *jsonConverter) appendMembers(dst []byte, n *jsonNode) (_ []byte, err error) {
	switch n.kind {
	case connect.TypeArray:
		return j.appendSchema(append(dst, `,"items":`...), n.values, nil)
	case connect.TypeMap:
		if dst, err = j.appendSchema(append(dst, `,"keys":`...), n.keys, nil); err != nil {
			return nil, err
		}
		return j.appendSchema(append(dst, `,"values":`...), n.values, nil)
	case connect.TypeStruct:
		dst = append(dst, `,"fields":[`...)
		for i, field := range n.fields {
			if i > 0 {
				dst = append(dst, ',')
			}
			if dst, err = j.appendSchema(dst, field, &n.schema.Fields[i].Name); err != nil {
				return nil, err
			}
		}
		dst = append(dst, ']')
	}
	return dst, nil
}

func appendMetadata(dst []byte, s *connect.Schema) []byte {
	dst = strconv.AppendBool(append(dst, `,"optional":`...), s.Optional)
	if s.Name != "" {
		dst = java.AppendJSONString(append(dst, `,"name":`...), s.Name)
	}
	if s.Version != 0 {
		dst = strconv.AppendInt(append(dst, `,"version":`...), int64(s.Version), 10)
	}
	if s.Doc != "" {
		dst = java.AppendJSONString(append(dst, `,"doc":`...), s.Doc)
	}
	if len(s.Parameters) == 0 {
		return dst
	}
	before := `,"parameters":{`
	for _, p := range s.Parameters {
		dst = java.AppendJSONString(append(dst, before...), p.Name)
		dst = java.AppendJSONString(append(dst, ':'), fmt.Sprint(p.Value))
		before = ","
	}
	return append(dst, '}')
}
