package protobuf

import (
	"fmt"
	"strconv"

	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/penstock-connect/penstock/connect"
	"github.com/penstock-connect/penstock/runtime/convert/registry/internal/format"
)

// reader turns a Protobuf value into a Connect value of its schema.
type reader struct {
	schema *connect.Schema
	read   func(protoreflect.Value) (any, error)
}

// planner makes the readers of one message. A type is planned anew each time that it
// is used outside itself, so its count of fields is also what transforms and converters will walk.
type planner struct {
	*settings
	hints         map[protoreflect.FullName]hints
	open          map[protoreflect.FullName]members // the messages that are being planned
	depth, fields int
	// slots is how many values are made for each message, whatever its bytes hold.
	slots map[protoreflect.FullName]int
	// repeated is how many bytes of names and symbols the readers have given out for one record.
	repeated int
}

func (p *planner) count(n int) error {
	if p.fields += n; p.fields > maxFields {
		return fmt.Errorf("the schema is over the limit of %d fields and enum symbols, counting a type each time that it is used", maxFields)
	}
	return nil
}

func (p *planner) name(d protoreflect.Descriptor) string {
	if p.fullNames {
		return string(d.FullName())
	}
	return string(d.Name())
}

// inside plans the fields of m.
func (p *planner) inside(m protoreflect.MessageDescriptor, plan func() error) error {
	if p.depth >= maxDepth {
		return fmt.Errorf("the schema's messages are nested deeper than the limit of %d", maxDepth)
	}
	before := p.fields
	p.depth++
	err := plan()
	p.depth--
	slots := m.Fields().Len() + m.Oneofs().Len()
	if p.structForNulls {
		slots += p.fields - before
	}
	p.slots[m.FullName()] = max(p.slots[m.FullName()], slots)
	return err
}

// members are the fields of a struct, each with its reader.
type members struct {
	fields  []connect.SchemaField
	readers []reader
}

// message reads a struct. Where a message holds itself, the inner use shares the
// members of the outer one, so the Connect schema has a cycle.
func (p *planner) message(m protoreflect.MessageDescriptor) (_ reader, err error) {
	all, isOpen := p.open[m.FullName()]
	if !isOpen {
		oneofs, fields := p.memberDescriptors(m)
		count := len(oneofs) + len(fields)
		all = members{make([]connect.SchemaField, count), make([]reader, count)}
		p.open[m.FullName()] = all
		err = p.inside(m, func() error { return p.planMembers(all, oneofs, fields) })
		delete(p.open, m.FullName())
	}
	s := &connect.Schema{Type: connect.TypeStruct, Name: p.name(m), Fields: all.fields}
	return reader{s, func(v protoreflect.Value) (any, error) { return p.readStruct(s, all.readers, v) }}, err
}

func (p *planner) memberDescriptors(m protoreflect.MessageDescriptor) (oneofs []protoreflect.OneofDescriptor, fields []protoreflect.FieldDescriptor) {
	for i := 0; i < m.Oneofs().Len() && !p.flattenUnions; i++ {
		if oneof := m.Oneofs().Get(i); !oneof.IsSynthetic() {
			oneofs = append(oneofs, oneof)
		}
	}
	for i := range m.Fields().Len() {
		if field := m.Fields().Get(i); p.flattenUnions || realOneof(field) == nil {
			fields = append(fields, field)
		}
	}
	return oneofs, fields
}

// planMembers puts the oneofs first.
func (p *planner) planMembers(all members, oneofs []protoreflect.OneofDescriptor, fields []protoreflect.FieldDescriptor) (err error) {
	for i := range all.fields {
		var name string
		if i < len(oneofs) {
			name = p.unionField(oneofs[i])
			all.readers[i], err = p.union(oneofs[i])
		} else {
			field := fields[i-len(oneofs)]
			name = string(field.Name())
			all.readers[i], err = p.field(field)
		}
		if err != nil {
			return format.InField(name, err)
		}
		all.fields[i] = connect.SchemaField{Name: name, Schema: all.readers[i].schema}
	}
	return nil
}

func (s *settings) unionField(oneof protoreflect.OneofDescriptor) string {
	if s.indexUnions {
		return string(oneof.Name()) + "_" + strconv.Itoa(oneof.Index())
	}
	return string(oneof.Name())
}

// union reads a oneof from its message.
func (p *planner) union(oneof protoreflect.OneofDescriptor) (reader, error) {
	name := string(oneof.Name())
	s := &connect.Schema{Type: connect.TypeStruct, Optional: true, Name: unionPrefix + name}
	if p.generalized {
		s.Name, s.Parameters = name, connect.Fields{{Name: generalizedUnion, Value: name}}
	}
	var members []reader
	for i := range oneof.Fields().Len() {
		field := oneof.Fields().Get(i)
		member, err := p.field(field)
		if err != nil {
			return reader{}, format.InField(string(field.Name()), err)
		}
		s.Fields, members = append(s.Fields, connect.SchemaField{Name: string(field.Name()), Schema: member.schema}), append(members, member)
	}
	return reader{s, func(v protoreflect.Value) (any, error) {
		if v.Message().WhichOneof(oneof) == nil {
			return nil, nil
		}
		return p.readStruct(s, members, v)
	}}, nil
}

// field reads a field from its message.
func (p *planner) field(f protoreflect.FieldDescriptor) (_ reader, err error) {
	if err := p.count(1); err != nil {
		return reader{}, err
	}
	var r reader
	if key, value := mapFields(f); key != nil {
		r, err = p.entries(f.Message(), key, value)
	} else if r, err = p.item(f); err == nil && f.IsList() {
		r.schema.Optional = r.schema.Optional || p.allOptional()
		r = listOf(r)
	}
	if err != nil {
		return r, err
	}
	nullable := p.isNullable(f, r.schema)
	r.schema.Optional = nullable || f.IsList() || f.Message() != nil || p.allOptional()
	r.schema.Parameters = append(r.schema.Parameters, connect.Field{Name: tagParameter, Value: strconv.Itoa(int(f.Number()))})
	return reader{r.schema, func(v protoreflect.Value) (any, error) {
		if nullable && !v.Message().Has(f) {
			return nil, nil
		}
		return r.read(v.Message().Get(f))
	}}, nil
}

func (p *planner) allOptional() bool { return !p.optionalForNulls && !p.wrapperForNulls }

// isNullable reports whether f is null when unset, and not its zero.
func (p *planner) isNullable(f protoreflect.FieldDescriptor, s *connect.Schema) bool {
	switch {
	case f.ContainingOneof() != nil: // which includes proto3's optional
		return true
	case !f.HasPresence():
		return false
	case f.Message() != nil:
		_, holdsItself := p.open[f.Message().FullName()] // its struct of zeros would have no end
		return !p.structForNulls || holdsItself || s.Type != connect.TypeStruct
	case f.Syntax() == protoreflect.Proto2:
		return p.optionalForProto2
	}
	return true
}

func (p *planner) entries(entry protoreflect.MessageDescriptor, key, value protoreflect.FieldDescriptor) (reader, error) {
	var keys, values reader
	err := p.inside(entry, func() (err error) {
		if keys, err = p.field(key); err == nil {
			values, err = p.field(value)
		}
		return err
	})
	s := &connect.Schema{Type: connect.TypeMap, Name: mapName(entry.Name()), Keys: keys.schema, Values: values.schema}
	if p.fullNames {
		s.Name = string(entry.FullName().Parent()) + "." + s.Name
	}
	return reader{s, func(v protoreflect.Value) (any, error) { return readMap(keys, values, v.List()) }}, err
}

// item reads one value of f's type.
func (p *planner) item(f protoreflect.FieldDescriptor) (reader, error) {
	hints := p.hints[f.FullName()]
	switch m := f.Message(); {
	case f.Enum() != nil:
		return p.enum(f.Enum()), p.count(f.Enum().Values().Len())
	case m == nil:
		return scalar(f.Kind(), hints), nil
	case logicalName(m) != "":
		return logical(logicalName(m), hints)
	case p.wrapperForNulls && wrapped(m) != nil:
		return unwrap(m, hints), nil
	default:
		return p.message(m)
	}
}

func (p *planner) enum(e protoreflect.EnumDescriptor) reader {
	key := enumParameter
	if p.generalized {
		key = generalizedEnum
	}
	s := &connect.Schema{Type: connect.TypeString, Name: p.name(e), Parameters: connect.Fields{{Name: key, Value: p.name(e)}}}
	for i := range e.Values().Len() {
		value := e.Values().Get(i)
		s.Parameters = append(s.Parameters, connect.Field{Name: key + "." + string(value.Name()), Value: strconv.Itoa(int(value.Number()))})
	}
	if p.intForEnums {
		s.Type = connect.TypeInt32
		return reader{s, func(v protoreflect.Value) (any, error) { return int32(v.Enum()), nil }}
	}
	return reader{s, func(v protoreflect.Value) (any, error) {
		if value := e.Values().ByNumber(v.Enum()); value != nil {
			p.repeated += len(value.Name())
			return string(value.Name()), nil
		}
		if p.repeated += len(e.Name()); p.repeated > format.MaxRepeatedText {
			return nil, format.ErrRepeatedText
		}
		return fmt.Sprintf("%s%s_%d", unknownEnumPrefix, e.Name(), v.Enum()), nil
	}}
}
