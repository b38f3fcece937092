package transform

import (
	"fmt"

	"github.com/penstock-connect/penstock/connect"
	"github.com/penstock-connect/penstock/runtime/internal/model"
)

// fieldEdit is what a transform does to one field and to those inside it, under
// field.syntax.version=V2. A transform's paths make a tree of them. A path that
// meets an array goes on in each item. The order of fields is kept.
type fieldEdit struct {
	name     string
	key      any // name, boxed once
	path     path
	children []*fieldEdit

	drop    bool
	newName any // nil unless it is renamed
	// change replaces a value that is not null. retype gives its new schema, and is
	// nil if that stays.
	change func(*connect.Schema, any) (any, error)
	retype func(*connect.Schema) (*connect.Schema, error)
	insert *insertion

	// These hold for the field that a path ends at, and for those on the way.
	required, included, inserts bool
	// whole says that an included path ends here. Otherwise onlyIncluded drops the
	// fields inside that no such path names.
	whole, onlyIncluded bool
	renamesInside       bool
}

func (e *fieldEdit) child(name string) *fieldEdit {
	for _, child := range e.children {
		if child.name == name {
			return child
		}
	}
	return nil
}

// goesInside reports whether the edit works on fields inside its own.
func (e *fieldEdit) goesInside() bool { return e.change == nil && len(e.children) > 0 }

// drops reports whether the field that child stands for is left out. child may be nil.
func (e *fieldEdit) drops(child *fieldEdit) bool {
	return child != nil && child.drop || e.onlyIncluded && (child == nil || !child.included)
}

// nestedEditor applies a tree of edits to keys or values.
type nestedEditor struct {
	root        fieldEdit
	useDefaults *bool
	plans       model.Cache[*connect.Schema, *editPlan]
	record      *connect.Record // during rewrite, for insertions
}

// declareNested declares field.syntax.version, and returns nil unless it is V2.
func declareNested(c *connect.Config, useDefaults *bool) *nestedEditor {
	if !declareSyntax(c, "V1").nested {
		return nil
	}
	return &nestedEditor{useDefaults: useDefaults}
}

// add returns the edits from the root to the end of a path, making those that are new.
func (n *nestedEditor) add(text string) ([]*fieldEdit, error) {
	p, err := parsePath(text)
	if err != nil {
		return nil, err
	}
	edits := []*fieldEdit{&n.root}
	for i, name := range p {
		parent := edits[i]
		child := parent.child(name)
		if child == nil {
			child = &fieldEdit{name: name, key: name, path: p[:i+1]}
			parent.children = append(parent.children, child)
		}
		edits = append(edits, child)
	}
	return edits, nil
}

// edit calls set with the edit at the end of each path. If required, data that
// lacks one of the fields is an error.
func (n *nestedEditor) edit(paths []string, required bool, set func(text string, e *fieldEdit)) error {
	for _, text := range paths {
		edits, err := n.add(text)
		if err != nil {
			return err
		}
		for _, e := range edits {
			e.required = e.required || required
		}
		set(text, edits[len(edits)-1])
	}
	return nil
}

// topLevel returns the first name of each path.
func topLevel(paths []string) (names []string) {
	for _, text := range paths {
		if p, err := parsePath(text); err == nil {
			names = append(names, p[0])
		}
	}
	return distinct(names)
}

func (n *nestedEditor) rewrite(r *connect.Record, d connect.Data) (connect.Data, error) {
	if d.IsNull() {
		return d, nil
	}
	value := model.Box(d)
	if !hasInside(value) {
		return d, needsFields(value)
	}
	var plan *editPlan
	var err error
	if d.Schema != nil {
		if plan, err = n.plans.Get(d.Schema, n.plan); err != nil {
			return d, err
		}
	}
	n.record = r
	if value, err = n.inside(&n.root, plan, value); err != nil {
		return d, err
	}
	if plan != nil {
		return connect.Data{Schema: plan.schema, Value: value}, nil
	}
	return connect.Data{Value: value}, nil
}

func hasInside(value any) bool {
	switch value.(type) {
	case *connect.Map, *connect.Struct, []any:
		return true
	}
	return false
}

// field returns the new value of e's field. plan is nil where there is no schema.
func (n *nestedEditor) field(e *fieldEdit, plan *editPlan, value any) (any, error) {
	switch {
	case value == nil:
		return nil, nil
	case e.goesInside():
		return n.inside(e, plan, value)
	case e.change == nil:
		return value, nil
	}
	var schema *connect.Schema
	if plan != nil {
		schema = plan.source
	}
	value, err := e.change(schema, value)
	if err != nil {
		return nil, fieldError(e.path.String(), err)
	}
	return value, nil
}

func (n *nestedEditor) inside(e *fieldEdit, plan *editPlan, value any) (any, error) {
	if plan != nil && value != nil && plan.source.Type != model.TypeOf(value) {
		return nil, fmt.Errorf("%s does not fit its schema, of %s", model.Describe(value), model.DescribeType(plan.source.Type))
	}
	switch v := value.(type) {
	case nil:
		return nil, nil
	case *connect.Map:
		return n.inMap(e, plan, v)
	case *connect.Struct:
		return n.inStruct(plan, v)
	case []any:
		if plan != nil {
			plan = plan.items
		}
		items := make([]any, len(v))
		for i, item := range v {
			var err error
			if items[i], err = n.inside(e, plan, item); err != nil {
				return nil, err
			}
		}
		return items, nil
	}
	// Passing over it could leave a field in text unmasked.
	return nil, e.notNested(model.Describe(value))
}

func (e *fieldEdit) notNested(got string) error {
	if len(e.path) == 0 {
		return noFields("an array that holds "+got, "remove the transform")
	}
	return fmt.Errorf("a path leads into field %.100q, which holds %s and so has no fields", e.path, got)
}

func (n *nestedEditor) inMap(e *fieldEdit, plan *editPlan, in *connect.Map) (any, error) {
	for _, child := range e.children {
		if child.required && entryIndex(in.Entries, child.name) < 0 {
			return nil, missingField(child.path.String(), errNoField)
		}
	}
	out := newMap(len(in.Entries))
	for _, entry := range in.Entries { // all of them, since a name may repeat
		var child *fieldEdit
		if name, ok := entry.Key.(string); ok {
			child = e.child(name)
		}
		if e.drops(child) {
			continue
		}
		if child != nil {
			var err error
			if entry.Value, err = n.field(child, plan.entry(child), entry.Value); err != nil {
				return nil, err
			}
			if child.insert != nil {
				if value := child.insert.source(n.record, plan != nil); value != nil {
					entry.Value = value
				}
			}
			if child.newName != nil {
				entry.Key = child.newName
			}
		}
		if _, isText := entry.Key.(string); isText && e.renamesInside {
			out.putOfMany(entry.Key, entry.Value)
		} else {
			out.entries = append(out.entries, entry)
		}
	}
	for _, child := range e.children {
		if child.inserts && entryIndex(in.Entries, child.name) < 0 {
			if value := n.newEntry(child, plan != nil); value != nil {
				out.entries = append(out.entries, connect.MapEntry{Key: child.key, Value: value})
			}
		}
	}
	return &connect.Map{Entries: out.entries, KeepOrder: in.KeepOrder}, nil
}

// newEntry returns what is inserted in a map under e's name, or nil for nothing.
func (n *nestedEditor) newEntry(e *fieldEdit, hasSchema bool) any {
	if e.insert != nil {
		return e.insert.source(n.record, hasSchema)
	}
	m := &connect.Map{KeepOrder: true}
	for _, child := range e.children {
		if value := n.newEntry(child, hasSchema); value != nil {
			m.Entries = append(m.Entries, connect.MapEntry{Key: child.key, Value: value})
		}
	}
	if len(m.Entries) == 0 {
		return nil
	}
	return m
}

func (n *nestedEditor) inStruct(plan *editPlan, in *connect.Struct) (any, error) {
	if plan == nil || !model.Fits(in, plan.source) {
		return nil, model.ErrStructShape
	}
	out := newStruct(plan.schema)
	for i, f := range plan.fields {
		field := plan.schema.Fields[i]
		var value any
		var err error
		if f.from < 0 {
			value = n.newField(f.edit, field.Schema)
		} else if value = fieldValue(in, f.from, *n.useDefaults); f.edit != nil {
			if value, err = n.field(f.edit, f.plan, value); err != nil {
				return nil, err
			}
		}
		if out.Values[i] = value; value == nil && !field.Schema.Optional {
			return nil, nullInRequired(field.Name)
		}
	}
	return out, nil
}

func (n *nestedEditor) newField(e *fieldEdit, schema *connect.Schema) any {
	if e.insert != nil {
		return e.insert.source(n.record, true)
	}
	s := newStruct(schema)
	for i, child := range e.children {
		s.Values[i] = n.newField(child, schema.Fields[i].Schema)
	}
	return s
}
