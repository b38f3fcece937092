package transform

import (
	"context"

	"github.com/penstock-connect/penstock/connect"
	"github.com/penstock-connect/penstock/runtime/internal/model"
)

// inMap returns nil where a step is missing.
func (p path) inMap(value any) (any, error) {
	for _, step := range p {
		if value == nil {
			break
		}
		m, err := asMap(connect.Data{Value: value})
		if err != nil {
			return nil, err
		}
		value = entryValue(m, step)
	}
	return value, nil
}

// route is a path resolved against a schema.
type route struct {
	indexes []int
	schema  *connect.Schema
}

func (p path) resolve(schema *connect.Schema) (route, error) {
	r := route{schema: schema}
	for _, step := range p {
		i := fieldIndex(r.schema, step)
		if i < 0 {
			return r, unknownField(p.String())
		}
		r.indexes, r.schema = append(r.indexes, i), r.schema.Fields[i].Schema
	}
	return r, nil
}

func (r route) follow(d connect.Data, useDefault bool) (any, error) {
	for depth, i := range r.indexes {
		if d.IsNull() {
			break
		}
		s, err := asStruct(d)
		if err != nil {
			return nil, err
		}
		d = connect.Data{Schema: d.Schema.Fields[i].Schema, Value: fieldValue(s, i, useDefault || depth < len(r.indexes)-1)}
	}
	return d.Value, nil
}

type extractField struct {
	path        path
	useDefaults bool
	routes      model.Cache[*connect.Schema, route]
}

func (t *extractField) Declare(c *connect.Config) {
	field := c.String(nil, "field", "The field that replaces the whole key or value.").Required()
	declareDefaults(c, &t.useDefaults)
	field.Parse(connect.Into(&t.path, declareSyntax(c, "V1").parse))
}

func (t *extractField) rewrite(_ *connect.Record, d connect.Data) (connect.Data, error) {
	if d.Schema == nil {
		value, err := t.path.inMap(model.Box(d))
		return connect.Data{Value: value}, err
	}
	if d.Schema.Type != connect.TypeStruct {
		return d, schemaNeedsFields(d.Schema)
	}
	r, err := t.routes.Get(d.Schema, t.path.resolve)
	if err != nil {
		return d, err
	}
	value, err := r.follow(d, t.useDefaults)
	return connect.Data{Schema: r.schema, Value: value}, err
}

type valueToKey struct {
	names       []string
	paths       []path
	useDefaults bool
	keys        model.Cache[*connect.Schema, keyPlan]
}

type keyPlan struct {
	schema *connect.Schema
	routes []route
}

func (t *valueToKey) Declare(c *connect.Config) {
	fields := c.List(nil, "fields", "The fields of the value that make up the key.").Required().Validate(noEmptyItems)
	declareDefaults(c, &t.useDefaults)
	parse := declareSyntax(c, "V1").parse
	fields.Parse(func(text string) error {
		t.names = distinct(connect.SplitList(text))
		for _, name := range t.names {
			p, err := parse(name)
			if err != nil {
				return err
			}
			t.paths = append(t.paths, p)
		}
		return nil
	})
}

func (t *valueToKey) Apply(_ context.Context, r *connect.Record) (bool, error) {
	return true, t.setKey(r)
}

func (t *valueToKey) setKey(r *connect.Record) error {
	if r.Value.Schema == nil {
		return t.setSchemalessKey(r)
	}
	if _, err := asStruct(r.Value); err != nil {
		return err
	}
	plan, err := t.keys.Get(r.Value.Schema, t.plan)
	if err != nil {
		return err
	}
	key := newStruct(plan.schema)
	for i, route := range plan.routes {
		if key.Values[i], err = route.follow(r.Value, t.useDefaults); err != nil {
			return err
		}
		if key.Values[i] == nil && !route.schema.Optional {
			return nullInRequired(t.names[i])
		}
	}
	r.Key = structData(key)
	return nil
}

func (t *valueToKey) setSchemalessKey(r *connect.Record) error {
	in, err := asMap(r.Value)
	if err != nil {
		return err
	}
	key := newMap(len(t.names))
	for i, p := range t.paths {
		value, err := p.inMap(in)
		if err != nil {
			return err
		}
		key.put(t.names[i], value)
	}
	r.Key = connect.Data{Value: key.hashed()}
	return nil
}

func (t *valueToKey) plan(source *connect.Schema) (keyPlan, error) {
	plan := keyPlan{schema: &connect.Schema{Type: connect.TypeStruct}}
	for i, p := range t.paths {
		r, err := p.resolve(source)
		if err != nil {
			return plan, err
		}
		plan.routes = append(plan.routes, r)
		plan.schema.Fields = append(plan.schema.Fields, connect.SchemaField{Name: t.names[i], Schema: r.schema})
	}
	return plan, nil
}
