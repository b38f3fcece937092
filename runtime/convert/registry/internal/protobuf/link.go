package protobuf

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"google.golang.org/protobuf/reflect/protodesc"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/types/descriptorpb"

	"github.com/penstock-connect/penstock/runtime/convert/registry/internal/format"
)

// linker cuts a parsed file down to what decides its records, and resolves its names.
type linker struct {
	*loader
	types   map[protoreflect.FullName]bool // the file's own messages and enums
	missing []string                       // imports that nothing provides
}

func (l *loader) link(file *descriptorpb.FileDescriptorProto) (protoreflect.FileDescriptor, error) {
	k := &linker{loader: l, types: map[protoreflect.FullName]bool{}}
	file.Service, file.Extension, file.SourceCodeInfo = nil, nil, nil
	// protodesc skips this check for some file names, and then ends the program.
	if file.GetSyntax() == "editions" && file.GetEdition() != descriptorpb.Edition_EDITION_2023 {
		return nil, fmt.Errorf("%v is not supported: use proto2, proto3 or edition 2023", file.GetEdition())
	}
	if err := k.imports(file); err != nil {
		return nil, err
	}
	if err := interpret(file.Options); err != nil {
		return nil, err
	}
	if file.GetOptions().GetFeatures().GetMessageEncoding() == descriptorpb.FeatureSet_DELIMITED {
		return nil, errors.New("features.message_encoding = DELIMITED is not supported for a whole file: set it on fields")
	}
	pkg := protoreflect.FullName(file.GetPackage())
	if err := k.declare(pkg, file.MessageType, file.EnumType); err != nil {
		return nil, err
	}
	if err := k.messages(pkg, file.MessageType); err != nil {
		return nil, err
	}
	return protodesc.NewFile(file, &l.files)
}

// imports drops those that nothing provides. Most hold only options, and a
// type that is needed from one is reported where it is used.
func (k *linker) imports(file *descriptorpb.FileDescriptorProto) error {
	var kept []string
	var public []int32
	for i, path := range file.Dependency {
		found, err := k.provide(path)
		switch {
		case err != nil:
			return fmt.Errorf("imported file %.100q: %w", path, err)
		case !found:
			k.missing = append(k.missing, path)
		case !slices.Contains(kept, path):
			if slices.Contains(file.PublicDependency, int32(i)) {
				public = append(public, int32(len(kept)))
			}
			kept = append(kept, path)
		}
	}
	file.Dependency, file.PublicDependency, file.WeakDependency = kept, public, nil
	return nil
}

func (k *linker) declare(scope protoreflect.FullName, messages []*descriptorpb.DescriptorProto, enums []*descriptorpb.EnumDescriptorProto) error {
	// Every field's full name repeats its scope, and every use of a type searches it.
	if len(scope) > maxNameLength || strings.Count(string(scope), ".") > maxDepth {
		return fmt.Errorf("the name %.100q is over the limit of %d bytes or %d parts", scope, maxNameLength, maxDepth)
	}
	for _, enum := range enums {
		k.types[scope.Append(protoreflect.Name(enum.GetName()))] = true
		if err := interpret(enum.Options); err != nil {
			return err
		}
	}
	for _, message := range messages {
		name := scope.Append(protoreflect.Name(message.GetName()))
		k.types[name] = true
		if err := k.declare(name, message.NestedType, message.EnumType); err != nil {
			return err
		}
	}
	return nil
}

func (k *linker) messages(scope protoreflect.FullName, messages []*descriptorpb.DescriptorProto) error {
	for _, message := range messages {
		name := scope.Append(protoreflect.Name(message.GetName()))
		// Without the option map_entry, a map is a list of entries. It then keeps
		// its order, and is the same as the maps that Print writes.
		message.Options = nil
		message.Extension, message.ExtensionRange, message.ReservedRange, message.ReservedName = nil, nil, nil, nil
		for _, field := range message.Field {
			if err := k.field(name, field); err != nil {
				return format.InField(string(name)+"."+field.GetName(), err)
			}
		}
		if err := k.messages(name, message.NestedType); err != nil {
			return err
		}
	}
	return nil
}

func (k *linker) field(scope protoreflect.FullName, field *descriptorpb.FieldDescriptorProto) error {
	if field.TypeName != nil {
		name, err := k.resolve(scope, field.GetTypeName())
		if err != nil {
			return err
		}
		field.TypeName = new("." + string(name))
	}
	if field.Options == nil {
		return nil
	}
	found, err := k.readHints(field.Options)
	if err != nil {
		return err
	}
	if found != (hints{}) {
		k.hints[scope.Append(protoreflect.Name(field.GetName()))] = found
	}
	return interpretField(field)
}

// resolve finds a type from the innermost scope outwards. protodesc would stop at
// a field of the same name, as in "Address Address = 1".
func (k *linker) resolve(scope protoreflect.FullName, name string) (protoreflect.FullName, error) {
	if full, ok := strings.CutPrefix(name, "."); ok {
		scope, name = "", full
	}
	for len(name) <= maxNameLength {
		candidate := scope.Append(protoreflect.Name(name))
		switch imported, _ := k.files.FindDescriptorByName(candidate); imported.(type) {
		case protoreflect.MessageDescriptor, protoreflect.EnumDescriptor:
			return candidate, nil
		}
		if k.types[candidate] {
			return candidate, nil
		}
		if scope == "" {
			break
		}
		scope = scope.Parent()
	}
	if len(k.missing) > 0 {
		return "", fmt.Errorf("type %.100q is not defined, and the schema has no reference for its imports %.200q: register it with them", name, strings.Join(k.missing, ", "))
	}
	return "", fmt.Errorf("type %.100q is not defined", name)
}
