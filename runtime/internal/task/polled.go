package task

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"reflect"
	"slices"

	"github.com/penstock-connect/penstock/connect"
	"github.com/penstock-connect/penstock/internal/kafka/recordbatch"
	"github.com/penstock-connect/penstock/runtime/convert"
)

const (
	// ErrorHeaderPrefix starts the name of each header that a dead letter is given.
	ErrorHeaderPrefix = "__connect.errors."
	// PolledHeader follows the prefix in the name of the header that holds a [polled].
	PolledHeader = "source.polled"

	polledVersion = 1
)

// polled is what a source's dead letter needs, beside its bytes, to become the record
// that was polled again. It is stored as JSON.
type polled struct {
	Version int `json:"version"`
	// Topic is the record's before the transforms, and ReadFrom the one that a decoder is told.
	Topic    string `json:"topic"`
	ReadFrom string `json:"read_from,omitempty"`
	// Each of these is one of the forms below, or a schema as JsonConverter writes it.
	// One that is left out is formBytes.
	Key     json.RawMessage   `json:"key,omitempty"`
	Value   json.RawMessage   `json:"value,omitempty"`
	Headers []json.RawMessage `json:"headers,omitempty"`
}

const (
	formBytes         = `"bytes"`
	formText          = `"text"`
	formRequiredBytes = `"required bytes"`
	formRequiredText  = `"required text"`
	formBareBytes     = `"schemaless bytes"`
	formBareText      = `"schemaless text"`
	formBareJSON      = `"schemaless json"`
	formUnknown       = `"unknown"`
)

// describePolled returns the value of r's [PolledHeader].
func describePolled(r *connect.Record) []byte {
	p := polled{Version: polledVersion, Topic: r.Topic}
	if from := r.Position.Partition; from != nil {
		p.ReadFrom = from.Topic
	}
	if form := formOf(r.Key); string(form) != formBytes {
		p.Key = form
	}
	if form := formOf(r.Value); string(form) != formBytes {
		p.Value = form
	}
	for _, h := range r.Headers {
		p.Headers = append(p.Headers, formOf(h.Value))
	}
	if !slices.ContainsFunc(p.Headers, func(form json.RawMessage) bool { return string(form) != formBytes }) {
		p.Headers = nil
	}
	text, _ := json.Marshal(p) // each form is valid JSON
	return text
}

func formOf(d connect.Data) json.RawMessage {
	if form := rawForm(d); form != "" {
		return json.RawMessage(form)
	}
	var envelope struct{ Schema json.RawMessage }
	text, err := envelopes().Encode(context.Background(), &connect.Conversion{Part: connect.PartValue}, d)
	switch {
	case err != nil || json.Unmarshal(text, &envelope) != nil:
		return json.RawMessage(formUnknown)
	case d.Schema == nil:
		return json.RawMessage(formBareJSON)
	}
	return envelope.Schema
}

// rawForm returns "" unless d is bytes or text, with no more of a schema than that.
func rawForm(d connect.Data) string {
	s := d.Schema
	if s == nil {
		switch d.Value.(type) {
		case nil, []byte:
			return formBareBytes
		case string:
			return formBareText
		}
		return ""
	}
	switch {
	case !reflect.DeepEqual(*s, connect.Schema{Type: s.Type, Optional: s.Optional}):
	case s.Type == connect.TypeBytes && s.Optional:
		return formBytes
	case s.Type == connect.TypeBytes:
		return formRequiredBytes
	case s.Type == connect.TypeString && s.Optional:
		return formText
	case s.Type == connect.TypeString:
		return formRequiredText
	}
	return ""
}

func envelopes() connect.Converter {
	converter := convert.JSON()
	connect.Parse(converter.Declare, map[string]string{"schemas.enable": "true", "replace.null.with.default": "false"}, nil)
	return converter
}

// RestorePolled gives r, which holds a dead letter's bytes, the topic and the types
// that it was polled with. description is the value of the letter's [PolledHeader].
func RestorePolled(r *connect.Record, description []byte) (err error) {
	var p polled
	if json.Unmarshal(description, &p) != nil || p.Version != polledVersion || p.Headers != nil && len(p.Headers) != len(r.Headers) {
		return fmt.Errorf("its header %s%s is damaged, or from a newer Penstock", ErrorHeaderPrefix, PolledHeader)
	}
	r.Topic, r.Position.Partition = p.Topic, &connect.Partition{Topic: p.ReadFrom}
	if r.Key, err = restore(r.Key.Raw, p.Key); err != nil {
		return fmt.Errorf("its key cannot be rebuilt: %w", err)
	}
	if r.Value, err = restore(r.Value.Raw, p.Value); err != nil {
		return fmt.Errorf("its value cannot be rebuilt: %w", err)
	}
	for i, form := range p.Headers {
		if r.Headers[i].Value, err = restore(r.Headers[i].Value.Raw, form); err != nil {
			return fmt.Errorf("its header %.100q cannot be rebuilt: %w", r.Headers[i].Name, err)
		}
	}
	return nil
}

// restore undoes [originalBytes].
func restore(raw []byte, form json.RawMessage) (connect.Data, error) {
	switch string(form) {
	case "", formBytes:
		return connect.Bytes(raw), nil
	case formText:
		return connect.Data{Schema: connect.OptionalString, Raw: raw}, nil
	case formRequiredBytes:
		return connect.Data{Schema: &connect.Schema{Type: connect.TypeBytes}, Raw: raw}, nil
	case formRequiredText:
		return connect.Data{Schema: &connect.Schema{Type: connect.TypeString}, Raw: raw}, nil
	case formBareBytes:
		return connect.Data{Raw: raw}, nil
	case formBareText:
		return connect.Data{Value: string(raw)}, nil
	case formBareJSON:
		form = json.RawMessage("null")
	case formUnknown:
		return connect.Data{}, errors.New("the letter holds only a printed form of it")
	}
	var schema struct{ Type, Name string }
	if err := json.Unmarshal(form, &schema); err != nil {
		return connect.Data{}, err
	}
	payload := raw
	isRaw := raw != nil && (schema.Type == "string" || schema.Type == "bytes" && schema.Name != connect.LogicalDecimal)
	if isRaw {
		payload = []byte(`""`) // only the schema is wanted
	} else if raw == nil {
		payload = []byte("null")
	}
	reader, _ := envelopes().(connect.Decoder)
	d, err := reader.Decode(context.Background(), &connect.Conversion{Part: connect.PartValue}, fmt.Appendf(nil, `{"schema":%s,"payload":%s}`, form, payload))
	if isRaw {
		d = connect.Data{Schema: d.Schema, Raw: raw}
	}
	return d, err
}

// Polled returns a source's record in the bytes that its dead letter would have.
func Polled(r *connect.Record) recordbatch.Record {
	out := recordbatch.Record{Offset: -1, Timestamp: -1, Key: originalBytes(r.Key), Value: originalBytes(r.Value)}
	if !r.Time.IsZero() {
		out.Timestamp = r.Time.UnixMilli()
	}
	for _, h := range r.Headers {
		out.Headers = append(out.Headers, recordbatch.Header{Name: h.Name, Value: originalBytes(h.Value)})
	}
	return out
}

// Context returns the headers of a dead letter that say why the record failed, by
// their names after [ErrorHeaderPrefix].
func (e *RecordError) Context(redact func(string) string) map[string]string {
	message := redact(e.cause.Error())
	return map[string]string{
		"stage": e.stage.name, "class.name": e.class,
		"exception.message": clip(message), "exception.stacktrace": clip(exceptionClass + ": " + message),
	}
}

// Explain words an error of Encode or Decode for a caller that does not try again.
func Explain(err error) string {
	if outage, ok := errors.AsType[*conversionOutage](err); ok {
		return fmt.Sprintf("the record %s: %v", outage.stage.failure, outage.cause)
	}
	if failure, ok := errors.AsType[*RecordError](err); ok {
		return fmt.Sprintf("the record %s: %v", failure.stage.failure, failure.cause)
	}
	return err.Error()
}
