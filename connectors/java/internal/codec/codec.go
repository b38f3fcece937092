// Package codec is the format in which the worker and the JVM exchange calls and
// Connect's values. Both ends ship in one binary, so it has no version.
//
// A frame is its length and the end of its body (four bytes each), a kind, the body,
// and definitions of the schemas that the connection has not seen yet. A schema is
// then known by its number, counting from 1. Numbers are zigzag varints. Text and
// bytes follow their length, which is -1 for null. A value starts with a tag, and a
// struct's fields are in the order of its schema.
//
// The JVM leaves out what a record shares with the one before it in the frame: its source
// partition, offset, topic or headers, or a struct's field. A field repeats the last value
// at its place, which may be some records back. Places count all of a record's fields, at
// any depth, in the order in which they start.
package codec

import "github.com/penstock-connect/penstock/connect"

const (
	// HeaderSize is the length of an empty frame.
	HeaderSize = 9
	// MaxFrame bounds a frame.
	MaxFrame = 1 << 30

	maxDepth   = 200
	maxSchemas = 1 << 14
	// places is how many of a record's fields may be repeats.
	places = 256
)

// In place of a length or a count: the same as in the record before.
const (
	sameTopic   = -2
	sameHeaders = -1
)

// Kind says how a call ended. A call itself is of kind OK, and starts with its name.
type Kind byte

// The body of any answer but OK is a message.
const (
	OK Kind = iota
	Failed
	Retriable
	// Broken is a java.lang.Error, which says nothing of the call's arguments.
	Broken
)

// Entries of a frame's definitions.
const (
	forget = iota
	define
)

const (
	tagNull = iota
	tagFalse
	tagTrue
	tagInt8
	tagInt16
	tagInt32
	tagInt64
	tagFloat32
	tagFloat64
	tagString
	tagBytes
	tagArray
	tagMap
	tagStruct      // has the schema that is expected at its place
	tagOtherStruct // names its schema
	tagDecimal
	tagTime
	tagNumber // a fraction in an offset, as Java spells it
	tagSame   // a field that is as in the record before
)

func keysOf(s *connect.Schema) *connect.Schema {
	if s == nil {
		return nil
	}
	return s.Keys
}

func valuesOf(s *connect.Schema) *connect.Schema {
	if s == nil {
		return nil
	}
	return s.Values
}
