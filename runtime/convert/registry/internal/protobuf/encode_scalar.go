package protobuf

import (
	"encoding/base64"
	"errors"
	"fmt"
	"math"
	"math/big"
	"strconv"
	"strings"
	"unicode/utf8"

	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/penstock-connect/penstock/connect"
	"github.com/penstock-connect/penstock/runtime/internal/model"
)

func mismatch(value any, want string) error {
	return fmt.Errorf("%s does not fit the type %s", model.Describe(value), want)
}

func typeOf(f protoreflect.FieldDescriptor) string {
	switch {
	case f.Message() != nil:
		return string(f.Message().FullName())
	case f.Enum() != nil:
		return string(f.Enum().FullName())
	}
	return f.Kind().String()
}

func toScalar(kind protoreflect.Kind, h hints, s source) (none protoreflect.Value, _ error) {
	switch kind {
	case protoreflect.BoolKind:
		if b, ok := s.value.(bool); ok {
			return protoreflect.ValueOfBool(b), nil
		}
	case protoreflect.StringKind:
		if text, ok := s.value.(string); ok && !utf8.ValidString(text) {
			return none, errors.New("the text is not UTF-8")
		} else if ok {
			return protoreflect.ValueOfString(text), nil
		}
	case protoreflect.BytesKind:
		if b, ok := s.value.([]byte); ok {
			return protoreflect.ValueOfBytes(b), nil
		}
		if text, ok := s.value.(string); ok && s.schema == nil {
			b, err := base64.StdEncoding.DecodeString(text)
			if err != nil {
				return none, errors.New("text for the type bytes must be base64")
			}
			return protoreflect.ValueOfBytes(b), nil
		}
	case protoreflect.FloatKind:
		f, err := toFloat(s.value, "float", 32)
		return protoreflect.ValueOfFloat32(float32(f)), err
	case protoreflect.DoubleKind:
		f, err := toFloat(s.value, "double", 64)
		return protoreflect.ValueOfFloat64(f), err
	default:
		return toIntegerKind(kind, h, s)
	}
	return none, mismatch(s.value, kind.String())
}

func toIntegerKind(kind protoreflect.Kind, h hints, s source) (protoreflect.Value, error) {
	// JSON has integers as text in a map's keys, and where they may be too long for JavaScript.
	const longest = len("18446744073709551615")
	if text, ok := s.value.(string); ok && s.schema == nil && len(text) <= longest {
		if n, ok := new(big.Int).SetString(text, 10); ok && n.String() == text {
			s.value = connect.Decimal{Unscaled: n}
		}
	}
	want := kind.String()
	switch kind {
	case protoreflect.Int64Kind, protoreflect.Sint64Kind, protoreflect.Sfixed64Kind:
		n, err := toInteger(s.value, want, math.MinInt64, math.MaxInt64)
		return protoreflect.ValueOfInt64(n), err
	case protoreflect.Uint32Kind, protoreflect.Fixed32Kind:
		n, err := toInteger(s.value, want, 0, math.MaxUint32)
		return protoreflect.ValueOfUint32(uint32(n)), err
	case protoreflect.Uint64Kind, protoreflect.Fixed64Kind:
		var least int64
		if read := parameter(s.schema, typeParameter); read == "uint64" || read == "fixed64" {
			least = math.MinInt64 // it became negative when it was read
		}
		n, err := toInteger(s.value, want, least, math.MaxUint64)
		return protoreflect.ValueOfUint64(uint64(n)), err
	}
	var most int64 = math.MaxInt32
	switch h.connectType {
	case "int8":
		want, most = h.connectType, math.MaxInt8
	case "int16":
		want, most = h.connectType, math.MaxInt16
	}
	n, err := toInteger(s.value, want, -most-1, uint64(most))
	return protoreflect.ValueOfInt32(int32(n)), err
}

// toEnum takes a symbol or a number. An open enum also holds numbers that it does not list.
func (e *encoder) toEnum(enum protoreflect.EnumDescriptor, value any) (protoreflect.EnumNumber, error) {
	if value == nil { // the null of google.protobuf.Value
		return 0, nil
	}
	if text, ok := value.(string); ok {
		if symbol := enum.Values().ByName(protoreflect.Name(e.scrub(text))); symbol != nil {
			return symbol.Number(), nil
		}
		digits, unlisted := strings.CutPrefix(text, unknownEnumPrefix+string(enum.Name())+"_")
		n, err := strconv.ParseInt(digits, 10, 64)
		if !unlisted || err != nil {
			return 0, fmt.Errorf("the text is not a symbol of enum %s", enum.FullName())
		}
		value = n
	}
	n, err := toInteger(value, string(enum.FullName()), math.MinInt32, math.MaxInt32)
	number := protoreflect.EnumNumber(n)
	if err == nil && enum.IsClosed() && enum.Values().ByNumber(number) == nil {
		err = fmt.Errorf("the number is not one of enum %s", enum.FullName())
	}
	return number, err
}
