package model

import (
	"fmt"

	"github.com/penstock-connect/penstock/connect"
)

// Traits say how a built-in transform, predicate or converter treats records.
// Validation tries only plugins with Traits on sample records, since another
// may do I/O or depend on what a record holds.
type Traits struct {
	// Reads is what decides whether the plugin works, and Writes what it replaces.
	Reads, Writes Side
	// Routes says that it changes only the topic.
	Routes bool
	// ChangesHeaders says that it adds or removes headers.
	ChangesHeaders bool
	// Fields are the names, listed in the setting FieldsKey, that it passes over
	// without an error where the data lacks them.
	Fields    []string
	FieldsKey string
	// Masks says that its purpose is to hide those fields.
	Masks bool
	// MayMiss says that it passes over a missing field, and that the user has not asked for that.
	MayMiss bool
	// Parses says that what it writes depends on the text that it reads, and has the schema Parsed, if any.
	Parses bool
	Parsed *connect.Schema
	// ByContent says that a route or a predicate's answer depends on what a record holds.
	ByContent bool
	// NeedsFields lists the sides that such a plugin fails on if they are bytes or text.
	NeedsFields []Side
	// OffsetKey is the setting, if any, that makes it need a record's Kafka offset.
	OffsetKey string
}

// Side is a record's key or its value.
type Side uint8

// Neither is for a plugin that looks only at the topic or the headers.
const (
	Neither Side = iota
	Key
	Value
)

// ContentError is a fault in what a value holds: another value of the same
// schema may work.
type ContentError string

func (e ContentError) Error() string { return string(e) }

// MissingFieldError is the name of a field that a schema lacks.
type MissingFieldError string

func (e MissingFieldError) Error() string {
	return fmt.Sprintf("the schema has no field %.100q", string(e))
}

// ParsedNull is the schema of the JSON text null, and tells it from a tombstone.
var ParsedNull = &connect.Schema{Type: connect.TypeString, Optional: true}

// NeverParsed explains why a field inside a JSON message cannot be reached.
const NeverParsed = "a field inside text or bytes cannot be read, masked or dropped until they are parsed: " +
	"for JSON, start the chain with ParseJson$Value or ParseJson$Key"

// NoOffsetYet explains why a source cannot use a setting that needs an offset.
const NoOffsetYet = "a record has no Kafka offset before it is written, so this works only in sinks; remove it"
