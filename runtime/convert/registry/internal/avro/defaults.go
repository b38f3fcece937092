package avro

import (
	"encoding/json"
	"fmt"
	"strconv"

	"github.com/penstock-connect/penstock/connect"
)

// encodedDefault is a default of an Avro schema in Avro's binary form.
type encodedDefault struct {
	bytes []byte
	valid bool
}

// defaultWriter encodes the JSON of defaults. One default may call for others, so its work has a limit.
type defaultWriter struct {
	out   []byte
	steps int
}

func errDefaultsTooLarge() error {
	return fmt.Errorf("its defaults hold each other without end, or make more than %d values", maxSchemaSize)
}

// bytesPerStep is how much text counts as one value.
const bytesPerStep = 64

func (w *defaultWriter) exhausted() bool { return w.steps > maxSchemaSize }

func (w *defaultWriter) encode(n *node, tree any) encodedDefault {
	w.out = nil
	valid := w.write(n, tree, 0)
	return encodedDefault{bytes: w.out, valid: valid}
}

// write reports whether tree is a value of n.
func (w *defaultWriter) write(n *node, tree any, depth int) bool {
	if w.steps++; w.exhausted() || depth > maxDepth {
		return false
	}
	list, isList := tree.([]any)
	members, isObject := tree.(object)
	switch n.kind {
	case kindUnion:
		start := len(w.out)
		for i, branch := range n.branches {
			if w.out = appendLong(w.out[:start], int64(i)); w.write(branch, tree, depth) {
				return true
			}
		}
		return false
	case kindRecord:
		if n.isEntry && len(list) == 2 { // Confluent's form in connect.default
			return w.write(n.fields[0].node, list[0], depth+1) && w.write(n.fields[1].node, list[1], depth+1)
		}
		return isObject && w.record(n, members, depth)
	case kindArray, kindMap:
		w.out = appendCount(w.out, len(list)+len(members))
		valid := isList && n.kind == kindArray || isObject && n.kind == kindMap
		for _, item := range list {
			valid = valid && w.write(n.items, item, depth+1)
		}
		for _, member := range members {
			valid = valid && w.scalar(&mapKey, member.Name) && w.write(n.items, member.Value, depth+1)
		}
		w.out = append(w.out, 0)
		w.steps += (len(list) + len(members)) / 64
		return valid
	}
	return w.scalar(n, tree)
}

func (w *defaultWriter) record(n *node, members object, depth int) bool {
	for _, f := range n.fields {
		w.steps += len(members) / 64
		from, name := members, f.name
		if members.index(name) < 0 {
			from, name = f.props, "default"
		}
		if from.index(name) < 0 || !w.write(f.node, from.get(name), depth+1) {
			return false
		}
	}
	return true
}

func (w *defaultWriter) scalar(n *node, tree any) bool {
	text, isText := tree.(string)
	digits, _ := tree.(json.Number)
	w.steps += (len(text) + len(digits)) / bytesPerStep
	switch n.kind {
	case kindBoolean:
		v, ok := tree.(bool)
		w.out = appendBool(w.out, v)
		return ok
	case kindInt, kindLong:
		v, err := strconv.ParseInt(string(digits), 10, n.bits)
		w.out = appendLong(w.out, v)
		return err == nil
	case kindFloat, kindDouble:
		if text == "NaN" || text == "Infinity" || text == "-Infinity" {
			digits = json.Number(text)
		}
		v, err := digits.Float64()
		w.out = appendFloat(w.out, n.kind, v)
		return err == nil
	case kindString:
		w.out = appendSized(w.out, text)
		return isText
	case kindEnum:
		place, ok := n.places[text]
		w.out = appendLong(w.out, int64(place))
		return ok
	case kindBytes, kindFixed:
		var b []byte
		for _, r := range text {
			isText = isText && r <= 0xFF
			b = append(b, byte(r))
		}
		if n.kind == kindBytes {
			w.out = appendLong(w.out, int64(len(b)))
		}
		w.out = append(w.out, b...)
		return isText && (n.kind == kindBytes || len(b) == n.size)
	}
	return tree == nil
}

// expand walks a Connect default as converters do, which write a default in place of each null.
func (w *defaultWriter) expand(s *connect.Schema, value any, depth int) {
	if w.steps++; depth > maxDepth {
		w.steps += maxSchemaSize
	}
	if w.exhausted() {
		return
	}
	if value == nil {
		value = s.Default
	}
	switch v := value.(type) {
	case string:
		w.steps += len(v) / bytesPerStep
	case []byte:
		w.steps += len(v) / bytesPerStep
	case []any:
		for _, item := range v {
			w.expand(s.Values, item, depth+1)
		}
	case *connect.Map:
		for _, entry := range v.Entries {
			w.expand(s.Keys, entry.Key, depth+1)
			w.expand(s.Values, entry.Value, depth+1)
		}
	case *connect.Struct:
		for i, member := range v.Values {
			w.steps += len(s.Fields[i].Name) / bytesPerStep
			w.expand(s.Fields[i].Schema, member, depth+1)
		}
	}
}
