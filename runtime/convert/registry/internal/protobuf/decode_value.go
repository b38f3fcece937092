package protobuf

import (
	"fmt"

	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/penstock-connect/penstock/connect"
	"github.com/penstock-connect/penstock/runtime/convert/registry/internal/format"
)

func (p *planner) readStruct(s *connect.Schema, members []reader, message protoreflect.Value) (_ any, err error) {
	values := make([]any, len(members))
	for i, member := range members {
		p.repeated += len(s.Fields[i].Name)
		if values[i], err = member.read(message); err != nil {
			return nil, format.InField(s.Fields[i].Name, err)
		}
	}
	return &connect.Struct{Schema: s, Values: values}, nil
}

func listOf(item reader) reader {
	return reader{&connect.Schema{Type: connect.TypeArray, Values: item.schema}, func(v protoreflect.Value) (_ any, err error) {
		list := v.List()
		items := make([]any, list.Len())
		for i := range items {
			if items[i], err = item.read(list.Get(i)); err != nil {
				return nil, format.InItem(i, err)
			}
		}
		return items, nil
	}}
}

// readMap keeps the order of the entries. The last value of a repeated key counts.
func readMap(keys, values reader, list protoreflect.List) (any, error) {
	entries := make([]connect.MapEntry, 0, list.Len())
	places := map[any]int{}
	for i := range list.Len() {
		key, err := keys.read(list.Get(i))
		if err != nil {
			return nil, format.InItem(i, format.InField("key", err))
		}
		value, err := values.read(list.Get(i))
		if err != nil {
			return nil, format.InItem(i, err)
		}
		switch key.(type) {
		case string, int32, int64, bool: // the keys that map<> allows
			if place, repeated := places[key]; repeated {
				entries[place].Value = value
				continue
			}
			places[key] = len(entries)
		}
		entries = append(entries, connect.MapEntry{Key: key, Value: value})
	}
	return &connect.Map{Entries: entries}, nil
}

func unwrap(wrapper protoreflect.MessageDescriptor, h hints) reader {
	field := wrapped(wrapper)
	value := scalar(field.Kind(), h)
	value.schema.Optional = true
	return reader{value.schema, func(v protoreflect.Value) (any, error) { return value.read(v.Message().Get(field)) }}
}

func scalar(kind protoreflect.Kind, h hints) reader {
	s := &connect.Schema{}
	read := func(v protoreflect.Value) (any, error) { return v.Interface(), nil }
	switch kind {
	case protoreflect.BoolKind:
		s.Type = connect.TypeBoolean
	case protoreflect.StringKind:
		s.Type = connect.TypeString
	case protoreflect.FloatKind:
		s.Type = connect.TypeFloat32
	case protoreflect.DoubleKind:
		s.Type = connect.TypeFloat64
	case protoreflect.BytesKind:
		s.Type = connect.TypeBytes
		read = func(v protoreflect.Value) (any, error) {
			if b := v.Bytes(); b != nil {
				return b, nil
			}
			return []byte{}, nil
		}
	case protoreflect.Int32Kind, protoreflect.Sint32Kind, protoreflect.Sfixed32Kind:
		switch s.Type = connect.TypeInt32; h.connectType {
		case "int8":
			s.Type, read = connect.TypeInt8, narrow[int8]
		case "int16":
			s.Type, read = connect.TypeInt16, narrow[int16]
		}
	case protoreflect.Int64Kind, protoreflect.Sint64Kind, protoreflect.Sfixed64Kind:
		s.Type = connect.TypeInt64
	default: // unsigned; the upper half of a uint64 becomes negative
		s.Type = connect.TypeInt64
		read = func(v protoreflect.Value) (any, error) { return int64(v.Uint()), nil }
	}
	if name := kind.String(); name != scalarType(s) {
		s.Parameters = connect.Fields{{Name: typeParameter, Value: name}}
	}
	return reader{s, read}
}

func narrow[T int8 | int16](v protoreflect.Value) (any, error) {
	n := T(v.Int())
	if int64(n) != v.Int() {
		return nil, fmt.Errorf("the number is out of range for its connect.type, %T", n)
	}
	return n, nil
}
