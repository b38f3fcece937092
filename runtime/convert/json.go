package convert

import (
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"math"
	"slices"
	"strconv"
	"time"

	"github.com/penstock-connect/penstock/connect"
	"github.com/penstock-connect/penstock/internal/java"
	"github.com/penstock-connect/penstock/runtime/internal/jsondata"
	"github.com/penstock-connect/penstock/runtime/internal/model"
)

type jsonConverter struct {
	out           model.Arena
	envelope      bool
	rules         jsondata.Rules
	reader        jsonReader
	decimalFormat string
	plans         model.Cache[*connect.Schema, *jsonPlan]
}

func (j *jsonConverter) Declare(c *connect.Config) {
	c.Bool(&j.envelope, "schemas.enable", "Each value is in an object with its schema and payload.").Default("true")
	c.Int(&j.plans.Limit, "schemas.cache.size", "How many schemas are kept in their JSON form.").Default("1000").AtLeast(0)
	c.String(&j.decimalFormat, "decimal.format", "Write decimals as base64 text or as numbers.").
		Default("BASE64").OneOf("BASE64", "NUMERIC").AnyCase()
	c.Bool(&j.rules.UseDefaults, "replace.null.with.default", "Write and read a schema's default in place of null.").Default("true")
	c.String(nil, "schema.content", "For reading, with schemas.enable: the schema of every message, which is then the payload alone.").
		Parse(j.reader.setSchema)
	j.rules.DeclareUnknownFields(c)
	c.Check(func() error {
		if j.reader.hasGiven && !j.envelope {
			c.WarnOn("schema.content", "schema.content has no effect unless schemas.enable=true")
		}
		return nil
	}, "schema.content", "schemas.enable")
}

func (j *jsonConverter) Encode(_ context.Context, _ *connect.Conversion, d connect.Data) ([]byte, error) {
	if d.Schema == nil && d.IsNull() {
		return nil, nil
	}
	plan, err := j.plans.Get(d.Schema, j.plan)
	if err != nil {
		return nil, err
	}
	out := append(j.out.Draft, plan.opening...)
	switch {
	case d.Value != nil || d.Raw == nil:
		out, err = j.appendValue(out, plan.root, d.Value)
	case !plan.root.takes(connect.TypeBytes) && !plan.root.takes(connect.TypeString):
		err = plan.root.mismatch(model.Box(d))
	case model.IsRawText(d):
		out = java.AppendJSONString(out, model.String(d.Raw))
	default:
		out = appendBase64(out, d.Raw)
	}
	if err != nil {
		return nil, fmt.Errorf("JsonConverter: %w", err)
	}
	if j.envelope {
		out = append(out, '}')
	}
	return j.out.Keep(out), nil
}

var errRequired = errors.New("null where the schema requires a value")

func (j *jsonConverter) appendValue(dst []byte, n *jsonNode, value any) ([]byte, error) {
	switch {
	case value == nil && n.fallback != nil:
		return j.appendValue(dst, n, n.fallback)
	case value == nil && n.required:
		return nil, errRequired
	case value == nil:
		return append(dst, "null"...), nil
	case n.logical:
		return j.appendLogical(dst, n, value)
	case !n.takes(model.TypeOf(value)):
		if d, ok := value.(connect.Decimal); ok && n.schema == nil {
			return jsondata.AppendDecimal(dst, d), nil
		}
		return nil, n.mismatch(value)
	}
	switch v := value.(type) {
	case string:
		return java.AppendJSONString(dst, v), nil
	case []byte:
		return appendBase64(dst, v), nil
	case float64:
		return appendJSONFloat(dst, v, 64), nil
	case float32:
		return appendJSONFloat(dst, float64(v), 32), nil
	case []any:
		return j.appendArray(dst, n, v)
	case *connect.Map:
		return j.appendMap(dst, n, v)
	case *connect.Struct:
		return j.appendStruct(dst, n, v)
	}
	dst, _ = model.AppendScalar(dst, value)
	return dst, nil
}

func appendBase64(dst, b []byte) []byte {
	const closers = 8 // room for what follows, so that a large value is not copied again
	dst = slices.Grow(dst, base64.StdEncoding.EncodedLen(len(b))+closers)
	return append(base64.StdEncoding.AppendEncode(append(dst, '"'), b), '"')
}

func appendJSONFloat(dst []byte, f float64, bits int) []byte {
	if math.IsNaN(f) || math.IsInf(f, 0) {
		return append(java.AppendFloat(append(dst, '"'), f, bits), '"')
	}
	return java.AppendFloat(dst, f, bits)
}

func (j *jsonConverter) appendLogical(dst []byte, n *jsonNode, value any) ([]byte, error) {
	wantsDecimal := n.schema.Name == connect.LogicalDecimal
	if t, ok := value.(time.Time); ok && !wantsDecimal {
		number, err := model.TemporalNumber(n.schema.Name, t)
		return strconv.AppendInt(dst, number, 10), err
	}
	d, ok := value.(connect.Decimal)
	if !ok || !wantsDecimal {
		return nil, n.mismatch(value)
	}
	if j.decimalFormat == "NUMERIC" {
		return jsondata.AppendDecimal(dst, d), nil
	}
	if scale := n.schema.Parameters.Get("scale"); scale != strconv.Itoa(int(d.Scale)) {
		return nil, fmt.Errorf("a decimal has scale %d, its schema %v: set the converter's decimal.format=NUMERIC", d.Scale, scale)
	}
	var space [32]byte
	return appendBase64(dst, java.AppendTwosComplement(space[:0], d.Unscaled)), nil
}

func (j *jsonConverter) appendArray(dst []byte, n *jsonNode, items []any) (_ []byte, err error) {
	dst = append(dst, '[')
	for i, item := range items {
		if i > 0 {
			dst = append(dst, ',')
		}
		if dst, err = j.appendValue(dst, n.values.orSchemaless(), item); err != nil {
			return nil, err
		}
	}
	return append(dst, ']'), nil
}

// appendMap writes an object if the keys are strings, else an array of pairs.
func (j *jsonConverter) appendMap(dst []byte, n *jsonNode, m *connect.Map) (_ []byte, err error) {
	if n.schema == nil && hasTextKeys(m) {
		return j.appendObject(dst, m)
	}
	if n.schema != nil && n.keys == nil {
		return nil, errors.New("a map's schema has none for its keys")
	}
	keys, values := n.keys.orSchemaless(), n.values.orSchemaless()
	isObject := keys.kind == connect.TypeString
	brackets, before, between, after := "{}", "", ":", ""
	if !isObject {
		brackets, before, between, after = "[]", "[", ",", "]"
	}
	dst = append(dst, brackets[0])
	for i, entry := range m.Entries {
		if i > 0 {
			dst = append(dst, ',')
		}
		if isObject && entry.Key == nil && keys.fallback == nil && !keys.required {
			entry.Key = "null"
		}
		if dst, err = j.appendValue(append(dst, before...), keys, entry.Key); err != nil {
			return nil, err
		}
		if dst, err = j.appendValue(append(dst, between...), values, entry.Value); err != nil {
			return nil, err
		}
		dst = append(dst, after...)
	}
	return append(dst, brackets[1]), nil
}

func (j *jsonConverter) appendStruct(dst []byte, n *jsonNode, s *connect.Struct) (_ []byte, err error) {
	if n.schema == nil || !model.Fits(s, n.schema) {
		return nil, model.ErrStructShape
	}
	dst = append(dst, '{')
	for i, field := range n.fields {
		if dst, err = j.appendValue(append(dst, field.label...), field, s.Values[i]); err != nil {
			return nil, fmt.Errorf("field %.100q: %w", n.schema.Fields[i].Name, err)
		}
	}
	return append(dst, '}'), nil
}
