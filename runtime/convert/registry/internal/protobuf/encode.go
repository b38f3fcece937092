package protobuf

import (
	"errors"
	"fmt"
	"strconv"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/types/dynamicpb"

	"github.com/penstock-connect/penstock/connect"
	"github.com/penstock-connect/penstock/runtime/convert/registry/internal/format"
	"github.com/penstock-connect/penstock/runtime/internal/model"
)

// encoder matches fields by name, and refuses a value that would not come back as it is.
// So one path serves a printed schema, a fetched one, and data with no schema.
type encoder struct {
	*settings
	hints   map[protoreflect.FullName]hints
	root    protoreflect.MessageDescriptor
	indexes []int
}

var errDeepValue = errors.New("the value is nested deeper than the limit of 100")

// source is a value with its Connect schema, which may be nil.
type source struct {
	schema *connect.Schema
	value  any
	depth  int
}

func (s source) child(schema *connect.Schema, value any) source {
	return source{schema, value, s.depth + 1}
}

func (s *schema) Encoder(from *connect.Schema) (format.Encoder, error) {
	message, err := s.messageFor(from)
	if err != nil {
		return nil, err
	}
	return &encoder{settings: s.settings, hints: s.hints, root: message, indexes: indexesOf(message)}, nil
}

func (e *encoder) Indexes() []int { return e.indexes }

func (e *encoder) Append(dst []byte, d connect.Data) ([]byte, error) {
	message := dynamicpb.NewMessage(e.root)
	if err := e.fill(message, hints{}, source{schema: d.Schema, value: model.Box(d)}); err != nil {
		return nil, err
	}
	// Equal keys must give equal bytes, or they would go to different partitions.
	return proto.MarshalOptions{Deterministic: true, AllowPartial: true}.MarshalAppend(dst, message)
}

func (e *encoder) fill(m protoreflect.Message, h hints, s source) error {
	if s.depth > maxDepth {
		return errDeepValue
	}
	message := m.Descriptor()
	if name := jsonMember(message, s); name != "" {
		return e.set(m, message.Fields().ByName(name), s.child(s.schema, s.value))
	}
	switch s.value.(type) {
	case *connect.Struct, *connect.Map:
		if err := e.setMembers(m, s); err != nil {
			return err
		}
		return checkRequired(m)
	}
	if field := wrapped(message); field != nil {
		return e.set(m, field, s)
	}
	switch name := logicalName(message); {
	case name == connect.LogicalDecimal:
		return setDecimal(m, h, s.schema, s.value)
	case name != "":
		return setTemporal(m, name, s.value)
	case s.depth == 0 && (model.TypeOf(s.value) == connect.TypeBytes || model.TypeOf(s.value) == connect.TypeString):
		return fmt.Errorf("%w: if it holds JSON, add the transform ParseJson", mismatch(s.value, string(message.FullName())))
	}
	return mismatch(s.value, string(message.FullName()))
}

func checkRequired(m protoreflect.Message) error {
	message := m.Descriptor()
	for i := range message.RequiredNumbers().Len() {
		if field := message.Fields().ByNumber(message.RequiredNumbers().Get(i)); !m.Has(field) {
			return format.InField(string(field.Name()), errors.New("it is required, but null or missing"))
		}
	}
	return nil
}

// jsonMember names the field that holds s, if m is one of Google's messages for any JSON.
func jsonMember(m protoreflect.MessageDescriptor, s source) (name protoreflect.Name) {
	if _, isStruct := s.value.(*connect.Struct); isStruct {
		return ""
	}
	switch m.FullName() {
	case "google.protobuf.Struct":
		name = "fields"
	case "google.protobuf.ListValue":
		name = "values"
	case "google.protobuf.Value":
		switch s.value.(type) {
		case nil:
			name = "null_value"
		case string:
			name = "string_value"
		case bool:
			name = "bool_value"
		case *connect.Map:
			name = "struct_value"
		case []any:
			name = "list_value"
		default:
			name = "number_value"
		}
	}
	if name == "" || m.Fields().ByName(name) == nil {
		return ""
	}
	return name
}

// holdsNull reports whether a null is a value of f's type.
func holdsNull(f protoreflect.FieldDescriptor) bool {
	return f.Message() != nil && jsonMember(f.Message(), source{}) == "null_value"
}

// setMembers sets the fields of a struct or a JSON object.
func (e *encoder) setMembers(m protoreflect.Message, s source) error {
	switch v := s.value.(type) {
	case *connect.Struct:
		if v == nil || !model.Fits(v, v.Schema) {
			return model.ErrStructShape
		}
		for i, field := range v.Schema.Fields {
			if err := e.setMember(m, field.Name, s.child(field.Schema, v.Values[i])); err != nil {
				return format.InField(field.Name, err)
			}
		}
	case *connect.Map:
		_, values := itemSchemas(s.schema)
		for _, entry := range v.Entries {
			name, ok := entry.Key.(string)
			if !ok {
				return fmt.Errorf("a map's key is %s, so it cannot name a field of %s", model.Describe(entry.Key), m.Descriptor().FullName())
			}
			if err := e.setMember(m, name, s.child(values, entry.Value)); err != nil {
				return format.InField(name, err)
			}
		}
	default:
		return mismatch(s.value, "oneof")
	}
	return nil
}

func (e *encoder) setMember(m protoreflect.Message, name string, s source) error {
	s = e.orDefault(s)
	fields := m.Descriptor().Fields()
	field := fields.ByName(protoreflect.Name(e.scrub(name)))
	if field == nil {
		field = fields.ByJSONName(name)
	}
	switch {
	case s.value == nil && (field == nil || s.schema != nil || field.IsList() || !holdsNull(field)):
		return nil
	case isUnion(s.schema) || field == nil && namesOneof(m.Descriptor(), name):
		if s.depth > maxDepth {
			return errDeepValue
		}
		return e.setMembers(m, s)
	case field == nil:
		return fmt.Errorf("message %s has no such field: add it to the schema, or drop it with ReplaceField", m.Descriptor().FullName())
	case m.Has(field):
		return fmt.Errorf("field %s is given twice", field.Name())
	}
	if oneof := realOneof(field); oneof != nil && m.WhichOneof(oneof) != nil {
		return fmt.Errorf("%s is set too, and oneof %s holds only one of them", m.WhichOneof(oneof).Name(), oneof.Name())
	}
	return e.set(m, field, s)
}

func (e *encoder) orDefault(s source) source {
	if s.value == nil && s.schema != nil && !e.ignoreDefaults {
		s.value = s.schema.Default
	}
	return s
}

// namesOneof reports whether name is that of a oneof, with or without the index that reading adds.
func namesOneof(m protoreflect.MessageDescriptor, name string) bool {
	for i := range m.Oneofs().Len() {
		if own := string(m.Oneofs().Get(i).Name()); name == own || name == own+"_"+strconv.Itoa(i) {
			return true
		}
	}
	return false
}

func itemSchemas(s *connect.Schema) (keys, values *connect.Schema) {
	if s == nil {
		return nil, nil
	}
	return s.Keys, s.Values
}

func (e *encoder) set(m protoreflect.Message, f protoreflect.FieldDescriptor, s source) error {
	if !f.IsList() {
		value, err := e.item(f, s)
		if err == nil {
			m.Set(f, value)
		}
		return err
	}
	if entries, ok := s.value.(*connect.Map); ok {
		if key, _ := mapFields(f); key != nil {
			return e.setEntries(m.Mutable(f).List(), f, s, entries)
		}
	}
	items, ok := s.value.([]any)
	if !ok {
		return mismatch(s.value, "repeated "+typeOf(f))
	}
	_, itemSchema := itemSchemas(s.schema)
	list := m.Mutable(f).List()
	for i, item := range items {
		one := e.orDefault(s.child(itemSchema, item))
		if one.value == nil && !holdsNull(f) {
			return format.InItem(i, errors.New("a repeated field cannot hold a null"))
		}
		value, err := e.item(f, one)
		if err != nil {
			return format.InItem(i, err)
		}
		list.Append(value)
	}
	return nil
}

func (e *encoder) setEntries(list protoreflect.List, f protoreflect.FieldDescriptor, s source, entries *connect.Map) error {
	keyField, _ := mapFields(f)
	keys, values := itemSchemas(s.schema)
	for i, entry := range entries.Entries {
		// JSON has only text for keys.
		if keyField.Kind() == protoreflect.BoolKind && (entry.Key == "true" || entry.Key == "false") {
			entry.Key = entry.Key == "true"
		}
		pair := list.AppendMutable().Message()
		if err := e.setMember(pair, "key", s.child(keys, entry.Key)); err != nil {
			return format.InItem(i, format.InField("key", err))
		}
		if err := e.setMember(pair, "value", s.child(values, entry.Value)); err != nil {
			return format.InItem(i, err)
		}
	}
	return nil
}

// item makes one value of f's type.
func (e *encoder) item(f protoreflect.FieldDescriptor, s source) (protoreflect.Value, error) {
	switch {
	case f.Message() != nil:
		m := dynamicpb.NewMessage(f.Message())
		return protoreflect.ValueOfMessage(m), e.fill(m, e.hints[f.FullName()], s)
	case f.Enum() != nil:
		number, err := e.toEnum(f.Enum(), s.value)
		return protoreflect.ValueOfEnum(number), err
	}
	return toScalar(f.Kind(), e.hints[f.FullName()], s)
}
