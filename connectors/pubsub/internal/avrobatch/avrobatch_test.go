package avrobatch

import (
	"bytes"
	"compress/flate"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/klauspost/compress/zstd"
	"github.com/twmb/avro"
	"github.com/twmb/avro/ocf"

	"github.com/penstock-connect/penstock/connectors/pubsub/internal/message"
)

const entrySchema = `{"type":"record","name":"Record","namespace":"com.videoplaza.avro.schema","fields":[
	{"name":"data","type":"bytes"},
	{"name":"attributes","default":null,"type":["null",{"type":"map","values":{"type":"string","avro.java.string":"String"}}]}]}`

var codecs = map[string]ocf.Codec{
	"null": nil, "deflate": ocf.DeflateCodec(flate.DefaultCompression), "snappy": ocf.SnappyCodec(),
	"zstandard": ocf.NopCloser(ocf.MustZstdCodec([]zstd.EOption{zstd.WithEncoderConcurrency(1)}, []zstd.DOption{zstd.WithDecoderConcurrency(1)})),
}

type avroEntry struct {
	Data       []byte             `avro:"data"`
	Attributes *map[string]string `avro:"attributes"`
}

var threeEntries = []avroEntry{
	{[]byte("a"), &map[string]string{"k": "x", "at": "5"}},
	{[]byte("b"), &map[string]string{"k": "x"}},
	{[]byte("c"), nil},
}

func container(t testing.TB, schema, codec string, entries ...avroEntry) []byte {
	t.Helper()
	var file bytes.Buffer
	options := []ocf.WriterOpt{ocf.WithSchema(schema), ocf.WithBlockCount(2)}
	if codecs[codec] != nil {
		options = append(options, ocf.WithCodec(codecs[codec]))
	}
	encoder, err := ocf.NewWriter(&file, avro.MustParse(schema), options...)
	for i := 0; err == nil && i < len(entries); i++ {
		err = encoder.Encode(entries[i])
	}
	if err != nil || encoder.Close() != nil {
		t.Fatal("cannot write the container: ", err)
	}
	return file.Bytes()
}

func TestDecompressedSizeIsBounded(t *testing.T) {
	entries := slices.Repeat([]avroEntry{{Data: make([]byte, 998)}}, 10) // 1001 bytes each
	for codec := range codecs {
		data := container(t, entrySchema, codec, entries...)
		_, err := (&Reader{Limit: 10010}).Open(data)
		must(t, err)
		for _, limit := range []int{10009, 10} {
			_, err = (&Reader{Limit: limit}).Open(data)
			mentions(t, err, fmt.Sprint("more than ", limit))
			equal(t, "ErrTooLarge", errors.Is(err, ErrTooLarge), true)
		}
	}
}

func TestSchemasOfBatches(t *testing.T) {
	reader := Reader{Limit: 1 << 20}
	batch, err := reader.Open(container(t, `{"type":"record","name":"R","fields":[
		{"name":"attributes","type":[{"type":"map","values":"string"},"null"]},{"name":"data","type":"bytes"}]}`, "null", threeEntries...))
	must(t, err)
	data, attributes := batch.Next()
	equal(t, "fields in another order", []any{string(data), attributes}, []any{"a", message.Attributes{{Name: "at", Value: "5"}, {Name: "k", Value: "x"}}})
	for _, schema := range []string{`"string"`, `{"type":"record","name":"R","fields":[]}`, `{"type":"record","name":"R","fields":[{"name":"data","type":"int"}]}`} {
		_, err = reader.Open(container(t, schema, "null"))
		mentions(t, err, "schema")
	}
}

func FuzzAvroContainer(f *testing.F) {
	for codec := range codecs {
		whole := container(f, entrySchema, codec, threeEntries...)
		f.Add(whole)
		f.Add(whole[:len(whole)-20])
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		const limit = 1 << 16
		batch, err := (&Reader{Limit: limit}).Open(data)
		if err != nil {
			return
		}
		if batch.Size() > limit {
			t.Fatalf("%d bytes were decompressed", batch.Size())
		}
		for batch.left > 0 {
			batch.Next()
		}
		if batch.in.damaged || batch.Size() > 0 {
			t.Fatal("a container passed its check but did not decode")
		}
	})
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func mentions(t *testing.T, err error, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if err == nil || !strings.Contains(err.Error(), part) {
			t.Errorf("the error should mention %q: %v", part, err)
		}
	}
}

func equal[T any](t *testing.T, what string, got, want T) {
	t.Helper()
	if g, w := fmt.Sprintf("%+v", got), fmt.Sprintf("%+v", want); g != w {
		t.Errorf("%s: got %.500s, want %.500s", what, g, w)
	}
}
