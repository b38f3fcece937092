package connect

// Shaper is a [Source] that knows from its settings what its records look
// like. The worker then refuses transforms and converters that can never work
// on them, before the connector takes a record.
type Shaper interface {
	// Shapes lists every form that a record can have. If there is a form that
	// it cannot describe, it returns none. It does no I/O.
	Shapes() []Shape
}

// Shape is one form of a source's records.
type Shape struct {
	Key, Value DataShape
}

// DataShape is the form of a key or a value. The zero DataShape says nothing:
// the data may be anything.
type DataShape struct {
	// Schema is the data's schema, or nil if that varies or there is none.
	Schema *Schema
	// MoreFields says that a struct may have fields that Schema does not list.
	MoreFields bool
	// Null says when the data is null.
	Null Nullness
}

// Nullness says when a key or a value is null.
type Nullness uint8

// The zero Nullness makes no promise.
const (
	SometimesNull Nullness = iota
	NeverNull
	AlwaysNull
)
