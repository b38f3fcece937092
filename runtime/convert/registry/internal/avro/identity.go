package avro

import (
	"fmt"
	"strings"

	"github.com/penstock-connect/penstock/connect"
)

// identities numbers Connect schemas so that equal ones get the same number.
// Equal structs must become one Avro record, even if they have no name.
type identities struct {
	bySchema  map[*connect.Schema]int
	byContent map[string]int
}

// of ignores whether s itself is optional.
func (ids *identities) of(s *connect.Schema, depth int) int {
	if id, ok := ids.bySchema[s]; ok || s == nil || depth > maxDepth {
		return id
	}
	if ids.bySchema == nil {
		ids.bySchema, ids.byContent = map[*connect.Schema]int{}, map[string]int{}
	}
	id := len(ids.bySchema) + 1
	ids.bySchema[s] = id // for uses inside itself
	// A faulty default is reported where it is printed.
	fallback, _ := defaultStyle{avroBuilder: &avroBuilder{settings: &settings{}}}.tree(s, s.Default, 0)
	content := fmt.Sprintf("%s %q %d %q %q %s", s.Type, s.Name, s.Version, s.Doc, s.Parameters, appendJSON(nil, fallback, true))
	switch {
	case s.Type != connect.TypeStruct:
		content += ids.ofFields([]connect.SchemaField{{Schema: s.Keys}, {Schema: s.Values}}, depth)
	case s.Name == "" || isUnion(s):
		content += ids.ofFields(s.Fields, depth)
	}
	if equal, ok := ids.byContent[content]; ok {
		id = equal
	}
	ids.bySchema[s], ids.byContent[content] = id, id
	return id
}

func (ids *identities) ofFields(fields []connect.SchemaField, depth int) string {
	var text strings.Builder
	for _, f := range fields {
		fmt.Fprintf(&text, " %q %d %t", f.Name, ids.of(f.Schema, depth+1), f.Schema != nil && f.Schema.Optional)
	}
	return text.String()
}
