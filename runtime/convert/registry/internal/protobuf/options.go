package protobuf

import (
	"fmt"
	"strconv"
	"strings"

	"google.golang.org/protobuf/encoding/prototext"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/types/descriptorpb"
	"google.golang.org/protobuf/types/dynamicpb"
)

// hints are the params of a field's option (confluent.field_meta) that decide its Connect schema.
type hints struct{ connectType, precision, scale string }

// metaFile describes the part of a field's options that holds the hints.
const metaFile = `syntax = "proto3";
message Options { Meta field_meta = 1088; }
message Meta { repeated Param params = 2; }
message Param { string key = 1; string value = 2; }`

func (l *loader) readHints(options *descriptorpb.FieldOptions) (found hints, err error) {
	if l.meta == nil {
		file, err := new(loader).load(rootPath, metaFile)
		if err != nil {
			return found, err
		}
		l.meta = file.Messages().Get(0)
	}
	// A descriptor holds the option as unknown bytes, and parsed text as text.
	all := dynamicpb.NewMessage(l.meta)
	err = proto.Unmarshal(options.ProtoReflect().GetUnknown(), all)
	for _, option := range options.UninterpretedOption {
		if err == nil && strings.TrimPrefix(optionName(option), ".") == "confluent.field_meta" {
			err = mergeOption(all, "field_meta", option)
		}
	}
	if err != nil {
		return found, fmt.Errorf("option (confluent.field_meta): %w", err)
	}
	params := part(part(all, 0).Message(), 0).List()
	for i := range params.Len() {
		param := params.Get(i).Message()
		switch value := part(param, 1).String(); part(param, 0).String() {
		case "connect.type":
			found.connectType = value
		case "precision":
			found.precision = value
		case "scale":
			found.scale = value
		}
	}
	return found, nil
}

// part returns a message's field by its position.
func part(m protoreflect.Message, i int) protoreflect.Value {
	return m.Get(m.Descriptor().Fields().Get(i))
}

type optionsMessage interface {
	proto.Message
	GetUninterpretedOption() []*descriptorpb.UninterpretedOption
}

// interpret applies the options in a schema's text that change what is valid or how it is encoded.
func interpret(options optionsMessage) error {
	for _, option := range options.GetUninterpretedOption() {
		if name := builtInName(option); name == "packed" || name == "allow_alias" || name == "features" {
			if err := mergeOption(options, name, option); err != nil {
				return fmt.Errorf("option %s: %w", name, err)
			}
		}
	}
	return nil
}

// interpretField also applies the two options that a descriptor holds on the field itself.
func interpretField(field *descriptorpb.FieldDescriptorProto) error {
	for _, option := range field.Options.UninterpretedOption {
		switch name := builtInName(option); {
		case name == "json_name":
			field.JsonName = new(string(option.StringValue))
		case name == "default" && field.GetType() == descriptorpb.FieldDescriptorProto_TYPE_STRING:
			field.DefaultValue = new(string(option.StringValue))
		case name == "default":
			field.DefaultValue = new(strings.Trim(optionValue(option), `"`))
		}
	}
	return interpret(field.Options)
}

func optionName(option *descriptorpb.UninterpretedOption) string {
	if len(option.Name) == 0 {
		return ""
	}
	return option.Name[0].GetNamePart()
}

// builtInName returns the first part of an option's name, or "" if any part is an extension.
func builtInName(option *descriptorpb.UninterpretedOption) string {
	for _, name := range option.Name {
		if name.GetIsExtension() {
			return ""
		}
	}
	return optionName(option)
}

// mergeOption sets the named field of dst, or the field inside it that the option's name goes on to.
func mergeOption(dst proto.Message, name string, option *descriptorpb.UninterpretedOption) error {
	if len(option.Name) > maxDepth {
		return fmt.Errorf("its name has over %d parts", maxDepth)
	}
	for _, inner := range option.Name[1:] {
		name += " { " + inner.GetNamePart()
	}
	text := name + ": " + optionValue(option) + strings.Repeat(" }", len(option.Name)-1)
	one := dst.ProtoReflect().New().Interface()
	if err := (prototext.UnmarshalOptions{DiscardUnknown: true, RecursionLimit: maxDepth}).Unmarshal([]byte(text), one); err != nil {
		return err
	}
	proto.Merge(dst, one)
	return nil
}

// optionValue gives an option's value in Protobuf's text format.
func optionValue(option *descriptorpb.UninterpretedOption) string {
	switch {
	case option.AggregateValue != nil:
		return "{ " + option.GetAggregateValue() + " }"
	case option.IdentifierValue != nil:
		return option.GetIdentifierValue()
	case option.PositiveIntValue != nil:
		return strconv.FormatUint(option.GetPositiveIntValue(), 10)
	case option.NegativeIntValue != nil:
		return strconv.FormatInt(option.GetNegativeIntValue(), 10)
	case option.DoubleValue != nil:
		return strings.TrimPrefix(strings.ToLower(fmt.Sprint(option.GetDoubleValue())), "+")
	}
	quoted := []byte{'"'}
	for _, c := range option.StringValue {
		quoted = fmt.Appendf(quoted, `\%03o`, c)
	}
	return string(append(quoted, '"'))
}
