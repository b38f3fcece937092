package connecttest

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"reflect"
	"slices"
	"time"

	"github.com/penstock-connect/penstock/connect"
)

// contract checks the rules that converters, transforms and predicates share.
type contract[P interface{ Declare(*connect.Config) }] struct {
	class   string
	build   func() P
	config  map[string]string
	samples []connect.Record
	timeout time.Duration

	// call calls the plugin's one method, which has that name.
	call   func(context.Context, P, *connect.Record) (answer, error)
	method string
	// reserved are the settings that the worker declares beside the plugin's.
	reserved []string
	// setsRecord says that the method may set what is written of a record.
	setsRecord bool
}

// answer is what one call gave.
type answer struct {
	// decision is the part that says what becomes of the record.
	decision string
	// output holds the rest, which may share memory with the plugin.
	output connect.Record
}

// unexpected are records that any plugin may meet, and may refuse with an error.
var unexpected = []connect.Record{
	{Topic: "tombstone"},
	{Topic: "null", Key: connect.Bytes(nil), Value: connect.Bytes(nil), Headers: []connect.Header{{Name: "null"}}},
	{Topic: "empty", Key: connect.Text(""), Value: connect.Bytes([]byte{})},
	{Topic: "number", Key: connect.Data{Value: int64(1)}, Value: connect.Data{Value: int64(1)}},
	{Topic: "map", Key: connect.Data{Value: &connect.Map{}}, Value: connect.Data{Value: &connect.Map{}}},
}

func (c contract[P]) check(ctx context.Context) error {
	c.timeout = cmp.Or(c.timeout, time.Minute)
	if err := c.checkSubject(); err != nil {
		return err
	}
	if err := guard(ctx, c.timeout, "Declare", func(context.Context) error { return c.checkDeclaration() }); err != nil {
		return fmt.Errorf("%s: %w", c.class, err)
	}
	for _, step := range []struct {
		name string
		run  func(context.Context, P) error
	}{
		{"with no record", func(context.Context, P) error { return nil }},
		{"on the samples", c.checkSamples},
		{"with a cancelled context", c.checkCancelled},
		{"on nulls and other types", c.checkUnexpected},
	} {
		if err := c.withPlugin(ctx, step.run); err != nil {
			return fmt.Errorf("%s: %s: %w", c.class, step.name, err)
		}
	}
	return nil
}

func (c contract[P]) checkDeclaration() error {
	first, second := reflect.ValueOf(c.build()), reflect.ValueOf(c.build())
	if first.Kind() == reflect.Pointer && first.Type().Elem().Size() > 0 && first.Equal(second) {
		return errors.New("tasks would share one instance: make a fresh one in New")
	}
	report := connect.Parse(c.build().Declare, c.config, nil)
	for _, d := range report.Definitions {
		if slices.Contains(c.reserved, d.Name) {
			return fmt.Errorf("the setting %s belongs to the worker: choose another name", d.Name)
		}
	}
	if len(report.Unknown) > 0 {
		return fmt.Errorf("the keys %q in Config are not declared", report.Unknown)
	}
	return cmp.Or(report.Err(), checkDocumented(c.build().Declare))
}

// withPlugin lends run a configured plugin, and then closes it.
func (c contract[P]) withPlugin(ctx context.Context, run func(context.Context, P) error) error {
	var plugin P
	if err := guard(ctx, c.timeout, "Declare", func(context.Context) error {
		plugin = c.build()
		return connect.Parse(plugin.Declare, c.config, nil).Err()
	}); err != nil {
		return err
	}
	err := run(ctx, plugin)
	if closer, ok := any(plugin).(io.Closer); ok {
		err = cmp.Or(err, guard(ctx, c.timeout, "Close", func(context.Context) error { return closer.Close() }))
	}
	return err
}

// attempt calls the plugin once, on a copy of sample. refused is the plugin's
// own error, and breach says what rule it broke.
func (c contract[P]) attempt(ctx context.Context, plugin P, sample connect.Record) (a answer, refused, breach error) {
	original := cloneRecord(sample)
	original.Position, original.Token = connect.Position{Index: 1}, new(int)
	before := snapshot(original)
	r := original
	var given answer
	var returned error
	if err := guard(ctx, c.timeout, c.method, func(ctx context.Context) error {
		given, returned = c.call(ctx, plugin, &r)
		return nil
	}); err != nil {
		return answer{}, nil, err
	}
	switch {
	case snapshot(original) != before:
		breach = fmt.Errorf("%s wrote to the data that it was given, or appended to one of its slices: change a copy", c.method)
	case !c.setsRecord && snapshot(r) != before:
		breach = fmt.Errorf("%s changed the record", c.method)
	case !reflect.DeepEqual(workersPart(r), workersPart(original)):
		breach = fmt.Errorf("%s changed more than the record's topic, partition, time, key, value and headers", c.method)
	}
	return given, returned, breach
}

// workersPart returns r without what a transform may set.
func workersPart(r connect.Record) connect.Record {
	r.Topic, r.Partition, r.HasPartition, r.Time = "", 0, false, time.Time{}
	r.Key, r.Value, r.Headers = connect.Data{}, connect.Data{}, nil
	return r
}

// succeed calls the plugin until it accepts the sample.
func (c contract[P]) succeed(ctx context.Context, plugin P, sample connect.Record) (a answer, err error) {
	err = retry(c.timeout, func() error {
		var refused, breach error
		if a, refused, breach = c.attempt(ctx, plugin, sample); breach != nil || refused == nil {
			return breach
		}
		return fmt.Errorf("%s: %w", c.method, refused)
	})
	return a, err
}

// checkSamples keeps every result, as the worker does until a batch is written.
func (c contract[P]) checkSamples(ctx context.Context, plugin P) error {
	var outputs []connect.Record
	var texts []string
	for _, sample := range slices.Repeat(c.samples, 2) {
		a, err := c.succeed(ctx, plugin, sample)
		if err != nil {
			return err
		}
		text, err := describe(a.output)
		if err != nil {
			return fmt.Errorf("the result of %s %w", c.method, err)
		}
		for i, earlier := range outputs {
			if now, _ := describe(earlier); now != texts[i] {
				return fmt.Errorf("%s changed an earlier result: do not reuse its memory", c.method)
			}
		}
		outputs, texts = append(outputs, a.output), append(texts, text)
	}
	return nil
}

// checkCancelled guards against losing a record when its task stops: the plugin
// must fail or decide as usual. A failure must not last, since a task goes on
// after a pause.
func (c contract[P]) checkCancelled(ctx context.Context, plugin P) error {
	cancelled, cancel := context.WithCancel(ctx)
	cancel()
	for _, sample := range c.samples {
		hurried, refused, breach := c.attempt(cancelled, plugin, sample)
		if breach != nil {
			return breach
		}
		usual, err := c.succeed(ctx, plugin, sample)
		if err != nil {
			return fmt.Errorf("in the next call: %w", err)
		}
		if refused == nil && hurried.decision != usual.decision {
			return fmt.Errorf("%s gave %s and no error, but otherwise gives %s: return the context's error", c.method, hurried.decision, usual.decision)
		}
	}
	return nil
}

func (c contract[P]) checkUnexpected(ctx context.Context, plugin P) error {
	for _, r := range unexpected {
		if _, _, breach := c.attempt(ctx, plugin, r); breach != nil {
			return fmt.Errorf("the %s record: %w", r.Topic, breach)
		}
	}
	return nil
}
