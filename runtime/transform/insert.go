package transform

import (
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/penstock-connect/penstock/connect"
	"github.com/penstock-connect/penstock/runtime/internal/model"
)

type hoistField struct {
	name    string
	schemas model.Cache[*connect.Schema, *connect.Schema]
	maker   structMaker
	outer   *hoistField // wraps the result in turn, for a path
}

func (t *hoistField) Declare(c *connect.Config) {
	field := c.String(nil, "field", "The name of the one field that the key or value is wrapped in.").Required()
	syntax := declareSyntax(c, "V1")
	field.Parse(func(text string) error {
		p, err := syntax.parse(text)
		if err != nil {
			return err
		}
		for _, name := range p[:len(p)-1] {
			t.outer = &hoistField{name: name, outer: t.outer}
		}
		t.name = p[len(p)-1]
		return nil
	})
}

func (t *hoistField) rewrite(_ *connect.Record, d connect.Data) (_ connect.Data, err error) {
	for ; t != nil && err == nil; t = t.outer {
		d, err = t.wrap(d)
	}
	return d, err
}

func (t *hoistField) wrap(d connect.Data) (connect.Data, error) {
	value := model.Box(d)
	if d.Schema == nil {
		return connect.Data{Value: &connect.Map{Entries: []connect.MapEntry{{Key: t.name, Value: value}}}}, nil
	}
	if value == nil && !d.Schema.Optional {
		return d, nullInRequired(t.name)
	}
	schema, err := t.schemas.Get(d.Schema, func(inner *connect.Schema) (*connect.Schema, error) {
		return &connect.Schema{Type: connect.TypeStruct, Fields: []connect.SchemaField{{Name: t.name, Schema: inner}}}, nil
	})
	out := t.maker.newStruct(schema)
	out.Values[0] = value
	return structData(out), err
}

type insertField struct {
	structs     structRewriter
	insertions  []insertion
	needsOffset bool
	nested      *nestedEditor // nil under V1
	// lastTopic is boxed once for all the records of a topic.
	lastTopic any
}

type insertion struct {
	key    any // the field's name
	field  connect.SchemaField
	source valueSource
}

// valueSource gives nil for what the record does not have.
type valueSource func(r *connect.Record, inStruct bool) any

func (t *insertField) Declare(c *connect.Config) {
	var static any
	t.declareField(c, "topic", "the topic's name", connect.Schema{Type: connect.TypeString}, t.topicOf)
	t.declareField(c, "partition", "the partition, if the record names one", connect.Schema{Type: connect.TypeInt32}, partitionOf)
	t.declareField(c, "offset", "the record's offset, in a sink", connect.Schema{Type: connect.TypeInt64}, offsetOf)
	_, t.needsOffset = c.Lookup("offset.field")
	t.declareField(c, "timestamp", "the record's timestamp", *model.TemporalSchema(connect.LogicalTimestamp), timestampOf)
	t.declareField(c, "static", "static.value", connect.Schema{Type: connect.TypeString}, func(*connect.Record, bool) any { return static })
	c.String(nil, "static.value", "The text for static.field.").Parse(func(text string) error {
		static = text
		return nil
	})
	declareDefaults(c, &t.structs.useDefaults)
	t.nested = declareNested(c, &t.structs.useDefaults)
	c.Check(func() error {
		if _, given := c.Lookup("static.field"); given && static == nil {
			return connect.Fault(errors.New("static.field needs a value: set static.value"), "static.value")
		}
		if len(t.insertions) == 0 {
			return errors.New("there is nothing to insert: set topic.field, partition.field, offset.field, timestamp.field or static.field")
		}
		return nil
	}, "topic.field")
}

func (t *insertField) declareField(c *connect.Config, key, what string, schema connect.Schema, source valueSource) {
	c.String(nil, key+".field", "The field for "+what+". End its name in ! to make it required.").
		Parse(func(text string) error {
			name, required := strings.CutSuffix(text, "!")
			if schema.Optional = !required; !required {
				name = strings.TrimSuffix(name, "?")
			}
			each := insertion{name, connect.SchemaField{Name: name, Schema: &schema}, source}
			if t.insertions = append(t.insertions, each); t.nested == nil {
				return nil
			}
			return t.insertNested(&each)
		})
}

func (t *insertField) insertNested(each *insertion) error {
	edits, err := t.nested.add(each.field.Name)
	if err != nil {
		return err
	}
	last := edits[len(edits)-1]
	if last.inserts || slices.ContainsFunc(edits, func(e *fieldEdit) bool { return e.insert != nil }) {
		return errors.New("another inserted field is at that path, inside it or around it: rename one")
	}
	for _, e := range edits {
		e.inserts = true
	}
	last.insert = each
	return nil
}

func (t *insertField) topicOf(r *connect.Record, _ bool) any {
	if last, ok := t.lastTopic.(string); !ok || last != r.Topic {
		t.lastTopic = r.Topic
	}
	return t.lastTopic
}

func partitionOf(r *connect.Record, _ bool) any {
	if !r.HasPartition {
		return nil
	}
	return r.Partition
}

func offsetOf(r *connect.Record, _ bool) any { return r.Offset }

func timestampOf(r *connect.Record, inStruct bool) any {
	switch {
	case r.Time.IsZero():
		return nil
	case inStruct:
		return time.UnixMilli(r.Time.UnixMilli())
	}
	return r.Time.UnixMilli()
}

func (t *insertField) rewrite(r *connect.Record, d connect.Data) (connect.Data, error) {
	switch {
	case d.IsNull():
		return d, nil
	case t.needsOffset && !r.HasOffset:
		return d, errors.New("offset.field is set, but " + model.NoOffsetYet)
	case t.nested != nil:
		return t.nested.rewrite(r, d)
	case d.Schema == nil:
		return t.rewriteMap(r, d)
	case d.Schema.Type != connect.TypeStruct:
		return d, noFields(model.DescribeType(d.Schema.Type), "to add fields beside it, wrap it with HoistField first")
	}
	out, to, err := t.structs.project(d, t.plan)
	if err != nil {
		return d, err
	}
	for i, each := range t.insertions {
		out.Values[len(to.from)+i] = each.source(r, true)
	}
	return structData(out), nil
}

func (t *insertField) rewriteMap(r *connect.Record, d connect.Data) (connect.Data, error) {
	in, err := asMap(d)
	if err != nil {
		return d, err
	}
	out := copyMap(in, len(t.insertions))
	for _, each := range t.insertions {
		if value := each.source(r, false); value != nil {
			out.put(each.key, value)
		}
	}
	return connect.Data{Value: out.hashed()}, nil
}

func (t *insertField) plan(source *connect.Schema) (*layout, error) {
	l := sameFields(source)
	for _, each := range t.insertions {
		l.schema.Fields = append(l.schema.Fields, each.field)
	}
	return l, checkDistinct(l.schema)
}
