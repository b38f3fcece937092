package protobuf

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/penstock-connect/penstock/connect"
	"github.com/penstock-connect/penstock/runtime/convert/registry/internal/format"
	"github.com/penstock-connect/penstock/runtime/internal/model"
)

// maxNesting is how deep protoc and protocompile let declarations of messages nest.
const maxNesting = 31

// printer writes one file. The registry compares texts, so the layout is the registry's own.
type printer struct {
	*settings
	imports []string
	unnamed int // how many types have been given a default name
	fields  int
	// scope is the full name of the message being printed, with a dot first. open has
	// that name for it and each struct around it, by the address of its first field.
	scope string
	open  map[*connect.SchemaField]string
}

// body is a message being printed.
type body struct {
	depth                           int
	fields, oneofs, messages, enums []string
	nested                          map[string]nestedType
	taken                           map[int]bool // tags that parameters give
	lastTag                         int
}

type nestedType struct {
	text    string
	unnamed int // the printer's count before it
}

func (s *settings) Print(root *connect.Schema) (*format.Text, error) {
	switch {
	case root == nil:
		return nil, errors.New("data with no schema has no Protobuf schema to register: register one, " +
			"and set the converter's auto.register.schemas=false and use.latest.version=true")
	case wrapperFor(scalarType(root)) != "" && !model.IsLogical(root.Name):
		return &format.Text{Schema: knownFile(wrappersFile)}, nil
	case root.Type != connect.TypeStruct:
		return nil, errors.New("an array, a map, a decimal, a date or a time cannot be a whole Protobuf record: put it in a struct with HoistField")
	}
	p := &printer{settings: s, open: map[*connect.SchemaField]string{}}
	text := "syntax = \"proto3\";\n"
	if dot := strings.LastIndexByte(root.Name, '.'); dot > 0 {
		parts := strings.Split(root.Name[:dot], ".")
		for i, part := range parts {
			var err error
			if parts[i], err = s.identifier(part); err != nil {
				return nil, err
			}
		}
		p.scope = "." + strings.Join(parts, ".")
		text += "package " + p.scope[1:] + ";\n"
	}
	name, err := p.typeName(root.Name)
	if err != nil {
		return nil, err
	}
	message, err := p.message(name, root.Fields, 1)
	if err != nil {
		return nil, err
	}
	out := &format.Text{}
	if len(p.imports) > 0 {
		text += "\n"
	}
	for _, path := range p.imports {
		text += "import \"" + path + "\";\n"
		if !s.skipKnownTypes {
			out.References = append(out.References, format.Reference{Name: path, Text: &format.Text{Schema: knownFile(path)}})
		}
	}
	out.Schema = text + "\n" + message
	return out, nil
}

func (p *printer) message(name string, fields []connect.SchemaField, depth int) (string, error) {
	if depth > maxNesting {
		return "", fmt.Errorf("the schema is nested deeper than Protobuf's limit of %d", maxNesting)
	}
	outer := p.scope
	p.scope += "." + name
	defer func() { p.scope = outer }()
	if len(fields) > 0 {
		p.open[&fields[0]] = p.scope
		defer delete(p.open, &fields[0])
	}
	b := &body{depth: depth, nested: map[string]nestedType{}, taken: map[int]bool{}}
	for _, field := range fields {
		b.reserveTag(field.Schema)
		for i := 0; isUnion(field.Schema) && i < len(field.Schema.Fields); i++ {
			b.reserveTag(field.Schema.Fields[i].Schema)
		}
	}
	for _, field := range fields {
		var text string
		var err error
		if isUnion(field.Schema) {
			text, err = p.oneof(b, field.Schema)
			b.oneofs = append(b.oneofs, text)
		} else {
			text, err = p.field(b, field, false)
			b.fields = append(b.fields, text)
		}
		if err != nil {
			return "", format.InField(field.Name, err)
		}
	}
	return block("message "+name, b.fields, b.oneofs, append(b.messages, b.enums...)), nil
}

func (p *printer) oneof(b *body, union *connect.Schema) (string, error) {
	name, err := p.typeName(union.Name)
	if err != nil {
		return "", err
	}
	if len(union.Fields) > 0 && parameter(union.Fields[0].Schema, tagParameter) != "" {
		b.lastTag++ // Confluent's converter spends a tag on the oneof itself
	}
	members := make([]string, len(union.Fields))
	for i, member := range union.Fields {
		if members[i], err = p.field(b, member, true); err != nil {
			return "", format.InField(member.Name, err)
		}
	}
	return block("oneof "+name, members), nil
}

func (p *printer) field(b *body, field connect.SchemaField, inOneof bool) (string, error) {
	if err := p.count(); err != nil {
		return "", err
	}
	name, err := p.identifier(field.Name)
	if err != nil {
		return "", err
	}
	label, item := "", field.Schema
	switch {
	case item == nil:
		return "", errNoSchema
	case inOneof && isRepeated(item):
		return "", errors.New("a oneof cannot hold an array or a map")
	case item.Type == connect.TypeArray:
		if label, item = "repeated ", item.Values; item == nil || isRepeated(item) {
			return "", errors.New("a repeated field cannot hold arrays or maps: put each item in a struct")
		}
	case item.Type == connect.TypeMap:
		label = "repeated "
	case item.Optional && p.optionalForNulls && !p.wrapperForNulls && !inOneof:
		label = "optional "
	}
	tag, err := b.tag(field.Schema)
	if err != nil {
		return "", err
	}
	typeName, err := p.fieldType(b, name, item)
	if err != nil {
		return "", err
	}
	option, err := metaOption(item)
	return fmt.Sprintf("%s%s %s = %d%s;\n", label, typeName, name, tag, option), err
}

var errNoSchema = errors.New("its schema is missing or has no type")

func (p *printer) count() error {
	if p.fields++; p.fields > maxFields {
		return fmt.Errorf("the schema is over the limit of %d fields and enum symbols", maxFields)
	}
	return nil
}

func isRepeated(s *connect.Schema) bool {
	return s.Type == connect.TypeArray || s.Type == connect.TypeMap
}

func (b *body) reserveTag(s *connect.Schema) {
	if tag, err := strconv.Atoi(parameter(s, tagParameter)); err == nil {
		b.taken[tag] = true
	}
}

// tag passes over the tags that are taken, so that a transform can add a field to what was read.
func (b *body) tag(s *connect.Schema) (int, error) {
	if text := parameter(s, tagParameter); text != "" {
		return wholeNumber(tagParameter, text)
	}
	for b.lastTag++; b.taken[b.lastTag]; {
		b.lastTag++
	}
	return b.lastTag, nil
}

func wholeNumber(name, text string) (int, error) {
	n, err := strconv.ParseInt(text, 10, 32)
	if err != nil {
		return 0, fmt.Errorf("the parameter %.100q is %.100q, not a whole number", name, text)
	}
	return int(n), nil
}

// block indents the sections of a declaration, with an empty line between them.
func block(head string, sections ...[]string) string {
	var out strings.Builder
	out.WriteString(head + " {")
	for _, section := range sections {
		if len(section) > 0 {
			out.WriteByte('\n')
		}
		for _, text := range section {
			for line := range strings.Lines(text) {
				out.WriteString("  " + line)
			}
		}
	}
	return out.String() + "}\n"
}

func (p *printer) imported(path, typeName string) (string, error) {
	if !slices.Contains(p.imports, path) {
		p.imports = append(p.imports, path)
	}
	return typeName, nil
}
