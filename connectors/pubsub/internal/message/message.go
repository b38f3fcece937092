// Package message defines the content of a Pub/Sub message, and the service's limits on it.
package message

import (
	"slices"
	"strings"
	"time"
)

// Content is what a record is made from: a message, or an entry of a batch message.
type Content struct {
	ID          string
	Data        []byte
	Attributes  Attributes
	PublishTime time.Time
	OrderingKey string
}

// Size returns the bytes of data and attributes, which is what flow control counts.
func (c *Content) Size() int64 {
	size := len(c.Data)
	for _, a := range c.Attributes {
		size += len(a.Name) + len(a.Value)
	}
	return int64(size)
}

// Attribute is a name and value that the publisher set.
type Attribute struct{ Name, Value string }

// Attributes are sorted by name, and have each name once.
type Attributes []Attribute

// SortAttributes sorts list in place. Of attributes with one name, it keeps the last.
func SortAttributes(list []Attribute) Attributes {
	if len(list) < 2 {
		return list
	}
	slices.Reverse(list)
	slices.SortStableFunc(list, func(a, b Attribute) int { return strings.Compare(a.Name, b.Name) })
	return slices.CompactFunc(list, func(a, b Attribute) bool { return a.Name == b.Name })
}

// Lookup returns an attribute's value, and whether there is one.
func (list Attributes) Lookup(name string) (value string, ok bool) {
	for _, a := range list {
		if a.Name == name {
			return a.Value, true
		}
	}
	return "", false
}

// Get returns an attribute's value, or "".
func (list Attributes) Get(name string) string {
	value, _ := list.Lookup(name)
	return value
}
