package connect

import "context"

// ConverterPlugin is a converter class that a worker can host.
type ConverterPlugin struct {
	// Class is the value of key.converter, value.converter or header.converter.
	// Its last dotted part works too, with or without the suffix "Converter".
	Class string
	// Version defaults to the worker's.
	Version string
	// Parts lists what the class can convert. None means every part.
	Parts []Part
	// New returns a fresh Converter for each validation, and for each part in each task.
	New func() Converter
}

// Converter turns a record's key, value or header into bytes. The worker calls
// it from one goroutine at a time.
//
// A converter that holds something, such as a connection, takes it on first use
// and implements [io.Closer]. Close is called once, when its task ends.
type Converter interface {
	// Declare binds the converter's settings, without their prefix, to its
	// fields. It is called first, and does no I/O.
	Declare(*Config)
	// Encode returns the bytes for d, or nil for a null: as a value, that is a
	// tombstone. It must not change d, or keep the Conversion or d's bytes, which the
	// source may reuse once the record is settled. The result may be d's own bytes,
	// and must not change in later calls.
	//
	// After a [Retriable] error, the worker shows it and tries the record again;
	// it never skips it. Any other error is the record's fault, and
	// errors.tolerance decides. A panic fails the task.
	Encode(ctx context.Context, c *Conversion, d Data) ([]byte, error)
}

// Decoder is a [Converter] that also reads, as a sink's converters must.
type Decoder interface {
	// Decode returns the data that b stands for; a nil b is a null. It must not change
	// or keep b or the Conversion. The result may point into b, and must not change in
	// later calls. Its errors count as Encode's do.
	Decode(ctx context.Context, c *Conversion, b []byte) (Data, error)
}

// RawHeader is a record header as Kafka holds it. A nil Value is a null.
type RawHeader struct {
	Name  string
	Value []byte
}

// Conversion says where the data given to a [Converter] belongs.
type Conversion struct {
	// Topic is the Kafka topic that the bytes go to or came from.
	Topic string
	Part  Part
	// Header is the header's name, for [PartHeader].
	Header string
	// Headers are for a key or a value. Decode finds the record's headers there.
	// Encode finds none, and those that it appends are added to the record.
	Headers []RawHeader
}

// Part is a part of a record that has a converter of its own.
type Part string

// Each part's converter is set by the part's name followed by ".converter".
const (
	PartKey    Part = "key"
	PartValue  Part = "value"
	PartHeader Part = "header"
)
