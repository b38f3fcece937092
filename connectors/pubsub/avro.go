package pubsub

import (
	"bytes"
	"compress/bzip2"
	"compress/flate"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"slices"

	"github.com/hamba/avro/v2"
	"github.com/klauspost/compress/snappy"
	"github.com/klauspost/compress/zstd"
)

const (
	avroMagic      = "Obj\x01"
	avroSyncBytes  = 16
	maxSchemaBytes = 16 << 10
	maxZstdWindow  = 32 << 20
	// maxEntryAttributes is ten times what Pub/Sub allows a message.
	maxEntryAttributes = 1000
)

var (
	errDamaged  = errors.New("it is cut short or damaged")
	errTooLarge = errors.New("too large")
)

// avroReader opens Avro containers of {data: bytes, attributes: nullable map
// of string}. It reads the framing itself because Avro libraries decompress a
// block whatever its size.
type avroReader struct {
	limit int
	// The last schema, which is nearly always the next one too.
	schemaText string
	fields     []avroField
}

// avroField is one of an entry's two fields.
type avroField struct {
	isData bool
	// isNull says which branches of the field's union are null; nil if it is no union.
	isNull []bool
}

// avroBatch is a checked container's entries, decoded one at a time.
type avroBatch struct {
	fields []avroField
	in     avroInput
	left   int
	entry  content
}

func (b *avroBatch) size() int { return len(b.in.rest) }

// next returns an entry, whose attributes are valid until the next call.
func (b *avroBatch) next() *content {
	b.left--
	list := b.entry.Attributes[:0]
	b.entry.Data = b.in.entry(b.fields, func(name, value []byte) { list = append(list, attribute{string(name), string(value)}) })
	b.entry.Attributes = list.tidied()
	return &b.entry
}

// open checks the whole container, so that none of a damaged one is written.
func (r *avroReader) open(container []byte) (*avroBatch, error) {
	in := avroInput{rest: container}
	if string(in.fixed(int64(len(avroMagic)))) != avroMagic {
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
	sync := in.fixed(avroSyncBytes)
	if in.damaged {
		return nil, errDamaged
	}
	if err := r.useSchema(schema); err != nil {
		return nil, err
	}
	batch := &avroBatch{fields: r.fields}
	for len(in.rest) > 0 {
		count, block := in.long(), in.bytes()
		if !bytes.Equal(in.fixed(avroSyncBytes), sync) || in.damaged {
			return nil, errDamaged
		}
		if err := batch.addBlock(string(codec), block, count, r.limit); errors.Is(err, errTooLarge) {
			return nil, fmt.Errorf("%w: it holds more than %d bytes once decompressed: raise %s, or publish smaller batches", err, r.limit, batchLimitKey)
		} else if err != nil {
			return nil, err
		}
	}
	return batch, nil
}

func (b *avroBatch) addBlock(codec string, block []byte, count int64, limit int) error {
	plain, err := decompress(codec, block, limit-b.size())
	if err != nil {
		return err
	}
	check := avroInput{rest: plain}
	for ; count > 0 && !check.damaged; count-- {
		check.entry(b.fields, func(_, _ []byte) {})
		b.left++
	}
	if count != 0 || check.damaged || len(check.rest) > 0 {
		return errDamaged
	}
	if b.size() == 0 {
		b.in.rest = plain
	} else {
		b.in.rest = append(b.in.rest, plain...)
	}
	return nil
}

func decompress(codec string, block []byte, room int) ([]byte, error) {
	var source io.Reader = bytes.NewReader(block)
	switch codec {
	case "", "null":
	case "deflate":
		source = flate.NewReader(source)
	case "bzip2":
		source = bzip2.NewReader(source)
	case "zstandard":
		decoder, err := zstd.NewReader(source, zstd.WithDecoderConcurrency(1), zstd.WithDecoderMaxWindow(maxZstdWindow))
		if err != nil {
			return nil, err
		}
		defer decoder.Close()
		source = decoder
	case "snappy":
		return unsnap(block, room)
	default:
		return nil, fmt.Errorf("its codec is %.40q: use null, deflate, snappy, bzip2 or zstandard", codec)
	}
	plain, err := io.ReadAll(io.LimitReader(source, int64(room)+1))
	if len(plain) > room {
		return nil, errTooLarge
	}
	return plain, err
}

// unsnap decodes a Snappy block, which in Avro is followed by a checksum.
func unsnap(block []byte, room int) ([]byte, error) {
	if len(block) < crc32.Size {
		return nil, errDamaged
	}
	block, sum := block[:len(block)-crc32.Size], block[len(block)-crc32.Size:]
	if size, err := snappy.DecodedLen(block); err == nil && size > room {
		return nil, errTooLarge
	}
	plain, err := snappy.Decode(nil, block)
	if err != nil || crc32.ChecksumIEEE(plain) != binary.BigEndian.Uint32(sum) {
		return nil, errDamaged
	}
	return plain, nil
}

func (r *avroReader) useSchema(text []byte) error {
	if r.fields != nil && r.schemaText == string(text) {
		return nil
	}
	wrong := errors.New("its schema is not a record of data (bytes) and attributes (a nullable map of strings)")
	if len(text) > maxSchemaBytes {
		return wrong
	}
	schema, err := avro.ParseBytesWithCache(text, "", &avro.SchemaCache{})
	record, isRecord := schema.(*avro.RecordSchema)
	if err != nil || !isRecord {
		return wrong
	}
	var fields []avroField
	for _, each := range record.Fields() {
		field, ok := readField(each)
		if !ok {
			return wrong
		}
		fields = append(fields, field)
	}
	if !slices.ContainsFunc(fields, func(f avroField) bool { return f.isData }) {
		return wrong
	}
	r.schemaText, r.fields = string(text), fields
	return nil
}

func readField(declared *avro.Field) (field avroField, ok bool) {
	field.isData = declared.Name() == "data"
	fits := func(schema avro.Schema) bool {
		if field.isData {
			return schema.Type() == avro.Bytes
		}
		entries, isMap := schema.(*avro.MapSchema)
		return declared.Name() == "attributes" && isMap && entries.Values().Type() == avro.String
	}
	union, isUnion := declared.Type().(*avro.UnionSchema)
	if !isUnion {
		return field, fits(declared.Type())
	}
	for _, branch := range union.Types() {
		if branch.Type() != avro.Null && !fits(branch) {
			return field, false
		}
		field.isNull = append(field.isNull, branch.Type() == avro.Null)
	}
	return field, field.isNull != nil
}

// avroInput reads Avro's binary encoding. Once damaged, it yields only zeros.
type avroInput struct {
	rest    []byte
	damaged bool
}

func (in *avroInput) fail() { in.rest, in.damaged = nil, true }

func (in *avroInput) long() int64 {
	value, n := binary.Varint(in.rest)
	if n <= 0 {
		in.fail()
		return 0
	}
	in.rest = in.rest[n:]
	return value
}

func (in *avroInput) fixed(n int64) (value []byte) {
	if n < 0 || n > int64(len(in.rest)) {
		in.fail()
		return nil
	}
	value, in.rest = in.rest[:n:n], in.rest[n:]
	return value
}

func (in *avroInput) bytes() []byte { return in.fixed(in.long()) }

// pairs reads a map of strings or bytes.
func (in *avroInput) pairs(each func(name, value []byte)) {
	total := 0
	for count := in.long(); count != 0; count = in.long() {
		if count < 0 {
			count = -count
			in.long() // the block's size in bytes
		}
		for ; count > 0 && !in.damaged; count-- {
			if total++; total > maxEntryAttributes {
				in.fail()
			}
			each(in.bytes(), in.bytes())
		}
	}
}

func (in *avroInput) entry(fields []avroField, attribute func(name, value []byte)) (data []byte) {
	for _, field := range fields {
		switch {
		case in.null(field):
		case field.isData:
			data = in.bytes()
		default:
			in.pairs(attribute)
		}
	}
	return data
}

func (in *avroInput) null(field avroField) bool {
	if field.isNull == nil {
		return false
	}
	branch := in.long()
	if branch < 0 || branch >= int64(len(field.isNull)) {
		in.fail()
		return true
	}
	return field.isNull[branch]
}
