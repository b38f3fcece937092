package jsonschema

import (
	"errors"
	"fmt"
	"net/url"
	"strconv"
	"strings"

	"github.com/penstock-connect/penstock/connect"
)

// A short text can stand for a huge schema, since every $ref is expanded. So
// compiling has a budget, in which long text counts as many parts.
const (
	maxParts     = 200_000
	maxNesting   = 256
	bytesPerPart = 64
)

var errTooLarge = fmt.Errorf("with each $ref expanded, the schema has more than %d parts", maxParts)

// part is a schema in a document, with the way that led to it.
type part struct {
	value    any
	keywords map[string]any
	document *document
	parent   *part
	depth    int
}

func (p *part) child(value any) *part {
	return &part{value: value, document: p.document, parent: p, depth: p.depth + 1}
}

// parts all describe one value: a schema, what it refers to, and its allOf.
type parts []*part

// keyword returns the first value of a keyword that is a T, and the part that has it or nil.
func keyword[T any](all parts, name string) (value T, in *part) {
	for _, p := range all {
		if value, ok := p.keywords[name].(T); ok {
			return value, p
		}
	}
	return value, nil
}

// expander follows $ref and allOf, and keeps the first fault.
type expander struct {
	documents documents
	members   map[*connect.Map]map[string]any
	spent     int
	err       error
}

func (x *expander) fail(err error) {
	if x.err == nil {
		x.err = err
	}
}

// spend reports whether work may go on.
func (x *expander) spend(parts, bytes int) bool {
	if x.spent += parts + bytes/bytesPerPart; x.spent > maxParts {
		x.fail(errTooLarge)
	}
	return x.err == nil
}

// index lets an object that is visited often be searched at once.
func (x *expander) index(object *connect.Map) map[string]any {
	members, known := x.members[object]
	if !known {
		members = make(map[string]any, len(object.Entries))
		for _, e := range object.Entries {
			members[e.Key.(string)] = e.Value
		}
		x.members[object] = members
	}
	return members
}

func (x *expander) expand(all parts, p *part) parts {
	object, isObject := p.value.(*connect.Map)
	if _, isBool := p.value.(bool); !isObject && !isBool {
		x.fail(errors.New("a JSON Schema must be an object or a boolean"))
	} else if p.depth > maxNesting {
		x.fail(fmt.Errorf("the schema nests more than %d deep", maxNesting))
	}
	if !x.spend(1, 0) || !isObject {
		return all
	}
	p.keywords = x.index(object)
	all = append(all, p)
	if ref, ok := p.keywords["$ref"].(string); ok && x.spend(0, len(ref)) {
		if target, err := x.follow(p, ref); err != nil {
			x.fail(fmt.Errorf("$ref %.200q %w", ref, err))
		} else {
			all = x.expand(all, target)
		}
	}
	members, _ := p.keywords["allOf"].([]any)
	for i := 0; i < len(members) && x.err == nil; i++ {
		all = x.expand(all, p.child(members[i]))
	}
	return all
}

func (x *expander) follow(from *part, ref string) (*part, error) {
	name, pointer, _ := strings.Cut(ref, "#")
	if name != "" {
		x.spend(0, len(from.document.id)+len(from.document.name))
	}
	d := x.documents.find(from.document, name)
	if d == nil {
		return nil, errors.New("is not among the schema's references in the registry, and is not fetched from elsewhere: register it as a reference")
	}
	target := from.child(x.at(d.root, pointer))
	if target.document = d; target.value == nil {
		return nil, errors.New("leads nowhere: use a JSON pointer, as in #/definitions/NAME")
	}
	if object, ok := target.value.(*connect.Map); ok {
		for p := from; p != nil; p = p.parent {
			if p.value == any(object) {
				return nil, errors.New("makes the schema recursive, which is not supported")
			}
		}
	}
	return target, nil
}

// at returns the value at a JSON pointer, or nil.
func (x *expander) at(value any, pointer string) any {
	pointer, err := url.PathUnescape(pointer)
	steps := strings.Split(pointer, "/")
	if err != nil || steps[0] != "" {
		return nil
	}
	for _, step := range steps[1:] {
		switch v := value.(type) {
		case *connect.Map:
			value = x.index(v)[strings.ReplaceAll(strings.ReplaceAll(step, "~1", "/"), "~0", "~")]
		case []any:
			i, err := strconv.Atoi(step)
			if err != nil || i < 0 || i >= len(v) {
				return nil
			}
			value = v[i]
		default:
			return nil
		}
	}
	return value
}
