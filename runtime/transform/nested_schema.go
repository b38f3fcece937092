package transform

import (
	"fmt"
	"slices"

	"github.com/penstock-connect/penstock/connect"
	"github.com/penstock-connect/penstock/runtime/internal/model"
)

// editPlan is a fieldEdit worked out for one schema.
type editPlan struct {
	// schema is source itself if the edit leaves it as it is.
	source, schema *connect.Schema
	fields         []fieldPlan              // of a struct, in the order of schema
	items          *editPlan                // of an array
	entries        map[*fieldEdit]*editPlan // of a map
}

type fieldPlan struct {
	from int        // the index in the source, or -1 for an inserted field
	edit *fieldEdit // nil if the field is only copied
	plan *editPlan
}

func (p *editPlan) entry(e *fieldEdit) *editPlan {
	if p == nil {
		return nil
	}
	return p.entries[e]
}

func (n *nestedEditor) plan(source *connect.Schema) (*editPlan, error) {
	return n.root.planInside(source, 0)
}

func (e *fieldEdit) plan(source *connect.Schema) (_ *editPlan, err error) {
	if e.goesInside() {
		return e.planInside(source, 0)
	}
	p := &editPlan{source: source, schema: source}
	if e.retype != nil {
		if p.schema, err = e.retype(source); err != nil {
			return nil, fieldError(e.path.String(), err)
		}
	}
	return p, nil
}

// planInside follows the edit's children into source, which is in that many arrays.
func (e *fieldEdit) planInside(source *connect.Schema, arrays int) (_ *editPlan, err error) {
	p := &editPlan{source: source, schema: source}
	switch {
	case source.Type == connect.TypeStruct:
		err = e.planStruct(p)
	case source.Type == connect.TypeMap && source.Values != nil:
		err = e.planMap(p)
	case source.Type == connect.TypeArray && source.Values != nil && arrays < maxSteps:
		if p.items, err = e.planInside(source.Values, arrays+1); err == nil && p.items.schema != source.Values {
			p.schema = changedSchema(source)
			p.schema.Values = p.items.schema
		}
	default:
		err = e.notNested(model.DescribeType(source.Type))
	}
	return p, err
}

// changedSchema starts a copy of source, without the default that would no longer fit.
func changedSchema(source *connect.Schema) *connect.Schema {
	schema := *source
	schema.Default = nil
	return &schema
}

func (e *fieldEdit) planStruct(p *editPlan) (err error) {
	var fields []connect.SchemaField
	for i, field := range p.source.Fields {
		f := fieldPlan{from: i, edit: e.child(field.Name)}
		if e.drops(f.edit) {
			continue
		}
		if f.edit != nil {
			if f.plan, err = f.edit.plan(field.Schema); err != nil {
				return err
			}
			field.Schema = f.plan.schema
			if name, renamed := f.edit.newName.(string); renamed {
				field.Name = name
			}
		}
		fields, p.fields = append(fields, field), append(p.fields, f)
	}
	for _, child := range e.children {
		switch missing := fieldIndex(p.source, child.name) < 0; {
		case missing && child.required:
			return missingField(child.path.String(), unknownField(child.name))
		case missing && child.inserts, child.insert != nil:
			fields = append(fields, connect.SchemaField{Name: child.name, Schema: child.insertedSchema()})
			p.fields = append(p.fields, fieldPlan{from: -1, edit: child})
		}
	}
	if !slices.Equal(fields, p.source.Fields) {
		p.schema = changedSchema(p.source)
		p.schema.Fields = fields
	}
	return checkDistinct(p.schema)
}

// insertedSchema is the schema of an inserted field, or of a new struct that holds some.
func (e *fieldEdit) insertedSchema() *connect.Schema {
	if e.insert != nil {
		return e.insert.field.Schema
	}
	schema := &connect.Schema{Type: connect.TypeStruct, Optional: true}
	for _, child := range e.children {
		schema.Fields = append(schema.Fields, connect.SchemaField{Name: child.name, Schema: child.insertedSchema()})
	}
	return schema
}

// planMap allows only edits that suit the one schema of all the map's values.
func (e *fieldEdit) planMap(p *editPlan) error {
	values := p.source.Values
	p.entries = map[*fieldEdit]*editPlan{}
	for _, child := range e.children {
		if e.drops(child) {
			continue
		}
		plan, err := child.plan(values)
		if err != nil {
			return err
		}
		fits := plan.schema == values
		if child.inserts {
			added := child.insertedSchema()
			fits = child.insert != nil && added.Type == values.Type && added.Name == values.Name
		}
		if !fits {
			return fmt.Errorf("field %.100q is in a map whose values share one schema, which the result would not fit: use ExtractField on the map, or drop it", child.path)
		}
		p.entries[child] = plan
	}
	return nil
}
