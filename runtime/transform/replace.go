package transform

import (
	"cmp"
	"errors"
	"slices"
	"strings"

	"github.com/penstock-connect/penstock/connect"
	"github.com/penstock-connect/penstock/runtime/internal/model"
)

type replaceField struct {
	structs          structRewriter
	exclude, include []string
	renames          map[string]any // boxed once, for use as keys
	nested           *nestedEditor  // nil under V1
	literal          literalNames
}

func (t *replaceField) Declare(c *connect.Config) {
	// The names from before Kafka 4.0 guard data, so they are not ignored.
	declareNames(c, &t.exclude, "exclude", "The fields to drop. It wins over include.").Default("").Alias("blacklist")
	declareNames(c, &t.include, "include", "If set, the only fields to keep.").Default("").Alias("whitelist")
	c.List(nil, "renames", "A list of old:new field names.").Default("").Parse(t.parseRenames)
	declareDefaults(c, &t.structs.useDefaults)
	t.nested = declareNested(c, &t.structs.useDefaults)
	required := declareMissing(c, "Whether a record that lacks a field in exclude is a bad record. The default is ignore.", false)
	c.Check(func() error {
		if t.nested == nil {
			t.literal = checkLiterally(t.exclude, required)
			return nil
		}
		return t.nested.edit(t.exclude, required, func(_ string, e *fieldEdit) { e.drop = true })
	}, "exclude")
	c.Check(t.includeNested, "include")
}

func (t *replaceField) includeNested() error {
	if t.nested == nil || len(t.include) == 0 {
		return nil
	}
	for _, text := range t.include {
		edits, err := t.nested.add(text)
		if err != nil {
			return err
		}
		for i, e := range edits {
			e.included = true
			if e.whole = e.whole || i == len(edits)-1; e.whole {
				e.onlyIncluded = false
				break
			}
			e.onlyIncluded = true
		}
	}
	return nil
}

// renameNested takes a new name alone, or a path that ends in it.
func (t *replaceField) renameNested(from, to string) error {
	edits, err := t.nested.add(from)
	if err != nil {
		return err
	}
	parent, e := edits[len(edits)-2], edits[len(edits)-1]
	p, err := parsePath(to)
	if err != nil {
		return err
	}
	if len(p) > 1 && !slices.Equal(p[:len(p)-1], parent.path) {
		return errors.New("a renamed field stays where it is: write each as in user.mail:email")
	}
	e.newName, parent.renamesInside = p[len(p)-1], true
	return nil
}

func (t *replaceField) parseRenames(text string) error {
	t.renames = map[string]any{}
	for _, item := range connect.SplitList(text) {
		names := strings.Split(strings.TrimRight(item, ":"), ":")
		if len(names) != 2 {
			return errors.New("write each as old:new")
		}
		if t.renames[names[0]] = names[1]; t.nested != nil {
			if err := t.renameNested(names[0], names[1]); err != nil {
				return err
			}
		}
	}
	return nil
}

func (t *replaceField) keeps(name string) bool {
	return !slices.Contains(t.exclude, name) && (len(t.include) == 0 || slices.Contains(t.include, name))
}

func (t *replaceField) rewrite(r *connect.Record, d connect.Data) (connect.Data, error) {
	switch err := t.literal.check(d); {
	case err != nil, d.IsNull():
		return d, err
	case t.nested != nil:
		return t.nested.rewrite(r, d)
	case d.Schema == nil:
		return t.rewriteMap(d)
	}
	return t.structs.update(d, t.plan, nil)
}

func (t *replaceField) rewriteMap(d connect.Data) (connect.Data, error) {
	in, err := asMap(d)
	if err != nil {
		return d, err
	}
	out := newMap(len(in.Entries))
	out.keepOrder = in.KeepOrder
	for _, entry := range in.Entries {
		name, ok := entry.Key.(string)
		if !ok {
			return d, errKeyNotText
		}
		if t.keeps(name) {
			out.putOfMany(cmp.Or(t.renames[name], entry.Key), entry.Value)
		}
	}
	return connect.Data{Value: out.hashed()}, nil
}

func (t *replaceField) plan(source *connect.Schema) (*layout, error) {
	l := &layout{schema: derivedSchema(source, connect.TypeStruct)}
	for i, field := range source.Fields {
		if t.keeps(field.Name) {
			renamed, _ := t.renames[field.Name].(string)
			l.carry(i, cmp.Or(renamed, field.Name), field.Schema)
		}
	}
	return l, checkDistinct(l.schema)
}

type setSchemaMetadata struct {
	structs structRewriter
	name    string
	version int
}

func (t *setSchemaMetadata) Declare(c *connect.Config) {
	c.String(&t.name, "schema.name", "The schema's new name.")
	c.Int(&t.version, "schema.version", "The schema's new version.").AtLeast(1)
	declareDefaults(c, &t.structs.useDefaults)
	c.Check(func() error {
		if t.name == "" && t.version == 0 {
			return errors.New("there is nothing to change: set schema.name or schema.version")
		}
		return nil
	}, "schema.name", "schema.version")
}

func (t *setSchemaMetadata) rewrite(_ *connect.Record, d connect.Data) (connect.Data, error) {
	switch {
	case d.Schema == nil && d.IsNull():
		return d, nil
	case d.Schema == nil:
		return d, errors.New("it needs data with a schema, and got " + model.Describe(model.Box(d)) + " with none")
	case d.IsNull() && d.Schema.Type == connect.TypeStruct:
		to, err := t.structs.layouts.Get(d.Schema, t.plan)
		return connect.Data{Schema: to.schema}, err
	}
	return t.structs.update(d, t.plan, nil)
}

func (t *setSchemaMetadata) plan(source *connect.Schema) (*layout, error) {
	l, schema := sameFields(source), *source
	schema.Name, schema.Version = cmp.Or(t.name, source.Name), cmp.Or(t.version, source.Version)
	l.schema = &schema
	return l, nil
}
