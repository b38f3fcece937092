package message

import (
	"errors"
	"fmt"
	"strings"
	"unicode/utf8"
)

// The service's limits on one message. Sizes are in bytes.
const (
	MaxAttributes     = 100
	MaxAttributeName  = 256
	MaxAttributeValue = 1024
	maxOrderingKey    = 1024
)

// Outgoing is a message to publish. No two of its attributes may have one name.
type Outgoing struct {
	Data        []byte
	Attributes  []Attribute
	OrderingKey string
}

// Add appends an attribute.
func (m *Outgoing) Add(name, value string) {
	m.Attributes = append(m.Attributes, Attribute{Name: name, Value: value})
}

// IsEmpty reports whether m has neither data nor attributes, which Pub/Sub refuses.
func (m *Outgoing) IsEmpty() bool { return len(m.Data) == 0 && len(m.Attributes) == 0 }

// Check says why Pub/Sub would refuse m, whatever its size. It quotes no value.
func (m *Outgoing) Check() error {
	switch {
	case m.IsEmpty():
		return errors.New("the message has no data and no attribute, and Pub/Sub needs one of them")
	case len(m.Attributes) > MaxAttributes:
		return fmt.Errorf("the message has %d attributes, and Pub/Sub takes %d: drop headers or fields with a transform",
			len(m.Attributes), MaxAttributes)
	case len(m.OrderingKey) > maxOrderingKey:
		return fmt.Errorf("the ordering key has %d bytes, and Pub/Sub takes %d: shorten the key, or order by partition",
			len(m.OrderingKey), maxOrderingKey)
	case !utf8.ValidString(m.OrderingKey):
		return errors.New("the ordering key is not UTF-8, which Pub/Sub needs")
	}
	for _, a := range m.Attributes {
		if err := CheckName(a.Name); err != nil {
			return fmt.Errorf("attribute %.80q: %w", a.Name, err)
		}
		if len(a.Value) > MaxAttributeValue {
			return fmt.Errorf("attribute %q has %d bytes, and Pub/Sub takes %d: shorten or drop it with a transform",
				a.Name, len(a.Value), MaxAttributeValue)
		}
		if !utf8.ValidString(a.Value) {
			return fmt.Errorf("attribute %q is not UTF-8, which Pub/Sub needs", a.Name)
		}
	}
	return nil
}

// CheckName says why Pub/Sub would refuse an attribute's name.
func CheckName(name string) error {
	switch {
	case name == "" || len(name) > MaxAttributeName || !utf8.ValidString(name):
		return fmt.Errorf("use a name of 1 to %d bytes of UTF-8", MaxAttributeName)
	// Google's own clients publish googclient_ names.
	case IsGoogles(name) && !strings.HasPrefix(name, "googclient_"):
		return errors.New("use a name that does not start with goog, which Pub/Sub reserves")
	}
	return nil
}

// IsGoogles reports whether an attribute's name is kept for the service and Google's clients.
func IsGoogles(name string) bool { return len(name) >= 4 && strings.EqualFold(name[:4], "goog") }
