package transform

import (
	"errors"
	"fmt"
	"math"
	"time"

	"github.com/penstock-connect/penstock/connect"
	"github.com/penstock-connect/penstock/internal/java"
	"github.com/penstock-connect/penstock/runtime/internal/model"
)

type timestampConverter struct {
	structs                  structRewriter
	field, target, precision string
	format                   *java.DateFormat
	nested                   *nestedEditor // nil under V1
}

var unixUnits = map[string]time.Duration{
	"seconds": time.Second, "milliseconds": time.Millisecond, "microseconds": time.Microsecond, "nanoseconds": time.Nanosecond,
}

func (t *timestampConverter) Declare(c *connect.Config) {
	c.String(&t.field, "field", "The field that holds the time. Empty means the whole key or value.").Default("").Parse(t.parseField)
	c.String(&t.target, "target.type", "What the time becomes.").Required().OneOf("string", "unix", "Date", "Time", "Timestamp")
	c.String(nil, "format", "A SimpleDateFormat pattern, for reading or writing strings, in UTC.").Default("").
		Parse(func(pattern string) (err error) {
			if pattern != "" {
				t.format, err = java.CompileDateFormat(pattern)
			}
			return err
		})
	c.String(&t.precision, "unix.precision", "The unit of integer times, read or written.").
		Default("milliseconds").OneOf("nanoseconds", "microseconds", "milliseconds", "seconds")
	declareDefaults(c, &t.structs.useDefaults)
	t.nested = declareNested(c, &t.structs.useDefaults)
	c.Check(func() error {
		if t.target == "string" && t.format == nil {
			return errors.New("target.type=string needs a format, such as yyyy-MM-dd")
		}
		return nil
	}, "format", "target.type")
}

func (t *timestampConverter) parseField(field string) error {
	if field == "" || t.nested == nil {
		t.nested = nil
		return nil
	}
	return t.nested.edit([]string{field}, false, func(_ string, e *fieldEdit) {
		e.change = func(_ *connect.Schema, value any) (any, error) { return t.convert(value) }
		e.retype = func(source *connect.Schema) (*connect.Schema, error) {
			return t.targetSchema(source), checkHoldsTime(source)
		}
	})
}

func (t *timestampConverter) rewrite(r *connect.Record, d connect.Data) (connect.Data, error) {
	switch {
	case t.nested != nil:
		return t.nested.rewrite(r, d)
	case d.Schema == nil && d.IsNull():
		return d, nil
	case d.Schema == nil && t.field == "":
		value, err := t.convert(model.Box(d))
		return connect.Data{Value: value}, err
	case d.Schema == nil:
		return updateMap(d, []string{t.field}, func(_ string, value any) (any, error) { return t.convert(value) })
	}
	to, err := t.structs.layouts.Get(d.Schema, t.plan)
	switch {
	case err != nil:
		return d, err
	case d.IsNull():
		return connect.Data{Schema: to.schema}, nil
	case t.field == "":
		value, err := t.convert(model.Box(d))
		return connect.Data{Schema: to.schema, Value: value}, err
	}
	for _, i := range to.targets {
		if err := checkHoldsTime(d.Schema.Fields[i].Schema); err != nil {
			return d, fieldError(t.field, err)
		}
	}
	return t.structs.update(d, t.plan, func(_ connect.SchemaField, value any) (any, error) { return t.convert(value) })
}

func (t *timestampConverter) plan(source *connect.Schema) (*layout, error) {
	if t.field == "" {
		return &layout{schema: t.targetSchema(source)}, checkHoldsTime(source)
	}
	if source.Type != connect.TypeStruct {
		return nil, schemaNeedsFields(source)
	}
	l := sameFields(source, t.field)
	l.schema.Optional = source.Optional
	for _, i := range l.targets {
		l.schema.Fields[i].Schema = t.targetSchema(source.Fields[i].Schema)
	}
	return l, nil
}

func checkHoldsTime(source *connect.Schema) error {
	if source.Type == connect.TypeString || source.Type == connect.TypeInt64 || model.IsTemporal(source.Name) {
		return nil
	}
	return notATime(model.DescribeType(source.Type))
}

func (t *timestampConverter) targetSchema(source *connect.Schema) *connect.Schema {
	schema := &connect.Schema{Type: connect.TypeString}
	switch t.target {
	case "unix":
		schema.Type = connect.TypeInt64
	case "Date":
		schema = model.TemporalSchema(connect.LogicalDate)
	case "Time":
		schema = model.TemporalSchema(connect.LogicalTime)
	case "Timestamp":
		schema = model.TemporalSchema(connect.LogicalTimestamp)
	}
	schema.Optional = source.Optional
	return schema
}

func notATime(what string) error {
	return fmt.Errorf("it needs an int64, a string, a date or a time, and got %s: Cast it first, or set field", what)
}

func (t *timestampConverter) convert(value any) (any, error) {
	millis, err := t.read(value)
	if err != nil {
		return nil, err
	}
	switch _, ofDay := java.SplitDay(millis); t.target {
	case "string":
		var space [64]byte
		return string(t.format.Append(space[:0], millis)), nil
	case "unix":
		return rescale(millis, time.Millisecond, unixUnits[t.precision]), nil
	case "Date":
		millis -= ofDay
	case "Time":
		millis = ofDay
	}
	return time.UnixMilli(millis), nil
}

func (t *timestampConverter) read(value any) (millis int64, err error) {
	switch v := value.(type) {
	case time.Time:
		return v.UnixMilli(), nil
	case int64:
		return rescale(v, unixUnits[t.precision], time.Millisecond), nil
	case string:
		if t.format == nil {
			return 0, errors.New("reading a time from a string needs the setting format")
		}
		if millis, ok := t.format.Parse(v); ok {
			return millis, nil
		}
		return 0, model.ContentError("the string does not match the setting format")
	}
	return 0, notATime(model.Describe(value))
}

// rescale changes a count's unit, truncating and saturating.
func rescale(n int64, from, to time.Duration) int64 {
	if from <= to {
		return n / int64(to/from)
	}
	switch factor := int64(from / to); {
	case n > math.MaxInt64/factor:
		return math.MaxInt64
	case n < math.MinInt64/factor:
		return math.MinInt64
	default:
		return n * factor
	}
}
