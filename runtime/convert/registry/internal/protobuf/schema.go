package protobuf

import (
	"errors"
	"fmt"
	"slices"

	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/penstock-connect/penstock/connect"
	"github.com/penstock-connect/penstock/internal/java"
	"github.com/penstock-connect/penstock/runtime/convert/registry/internal/format"
)

// schema is a parsed file.
type schema struct {
	settings *settings
	file     protoreflect.FileDescriptor
	hints    map[protoreflect.FullName]hints // by field
}

func (s *schema) Name(indexes []int) string {
	message, err := s.messageAt(indexes)
	if err != nil {
		return ""
	}
	return string(message.FullName())
}

func (s *schema) messageAt(indexes []int) (message protoreflect.MessageDescriptor, _ error) {
	messages := s.file.Messages()
	if messages.Len() == 0 {
		return nil, errors.New("the schema has no message")
	}
	message = messages.Get(0)
	for depth, i := range indexes {
		if i < 0 || i >= messages.Len() {
			return nil, fmt.Errorf("the record's message indexes %v lead to no message of its schema", indexes[:depth+1])
		}
		message = messages.Get(i)
		messages = message.Messages()
	}
	return message, nil
}

// messageFor picks the message that data is written as: the one with its full
// name, else the outermost with its short name, else the first.
func (s *schema) messageFor(from *connect.Schema) (protoreflect.MessageDescriptor, error) {
	var name protoreflect.FullName
	if from != nil && from.Type == connect.TypeStruct {
		name = protoreflect.FullName(from.Name)
	} else if from != nil {
		name = wrapperFor(scalarType(from))
	}
	short := protoreflect.Name(s.settings.scrub(java.SimpleName(string(name))))
	var best protoreflect.MessageDescriptor
	for queue := []protoreflect.MessageDescriptors{s.file.Messages()}; len(queue) > 0; queue = queue[1:] {
		for i := range queue[0].Len() {
			message := queue[0].Get(i)
			if message.FullName() == name {
				return message, nil
			}
			if best == nil && message.Name() == short {
				best = message
			}
			queue = append(queue, message.Messages())
		}
	}
	if best != nil {
		return best, nil
	}
	return s.messageAt(nil)
}

func indexesOf(message protoreflect.Descriptor) (indexes []int) {
	for ; message.Parent() != nil; message = message.Parent() {
		indexes = append(indexes, message.Index())
	}
	slices.Reverse(indexes)
	return indexes
}

func (s *schema) Equal(other format.Schema) bool {
	o, ok := other.(*schema)
	return ok && slices.Equal(s.facts(), o.facts())
}

// facts lists, sorted, all that decides the bytes of the file's messages and
// what they are read as. Comments, other options and the order of fields do not.
func (s *schema) facts() []string {
	var facts []string
	seen := map[protoreflect.FullName]bool{}
	var queue []protoreflect.Descriptor
	need := func(d protoreflect.Descriptor) protoreflect.FullName {
		if !seen[d.FullName()] {
			seen[d.FullName()] = true
			queue = append(queue, d)
		}
		return d.FullName()
	}
	for i := range s.file.Messages().Len() {
		facts = append(facts, fmt.Sprintln(need(s.file.Messages().Get(i)), "at", i))
	}
	for ; len(queue) > 0; queue = queue[1:] {
		switch d := queue[0].(type) {
		case protoreflect.EnumDescriptor:
			for i := range d.Values().Len() {
				facts = append(facts, fmt.Sprintln(d.FullName(), d.Values().Get(i).Name(), d.Values().Get(i).Number()))
			}
		case protoreflect.MessageDescriptor:
			for i := range d.Fields().Len() {
				f := d.Fields().Get(i)
				var typeName, oneof protoreflect.FullName
				if f.Message() != nil {
					typeName = need(f.Message())
				} else if f.Enum() != nil {
					typeName = need(f.Enum())
				}
				if o := realOneof(f); o != nil {
					oneof = o.FullName()
				}
				facts = append(facts, fmt.Sprintln(f.FullName(), f.Number(), f.Cardinality(), f.Kind(), typeName, oneof,
					f.HasPresence(), f.HasOptionalKeyword(), f.HasDefault(), f.Default(), s.hints[f.FullName()]))
			}
		}
	}
	slices.Sort(facts)
	return facts
}

// realOneof returns a field's oneof, unless it has none or that only marks it optional.
func realOneof(f protoreflect.FieldDescriptor) protoreflect.OneofDescriptor {
	if oneof := f.ContainingOneof(); oneof != nil && !oneof.IsSynthetic() {
		return oneof
	}
	return nil
}
