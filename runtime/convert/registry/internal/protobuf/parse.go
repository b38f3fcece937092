package protobuf

import (
	"encoding/base64"
	"fmt"
	"strings"
	"text/scanner"

	"github.com/bufbuild/protocompile/parser"
	"github.com/bufbuild/protocompile/reporter"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protodesc"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/reflect/protoregistry"
	"google.golang.org/protobuf/types/descriptorpb"

	"github.com/penstock-connect/penstock/runtime/convert/registry/internal/format"
)

const rootPath = "(schema)"

// loader parses one schema and the files that it imports.
//
// It uses only protocompile's parser. The compiler around it builds descriptors
// when the program starts, and refuses options whose files are not imported,
// which Confluent's converter writes.
type loader struct {
	files         protoregistry.Files
	hints         map[protoreflect.FullName]hints
	meta          protoreflect.MessageDescriptor // made on first use
	bytes, tokens int
}

func (s *settings) Parse(text *format.Text) (format.Schema, error) {
	l := &loader{hints: map[protoreflect.FullName]hints{}}
	for _, reference := range text.Imports() {
		if _, err := l.files.FindFileByPath(reference.Name); err == nil {
			continue // a known file, which an earlier one imports without a reference
		}
		if _, err := l.load(reference.Name, reference.Text.Schema); err != nil {
			return nil, fmt.Errorf("imported file %.100q: %w", reference.Name, err)
		}
	}
	file, err := l.load(rootPath, text.Schema)
	if err != nil {
		return nil, err
	}
	return &schema{settings: s, file: file, hints: l.hints}, nil
}

func (l *loader) load(path, text string) (protoreflect.FileDescriptor, error) {
	if l.bytes += len(text); l.bytes > maxSchemaBytes {
		return nil, fmt.Errorf("the schema and its imports are over the limit of %d MiB", maxSchemaBytes>>20)
	}
	file, err := l.parse(path, text)
	if err != nil {
		return nil, err
	}
	file.Name = &path
	return l.add(file)
}

func (l *loader) add(file *descriptorpb.FileDescriptorProto) (protoreflect.FileDescriptor, error) {
	linked, err := l.link(file)
	if err != nil {
		return nil, err
	}
	return linked, l.files.RegisterFile(linked)
}

// parse reads .proto text, or a descriptor in base64, as Python's client sends it.
func (l *loader) parse(path, text string) (*descriptorpb.FileDescriptorProto, error) {
	if binary, err := base64.StdEncoding.DecodeString(text); err == nil {
		// Two bytes can declare a message, so they count as a token.
		if l.tokens += len(binary) / 2; l.tokens > maxTokens {
			return nil, fmt.Errorf("the schema's descriptors are over the limit of %d bytes", 2*maxTokens)
		}
		file := &descriptorpb.FileDescriptorProto{}
		options := proto.UnmarshalOptions{RecursionLimit: maxDepth, Resolver: &protoregistry.Types{}}
		if err := options.Unmarshal(binary, file); err != nil {
			return nil, fmt.Errorf("the schema is base64, but not of a file's descriptor: %w", err)
		}
		return file, nil
	}
	if err := l.countTokens(text); err != nil {
		return nil, err
	}
	handler := reporter.NewHandler(nil)
	tree, err := parser.Parse(path, strings.NewReader(text), handler)
	if err != nil {
		return nil, err
	}
	result, err := parser.ResultFromAST(tree, false, handler)
	if err != nil {
		return nil, err
	}
	return result.FileDescriptorProto(), nil
}

// countTokens bounds the parser's memory, which is some hundred bytes for each token.
func (l *loader) countTokens(text string) error {
	var s scanner.Scanner
	s.Init(strings.NewReader(text))
	s.Mode = scanner.ScanIdents | scanner.ScanInts | scanner.ScanChars | scanner.ScanStrings | scanner.ScanComments
	s.Error = func(*scanner.Scanner, string) {} // the parser reports them
	for depth := 0; ; {
		switch s.Scan() {
		case scanner.EOF:
			return nil
		case '{', '[', '<':
			depth++
		case '}', ']', '>':
			depth--
		}
		if depth > maxDepth {
			return fmt.Errorf("the schema is nested deeper than the limit of %d", maxDepth)
		}
		if l.tokens++; l.tokens > maxTokens {
			return fmt.Errorf("the schema and its imports are over the limit of %d words and signs", maxTokens)
		}
	}
}

// provide makes a file available if it is a reference or a known file.
func (l *loader) provide(path string) (found bool, err error) {
	if _, err := l.files.FindFileByPath(path); err == nil {
		return true, nil
	}
	if text := knownFile(path); text != "" {
		_, err := l.load(path, text)
		return true, err
	}
	if file, err := protoregistry.GlobalFiles.FindFileByPath(path); err == nil && strings.HasPrefix(path, "google/protobuf/") {
		_, err := l.add(protodesc.ToFileDescriptorProto(file))
		return true, err
	}
	return false, nil
}
