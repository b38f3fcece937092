package transport

import (
	"bytes"
	"crypto/rand"
	"encoding/binary"
	"net"
	"slices"

	"github.com/twmb/franz-go/pkg/kbin"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// largeBatch is the size from which a batch is written from where it is, and not
// copied into its request.
const largeBatch = 16 << 10

// placeholder stands for a large batch while kmsg encodes the rest. It is random
// and never sent, so no record or name holds it.
var placeholder = []byte(rand.Text())

// encoder encodes requests, one after another, in buffers that it reuses.
type encoder struct {
	rest    []byte // the request without its large batches
	lengths []byte // of the large batches
	batches [][]byte
	pieces  net.Buffers
}

// encode returns the pieces of a request, or nil if a name in it is too long. They
// are valid until release. Each batch of large bytes or more is a piece of its own.
func (e *encoder) encode(f *kmsg.RequestFormatter, request kmsg.Request, correlationID int32, large int) net.Buffers {
	room := 0
	if produce, ok := request.(*kmsg.ProduceRequest); ok {
		request, room = e.takeLargeBatches(*produce, large)
	}
	if e.rest = f.AppendRequest(slices.Grow(e.rest[:0], room), request, correlationID); e.rest == nil {
		return nil
	}
	rest := e.rest
	for _, batch := range e.batches {
		before, after, _ := bytes.Cut(rest, placeholder)
		before = before[:len(before)-len(e.length(request, placeholder))]
		e.pieces, rest = append(e.pieces, before, e.length(request, batch), batch), after
	}
	e.pieces = append(e.pieces, rest)
	size := -4 // the size does not count itself
	for _, piece := range e.pieces {
		size += len(piece)
	}
	binary.BigEndian.PutUint32(e.rest, uint32(size))
	return e.pieces
}

// takeLargeBatches returns a copy of request with a placeholder for each large batch.
// It estimates that copy's size, since growing to it would leave four times as much garbage.
func (e *encoder) takeLargeBatches(request kmsg.ProduceRequest, large int) (_ *kmsg.ProduceRequest, size int) {
	const partitionFields = 64
	request.Topics = slices.Clone(request.Topics)
	for t := range request.Topics {
		partitions := slices.Clone(request.Topics[t].Partitions)
		request.Topics[t].Partitions = partitions
		for i := range partitions {
			p := &partitions[i]
			if len(p.Records) >= large {
				e.batches, p.Records = append(e.batches, p.Records), placeholder
			}
			size += partitionFields + len(p.Records)
		}
	}
	return &request, size
}

// length returns the field that precedes a batch in that version of the request.
func (e *encoder) length(request kmsg.Request, batch []byte) []byte {
	start := len(e.lengths)
	if request.IsFlexible() {
		e.lengths = kbin.AppendCompactArrayLen(e.lengths, len(batch))
	} else {
		e.lengths = kbin.AppendArrayLen(e.lengths, len(batch))
	}
	return e.lengths[start:]
}

// release lets go of the batches, whose buffers an idle encoder must not keep alive.
func (e *encoder) release() {
	clear(e.batches)
	clear(e.pieces)
	e.lengths, e.batches, e.pieces = e.lengths[:0], e.batches[:0], e.pieces[:0]
}
