package subscriber

import (
	"errors"
	"fmt"
	"time"
	"unsafe"

	"google.golang.org/grpc/encoding"
	"google.golang.org/grpc/mem"
	"google.golang.org/protobuf/encoding/protowire"

	"github.com/penstock-connect/penstock/connectors/pubsub/internal/message"
)

// Field numbers of google.pubsub.v1.
const (
	responseMessages, responseProperties = 1, 4

	propertyExactlyOnce, propertyOrdered = 1, 2

	receivedAckID, receivedMessage = 1, 2

	messageData, messageAttributes, messageID, messagePublishTime, messageOrderingKey = 1, 2, 3, 4, 5

	attributeName, attributeValue = 1, 2
	timeSeconds, timeNanos        = 1, 2
)

// maxTextBlock is the most that strings share, and so that one of them keeps alive.
const maxTextBlock = 8 << 10

// responseCodec reads into a *response, whose messages share a few allocations.
// The generated decoder allocates a dozen times for each message.
type responseCodec struct{ requests encoding.CodecV2 }

func (c responseCodec) Marshal(request any) (mem.BufferSlice, error) {
	return c.requests.Marshal(request)
}

// Name is empty to leave the request's content type as other clients send it.
func (responseCodec) Name() string { return "" }

func (responseCodec) Unmarshal(data mem.BufferSlice, into any) (err error) {
	r, ok := into.(*response)
	if !ok {
		return fmt.Errorf("cannot decode a response into %T", into)
	}
	encoded, buffer := flatten(data)
	if *r, err = decodeResponse(encoded); buffer != nil {
		buffer.lendTo(r.deliveries)
	}
	return err
}

func decodeResponse(encoded []byte) (r response, err error) {
	var d decoder
	count := 0
	for f := d.fields(encoded); f.next(); {
		if f.is(responseMessages) {
			count++
		} else if f.is(responseProperties) {
			d.properties(f.bytes, &r)
		}
	}
	messages := make([]Delivery, 0, count)
	for f := d.fields(encoded); f.next(); {
		if f.is(responseMessages) {
			d.left, messages = count-len(messages), messages[:len(messages)+1]
			d.delivery(f.bytes, &messages[len(messages)-1])
		}
	}
	if d.damaged {
		return response{}, errors.New("the response is not valid protobuf")
	}
	r.deliveries = messages
	return r, nil
}

type decoder struct {
	attributes []message.Attribute // backs those of the messages
	// ids and text back the strings. The IDs are apart since they outlive the rest.
	ids, text []byte
	left      int // messages, this one included
	damaged   bool
}

// copyText copies text to the end of block, or to a new block that suits the messages that are left.
func (d *decoder) copyText(block *[]byte, text []byte) string {
	if len(text) == 0 {
		return ""
	}
	if len(text) > cap(*block)-len(*block) {
		*block = make([]byte, 0, max(len(text), min(2*len(text)*d.left, maxTextBlock)))
	}
	start := len(*block)
	*block = append(*block, text...)
	return unsafe.String(&(*block)[start], len(text)) // these bytes are never written again
}

func (d *decoder) properties(encoded []byte, r *response) {
	for f := d.fields(encoded); f.next(); {
		switch {
		case f.kind != protowire.VarintType:
		case f.number == propertyExactlyOnce:
			r.exactlyOnce = f.integer != 0
		case f.number == propertyOrdered:
			r.ordered = f.integer != 0
		}
	}
}

func (d *decoder) delivery(encoded []byte, m *Delivery) {
	var published [timeNanos + 1]int64
	first := len(d.attributes)
	for outer := d.fields(encoded); outer.next(); {
		if outer.is(receivedAckID) {
			m.ackID = d.copyText(&d.ids, outer.bytes)
		}
		for f := d.fields(outer.bytes); outer.is(receivedMessage) && f.next(); {
			switch {
			case f.is(messageData):
				m.Content.Data = f.bytes
			case f.is(messageAttributes):
				if d.attributes == nil {
					d.attributes = make([]message.Attribute, 0, d.left)
				}
				d.attributes = append(d.attributes, d.attribute(f.bytes))
			case f.is(messageID):
				m.Content.ID = d.copyText(&d.ids, f.bytes)
			case f.is(messageOrderingKey):
				m.Content.OrderingKey = d.copyText(&d.text, f.bytes)
			case f.is(messagePublishTime):
				for part := d.fields(f.bytes); part.next(); {
					if part.kind == protowire.VarintType && part.number <= timeNanos {
						published[part.number] = int64(part.integer)
					}
				}
			}
		}
	}
	m.Content.PublishTime = time.Unix(published[timeSeconds], int64(int32(published[timeNanos]))).UTC()
	m.Content.Attributes = message.SortAttributes(d.attributes[first:len(d.attributes):len(d.attributes)])
}

func (d *decoder) attribute(encoded []byte) (a message.Attribute) {
	for f := d.fields(encoded); f.next(); {
		if f.is(attributeName) {
			a.Name = d.copyText(&d.text, f.bytes)
		} else if f.is(attributeValue) {
			a.Value = d.copyText(&d.text, f.bytes)
		}
	}
	return a
}

// fields steps through the fields of one protobuf message.
type fields struct {
	rest    []byte
	damaged *bool

	number  protowire.Number
	kind    protowire.Type
	bytes   []byte
	integer uint64
}

func (d *decoder) fields(encoded []byte) fields { return fields{rest: encoded, damaged: &d.damaged} }

func (f *fields) next() bool {
	if len(f.rest) == 0 {
		return false
	}
	var tagSize, size int
	switch f.number, f.kind, tagSize = protowire.ConsumeTag(f.rest); {
	case tagSize < 0:
		size = tagSize
	case f.kind == protowire.BytesType:
		f.bytes, size = protowire.ConsumeBytes(f.rest[tagSize:])
	case f.kind == protowire.VarintType:
		f.integer, size = protowire.ConsumeVarint(f.rest[tagSize:])
	default:
		size = protowire.ConsumeFieldValue(f.number, f.kind, f.rest[tagSize:])
	}
	if size < 0 {
		*f.damaged = true
		return false
	}
	f.rest, f.bytes = f.rest[tagSize+size:], f.bytes[:len(f.bytes):len(f.bytes)]
	return true
}

// is reports whether the field has that number, and holds bytes, text or a message.
func (f *fields) is(number protowire.Number) bool {
	return f.number == number && f.kind == protowire.BytesType
}
