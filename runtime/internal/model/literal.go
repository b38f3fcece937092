package model

import (
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/penstock-connect/penstock/connect"
	"github.com/penstock-connect/penstock/internal/java"
)

const (
	literalDelimiters = `:,{}[]"`
	maxLiteralNesting = 100
)

// ParseLiteral infers a value and its schema from text, as Connect does for
// header literals. What is nothing else is a string.
func ParseLiteral(text string) connect.Data {
	p := literalParser{tokens: literalTokens(text)}
	if len(p.tokens) > 0 && p.tokens[0] != `"` {
		// Java ignores what follows a value, unless the value is a keyword.
		if d, ok := p.value(0); ok && (len(p.tokens) == 0 || d.Value != nil && d.Schema.Type != connect.TypeBoolean) {
			return d
		}
	}
	return inferred(text)
}

// literalTokens splits text at unescaped delimiters, and drops blank tokens.
func literalTokens(text string) []string {
	var tokens []string
	start := 0
	for i := 0; i < len(text); i++ {
		if text[i] == '\\' {
			i++
		} else if strings.IndexByte(literalDelimiters, text[i]) >= 0 {
			tokens, start = append(tokens, text[start:i], text[i:i+1]), i+1
		}
	}
	return slices.DeleteFunc(append(tokens, text[start:]), func(token string) bool { return strings.TrimSpace(token) == "" })
}

func inferred(value any) connect.Data {
	return connect.Data{Schema: &connect.Schema{Type: TypeOf(value)}, Value: value}
}

type literalParser struct{ tokens []string }

func (p *literalParser) accept(token string) bool {
	found := len(p.tokens) > 0 && strings.TrimSpace(p.tokens[0]) == token
	if found {
		p.tokens = p.tokens[1:]
	}
	return found
}

func (p *literalParser) value(depth int) (connect.Data, bool) {
	switch {
	case len(p.tokens) == 0 || depth > maxLiteralNesting:
		return connect.Data{}, false
	case p.accept("null"):
		return connect.Data{}, true
	case p.accept("true"):
		return inferred(true), true
	case p.accept("false"):
		return inferred(false), true
	case p.accept(`"`):
		return p.quoted(), true
	case p.accept("["):
		return p.list(depth + 1)
	case p.accept("{"):
		return p.object(depth + 1)
	}
	token := strings.TrimSpace(p.tokens[0])
	// A time's two colons spread it over five tokens.
	for _, count := range []int{5, 1} {
		if count <= len(p.tokens) && token[0] >= '0' && token[0] <= '9' {
			if d, ok := temporalLiteral(token + strings.Join(p.tokens[1:count], "")); ok {
				p.tokens = p.tokens[count:]
				return d, true
			}
		}
	}
	p.tokens = p.tokens[1:]
	return numberLiteral(token)
}

func (p *literalParser) quoted() connect.Data {
	var text strings.Builder
	for len(p.tokens) > 0 && !p.accept(`"`) {
		text.WriteString(p.tokens[0])
		p.tokens = p.tokens[1:]
	}
	if d, ok := temporalLiteral(text.String()); ok {
		return d
	}
	return inferred(text.String())
}

func (p *literalParser) list(depth int) (connect.Data, bool) {
	var items []connect.Data
	for closed := p.accept("]"); !closed; {
		item, ok := p.value(depth)
		comma := p.accept(",")
		if closed = p.accept("]"); !ok || !comma && !closed {
			return item, false
		}
		items = append(items, item)
	}
	schema := &connect.Schema{Type: connect.TypeArray, Values: commonSchema(items)}
	values, ok := align(items, schema.Values)
	return connect.Data{Schema: schema, Value: values}, ok
}

func (p *literalParser) object(depth int) (connect.Data, bool) {
	var keys, items []connect.Data
	for !p.accept("}") {
		key, ok := p.value(depth)
		if !ok || key.IsNull() || !p.accept(":") {
			return key, false
		}
		item, ok := p.value(depth)
		if !ok {
			return item, false
		}
		keys, items = append(keys, key), append(items, item)
		p.accept(",")
	}
	schema := &connect.Schema{Type: connect.TypeMap, Keys: commonSchema(keys)}
	if schema.Keys != nil {
		schema.Values = commonSchema(items)
	}
	keys, items = dropRepeats(keys, items)
	names, namesFit := align(keys, schema.Keys)
	values, valuesFit := align(items, schema.Values)
	m := &connect.Map{}
	for i := range min(len(names), len(values)) {
		m.Entries = append(m.Entries, connect.MapEntry{Key: names[i], Value: values[i]})
	}
	return connect.Data{Schema: schema, Value: m}, namesFit && valuesFit
}

// dropRepeats keeps the first place and the last value of a repeated key.
func dropRepeats(keys, items []connect.Data) (keptKeys, keptItems []connect.Data) {
	places := map[any]int{}
	for i, key := range keys {
		if key.Schema.Type != connect.TypeArray { // A slice cannot be looked up.
			if place, repeated := places[key.Value]; repeated {
				keptItems[place] = items[i]
				continue
			}
			places[key.Value] = len(keptKeys)
		}
		keptKeys, keptItems = append(keptKeys, key), append(keptItems, items[i])
	}
	return keptKeys, keptItems
}

// commonSchema is the widest of the items' schemas, or nil if they are of different kinds.
func commonSchema(items []connect.Data) *connect.Schema {
	var common *connect.Schema
	for _, item := range items {
		switch s := item.Schema; {
		case s == nil:
		case common == nil || s.Type == common.Type:
			common = s
		case !IsNumeric(s.Type) || !IsNumeric(common.Type):
			return nil
		case slices.Index(NumericTypes, s.Type) > slices.Index(NumericTypes, common.Type):
			common = s
		}
	}
	return common
}

// align converts items to their common schema, if they have one.
func align(items []connect.Data, to *connect.Schema) ([]any, bool) {
	values := make([]any, len(items))
	for i, item := range items {
		values[i] = item.Value
		if to == nil {
			continue
		}
		if n, ok := Integer(item.Value); ok && IsTemporal(to.Name) {
			if to.Name == connect.LogicalDate {
				n *= java.MillisPerDay
			}
			if _, err := TemporalNumber(to.Name, time.UnixMilli(n)); err != nil {
				return nil, false
			}
			values[i] = time.UnixMilli(n)
		} else if IsNumeric(to.Type) && to.Name == "" {
			values[i] = CastScalar(item.Value, to.Type)
		}
		if values[i] == nil {
			return nil, false
		}
	}
	return values, true
}

func temporalLiteral(text string) (connect.Data, bool) {
	var name string
	var format *java.DateFormat
	switch text = strings.ReplaceAll(text, `\:`, ":"); len(text) {
	case len("2006-01-02"):
		name, format = connect.LogicalDate, DateFormat
	case len("15:04:05.000Z"):
		name, format = connect.LogicalTime, TimeFormat
	case len("2006-01-02T15:04:05.000Z"):
		name, format = connect.LogicalTimestamp, TimestampFormat
	default:
		return connect.Data{}, false
	}
	millis, ok := format.Parse(text)
	return connect.Data{Schema: TemporalSchema(name), Value: time.UnixMilli(millis)}, ok
}

// numberLiteral picks the narrowest type: an integer if it is whole, else a
// float if it is in range, else a decimal.
func numberLiteral(text string) (connect.Data, bool) {
	number, ok := ParseDecimal(text)
	if !ok || text[0] == '.' {
		return connect.Data{}, false
	}
	if whole, exact := wholePart(number); exact && whole.IsInt64() {
		for _, kind := range NumericTypes {
			if n := whole.Int64(); n>>(bitsOf(kind)-1) == n>>63 {
				return inferred(fromInteger(n, kind)), true
			}
		}
	}
	for _, kind := range []connect.Type{connect.TypeFloat32, connect.TypeFloat64} {
		if f, _ := strconv.ParseFloat(text, bitsOf(kind)); number.Scale != 0 && !math.IsInf(f, 0) {
			return inferred(fromFloat(f, kind)), true
		}
	}
	scale := connect.Fields{{Name: "scale", Value: strconv.Itoa(int(number.Scale))}}
	schema := &connect.Schema{Type: connect.TypeBytes, Name: connect.LogicalDecimal, Version: 1, Parameters: scale}
	return connect.Data{Schema: schema, Value: number}, true
}
