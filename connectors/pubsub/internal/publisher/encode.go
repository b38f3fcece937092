package publisher

import (
	"fmt"
	"math/bits"
	"sync"

	"google.golang.org/grpc/mem"
	"google.golang.org/protobuf/encoding/protowire"

	"github.com/penstock-connect/penstock/connect"
	"github.com/penstock-connect/penstock/connectors/pubsub/internal/message"
)

// The service's limits on a request. Its bytes count as encoded.
const (
	maxRequestMessages = 1000
	maxRequestBytes    = 10_000_000
)

// Field numbers of google.pubsub.v1. Each has a tag of one byte.
const (
	requestTopic, requestMessages                      = 1, 2
	messageData, messageAttributes, messageOrderingKey = 1, 2, 5
	attributeName, attributeValue                      = 1, 2
)

// entry is a message on its way. Its data stays in the record until a request is encoded.
type entry struct {
	record  *connect.SinkRecord
	put     *put
	key     string
	data    []byte
	fields  []byte // the attributes and the ordering key, encoded
	size    int    // in a request
	refusal error  // if set, there is no message
}

func fieldSize(length int) int { return 1 + protowire.SizeBytes(length) }

func topicSize(topic string) int { return fieldSize(len(topic)) }

func appendHead(dst []byte, field protowire.Number, length int) []byte {
	return protowire.AppendVarint(protowire.AppendTag(dst, field, protowire.BytesType), uint64(length))
}

func appendText(dst []byte, field protowire.Number, text string) []byte {
	return append(appendHead(dst, field, len(text)), text...)
}

// encode takes m, unless Pub/Sub would refuse it. It appends e.fields to dst.
func (e *entry) encode(dst []byte, m *message.Outgoing, topic string) ([]byte, error) {
	if err := m.Check(); err != nil {
		return dst, err
	}
	start := len(dst)
	for _, a := range m.Attributes {
		dst = appendHead(dst, messageAttributes, fieldSize(len(a.Name))+fieldSize(len(a.Value)))
		dst = appendText(appendText(dst, attributeName, a.Name), attributeValue, a.Value)
	}
	if m.OrderingKey != "" {
		dst = appendText(dst, messageOrderingKey, m.OrderingKey)
	}
	e.data, e.fields = m.Data, dst[start:]
	e.size = fieldSize(e.messageSize())
	if size := topicSize(topic) + e.size; size > maxRequestBytes {
		return dst[:start], fmt.Errorf("the message needs a request of %d bytes, and Pub/Sub takes %d: make the record smaller", size, maxRequestBytes)
	}
	return dst, nil
}

func (e *entry) messageSize() int {
	if len(e.data) == 0 {
		return len(e.fields)
	}
	return fieldSize(len(e.data)) + len(e.fields)
}

// request is a PublishRequest.
type request struct {
	topic   string
	entries []*entry
	size    int
	written func() // if set, is called when gRPC has finished with the encoded bytes
}

func newRequest(topic string, entries []*entry) *request {
	r := &request{topic: topic, entries: entries, size: topicSize(topic)}
	for _, e := range entries {
		r.size += e.size
	}
	return r
}

// requestCodec writes a *request with no allocation for each message, and ignores
// the reply's message IDs.
type requestCodec struct{}

// Name is empty to leave the request's content type as other clients send it.
func (requestCodec) Name() string { return "" }

func (requestCodec) Unmarshal(mem.BufferSlice, any) error { return nil }

// Marshal copies the records' bytes: gRPC may still read a request after its call is cancelled.
func (requestCodec) Marshal(value any) (mem.BufferSlice, error) {
	r, ok := value.(*request)
	if !ok {
		return nil, fmt.Errorf("cannot encode a %T as a request", value)
	}
	buffer := bufferPool{}.Get(r.size)
	b := appendText((*buffer)[:0], requestTopic, r.topic)
	for _, e := range r.entries {
		if b = appendHead(b, requestMessages, e.messageSize()); len(e.data) > 0 {
			b = append(appendHead(b, messageData, len(e.data)), e.data...)
		}
		b = append(b, e.fields...)
	}
	*buffer = b
	return mem.BufferSlice{mem.NewBuffer(buffer, bufferPool{freed: r.written})}, nil
}

// bufferPool keeps buffers of each power of two up to 1 MiB. Unlike gRPC's, it
// does not zero them, and gives no request more than twice what it needs.
type bufferPool struct{ freed func() }

var buffersByPower [21]sync.Pool

func (bufferPool) Get(length int) *[]byte {
	power := bits.Len(uint(length - 1))
	if power >= len(buffersByPower) || mem.IsBelowBufferPoolingThreshold(length) {
		return new(make([]byte, length))
	}
	if b, ok := buffersByPower[power].Get().(*[]byte); ok {
		*b = (*b)[:length]
		return b
	}
	return new(make([]byte, length, 1<<power))
}

func (p bufferPool) Put(b *[]byte) {
	if power := bits.Len(uint(cap(*b) - 1)); power < len(buffersByPower) && cap(*b) == 1<<power {
		buffersByPower[power].Put(b)
	}
	if p.freed != nil {
		p.freed()
	}
}
