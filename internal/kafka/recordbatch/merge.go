package recordbatch

import (
	"encoding/binary"
	"slices"
)

// AddBatch adds the records of a batch that is [Batch.Forwardable]. It rewrites
// their offsets and timestamps, and copies the rest unread. It adds nothing and
// returns false if the batch is malformed, or Size would pass limit.
func (b *Builder) AddBatch(batch []byte, limit int) bool {
	header := parseHeader(batch)
	plain := batch[HeaderSize:]
	if codec := header.Codec(); codec != None {
		d, _ := spareDecompressors.Get().(*decompressor)
		defer spareDecompressors.Put(d)
		if d.fill(codec, plain) != nil {
			return false
		}
		plain = d.buffer
	}
	room := limit - b.Size()
	if len(plain) > room {
		return false
	}
	buffer, in := b.records(), fields{bytes: plain}
	dst, base, first, newest := *buffer, int64At(batch, firstTimestampAt), b.firstTimestamp, b.maxTimestamp
	if cap(dst)-len(dst) < len(plain) {
		dst = slices.Grow(dst, max(len(plain), len(dst))) // append alone grows it by only a quarter
	}
	for i := range int(header.Count) {
		record := fields{bytes: in.take(in.varint())}
		record.take(1) // attributes, which no record uses
		timestamp := base + record.varint()
		record.varint() // its offset
		if record.broken {
			return false
		}
		if b.count+i == 0 {
			first, newest = timestamp, timestamp
		}
		content, timeDelta, offsetDelta := record.bytes[record.at:], timestamp-first, int64(b.count+i)
		dst = append(binary.AppendVarint(dst, int64(1+varintSize(timeDelta)+varintSize(offsetDelta)+len(content))), 0)
		dst = append(binary.AppendVarint(binary.AppendVarint(dst, timeDelta), offsetDelta), content...)
		newest = max(newest, timestamp)
	}
	if in.left() > 0 || len(dst)-len(*buffer) > room {
		return false
	}
	*buffer, b.count, b.firstTimestamp, b.maxTimestamp = dst, b.count+int(header.Count), first, newest
	return true
}
