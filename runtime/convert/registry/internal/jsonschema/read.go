package jsonschema

import (
	"errors"
	"fmt"
	"strconv"

	"github.com/penstock-connect/penstock/connect"
	"github.com/penstock-connect/penstock/runtime/internal/jsondata"
)

// A short payload can take much work, since each {} gets every field and default of
// its schema, and a union tries each branch. So reading has a budget too.
const (
	readBudget = 2 * jsondata.MaxValues
	// slowCost is for work that takes far longer than a value: an error, or a long number.
	slowCost = 4
)

var (
	errOverBudget = fmt.Errorf("with its schema's fields, defaults and alternatives, the JSON has more than the limit of %d values", readBudget)
	errMissing    = errors.New("the schema requires it, and the JSON lacks it")
	errNull       = errors.New("the schema does not allow null")
	errUnlisted   = errors.New("the schema does not allow this property")
	errNotInEnum  = errors.New("the schema's enum lacks the value")
	errNoBranch   = errors.New("the value fits none of the schema's alternatives")
)

// reader gives parsed JSON the types of a schema. It never changes the JSON, which may be read again.
type reader struct {
	budget    int
	keepNulls bool
	// strict also holds a value to required, enum and additionalProperties, and takes no default for a null.
	strict bool
	// incomplete is set when a property that may be missing leaves a required field null.
	incomplete bool
}

func (r *reader) value(n *node, value any) (any, error) {
	r.budget -= n.cost
	switch v := value.(type) {
	case string:
		r.budget -= len(v) / bytesPerPart
	case connect.Decimal:
		r.budget -= slowCost * len(v.Unscaled.Bits())
	}
	switch {
	case r.budget < 0:
		return nil, errOverBudget
	case value == nil:
		return r.null(n)
	case r.strict && n.enum != nil && (isContainer(value) || !n.enum[digestOf(value, false)]):
		return nil, errNotInEnum
	}
	switch n.kind {
	case untyped:
		return value, nil
	case null:
		return nil, jsondata.Mismatch("null", value)
	case scalar:
		return jsondata.Scalar(n.schema, value)
	case union:
		return r.union(n, value)
	case array, entryMap:
		return r.array(n, value)
	}
	members, ok := value.(*connect.Map)
	if !ok {
		return nil, jsondata.Mismatch("an object", value)
	} else if n.kind == objectMap {
		return r.entries(n, members)
	}
	return r.object(n, members)
}

func (r *reader) null(n *node) (any, error) {
	switch s := n.schema; {
	case r.strict && !n.nullable, s.Default == nil && !s.Optional && !n.nullable:
		return nil, errNull
	case s.Optional && r.keepNulls:
		return nil, nil
	}
	return r.fallback(n)
}

func (r *reader) fallback(n *node) (any, error) {
	if r.budget -= n.defaultCost; r.budget < 0 {
		return nil, errOverBudget
	}
	return n.schema.Default, nil
}

func (r *reader) array(n *node, value any) (_ any, err error) {
	items, ok := value.([]any)
	if !ok {
		return nil, jsondata.Mismatch("an array", value)
	}
	if r.budget -= len(items); r.budget < 0 {
		return nil, errOverBudget
	}
	read := make([]any, len(items))
	for i, item := range items {
		if read[i], err = r.value(n.items, item); err != nil {
			return nil, jsondata.At(strconv.Itoa(i), err)
		}
	}
	if n.kind == array {
		return read, nil
	}
	m := &connect.Map{Entries: make([]connect.MapEntry, len(read)), KeepOrder: true}
	for i := range read {
		entry, ok := read[i].(*connect.Struct)
		if !ok {
			return nil, jsondata.At(strconv.Itoa(i), errNull)
		}
		m.Entries[i] = connect.MapEntry{Key: entry.Values[n.items.places["key"]], Value: entry.Values[n.items.places["value"]]}
	}
	return m, nil
}

func (r *reader) entries(n *node, members *connect.Map) (_ any, err error) {
	if r.budget -= len(members.Entries); r.budget < 0 {
		return nil, errOverBudget
	}
	m := &connect.Map{Entries: make([]connect.MapEntry, len(members.Entries)), KeepOrder: true}
	for i, e := range members.Entries {
		m.Entries[i].Key = e.Key
		if m.Entries[i].Value, err = r.value(n.items, e.Value); err != nil {
			return nil, jsondata.At(strconv.Itoa(i), err) // A map's keys are data, so the error counts entries.
		}
	}
	return m, nil
}

// present stands for a null that the JSON has, to tell it from a missing property.
type present struct{}

func (r *reader) object(n *node, members *connect.Map) (_ any, err error) {
	if r.budget -= len(n.members); r.budget < 0 {
		return nil, errOverBudget
	}
	values := make([]any, len(n.members))
	for i, e := range members.Entries {
		name := e.Key.(string)
		listed := i < len(values) && n.schema.Fields[i].Name == name
		if !listed {
			r.budget -= 1 + len(name)/bytesPerPart
			i, listed = n.places[name]
		}
		switch {
		case listed && e.Value == nil:
			values[i] = present{}
		case listed:
			values[i] = e.Value
		case r.strict && n.closed:
			return nil, jsondata.At(name, errUnlisted)
		}
	}
	for i, member := range n.members {
		switch values[i].(type) {
		case nil:
			values[i], err = r.missing(member)
		case present:
			values[i], err = r.value(member, nil)
		default:
			values[i], err = r.value(member, values[i])
		}
		if err != nil {
			return nil, jsondata.At(n.schema.Fields[i].Name, err)
		}
	}
	return &connect.Struct{Schema: n.schema, Values: values}, nil
}

func (r *reader) missing(n *node) (any, error) {
	r.budget -= n.cost - 1
	needsValue := n.schema.Default == nil && !n.schema.Optional
	if n.required && (r.strict || needsValue) {
		return nil, errMissing
	}
	r.incomplete = r.incomplete || needsValue
	return r.fallback(n)
}

// union takes the first branch that fits, or among objects, the one that drops the fewest properties.
func (r *reader) union(n *node, value any) (any, error) {
	outer := *r
	best, fewest, incomplete := -1, 0, false
	var chosen any
	for i := 0; i < len(n.members) && (best < 0 || fewest > 0); i++ {
		r.strict, r.incomplete = true, false
		read, err := r.value(n.members[i], value)
		if err != nil {
			if r.budget -= slowCost; r.budget < 0 {
				return nil, errOverBudget
			}
		} else if dropped := unlisted(n.members[i], value); best < 0 || dropped < fewest {
			best, fewest, chosen, incomplete = i, dropped, read, r.incomplete
		}
	}
	r.strict, r.incomplete = outer.strict, outer.incomplete || incomplete
	if best < 0 {
		return nil, errNoBranch
	}
	values := make([]any, len(n.members))
	values[best] = chosen
	return &connect.Struct{Schema: n.schema, Values: values}, nil
}

func unlisted(n *node, value any) (count int) {
	if members, ok := value.(*connect.Map); ok && n.kind == object {
		for _, e := range members.Entries {
			if n.property(e.Key.(string)) == nil {
				count++
			}
		}
	}
	return count
}
