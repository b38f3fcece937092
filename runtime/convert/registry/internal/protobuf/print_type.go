package protobuf

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/penstock-connect/penstock/connect"
	"github.com/penstock-connect/penstock/internal/java"
)

// fieldType returns the name of a field's type, and declares or imports that type.
func (p *printer) fieldType(b *body, field string, s *connect.Schema) (string, error) {
	switch {
	case s.Name == connect.LogicalDecimal:
		return p.imported(decimalFile, decimalMessage)
	case s.Name == connect.LogicalDate:
		return p.imported(dateFile, dateMessage)
	case s.Name == connect.LogicalTime:
		return p.imported(timeFile, timeMessage)
	case s.Name == connect.LogicalTimestamp:
		return p.imported(timestampFile, timestampMessage)
	case isUnion(s):
		return "", errors.New("a oneof cannot be repeated or inside another: put it in a struct")
	case len(s.Fields) > 0 && p.open[&s.Fields[0]] != "": // a struct inside itself
		return p.open[&s.Fields[0]], nil
	case s.Type == connect.TypeStruct || s.Type == connect.TypeMap || enumKey(s) != "":
		return p.nestedType(b, field, s)
	}
	scalar := scalarType(s)
	if scalar == "" {
		return "", errNoSchema
	}
	if s.Optional && p.wrapperForNulls {
		return p.imported(wrappersFile, string(wrapperFor(scalar)))
	}
	return scalar, nil
}

// scalarType returns the Protobuf type of a primitive, or "".
func scalarType(s *connect.Schema) string {
	wanted := parameter(s, typeParameter)
	switch s.Type {
	case connect.TypeInt8, connect.TypeInt16, connect.TypeInt32:
		if wanted == "sint32" || wanted == "sfixed32" {
			return wanted
		}
		return "int32"
	case connect.TypeInt64:
		if slices.Contains([]string{"sint64", "sfixed64", "uint32", "fixed32", "uint64", "fixed64"}, wanted) {
			return wanted
		}
		return "int64"
	case connect.TypeFloat32:
		return "float"
	case connect.TypeFloat64:
		return "double"
	case connect.TypeBoolean:
		return "bool"
	case connect.TypeString:
		return "string"
	case connect.TypeBytes:
		return "bytes"
	}
	return ""
}

// enumKey returns the parameter that marks s as an enum, or "".
func enumKey(s *connect.Schema) string {
	for _, key := range []string{enumParameter, generalizedEnum} {
		if parameter(s, key) != "" && (s.Type == connect.TypeString || s.Type == connect.TypeInt32) {
			return key
		}
	}
	return ""
}

// typeName returns the last part of a schema's name, or the next default name.
func (p *printer) typeName(name string) (string, error) {
	if name == "" {
		p.unnamed++
		return "ConnectDefault" + strconv.Itoa(p.unnamed), nil
	}
	return p.identifier(java.SimpleName(name))
}

func (p *printer) nestedType(b *body, field string, s *connect.Schema) (string, error) {
	given := s.Name
	if given == "" {
		given = parameter(s, enumKey(s))
	}
	name, err := p.typeName(given)
	switch {
	case err != nil:
		return "", err
	case s.Type == connect.TypeMap:
		name = entryName(name)
	case s.Type == connect.TypeStruct && name == field:
		name += "Message"
	}
	// A type that comes again is printed again, with the same default names, to see that it is the same.
	first, repeated := b.nested[name]
	before := p.unnamed
	if repeated {
		p.unnamed = first.unnamed
		defer func() { p.unnamed = before }()
	}
	text, section := "", &b.messages
	switch s.Type {
	case connect.TypeStruct:
		text, err = p.message(name, s.Fields, b.depth+1)
	case connect.TypeMap:
		text, err = p.message(name, []connect.SchemaField{{Name: "key", Schema: untagged(s.Keys)}, {Name: "value", Schema: untagged(s.Values)}}, b.depth+1)
	default:
		text, err = p.enum(name, s)
		section = &b.enums
	}
	switch {
	case err != nil:
		return "", err
	case !repeated:
		b.nested[name] = nestedType{text, before}
		*section = append(*section, text)
	case text != first.text:
		return "", fmt.Errorf("its type and another in the same struct differ, but both have the short name %.100q: rename one", name)
	}
	return name, nil
}

// untagged returns s without a tag, since a map's key is always 1 and its value 2.
func untagged(s *connect.Schema) *connect.Schema {
	if s == nil {
		return nil
	}
	plain := *s
	plain.Parameters = slices.DeleteFunc(slices.Clone(s.Parameters), func(f connect.Field) bool { return f.Name == tagParameter })
	return &plain
}

func (p *printer) enum(name string, s *connect.Schema) (string, error) {
	var lines []string
	prefix, numbers, aliased := enumKey(s)+".", map[int]bool{}, false
	for _, param := range s.Parameters {
		symbol, ok := strings.CutPrefix(param.Name, prefix)
		if !ok {
			continue
		}
		symbol, nameErr := p.identifier(symbol)
		number, numberErr := wholeNumber(param.Name, fmt.Sprint(param.Value))
		if err := errors.Join(nameErr, numberErr, p.count()); err != nil {
			return "", err
		}
		aliased, numbers[number] = aliased || numbers[number], true
		lines = append(lines, fmt.Sprintf("%s = %d;\n", symbol, number))
	}
	if aliased {
		lines = slices.Insert(lines, 0, "option allow_alias = true;\n")
	}
	return block("enum "+name, lines), nil
}

// metaOption prints the hints for what a Protobuf type does not say.
func metaOption(s *connect.Schema) (string, error) {
	var params []string
	add := func(key, value string) {
		params = append(params, fmt.Sprintf("    {\n      value: %q,\n      key: %q\n    }", value, key))
	}
	switch {
	case s.Name == connect.LogicalDecimal:
		for _, hint := range [][2]string{{"precision", precisionParameter}, {"scale", scaleParameter}} {
			if text := parameter(s, hint[1]); text != "" {
				if _, err := wholeNumber(hint[1], text); err != nil {
					return "", err
				}
				add(hint[0], text)
			}
		}
	case s.Type == connect.TypeInt8 || s.Type == connect.TypeInt16:
		add("connect.type", strings.ToLower(string(s.Type)))
	}
	if len(params) == 0 {
		return "", nil
	}
	return " [(confluent.field_meta) = {\n  params: [\n" + strings.Join(params, ",\n") + "\n  ]\n}]", nil
}
