package jsonschema

import (
	"crypto/sha256"
	"fmt"
	"net/url"
	"slices"
	"strconv"
	"strings"

	"github.com/penstock-connect/penstock/connect"
	"github.com/penstock-connect/penstock/runtime/convert/registry/internal/format"
	"github.com/penstock-connect/penstock/runtime/internal/jsondata"
)

// document is one text from the registry, parsed.
type document struct {
	name, id string // as its referrer calls it, and its $id
	root     any
}

// documents are a schema and then its references. No other is ever fetched.
type documents []*document

func parseDocuments(text *format.Text) (all documents, _ error) {
	var parser jsondata.Parser
	for _, r := range append([]format.Reference{{Text: text}}, text.Imports()...) {
		root, err := parser.Parse([]byte(r.Text.Schema))
		if err != nil {
			return nil, fmt.Errorf("the JSON Schema %.200s: %w", r.Name, err)
		}
		d := &document{name: r.Name, root: root}
		if object, ok := root.(*connect.Map); ok {
			id, _ := jsondata.Member(object, "$id")
			d.id, _ = id.(string)
		}
		all = append(all, d)
	}
	return all, nil
}

// find returns the document that a $ref names before its #, or nil.
func (all documents) find(from *document, name string) *document {
	if name == "" {
		return from
	}
	candidates := []string{name}
	if relative, err := url.Parse(name); err == nil {
		for _, base := range []string{from.id, from.name} {
			if u, err := url.Parse(base); err == nil {
				// Resolving puts a slash before a path that had none.
				resolved := u.ResolveReference(relative).String()
				candidates = append(candidates, resolved, strings.TrimPrefix(resolved, "/"))
			}
		}
	}
	for _, candidate := range candidates {
		if i := slices.IndexFunc(all, func(d *document) bool { return candidate != "" && (d.name == candidate || d.id == candidate) }); i >= 0 {
			return all[i]
		}
	}
	return nil
}

// digest is the same for documents that differ only in blanks, in the spelling of
// strings and numbers, and in the order of keys and of what required and enum list.
func (all documents) digest() string {
	var digests []string
	for _, d := range all {
		digests = append(digests, strconv.Quote(d.name)+digestOf(d.root, false))
	}
	slices.Sort(digests)
	return hash(digests)
}

func digestOf(value any, isSet bool) string {
	var digests []string
	switch v := value.(type) {
	case *connect.Map:
		for _, e := range v.Entries {
			digests = append(digests, digestOf(e.Key, false)+digestOf(e.Value, e.Key == "required" || e.Key == "enum"))
		}
		slices.Sort(digests)
		return "{" + hash(digests)
	case []any:
		for _, item := range v {
			digests = append(digests, digestOf(item, false))
		}
		if isSet {
			slices.Sort(digests)
		}
		return "[" + hash(digests)
	case string:
		return strconv.Quote(v)
	case nil, bool:
		return fmt.Sprint(v)
	}
	return jsondata.CanonicalNumber(value)
}

func hash(parts []string) string {
	sum := sha256.Sum256([]byte(strings.Join(parts, ",")))
	return string(sum[:])
}
