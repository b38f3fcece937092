package connecttest_test

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/penstock-connect/penstock/connect"
	"github.com/penstock-connect/penstock/connect/connecttest"
)

type (
	encodeFunc func(context.Context, *connect.Conversion, connect.Data) ([]byte, error)
	recordFunc func(context.Context, *connect.Record) (bool, error)
)

func (encodeFunc) Declare(*connect.Config) {}
func (recordFunc) Declare(*connect.Config) {}

func (f encodeFunc) Encode(ctx context.Context, c *connect.Conversion, d connect.Data) ([]byte, error) {
	return f(ctx, c, d)
}
func (f recordFunc) Apply(ctx context.Context, r *connect.Record) (bool, error) { return f(ctx, r) }
func (f recordFunc) Test(ctx context.Context, r *connect.Record) (bool, error)  { return f(ctx, r) }

func changing(change func(*connect.Record)) recordFunc {
	return func(_ context.Context, r *connect.Record) (bool, error) {
		change(r)
		return true, nil
	}
}

func falseOnceCancelled(ctx context.Context, _ *connect.Record) (bool, error) {
	return ctx.Err() == nil, nil
}

func wantBreach(t *testing.T, err error, want string) {
	t.Helper()
	if !strings.Contains(fmt.Sprint(err), want) {
		t.Errorf("got %v, want %q", err, want)
	}
}

func testTransform(t *testing.T, build func() connect.Transform, samples ...connect.Record) error {
	return connecttest.TestTransform(t.Context(), connecttest.TransformSubject{
		Plugin: connect.TransformPlugin{Class: "Flawed", New: build}, Samples: append(samples, keyedRecords...),
	})
}

func TestConverterBreachesAreFound(t *testing.T) {
	buffer := make([]byte, 0, 64)
	for want, encode := range map[string]encodeFunc{
		"changed an earlier result": func(_ context.Context, _ *connect.Conversion, d connect.Data) ([]byte, error) {
			return append(buffer, d.Raw...), nil
		},
		"appended to one of its slices": func(_ context.Context, _ *connect.Conversion, d connect.Data) ([]byte, error) {
			return append(d.Raw, '\n'), nil
		},
		"the tombstone record: Encode: panic": func(_ context.Context, _ *connect.Conversion, d connect.Data) ([]byte, error) {
			return []byte(d.Schema.Type), nil
		},
		"gave null=true and no error": func(ctx context.Context, _ *connect.Conversion, d connect.Data) ([]byte, error) {
			if ctx.Err() != nil {
				return nil, nil
			}
			return d.Raw, nil
		},
		"as header.converter: Flawed: on the samples: Encode: no headers": func(_ context.Context, c *connect.Conversion, d connect.Data) ([]byte, error) {
			if c.Header != "" {
				return nil, errors.New("no headers")
			}
			return d.Raw, nil
		},
	} {
		wantBreach(t, connecttest.TestConverter(t.Context(), connecttest.ConverterSubject{
			Plugin:  connect.ConverterPlugin{Class: "Flawed", New: func() connect.Converter { return encode }},
			Samples: []connect.Data{connect.Text("one"), connect.Text("two")},
		}), want)
	}
}

// decodeFunc writes bytes as they are, with a header.
type decodeFunc func(context.Context, *connect.Conversion, []byte) (connect.Data, error)

func (decodeFunc) Declare(*connect.Config) {}

func (decodeFunc) Encode(_ context.Context, c *connect.Conversion, d connect.Data) ([]byte, error) {
	c.Headers = append(c.Headers, connect.RawHeader{Name: "format", Value: []byte("raw")})
	return d.Raw, nil
}

func (f decodeFunc) Decode(ctx context.Context, c *connect.Conversion, b []byte) (connect.Data, error) {
	return f(ctx, c, b)
}

func TestDecoderBreachesAreFound(t *testing.T) {
	buffer := make([]byte, 0, 64)
	reading := func(read func([]byte) connect.Data) decodeFunc {
		return func(_ context.Context, _ *connect.Conversion, b []byte) (connect.Data, error) { return read(b), nil }
	}
	for want, decode := range map[string]decodeFunc{
		"<nil>": func(_ context.Context, c *connect.Conversion, b []byte) (connect.Data, error) {
			if len(c.Headers) != 1 {
				return connect.Data{}, errors.New("the header is missing")
			}
			return connect.Bytes(b), nil
		},
		"Decode changed an earlier result": reading(func(b []byte) connect.Data { return connect.Bytes(append(buffer, b...)) }),
		"Decode wrote to the data":         reading(func(b []byte) connect.Data { clear(b); return connect.Data{} }),
		"a value of type int":              reading(func(b []byte) connect.Data { return connect.Data{Value: len(b)} }),
		"Decode: panic":                    reading(func(b []byte) connect.Data { return connect.Bytes(b[: min(len(b), 1)*2 : len(b)]) }),
		"nil bytes are a null":             reading(func(b []byte) connect.Data { return connect.Text(string(b)) }),
		"Decode: unreadable": func(context.Context, *connect.Conversion, []byte) (connect.Data, error) {
			return connect.Data{}, errors.New("unreadable")
		},
	} {
		wantBreach(t, connecttest.TestConverter(t.Context(), connecttest.ConverterSubject{
			Plugin:  connect.ConverterPlugin{Class: "Flawed", Parts: []connect.Part{connect.PartValue}, New: func() connect.Converter { return decode }},
			Samples: []connect.Data{connect.Text("one"), connect.Text("two")},
		}), want)
	}
}

func TestTransformBreachesAreFound(t *testing.T) {
	shared := new(connect.Map)
	var broken error
	for _, c := range []struct {
		want  string
		apply recordFunc
	}{
		{"wrote to the data", changing(func(r *connect.Record) { r.Key.Raw[0] = '*' })},
		{"wrote to the data", changing(func(r *connect.Record) { r.Value.Value.(*connect.Struct).Values[0] = "masked" })},
		{"wrote to the data", changing(func(r *connect.Record) { r.Value.Schema.Name = "renamed" })},
		{"appended to one of its slices", changing(func(r *connect.Record) { r.Headers = append(r.Headers, connect.Header{Name: "added"}) })},
		{"changed more than", changing(func(r *connect.Record) { *r = connect.Record{Topic: r.Topic, Value: r.Value} })},
		{"a value of type int:", changing(func(r *connect.Record) { r.Value = connect.Data{Value: []any{1}} })},
		{"do not match the fields", changing(func(r *connect.Record) { r.Value.Value = &connect.Struct{} })},
		{"changed an earlier result", changing(func(r *connect.Record) {
			shared.Entries = []connect.MapEntry{{Key: "key", Value: r.Key.Boxed()}}
			r.Value = connect.Data{Value: shared}
		})},
		{"gave keep=false and no error", falseOnceCancelled},
		{"in the next call", func(ctx context.Context, _ *connect.Record) (bool, error) {
			broken = errors.Join(broken, ctx.Err())
			return true, broken
		}},
	} {
		schema := &connect.Schema{Type: connect.TypeStruct, Fields: []connect.SchemaField{{Name: "f", Schema: connect.OptionalString}}}
		structured := connect.Record{Key: connect.Text("k"), Value: connect.Data{Schema: schema, Value: &connect.Struct{Schema: schema, Values: []any{"v"}}}}
		wantBreach(t, testTransform(t, func() connect.Transform { return c.apply }, structured), c.want)
	}
}

func TestPredicateBreachesAreFound(t *testing.T) {
	over := make(chan struct{})
	defer close(over)
	for want, test := range map[string]recordFunc{
		"Test changed the record":       changing(func(r *connect.Record) { r.Topic = "other" }),
		"gave holds=false and no error": falseOnceCancelled,
		"has not returned":              changing(func(*connect.Record) { <-over }),
	} {
		subject := connecttest.PredicateSubject{
			Plugin: connect.PredicatePlugin{Class: "Flawed", New: func() connect.Predicate { return test }}, Samples: keyedRecords,
		}
		if want == "has not returned" {
			subject.Timeout = time.Second
		}
		wantBreach(t, connecttest.TestPredicate(t.Context(), subject), want)
	}
}

// declaring is a sound transform with one setting, and a Close that may fail.
type declaring struct {
	name, doc string
	closeErr  error
}

func (d *declaring) Declare(c *connect.Config)                          { c.String(nil, d.name, d.doc) }
func (*declaring) Apply(context.Context, *connect.Record) (bool, error) { return true, nil }
func (d *declaring) Close() error                                       { return d.closeErr }

func TestLifecycleBreachesAreFound(t *testing.T) {
	only := &declaring{name: "a", doc: "A."}
	for want, build := range map[string]func() connect.Transform{
		"needs both Class and New":    nil,
		"share one instance":          func() connect.Transform { return only },
		"has no documentation":        func() connect.Transform { return &declaring{name: "a"} },
		"negate belongs to":           func() connect.Transform { return &declaring{name: "negate", doc: "A."} },
		"Missing required":            func() connect.Transform { return new(hashKey) },
		"with no record: Close: oops": func() connect.Transform { return &declaring{name: "a", doc: "A.", closeErr: errors.New("oops")} },
	} {
		wantBreach(t, testTransform(t, build), want)
	}
	subject := connecttest.TransformSubject{Plugin: connect.TransformPlugin{Class: "Sound", New: func() connect.Transform { return new(*only) }}}
	wantBreach(t, connecttest.TestTransform(t.Context(), subject), "at least two different Samples")
	subject.Samples, subject.Config = keyedRecords, map[string]string{"typo": "1"}
	wantBreach(t, connecttest.TestTransform(t.Context(), subject), "are not declared")
}

func TestRetriableErrorsAreNoBreach(t *testing.T) {
	calls := 0
	flaky := recordFunc(func(context.Context, *connect.Record) (bool, error) {
		if calls++; calls <= 2 {
			return false, connect.Retriable(errors.New("not yet"))
		}
		return true, nil
	})
	if err := testTransform(t, func() connect.Transform { return flaky }); err != nil {
		t.Error(err)
	}
}
