package recordbatch

import (
	"errors"
	"fmt"
)

// Segments written before Kafka 0.11, or under an old message.format.version,
// hold messages of magic 0 or 1. A message is one record, or a wrapper whose
// value is more messages, compressed. Only magic 1 has a timestamp.
const (
	messageChecksumAt   = 12
	messageAttributesAt = 17
	messageTimestampAt  = 18
)

func parseMessageHeader(log []byte) Batch {
	offset := int64At(log, 0)
	return Batch{
		Magic: int8(log[magicAt]), FirstOffset: offset, LastOffset: offset, Count: 1, LeaderEpoch: -1, ProducerID: -1,
		attributes: int16(log[messageAttributesAt]) & (codecBits | logAppendTimeBit),
	}
}

func appendMessage(dst []Record, b *Batch) (_ []Record, size int, err error) {
	outer, err := readMessage(b)
	if err != nil || b.Codec() == None {
		return append(dst, outer), len(b.Bytes), err
	}
	plain, err := decompress(b.Codec(), outer.Value)
	if err != nil {
		return dst, 0, err
	}
	before := len(dst)
	for rest := plain; len(rest) > 0; {
		inner, size, err := readWrapped(rest)
		if err != nil {
			return dst, 0, fmt.Errorf("a message within it: %w", err)
		}
		if b.attributes&logAppendTimeBit != 0 {
			inner.Timestamp = outer.Timestamp
		}
		dst, rest = append(dst, inner), rest[size:]
	}
	return dst, len(plain), placeWrapped(dst[before:], b)
}

func readWrapped(log []byte) (r Record, size int, err error) {
	b, err := Parse(log)
	switch {
	case errors.Is(err, ErrPartial):
		return r, 0, errMalformedRecord // unlike at the end of a fetch reply, no more is to come
	case err != nil:
		return r, 0, err
	case b.Magic == Magic || b.Codec() != None:
		return r, 0, errors.New("it is itself a batch")
	}
	if err = b.Verify(); err == nil {
		r, err = readMessage(&b)
	}
	return r, len(b.Bytes), err
}

// placeWrapped makes the offsets of a wrapper's messages absolute. Under magic 1
// they are relative, and the wrapper has the absolute offset of the last one.
func placeWrapped(records []Record, wrapper *Batch) error {
	if len(records) == 0 {
		return errors.New("it is compressed, but holds no message")
	}
	if wrapper.Magic == 0 || wrapper.LastOffset == 0 { // some clients left the wrapper's offset at 0
		return nil
	}
	base := wrapper.LastOffset - records[len(records)-1].Offset
	if base < 0 {
		return fmt.Errorf("its offset %d is before that of its last message", wrapper.LastOffset)
	}
	for i := range records {
		records[i].Offset += base
	}
	return nil
}

func readMessage(b *Batch) (Record, error) {
	r, in := Record{Offset: b.LastOffset, Timestamp: -1}, fields{bytes: b.Bytes, at: messageTimestampAt}
	if b.Magic == 1 {
		r.Timestamp = int64At(in.take(8), 0)
	}
	if r.Key, r.Value = in.nullable32(), in.nullable32(); in.broken {
		return r, errMalformedRecord
	}
	return r, nil
}
