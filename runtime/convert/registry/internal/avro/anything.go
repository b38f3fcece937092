package avro

import (
	"fmt"
	"slices"

	"github.com/penstock-connect/penstock/connect"
	"github.com/penstock-connect/penstock/runtime/internal/model"
)

// anythingRecord holds schemaless data. It has an optional field for each type, of which one at most is set.
const anythingRecord = confluent + "Anything"

var anythingFields = [...]kind{kindBoolean, kindBytes, kindDouble, kindFloat, kindInt, kindLong, kindString, kindArray, kindMap}

func anythingSchema() *node {
	root := &node{kind: kindRecord, name: anythingRecord}
	entry := &node{kind: kindRecord, name: entryRecord, fields: []field{{name: "key", node: root}, {name: "value", node: root}}}
	for _, k := range anythingFields {
		n := &node{kind: k}
		switch k {
		case kindArray:
			n.items = root
		case kindMap:
			n.kind, n.items = kindArray, entry
		}
		optional := &node{kind: kindUnion, branches: []*node{{kind: kindNull}, n}}
		root.fields = append(root.fields, field{name: k.String(), node: optional, props: object{{Name: "default"}}})
	}
	return root
}

func (e *encoder) anything(dst []byte, n *node, value any) (_ []byte, err error) {
	k := naturalKind(value)
	if d, ok := value.(connect.Decimal); ok {
		k = kindDouble
		if value, err = exactFloat(d, k); err != nil {
			return nil, fmt.Errorf("%w, as schemaless data needs: write with a schema that has a decimal, and set auto.register.schemas=false and use.latest.version=true", err)
		}
	}
	at := slices.Index(anythingFields[:], k)
	if at < 0 && value != nil {
		return nil, fmt.Errorf("%s cannot be written without a schema", model.Describe(value))
	}
	for i := range n.fields {
		if i != at {
			dst = append(dst, 0)
		} else if dst, err = e.value(append(dst, 2), n.fields[i].node.optional, nil, value); err != nil {
			return nil, err
		}
	}
	return dst, nil
}

// unwrapAnything returns the value that a decoded Anything holds.
func unwrapAnything(record any) any {
	for _, value := range record.(*connect.Struct).Values {
		switch v := value.(type) {
		case nil:
			continue
		case []any:
			for i, item := range v {
				v[i] = unwrapAnything(item)
			}
		case *connect.Map:
			for i, entry := range v.Entries {
				v.Entries[i] = connect.MapEntry{Key: unwrapAnything(entry.Key), Value: unwrapAnything(entry.Value)}
			}
		}
		return value
	}
	return nil
}
