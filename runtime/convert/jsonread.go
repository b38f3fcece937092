package convert

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/penstock-connect/penstock/connect"
	"github.com/penstock-connect/penstock/runtime/internal/jsondata"
	"github.com/penstock-connect/penstock/runtime/internal/model"
)

// jsonReader is what JsonConverter keeps for reading.
type jsonReader struct {
	parser jsondata.Parser
	// given is the schema of schema.content, if that is set.
	given    *jsondata.Schema
	hasGiven bool
	// schemas are those of envelopes, by their text. Records of one schema so share a
	// pointer, which the caches of transforms and converters go by.
	schemas     map[string]*jsondata.Schema
	schemaBytes int
}

// maxSchemaBytes bounds the text of the schemas kept, since messages choose their size.
const maxSchemaBytes = 4 << 20

func (r *jsonReader) setSchema(text string) (err error) {
	if r.hasGiven = text != ""; r.hasGiven {
		r.given, err = jsondata.ParseSchema(text)
	}
	return err
}

func (j *jsonConverter) Decode(_ context.Context, _ *connect.Conversion, b []byte) (connect.Data, error) {
	d, err := j.decode(b)
	if err != nil {
		return connect.Data{}, fmt.Errorf("JsonConverter: %w", err)
	}
	return d, nil
}

var errNoEnvelope = errors.New(`the JSON must be an object with just "schema" and "payload": for plain JSON, set the converter's schemas.enable=false`)

func (j *jsonConverter) decode(b []byte) (connect.Data, error) {
	if b == nil || !j.envelope && len(bytes.TrimLeft(b, " \t\r\n")) == 0 {
		return connect.Data{}, nil
	}
	j.reader.parser.AsJava = true
	if j.envelope && !j.reader.hasGiven {
		if schema, payload, ok := j.usualEnvelope(b); ok {
			return schema.Read(payload, j.rules)
		}
	}
	value, err := j.reader.parser.Parse(b)
	switch {
	case err != nil && !bytes.HasPrefix(b, []byte("{")) && !bytes.HasPrefix(b, []byte("[")):
		return connect.Data{}, fmt.Errorf("%w; for data that is not JSON, use StringConverter or ByteArrayConverter", err)
	case err != nil || !j.envelope:
		return connect.Data{Value: value}, err
	case j.reader.hasGiven:
		return j.reader.given.Read(value, j.rules)
	}
	return j.anyEnvelope(value)
}

// usualEnvelope reads an envelope as JsonConverter writes it, without parsing a known
// schema again. If both parts are valid, then so is the whole. Faults are left to the
// general way, which knows their place.
func (j *jsonConverter) usualEnvelope(b []byte) (schema *jsondata.Schema, payload any, ok bool) {
	rest, opens := bytes.CutPrefix(b, []byte(`{"schema":`))
	rest, closes := bytes.CutSuffix(rest, []byte(`}`))
	schemaText, rest, found := bytes.Cut(rest, []byte(`,"payload":`))
	if !opens || !closes || !found || len(b) > jsondata.MaxBytes {
		return nil, nil, false
	}
	schema, err := j.schemaOf(model.String(schemaText))
	if err == nil {
		payload, err = j.reader.parser.Parse(rest)
	}
	return schema, payload, err == nil
}

func (j *jsonConverter) anyEnvelope(value any) (connect.Data, error) {
	object, ok := value.(*connect.Map)
	if !ok || len(object.Entries) != 2 {
		return connect.Data{}, errNoEnvelope
	}
	schemaValue, hasSchema := jsondata.Member(object, "schema")
	payload, hasPayload := jsondata.Member(object, "payload")
	if !hasSchema || !hasPayload {
		return connect.Data{}, errNoEnvelope
	}
	schemaText, err := j.appendValue(nil, schemaless, schemaValue)
	if err != nil {
		return connect.Data{}, err
	}
	schema, err := j.schemaOf(model.String(schemaText))
	if err != nil {
		return connect.Data{}, fmt.Errorf("the message's schema: %w", err)
	}
	return schema.Read(payload, j.rules)
}

func (j *jsonConverter) schemaOf(text string) (*jsondata.Schema, error) {
	r := &j.reader
	if schema, known := r.schemas[text]; known {
		return schema, nil
	}
	schema, err := jsondata.ParseSchema(text)
	if err != nil {
		return nil, err
	}
	if r.schemaBytes += len(text); r.schemas == nil || r.schemaBytes > maxSchemaBytes || len(r.schemas) >= j.plans.Limit {
		r.schemas, r.schemaBytes = map[string]*jsondata.Schema{}, len(text)
	}
	r.schemas[strings.Clone(text)] = schema
	return schema, nil
}
