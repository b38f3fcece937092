package protobuf

import (
	"fmt"
	"strings"
	"unicode"

	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/penstock-connect/penstock/connect"
)

// Names and parameters by which a Connect schema remembers its Protobuf form.
const (
	tagParameter       = "io.confluent.connect.protobuf.Tag"
	typeParameter      = "io.confluent.connect.protobuf.Type"
	enumParameter      = "io.confluent.connect.protobuf.Enum"
	unionPrefix        = "io.confluent.connect.protobuf.Union."
	generalizedEnum    = "org.apache.kafka.connect.data.Enum"
	generalizedUnion   = "org.apache.kafka.connect.data.Union"
	precisionParameter = "connect.decimal.precision"
	scaleParameter     = "scale"

	entrySuffix       = "Entry"
	unknownEnumPrefix = "UNKNOWN_ENUM_VALUE_"
)

// parameter returns "" for a parameter that is not set, or a nil schema.
func parameter(s *connect.Schema, name string) string {
	if s == nil {
		return ""
	}
	text, _ := s.Parameters.Get(name).(string)
	return text
}

func isUnion(s *connect.Schema) bool {
	return s != nil && s.Type == connect.TypeStruct &&
		(strings.HasPrefix(s.Name, unionPrefix) || parameter(s, generalizedUnion) != "")
}

// identifier returns name as it is written in a schema.
func (s *settings) identifier(name string) (string, error) {
	if len(name) > maxNameLength {
		return "", fmt.Errorf("the name %.100q is over the limit of %d bytes", name, maxNameLength)
	}
	if name = s.scrub(name); !protoreflect.Name(name).IsValid() {
		return "", fmt.Errorf("%.100q is not a Protobuf name: rename it, or set the converter's scrub.invalid.names=true", name)
	}
	return name, nil
}

// scrub gives what URL encoding would, with an underscore for each sign, and
// with an x first unless a letter is.
func (s *settings) scrub(name string) string {
	if !s.scrubNames || name == "" || isLetter(name[0]) && protoreflect.Name(name).IsValid() {
		return name
	}
	var out []byte
	if !isLetter(name[0]) {
		out = append(out, 'x')
	}
	for _, c := range []byte(name) {
		switch {
		case isLetter(c) || '0' <= c && c <= '9':
			out = append(out, c)
		case strings.IndexByte("_.-* ", c) >= 0:
			out = append(out, '_')
		default:
			out = fmt.Appendf(out, "_%02X", c)
		}
	}
	return string(out)
}

func isLetter(c byte) bool { return 'a' <= c && c <= 'z' || 'A' <= c && c <= 'Z' }

// entryName names the message of a map's entries: unit_price gives UnitPriceEntry.
func entryName(name string) string {
	if !strings.Contains(name, "_") {
		return name + entrySuffix
	}
	var out strings.Builder
	for word := range strings.SplitSeq(name, "_") {
		if word != "" {
			out.WriteString(strings.ToUpper(word[:1]) + strings.ToLower(word[1:]))
		}
	}
	return out.String() + entrySuffix
}

// mapName names a map after its entries: UnitPriceEntry gives unit_price.
func mapName(entry protoreflect.Name) string {
	var out strings.Builder
	for i, c := range strings.TrimSuffix(string(entry), entrySuffix) {
		if i > 0 && unicode.IsUpper(c) {
			out.WriteByte('_')
		}
		out.WriteRune(unicode.ToLower(c))
	}
	return out.String()
}

// mapFields returns the key and the value of a field that stands for a map, or nils.
func mapFields(field protoreflect.FieldDescriptor) (key, value protoreflect.FieldDescriptor) {
	entry := field.Message()
	if !field.IsList() || entry == nil || entry.Fields().Len() != 2 || !strings.HasSuffix(string(entry.Name()), entrySuffix) {
		return nil, nil
	}
	if key, value = entry.Fields().ByName("key"), entry.Fields().ByName("value"); key == nil || value == nil {
		return nil, nil
	}
	return key, value
}
