package pubsub

import (
	"fmt"
	"slices"
	"strconv"

	"github.com/penstock-connect/penstock/connect"
	"github.com/penstock-connect/penstock/connectors/pubsub/internal/message"
	"github.com/penstock-connect/penstock/connectors/pubsub/internal/publisher"
	"github.com/penstock-connect/penstock/connectors/pubsub/internal/render"
)

// googleShape makes one task's messages as Google's sink does.
type googleShape struct {
	bodyName, ordering string
	metadata, headers  bool

	env                        connect.Env
	toldOfEmpty, toldOfHeaders bool
}

func (g *googleShape) message(r *connect.SinkRecord, m *message.Outgoing) error {
	key, err := javaText(r.Key)
	if err != nil {
		return fmt.Errorf("the key: %w", err)
	}
	partition := int(r.Origin.Partition)
	if r.HasPartition {
		partition = int(r.Partition)
	}
	switch g.ordering {
	case orderByKey:
		m.OrderingKey = key
	case orderByPartition:
		m.OrderingKey = strconv.Itoa(partition)
	}
	if err := g.addValue(m, r.Value); err != nil {
		return err
	}
	if !r.Key.IsNull() {
		m.Add(defaultKeyAttribute, key)
	}
	if g.metadata {
		m.Add("kafka.topic", r.Topic)
		m.Add("kafka.partition", strconv.Itoa(partition))
		m.Add("kafka.offset", strconv.FormatInt(r.Offset, 10))
		if !r.Time.IsZero() {
			m.Add("kafka.timestamp", strconv.FormatInt(r.Time.UnixMilli(), 10))
		}
	}
	m.Attributes = message.SortAttributes(m.Attributes) // a later one replaces an earlier
	if g.headers {
		if err := g.addHeaders(m, r); err != nil {
			return err
		}
	}
	if m.IsEmpty() {
		g.tellOnce(&g.toldOfEmpty, "empty records", r, "records with no data and no attribute are skipped, since Pub/Sub refuses them")
		return publisher.ErrSkip
	}
	return nil
}

// tellOnce names the first record of a kind that loses something. The worker logs it, and shows it in the status.
func (g *googleShape) tellOnce(told *bool, subject string, r *connect.SinkRecord, what string) {
	if !*told {
		*told = true
		g.env.Notice(subject, fmt.Sprintf("%s; the first was at offset %d of %s-%d", what, r.Offset, r.Origin.Topic, r.Origin.Partition))
	}
}

// javaText gives an attribute's text, in base64 for bytes that are not text.
func javaText(d connect.Data) (string, error) {
	if text, ok := d.Value.(string); ok {
		return text, nil
	}
	b, err := render.Java.Bytes(d)
	if d.Schema != nil && d.Schema.Type == connect.TypeString {
		return string(b), err
	}
	text, _ := render.Text(b)
	return text, err
}

func (g *googleShape) addValue(m *message.Outgoing, d connect.Data) (err error) {
	if d.Value == nil || d.Schema == nil {
		m.Data, err = render.Java.Bytes(d)
		return err
	}
	switch v := d.Value.(type) {
	case *connect.Struct:
		return g.addFields(m, v)
	case *connect.Map:
		return g.addEntries(m, v)
	}
	m.Data, err = render.AppendBinary(nil, d.Schema, d.Value)
	return err
}

func (g *googleShape) addFields(m *message.Outgoing, v *connect.Struct) error {
	if err := render.CheckStruct(v); err != nil {
		return err
	}
	for i, field := range v.Schema.Fields {
		value := v.Values[i]
		if value == nil {
			value = field.Schema.Default
		}
		var err error
		switch kind := field.Schema.Type; {
		case value == nil && field.Schema.Optional:
		case value == nil:
			return fmt.Errorf("the required field %.80q is null", field.Name)
		case kind == connect.TypeMap || kind == connect.TypeStruct:
			return fmt.Errorf("the field %.80q is a %s, which a message cannot hold: flatten or drop it with a transform", field.Name, kind)
		case field.Name == g.bodyName:
			m.Data, err = render.AppendBinary(nil, field.Schema, value)
		default:
			err = addText(m, field.Name, value)
		}
		if err != nil {
			return fmt.Errorf("the field %.80q: %w", field.Name, err)
		}
	}
	return nil
}

func (g *googleShape) addEntries(m *message.Outgoing, v *connect.Map) error {
	for _, entry := range v.Entries {
		name, err := javaText(connect.Data{Value: entry.Key})
		switch {
		case err != nil || entry.Value == nil:
		case name == g.bodyName:
			m.Data, err = render.Java.Bytes(connect.Data{Value: entry.Value})
		default:
			err = addText(m, name, entry.Value)
		}
		if err != nil {
			return fmt.Errorf("the map entry %.80q: %w", name, err)
		}
	}
	return nil
}

func addText(m *message.Outgoing, name string, value any) error {
	text, err := javaText(connect.Data{Value: value})
	m.Add(name, text)
	return err
}

// addHeaders leaves out a header that does not fit, as Google's sink does.
func (g *googleShape) addHeaders(m *message.Outgoing, r *connect.SinkRecord) error {
	for _, h := range r.Headers {
		text, err := javaText(h.Value)
		if err != nil {
			return fmt.Errorf("header %.80q: %w", h.Name, err)
		}
		i := slices.IndexFunc(m.Attributes, func(a message.Attribute) bool { return a.Name == h.Name })
		switch {
		case len(h.Name) > message.MaxAttributeName || len(text) > message.MaxAttributeValue || i < 0 && len(m.Attributes) >= message.MaxAttributes:
			g.tellOnce(&g.toldOfHeaders, "headers", r, "headers that are too long or too many for Pub/Sub are left out")
		case i >= 0:
			m.Attributes[i].Value = text
		default:
			m.Add(h.Name, text)
		}
	}
	return nil
}
