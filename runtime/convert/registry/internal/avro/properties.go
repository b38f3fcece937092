package avro

import (
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"strconv"
	"strings"
	"time"

	"github.com/penstock-connect/penstock/connect"
	"github.com/penstock-connect/penstock/internal/java"
	"github.com/penstock-connect/penstock/runtime/internal/model"
)

// properties gives what an Avro type records of s, in Confluent's order.
func (b *avroBuilder) properties(s *connect.Schema) (props object, err error) {
	if s.Name == connect.LogicalDecimal {
		scale, badScale := intParam(s, "scale", 0)
		precision, badPrecision := intParam(s, precisionParam, defaultPrecision)
		if err := errors.Join(badScale, badPrecision); err != nil {
			return nil, err
		}
		props.add("scale", number(scale))
		props.add("precision", number(precision))
	}
	if b.metadata {
		if err := b.addMetadata(&props, s); err != nil {
			return nil, err
		}
	}
	props.addText("logicalType", avroLogical(s.Name))
	for _, p := range s.Parameters {
		if strings.HasPrefix(p.Name, "avro") {
			props.add(p.Name, fmt.Sprint(p.Value))
		}
	}
	return props, nil
}

func (b *avroBuilder) addMetadata(props *object, s *connect.Schema) error {
	props.addText("connect.doc", s.Doc)
	if s.Version != 0 {
		props.add("connect.version", number(s.Version))
	}
	var parameters object
	for _, p := range s.Parameters {
		if b.fieldDocs || p.Name != fieldDefaultParam {
			parameters.add(p.Name, fmt.Sprint(p.Value))
		}
	}
	if parameters != nil {
		props.add("connect.parameters", parameters)
	}
	if s.Default != nil && (b.fieldDocs || param(s, fieldDefaultParam) == "") {
		value, err := defaultStyle{avroBuilder: b}.tree(s, s.Default, 0)
		if err != nil {
			return fmt.Errorf("its default: %w", err)
		}
		props.add("connect.default", value)
	}
	props.addText("connect.name", s.Name)
	if s.Type == connect.TypeInt8 || s.Type == connect.TypeInt16 {
		props.add("connect.type", strings.ToLower(string(s.Type)))
	}
	return nil
}

func intParam(s *connect.Schema, name string, fallback int) (int, error) {
	text := param(s, name)
	if text == "" {
		return fallback, nil
	}
	n, err := strconv.ParseInt(text, 10, 32)
	if err != nil {
		return 0, fmt.Errorf("parameter %s is %.100q: use an integer", name, text)
	}
	return int(n), nil
}

// defaultStyle writes a default as JSON: a field's own, or the property connect.default.
type defaultStyle struct {
	*avroBuilder
	ofField bool
}

// errPairsInDefault leaves a field without a default, as in Java: its form for such a map is not valid Avro.
var errPairsInDefault = errors.New("a default holds a map that is written as pairs")

func (d defaultStyle) tree(s *connect.Schema, value any, depth int) (any, error) {
	if depth > maxDepth {
		return nil, errTooDeep()
	}
	if value == nil {
		return nil, nil
	}
	if s == nil || model.TypeOf(value) != s.Type && !model.IsLogical(s.Name) {
		return nil, fmt.Errorf("%s does not have its schema's type", model.Describe(value))
	}
	switch v := value.(type) {
	case string, bool:
		return v, nil
	case float64:
		return floatTree(v, 64), nil
	case float32:
		if d.ofField { // Java widens this one
			return floatTree(float64(v), 64), nil
		}
		return floatTree(float64(v), 32), nil
	case []byte:
		return latin1(v), nil
	case connect.Decimal:
		scale, _ := intParam(s, "scale", 0)
		size, _ := intParam(s, fixedSizeParam, 0)
		unscaled, err := rescale(v, scale)
		if err != nil {
			return nil, err
		}
		return latin1(widen(java.AppendTwosComplement(nil, unscaled), min(size, maxDecimalBytes))), nil
	case time.Time:
		n, err := model.TemporalNumber(s.Name, v)
		return number(n), err
	case []any:
		return d.list(v, depth, func(int) *connect.Schema { return s.Values })
	case *connect.Map:
		return d.entries(s, v, depth)
	case *connect.Struct:
		return d.members(s, v, depth)
	}
	n, _ := model.Integer(value)
	return number(n), nil
}

func (d defaultStyle) list(items []any, depth int, schemaOf func(int) *connect.Schema) (trees []any, err error) {
	trees = make([]any, len(items))
	for i, item := range items {
		if trees[i], err = d.tree(schemaOf(i), item, depth+1); err != nil {
			return nil, err
		}
	}
	return trees, nil
}

func (d defaultStyle) entries(s *connect.Schema, m *connect.Map, depth int) (any, error) {
	var members object
	var pairs []any
	for _, entry := range m.Entries {
		pair, err := d.list([]any{entry.Key, entry.Value}, depth, func(i int) *connect.Schema { return [...]*connect.Schema{s.Keys, s.Values}[i] })
		if err != nil {
			return nil, err
		}
		key, _ := pair[0].(string)
		members.add(key, pair[1])
		pairs = append(pairs, pair)
	}
	switch {
	case d.hasTextKeys(s):
		return members, nil
	case d.ofField && pairs != nil:
		return nil, errPairsInDefault
	}
	return pairs, nil
}

func (d defaultStyle) members(s *connect.Schema, v *connect.Struct, depth int) (any, error) {
	if !model.Fits(v, s) {
		return nil, model.ErrStructShape
	}
	var members object
	for i, f := range s.Fields {
		value := v.Values[i]
		if value == nil && f.Schema != nil {
			value = f.Schema.Default
		}
		tree, err := d.tree(f.Schema, value, depth+1)
		if err != nil || tree != nil && isUnion(s) {
			return tree, err
		}
		members.add(d.scrubbed(f.Name), tree)
	}
	if isUnion(s) {
		return nil, nil
	}
	return members, nil
}

func floatTree(f float64, bits int) any {
	text := string(java.AppendFloat(nil, f, bits))
	if math.IsNaN(f) || math.IsInf(f, 0) {
		return text
	}
	return json.Number(text)
}

// latin1 is Avro's JSON form for bytes: one character each.
func latin1(b []byte) string {
	runes := make([]rune, len(b))
	for i, c := range b {
		runes[i] = rune(c)
	}
	return string(runes)
}
