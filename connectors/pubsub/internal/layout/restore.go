package layout

import (
	"encoding/base64"
	"errors"
	"fmt"
	"net/url"
	"slices"
	"strconv"
	"strings"

	"github.com/penstock-connect/penstock/connect"
	"github.com/penstock-connect/penstock/connectors/pubsub/internal/message"
)

// Restore undoes [Names.Fill]. Attributes that the layout does not list become headers
// after those that it does, except for Google's own. After an error, r has the
// message's data as its value and every attribute as a header.
func (n Names) Restore(m *message.Content, r *connect.Record) error {
	data := m.Data
	if data == nil {
		data = []byte{}
	}
	r.Key, r.Value, r.Headers = connect.Bytes(nil), connect.Bytes(data), nil
	if key, ok := m.Attributes.Lookup(n.Key); ok {
		r.Key = bytesOf(key)
	}
	err := n.apply(m.Attributes, r)
	if err != nil {
		r.Value, r.Headers = connect.Bytes(data), nil
		err = fmt.Errorf("cannot restore the record from the attribute %s: %w", layoutName, err)
	}
	listed := r.Headers
	for _, a := range m.Attributes {
		if err != nil || n.isFree(a.Name) && !slices.ContainsFunc(listed, func(h connect.Header) bool { return h.Name == a.Name }) {
			r.Headers = append(r.Headers, connect.Header{Name: a.Name, Value: bytesOf(a.Value)})
		}
	}
	return err
}

func bytesOf(text string) connect.Data { return connect.Bytes(connect.Text(text).Raw) }

func (n Names) apply(attributes message.Attributes, r *connect.Record) error {
	layout, found := attributes.Lookup(layoutName)
	if !found {
		return nil
	}
	for part := 1; found; part++ {
		var more string
		more, found = attributes.Lookup(partName(part))
		layout += more
	}
	members := strings.Split(layout, "&")
	if members[0] != version {
		return fmt.Errorf("it starts with %.20q, and this version of Penstock reads %s", members[0], version)
	}
	for _, member := range members[1:] {
		var err error
		switch {
		case member == base64Key && r.Key.IsNull():
			err = fmt.Errorf("the key is not in the attribute %q: give key.attribute the sink's value", n.Key)
		case member == base64Key:
			r.Key, err = fromBase64(attributes.Get(n.Key))
		case member == nullValue && len(r.Value.Raw) > 0:
			err = errors.New("the value is null, but the message has data")
		case member == nullValue:
			r.Value = connect.Bytes(nil)
		case len(r.Headers) == message.MaxAttributes:
			err = fmt.Errorf("it lists over %d headers", message.MaxAttributes)
		default:
			var h connect.Header
			h, err = readHeader(attributes, member, len(r.Headers))
			r.Headers = append(r.Headers, h)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func readHeader(attributes message.Attributes, member string, place int) (h connect.Header, err error) {
	kind, escaped, _ := strings.Cut(member, "=")
	if h.Name, err = url.QueryUnescape(escaped); err != nil {
		return h, err
	}
	text, found := attributes.Lookup(headerPrefix + strconv.Itoa(place))
	if !found {
		text, found = attributes.Lookup(h.Name)
	}
	switch {
	case kind == nullHeader:
		h.Value = connect.Bytes(nil)
	case kind != textHeader && kind != base64Header:
		err = fmt.Errorf("%.80q is not a known member", member)
	case !found:
		err = fmt.Errorf("the header %.80q has no attribute", h.Name)
	case kind == textHeader:
		h.Value = bytesOf(text)
	default:
		h.Value, err = fromBase64(text)
	}
	return h, err
}

func fromBase64(text string) (connect.Data, error) {
	b, err := base64.StdEncoding.DecodeString(text)
	return connect.Bytes(b), err
}
