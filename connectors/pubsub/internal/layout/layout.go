// Package layout puts a Kafka record into a Pub/Sub message, and takes it out again.
//
// Attributes are text, unordered and unique, and data cannot be null. What they cannot
// say of a record goes into the attribute penstock.layout, in the form of a URL query:
//
//	v=1&key=base64&value=null&text=trace&base64=signature&null=flag
//
// The text, base64 and null members name the headers in order. A header's value is in
// penstock.header.N, where N is its place from 0, or else in the attribute of its name.
package layout

import (
	"fmt"
	"net/url"
	"slices"
	"strconv"
	"strings"

	"github.com/penstock-connect/penstock/connect"
	"github.com/penstock-connect/penstock/connectors/pubsub/internal/message"
	"github.com/penstock-connect/penstock/connectors/pubsub/internal/render"
)

// Prefix starts the names of this package's own attributes.
const Prefix = "penstock."

const (
	layoutName   = Prefix + "layout"
	headerPrefix = Prefix + "header."

	version   = "v=1"
	base64Key = "key=base64"
	nullValue = "value=null"

	textHeader, base64Header, nullHeader = "text", "base64", "null"
)

// Names are the attributes that hold something other than a header. "" is none.
type Names struct{ Key, ID, Timestamp string }

func (n Names) has(name string) bool { return name == n.Key || name == n.ID || name == n.Timestamp }

// Fill gives m a key, a value and headers. A nil key or value is a null.
func (n Names) Fill(m *message.Outgoing, key, value []byte, headers []connect.Header) error {
	var layout string
	if key != nil && n.Key != "" {
		text, isBase64 := render.Text(key)
		if m.Add(n.Key, text); isBase64 {
			layout += "&" + base64Key
		}
	}
	if m.Data = value; value == nil {
		layout += "&" + nullValue
	}
	list, err := n.addHeaders(m, headers)
	if layout += list; err != nil || layout == "" && !m.IsEmpty() {
		return err
	}
	layout = version + layout
	for part := 0; layout != ""; part++ {
		size := min(len(layout), message.MaxAttributeValue)
		m.Add(partName(part), layout[:size])
		layout = layout[size:]
	}
	return nil
}

// partName names the attributes over which a long layout is spread.
func partName(part int) string {
	if part == 0 {
		return layoutName
	}
	return layoutName + "." + strconv.Itoa(part)
}

// addHeaders returns the layout's list of headers, or "" if the attributes say it all.
func (n Names) addHeaders(m *message.Outgoing, headers []connect.Header) (string, error) {
	if len(headers) > message.MaxAttributes {
		return "", fmt.Errorf("the record has %d headers, and Pub/Sub takes %d attributes: drop some with a transform, "+
			"or set headers.as.attributes=false", len(headers), message.MaxAttributes)
	}
	kinds, plain := make([]string, 0, 16), true
	for i, h := range headers {
		value, err := render.JSON.Bytes(h.Value)
		if err != nil {
			return "", fmt.Errorf("header %.80q: %w", h.Name, err)
		}
		text, isBase64 := render.Text(value)
		kind, name := textHeader, h.Name
		if isBase64 {
			kind = base64Header
		}
		// The last of a name keeps it, since that is the one that Kafka's clients read.
		if !n.isFree(name) || slices.ContainsFunc(headers[i+1:], func(later connect.Header) bool { return later.Name == name }) {
			name, plain = headerPrefix+strconv.Itoa(i), false
		}
		if value == nil {
			kind = nullHeader
		} else {
			m.Add(name, text)
		}
		kinds = append(kinds, kind)
		plain = plain && kind == textHeader && (i == 0 || headers[i-1].Name < h.Name)
	}
	if plain {
		return "", nil
	}
	var list strings.Builder
	for i, h := range headers {
		list.WriteString("&" + kinds[i] + "=" + url.QueryEscape(h.Name))
	}
	return list.String(), nil
}

// isFree reports whether a header may have the attribute of its own name.
func (n Names) isFree(name string) bool {
	return !n.has(name) && !strings.HasPrefix(name, Prefix) && !message.IsGoogles(name) && message.CheckName(name) == nil
}
