// Package avrobatch reads the batch messages of videoplaza's connector: Avro
// containers of {data: bytes, attributes: nullable map of string}.
package avrobatch

import (
	"bytes"
	"errors"
	"fmt"

	"github.com/penstock-connect/penstock/connectors/pubsub/internal/message"
)

const (
	magic          = "Obj\x01"
	syncBytes      = 16
	maxSchemaBytes = 16 << 10
	maxZstdWindow  = 32 << 20
	// maxEntryAttributes is ten times what Pub/Sub allows a message.
	maxEntryAttributes = 1000
)

// ErrTooLarge says that a container exceeds its Reader's limit.
var ErrTooLarge = errors.New("too large")

var errDamaged = errors.New("it is cut short or damaged")

// Reader opens containers. It reads their framing itself, so that one limit
// covers all blocks and a whole container is checked before any entry is used.
// It is not safe for concurrent use.
type Reader struct {
	// Limit is the most bytes that a container may hold once decompressed.
	Limit int

	// The last schema, which is nearly always the next one too.
	schemaText string
	fields     []field
}

// field is one of an entry's two fields.
type field struct {
	isData bool
	// isNull says which branches of the field's union are null; nil if it is no union.
	isNull []bool
}

// Batch is a checked container's entries, decoded one at a time.
type Batch struct {
	fields     []field
	in         input
	left       int
	attributes message.Attributes
}

// Size returns the bytes of the entries that are left.
func (b *Batch) Size() int { return len(b.in.rest) }

// Len returns how many entries are left.
func (b *Batch) Len() int { return b.left }

// Next returns an entry's data and attributes. The attributes are valid until the next call.
func (b *Batch) Next() ([]byte, message.Attributes) {
	b.left--
	list := b.attributes[:0]
	data := b.in.entry(b.fields, func(name, value []byte) {
		list = append(list, message.Attribute{Name: string(name), Value: string(value)})
	})
	b.attributes = message.SortAttributes(list)
	return data, b.attributes
}

// Open checks the whole container, so that none of a damaged one is written.
func (r *Reader) Open(container []byte) (*Batch, error) {
	in := input{rest: container}
	if string(in.fixed(int64(len(magic)))) != magic {
		return nil, errors.New("it is not an Avro container file")
	}
	var schema, codec []byte
	in.pairs(func(name, value []byte) {
		switch string(name) {
		case "avro.schema":
			schema = value
		case "avro.codec":
			codec = value
		}
	})
	sync := in.fixed(syncBytes)
	if in.damaged {
		return nil, errDamaged
	}
	if err := r.useSchema(schema); err != nil {
		return nil, err
	}
	batch := &Batch{fields: r.fields}
	for len(in.rest) > 0 {
		count, block := in.long(), in.bytes()
		if !bytes.Equal(in.fixed(syncBytes), sync) || in.damaged {
			return nil, errDamaged
		}
		if err := batch.addBlock(string(codec), block, count, r.Limit); errors.Is(err, ErrTooLarge) {
			return nil, fmt.Errorf("%w: it holds more than %d bytes once decompressed", err, r.Limit)
		} else if err != nil {
			return nil, err
		}
	}
	return batch, nil
}

func (b *Batch) addBlock(codec string, block []byte, count int64, limit int) error {
	plain, err := decompress(codec, block, limit-b.Size())
	if err != nil {
		return err
	}
	check := input{rest: plain}
	for ; count > 0 && !check.damaged; count-- {
		check.entry(b.fields, func(_, _ []byte) {})
		b.left++
	}
	if count != 0 || check.damaged || len(check.rest) > 0 {
		return errDamaged
	}
	if b.Size() == 0 {
		b.in.rest = plain
	} else {
		b.in.rest = append(b.in.rest, plain...)
	}
	return nil
}
