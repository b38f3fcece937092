package producer

import (
	"errors"
	"fmt"

	"github.com/penstock-connect/penstock/internal/kafka"
	"github.com/penstock-connect/penstock/internal/kafka/recordbatch"
)

var errNotForwardable = errors.New("it is not one whole batch of consecutive records")

// produceBatch is one partition's share of a request.
type produceBatch struct {
	partition *partitionWriter // only for use under the Writer's lock
	name      kafka.TopicPartition
	producer  recordbatch.Producer
	sealed    sealedBatch
	resent    bool // so it must hold exactly the same records as before
	limit     int  // on its size before compression
	decode    bool // its one message is to be decoded, not sent
	check     bool // the broker could not read it, so see whether we can

	// What build made of it. With no bytes it is not sent.
	bytes       []byte
	size        int  // before compression, unless forwarded
	forwarded   bool // bytes is a message's Encoded
	needsDecode bool
	decoded     *decodedBatch
	err         error

	result produceResult
}

// build makes the batch's bytes from entries, without the Writer's lock.
func (b *produceBatch) build(builder *recordbatch.Builder, entries []entry, settings *Settings) {
	first := entries[0]
	if b.decode || b.check && first.encoded {
		decoded, err := decode(first)
		if b.decode {
			b.decoded = decoded
		}
		if b.decode || err != nil && !errors.Is(err, recordbatch.ErrTooLarge) {
			b.err = err
			return
		}
	}
	asItIs := first.encoded && first.codec == b.sealed.codec
	added := 1
	if len(entries) > 1 || !asItIs {
		builder.Begin(settings.compressionOf(b.sealed.codec))
		added = b.add(builder, entries)
		if b.resent && added < len(entries) {
			builder.Discard()
			b.err = errors.New("it no longer decodes as it did when it was first sent")
			return
		}
		if asItIs && added <= 1 || added == 0 {
			builder.Discard()
		}
	}
	switch {
	case asItIs && added <= 1:
		b.bytes, b.size, b.forwarded, added = first.msg.Encoded, first.size, true, 1
	case added == 0:
		b.needsDecode = true
		return
	default:
		var err error
		b.size = builder.Size()
		if b.bytes, err = builder.End(); err != nil {
			b.err = fmt.Errorf("compress it: %w", err)
			return
		}
	}
	for _, e := range entries[added:] {
		b.sealed.messages, b.sealed.records, b.sealed.bytes = b.sealed.messages-1, b.sealed.records-int(e.records), b.sealed.bytes-e.size
	}
	if b.forwarded {
		recordbatch.Restamp(b.bytes, b.producer)
	} else {
		recordbatch.Stamp(b.bytes, b.producer)
	}
}

// add returns how many of the first entries fit in the batch.
func (b *produceBatch) add(builder *recordbatch.Builder, entries []entry) int {
	limit, grown := b.limit, false
	if b.resent {
		limit = largestRequest
	}
	for i, e := range entries {
		switch {
		case e.encoded:
			if grown = true; !builder.AddBatch(e.msg.Encoded, limit) {
				return i
			}
		case grown && builder.Size()+e.size > limit:
			return i
		default:
			builder.Add(e.millis, e.msg.Key, e.msg.Value, e.msg.Headers)
		}
	}
	return len(entries)
}
