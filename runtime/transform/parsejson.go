package transform

import (
	"bytes"
	"errors"

	"github.com/penstock-connect/penstock/connect"
	"github.com/penstock-connect/penstock/runtime/internal/jsondata"
	"github.com/penstock-connect/penstock/runtime/internal/model"
)

const parseJSONClass = ownClassPath + "ParseJson"

type parseJSON struct {
	parser jsondata.Parser
	schema *jsondata.Schema // nil: none
	rules  jsondata.Rules
}

func (t *parseJSON) Declare(c *connect.Config) {
	t.rules.UseDefaults = true
	c.String(nil, "schema.content", "The schema of the JSON, in the form that JsonConverter writes. By default the result has no schema.").
		Parse(func(text string) (err error) {
			if text != "" {
				t.schema, err = jsondata.ParseSchema(text)
			}
			return err
		})
	t.rules.DeclareUnknownFields(c)
}

func (t *parseJSON) rewrite(_ *connect.Record, d connect.Data) (connect.Data, error) {
	text := d.Raw
	switch v := d.Value.(type) {
	case nil:
		if text == nil {
			// With a schema, JsonConverter would write the text null in place of a tombstone.
			return connect.Data{}, nil
		}
	case string:
		text = connect.Text(v).Raw
	case []byte:
		text = v
	case *connect.Struct:
		return d, errors.New("it needs bytes or text, and got a struct: take the field that holds the JSON with ExtractField first, " +
			"or, if Pub/Sub attributes made it a struct, set kafka.record.headers=true")
	default:
		return d, errors.New("it needs bytes or text, and got " + model.Describe(v) + ", which is parsed already: remove the transform")
	}
	value, err := t.parser.Parse(bytes.TrimPrefix(text, []byte("\uFEFF")))
	if err == nil {
		d, err = t.schema.Read(value, t.rules)
	}
	if err != nil {
		return d, model.ContentError(err.Error())
	}
	if d.IsNull() && d.Schema == nil {
		// With no schema, JsonConverter would write a tombstone in place of the text null.
		d.Schema = model.ParsedNull
	}
	return d, nil
}

// ReuseParsed makes the results of ParseJson valid only until its next call, or until
// release. It is the part of UseScratch that the benchmark, outside runtime, can reach.
func (k *keyOrValue) ReuseParsed() (release func()) {
	if t, ok := k.rewriter.(*parseJSON); ok {
		return t.parser.Reuse()
	}
	return func() {}
}
