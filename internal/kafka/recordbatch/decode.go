package recordbatch

import (
	"encoding/binary"
	"errors"
	"fmt"
	"slices"
)

// Record is a decoded record. A nil Key or Value is null.
type Record struct {
	Offset int64
	// Timestamp is in epoch milliseconds, and negative if there is none.
	Timestamp  int64
	Key, Value []byte
	Headers    []Header
}

// Header is a record header. A nil Value is null.
type Header struct {
	Name  string
	Value []byte
}

// What a [Record] and a [Header] take in memory, without the bytes they point to.
const (
	recordMemory = 88
	headerMemory = 40
)

// The fewest bytes in which a record and a header can be encoded. They keep a
// false count from causing a large allocation.
const (
	smallestRecord = 7
	smallestHeader = 2
)

// headerBlock is the most headers that are allocated at once for later records.
const headerBlock = 1024

var errMalformedRecord = errors.New("a record's fields do not match its length")

// Decoder decodes batches. The records of one Decoder share header names and
// some allocations, so use one for each fetch reply. The zero Decoder is ready.
type Decoder struct {
	// Memory estimates what the records decoded so far take beyond the bytes of
	// their batches.
	Memory int64

	names        map[string]string
	spareHeaders []Header
}

// Append appends the records of b to dst, and also returns the batch's size once
// decompressed. The records of an uncompressed batch point into its Bytes. After
// an error dst is as it was.
func (d *Decoder) Append(dst []Record, b *Batch) (_ []Record, size int, err error) {
	before := len(dst)
	if b.Magic == Magic {
		dst, size, err = d.appendBatch(dst, b)
	} else {
		dst, size, err = appendMessage(dst, b)
	}
	if err != nil {
		return slices.Delete(dst, before, len(dst)), 0, err
	}
	d.Memory += recordMemory * int64(len(dst)-before)
	if b.Codec() != None {
		d.Memory += int64(size)
	}
	return dst, size, nil
}

func (d *Decoder) appendBatch(dst []Record, b *Batch) (_ []Record, size int, err error) {
	if b.Count == 0 {
		return dst, HeaderSize, nil // compaction removed every record
	}
	plain, err := decompress(b.Codec(), b.Bytes[HeaderSize:])
	if err != nil {
		return dst, 0, err
	}
	count := int(b.Count)
	if count < 0 || count > len(plain)/smallestRecord {
		return dst, 0, fmt.Errorf("it claims %d records in %d bytes", count, len(plain))
	}
	dst = slices.Grow(dst, count)[:len(dst)+count]
	records, in := dst[len(dst)-count:], fields{bytes: plain}
	firstTimestamp := int64At(b.Bytes, firstTimestampAt)
	for i := range records {
		r := &records[i]
		if !d.readRecord(r, &in, count-i) {
			return dst, 0, errMalformedRecord
		}
		r.Offset += b.FirstOffset
		r.Timestamp += firstTimestamp
		if b.attributes&logAppendTimeBit != 0 {
			r.Timestamp = int64At(b.Bytes, maxTimestampAt)
		}
	}
	if in.left() > 0 {
		return dst, 0, fmt.Errorf("%d bytes follow its %d records", in.left(), count)
	}
	return dst, HeaderSize + len(plain), nil
}

// readRecord reads a record whose offset and timestamp are relative to the
// batch's, and reports whether it is well formed.
func (d *Decoder) readRecord(r *Record, in *fields, recordsLeft int) bool {
	length := in.varint()
	start := in.at
	in.take(1) // attributes, which no record uses
	r.Timestamp, r.Offset = in.varint(), in.varint()
	r.Key, r.Value, r.Headers = in.nullable(), in.nullable(), nil
	count := in.varint()
	if count < 0 || count > int64(in.left()/smallestHeader) {
		return false
	}
	if count > 0 {
		r.Headers = d.newHeaders(int(count), recordsLeft)
		for i := range r.Headers {
			r.Headers[i] = Header{d.name(in.take(in.varint())), in.nullable()}
		}
	}
	return !in.broken && int64(in.at-start) == length
}

// newHeaders allocates for the batch's later records too, expecting as many in each.
func (d *Decoder) newHeaders(count, recordsLeft int) []Header {
	if len(d.spareHeaders) < count {
		d.spareHeaders = make([]Header, count*min(recordsLeft, max(headerBlock/count, 1)))
		d.Memory += headerMemory * int64(len(d.spareHeaders))
	}
	headers := d.spareHeaders[:count:count]
	d.spareHeaders = d.spareHeaders[count:]
	return headers
}

// maxNames bounds the header names that a Decoder remembers.
const maxNames = 1024

// name returns a header's name without allocating, if an earlier header had it too.
func (d *Decoder) name(encoded []byte) string {
	if name, known := d.names[string(encoded)]; known {
		return name
	}
	name := string(encoded)
	d.Memory += int64(len(name))
	if d.names == nil {
		d.names = map[string]string{}
	}
	if len(d.names) < maxNames {
		d.names[name] = name
	}
	return name
}

// IsAbortMarker reports whether a record of a control batch aborts a transaction.
func IsAbortMarker(r *Record) bool {
	const abort = 0 // the key is a version and then this type, of two bytes each
	return len(r.Key) >= 4 && binary.BigEndian.Uint16(r.Key[2:]) == abort
}
