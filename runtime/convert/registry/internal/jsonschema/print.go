package jsonschema

import (
	"errors"
	"fmt"
	"strconv"
	"strings"

	"github.com/penstock-connect/penstock/connect"
	"github.com/penstock-connect/penstock/internal/java"
	"github.com/penstock-connect/penstock/runtime/convert/registry/internal/format"
)

const (
	maxPrintDepth  = 64
	maxPrintLength = 4 << 20
)

func (f *jsonFormat) Print(s *connect.Schema) (*format.Text, error) {
	if s == nil {
		// The only schema to register would be {}, which tells consumers nothing.
		return nil, errors.New("the data has no schema to register: give it one, as ParseJson can, " +
			"or set the converter's auto.register.schemas=false and use.latest.version=true")
	}
	p := printer{format: f}
	if p.schema(s, s.Optional, noIndex); p.err != nil {
		return nil, p.err
	}
	return &format.Text{Schema: string(p.out)}, nil
}

// printer writes members in the order of Confluent's converter, since a registry compares the text.
type printer struct {
	format *jsonFormat
	out    []byte
	depth  int
	err    error
}

const noIndex = -1

func (p *printer) raw(text string)  { p.out = append(p.out, text...) }
func (p *printer) text(text string) { p.out = java.AppendJSONString(p.out, text) }

// next separates a member or an item from the one before.
func (p *printer) next() {
	if last := p.out[len(p.out)-1]; last != '{' && last != '[' {
		p.raw(",")
	}
}

func (p *printer) key(name string) {
	p.next()
	p.text(name)
	p.raw(":")
}

func (p *printer) member(name, value string) {
	if value != "" {
		p.key(name)
		p.text(value)
	}
}

func (p *printer) index(index int) {
	if index != noIndex {
		p.key("connect.index")
		p.raw(strconv.Itoa(index))
	}
}

func (p *printer) child(s *connect.Schema, index int) { p.schema(s, s != nil && s.Optional, index) }

func (p *printer) schema(s *connect.Schema, optional bool, index int) {
	if p.err == nil && (p.depth == maxPrintDepth || len(p.out) > maxPrintLength) {
		p.err = fmt.Errorf("the schema is recursive, nests more than %d deep or is longer than %d MiB", maxPrintDepth, maxPrintLength>>20)
	}
	if p.err != nil {
		return
	}
	p.depth++
	p.raw("{")
	switch {
	case s == nil:
		p.index(index)
	case isUnion(s):
		p.openOneOf(optional, index)
		for i, branch := range s.Fields {
			p.next()
			p.schema(branch.Schema, false, i)
		}
		p.raw("]")
	case optional:
		p.openOneOf(true, index)
		p.raw(",{")
		p.members(s, noIndex)
		p.raw("}]")
	default:
		p.members(s, index)
	}
	p.raw("}")
	p.depth--
}

func isUnion(s *connect.Schema) bool { return s.Type == connect.TypeStruct && s.Name == unionName }

func (p *printer) openOneOf(withNull bool, index int) {
	p.index(index)
	p.key("oneOf")
	if p.raw("["); withNull {
		p.raw(`{"type":"null"}`)
	}
}

// isObjectMap reports whether a map is written as an object, and not as an array of entries.
func isObjectMap(s *connect.Schema) bool {
	return s.Keys != nil && s.Keys.Type == connect.TypeString && !s.Keys.Optional
}

func (p *printer) types(s *connect.Schema) (jsonType, connectType string) {
	name := strings.ToLower(string(s.Type))
	switch s.Type {
	case connect.TypeInt8, connect.TypeInt16, connect.TypeInt32, connect.TypeInt64:
		return "integer", name
	case connect.TypeFloat32, connect.TypeFloat64:
		return "number", name
	case connect.TypeBytes:
		if s.Name == connect.LogicalDecimal && p.format.numericDecimals {
			return "number", name
		}
		return "string", name
	case connect.TypeMap:
		if isObjectMap(s) {
			return "object", name
		}
		return "array", name
	case connect.TypeStruct:
		return "object", ""
	}
	if isEnum(s) {
		return "", ""
	}
	return name, ""
}

func isEnum(s *connect.Schema) bool {
	return s.Type == connect.TypeString && s.Parameters.Get(enumName) != nil
}

func (p *printer) members(s *connect.Schema, index int) {
	jsonType, connectType := p.types(s)
	p.member("type", jsonType)
	p.member("title", s.Name)
	p.member("description", s.Doc)
	if s.Default != nil {
		p.key("default")
		w := writer{format: p.format}
		out, err := w.value(p.out, s, nil, s.Default)
		if err != nil {
			p.err = fmt.Errorf("a schema's default: %w", err)
			return
		}
		p.out = out
	}
	p.index(index)
	if s.Version != 0 {
		p.key("connect.version")
		p.raw(strconv.Itoa(s.Version))
	}
	p.member("connect.type", connectType)
	p.parameters(s.Parameters)
	p.content(s)
}

func (p *printer) parameters(all connect.Fields) {
	var kept connect.Fields
	for _, parameter := range all {
		if !strings.HasPrefix(parameter.Name, namespace) {
			kept = append(kept, parameter)
		}
	}
	if kept == nil {
		return
	}
	java.SortAsHashMap(kept, hashMapCapacity, func(f connect.Field) int32 { return java.HashCode(f.Name) })
	p.key("connect.parameters")
	p.raw("{")
	for _, parameter := range kept {
		p.key(parameter.Name)
		p.text(fmt.Sprint(parameter.Value))
	}
	p.raw("}")
}

const hashMapCapacity = 16

func (p *printer) content(s *connect.Schema) {
	switch {
	case isEnum(s):
		p.key("enum")
		p.raw("[")
		for _, parameter := range s.Parameters {
			if symbol, ok := strings.CutPrefix(parameter.Name, enumName+"."); ok {
				p.next()
				p.text(symbol)
			}
		}
		p.raw("]")
	case s.Type == connect.TypeArray:
		p.key("items")
		p.child(s.Values, noIndex)
	case s.Type == connect.TypeMap && isObjectMap(s):
		p.key("additionalProperties")
		p.child(s.Values, noIndex)
	case s.Type == connect.TypeMap:
		p.key("items")
		p.raw(`{"type":"object"`)
		p.properties([]connect.SchemaField{{Name: "key", Schema: s.Keys}, {Name: "value", Schema: s.Values}})
		p.raw("}")
	case s.Type == connect.TypeStruct:
		if p.properties(s.Fields); !p.format.openObjects {
			p.key("additionalProperties")
			p.raw("false")
		}
	}
}

func (p *printer) properties(fields []connect.SchemaField) {
	if len(fields) == 0 {
		return
	}
	order := make([]int, len(fields))
	for i := range order {
		order[i] = i
	}
	java.SortAsHashMap(order, hashMapCapacity, func(i int) int32 { return java.HashCode(fields[i].Name) })
	p.key("properties")
	p.raw("{")
	for _, i := range order {
		p.key(fields[i].Name)
		p.child(fields[i].Schema, i)
	}
	p.raw("}")
}
