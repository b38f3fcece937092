package avro

import (
	"encoding/json"
	"errors"
	"io"
	"slices"
	"strconv"
	"strings"

	"github.com/penstock-connect/penstock/connect"
	"github.com/penstock-connect/penstock/internal/java"
)

// object is a JSON object in a schema. Values are nil, bool, string, json.Number, []any and object.
type object connect.Fields

func (o object) get(name string) any { return connect.Fields(o).Get(name) }

func (o object) text(name string) string {
	text, _ := o.get(name).(string)
	return text
}

func (o object) index(name string) int {
	return slices.IndexFunc(o, func(f connect.Field) bool { return f.Name == name })
}

// integer returns a member that is a 32-bit integer.
func (o object) integer(name string) (int, bool) {
	number, _ := o.get(name).(json.Number)
	n, err := strconv.ParseInt(string(number), 10, 32)
	if err != nil {
		return 0, false
	}
	return int(n), true
}

func (o object) without(names ...string) object {
	return slices.DeleteFunc(slices.Clone(o), func(f connect.Field) bool { return slices.Contains(names, f.Name) })
}

func (o *object) add(name string, value any) {
	*o = append(*o, connect.Field{Name: name, Value: value})
}

// addText adds a member, unless its text is empty.
func (o *object) addText(name, text string) {
	if text != "" {
		o.add(name, text)
	}
}

// distinct keeps each name's first place and last value, as Java's ordered maps do.
func (o object) distinct() (out object) {
	places := make(map[string]int, len(o))
	for _, f := range o {
		if at, ok := places[f.Name]; ok {
			out[at] = f
			continue
		}
		places[f.Name] = len(out)
		out = append(out, f)
	}
	return out
}

func number[N int | int64](n N) json.Number { return json.Number(strconv.FormatInt(int64(n), 10)) }

func parseJSON(text string) (any, error) {
	tokens := json.NewDecoder(strings.NewReader(text))
	tokens.UseNumber()
	value, err := nextJSON(tokens, 0)
	if _, end := tokens.Token(); err == nil && !errors.Is(end, io.EOF) {
		err = errors.New("text follows its end")
	}
	return value, err
}

func nextJSON(tokens *json.Decoder, depth int) (any, error) {
	token, err := tokens.Token()
	if _, opens := token.(json.Delim); err != nil || !opens {
		return token, err
	}
	if depth >= maxDepth {
		return nil, errTooDeep()
	}
	var items []any
	for tokens.More() {
		item, err := nextJSON(tokens, depth+1)
		if err != nil {
			return nil, err
		}
		items = append(items, item)
	}
	if _, err := tokens.Token(); err != nil || token == json.Delim('[') {
		return items, err
	}
	var members object
	for pair := range slices.Chunk(items, 2) {
		name, _ := pair[0].(string)
		members.add(name, pair[1])
	}
	return members.distinct(), nil
}

// appendJSON writes value as Jackson does, or in one form for equal values, with each object's members sorted.
func appendJSON(dst []byte, value any, sorted bool) []byte {
	switch v := value.(type) {
	case bool:
		return strconv.AppendBool(dst, v)
	case json.Number:
		if sorted {
			v, _ = respell(v, 64).(json.Number)
		}
		return append(dst, v...)
	case string:
		return appendQuoted(dst, v)
	case []any:
		dst = append(dst, '[')
		for i, item := range v {
			if i > 0 {
				dst = append(dst, ',')
			}
			dst = appendJSON(dst, item, sorted)
		}
		return append(dst, ']')
	case object:
		if sorted {
			v = slices.SortedFunc(slices.Values(v), func(a, b connect.Field) int { return strings.Compare(a.Name, b.Name) })
		}
		dst = append(dst, '{')
		for i, member := range v {
			if i > 0 {
				dst = append(dst, ',')
			}
			dst = appendJSON(append(appendQuoted(dst, member.Name), ':'), member.Value, sorted)
		}
		return append(dst, '}')
	}
	return append(dst, "null"...)
}

// respell gives a float its shortest digits. Before release 19, Java prints some with more.
func respell(tree any, bits int) any {
	text, _ := tree.(json.Number)
	if f, err := strconv.ParseFloat(string(text), bits); err == nil && strings.Contains(string(text), ".") {
		return floatTree(f, bits)
	}
	return tree
}

// appendQuoted escapes only ASCII: Jackson escapes emoji in bytes, but not in a Java string.
func appendQuoted(dst []byte, s string) []byte {
	dst = append(dst, '"')
	for _, r := range s {
		text := string(r)
		if r < ' ' || r == '"' || r == '\\' {
			quoted := java.AppendJSONString(nil, text)
			text = string(quoted[1 : len(quoted)-1])
		}
		dst = append(dst, text...)
	}
	return append(dst, '"')
}
