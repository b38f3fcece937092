package pubsub

import (
	"bytes"
	"slices"
	"testing"

	"github.com/hamba/avro/v2/ocf"

	"github.com/penstock-connect/penstock/connect"
	"github.com/penstock-connect/penstock/internal/standin/pubsubfake"
)

const entrySchema = `{"type":"record","name":"Record","namespace":"com.videoplaza.avro.schema","fields":[
	{"name":"data","type":"bytes"},
	{"name":"attributes","default":null,"type":["null",{"type":"map","values":{"type":"string","avro.java.string":"String"}}]}]}`

var codecs = []ocf.CodecName{ocf.Null, ocf.Deflate, ocf.Snappy, ocf.ZStandard}

type avroEntry struct {
	Data       []byte    `avro:"data"`
	Attributes *settings `avro:"attributes"`
}

var threeEntries = []avroEntry{
	{[]byte("a"), &settings{"k": "x", "at": "5"}},
	{[]byte("b"), &settings{"k": "x"}},
	{[]byte("c"), nil},
}

func container(t testing.TB, schema string, codec ocf.CodecName, entries ...avroEntry) []byte {
	t.Helper()
	var file bytes.Buffer
	encoder, err := ocf.NewEncoder(schema, &file, ocf.WithCodec(codec), ocf.WithBlockLength(2))
	for i := 0; err == nil && i < len(entries); i++ {
		err = encoder.Encode(entries[i])
	}
	if err != nil || encoder.Close() != nil {
		t.Fatal("cannot write the container: ", err)
	}
	return file.Bytes()
}

func batchFixture(t *testing.T, containers ...[]byte) *fixture {
	f := newFixture(t, plain, settings{"key.attribute": "k", "timestamp.attribute": "at"})
	f.plugin = VideoplazaSource()
	for _, data := range containers {
		f.send(pubsubfake.Message{Data: data, Attributes: settings{"batch.type": "avro", "at": "9"}, OrderingKey: "in order"})
	}
	return f
}

func TestBatchIsAckedAfterItsLastEntry(t *testing.T) {
	t.Parallel()
	for _, codec := range codecs {
		f := batchFixture(t, container(t, entrySchema, codec, threeEntries...))
		r := f.open()
		records := slices.Concat(r.poll(2), r.poll(1))
		equal(t, string(codec), []string{show(records[0]), show(records[1]), show(records[2])}, []string{`x "a" 5`, `x "b" 9`, `1 "c" 9`})
		r.settleAs(connect.Written, records[:2])
		equal(t, "outstanding", r.metric(messagesMetric), 1)
		r.settleAs(connect.Written, records[2:])
		f.awaitEmpty()
	}
}

func TestUnfinishedBatchComesAgainWhole(t *testing.T) {
	t.Parallel()
	f := batchFixture(t, container(t, entrySchema, ocf.Null, threeEntries...))
	r := f.open()
	records := r.poll(3)
	r.settleAs(connect.Unsent, records[:1])
	r.settleAs(connect.Written, records[1:])

	part := r.poll(2)
	r.Pause()
	r.settleAs(connect.Written, part)
	r.Resume()
	equal(t, "the third attempt", values(r.poll(3)), []string{"a", "b", "c"})
	equal(t, "acks", f.stats().Acked, 0)
}

func TestEmptyAndBadBatches(t *testing.T) {
	t.Parallel()
	f := batchFixture(t, container(t, entrySchema, ocf.Null), []byte("junk"))
	f.send(pubsubfake.Message{Data: []byte("x"), Attributes: settings{"batch.type": "zip"}, OrderingKey: "in order"})
	r := f.open()
	records := r.poll(3)
	equal(t, "an empty batch writes nothing", records[0].PositionOnly, true)
	mentions(t, records[1].Fault, "not an Avro container")
	equal(t, "the bytes for the dead letter", string(records[1].Value.Raw), "junk")
	mentions(t, records[2].Fault, "batch.type", "zip")
	r.settleAs(connect.Skipped, records)
	f.awaitEmpty()
}

func TestDecompressedSizeIsBounded(t *testing.T) {
	entries := slices.Repeat([]avroEntry{{Data: make([]byte, 998)}}, 10) // 1001 bytes each
	for _, codec := range codecs {
		data := container(t, entrySchema, codec, entries...)
		_, err := (&avroReader{limit: 10010}).open(data)
		must(t, err)
		for _, limit := range []int{10009, 10} {
			_, err = (&avroReader{limit: limit}).open(data)
			mentions(t, err, batchLimitKey)
		}
	}
}

func TestSchemasOfBatches(t *testing.T) {
	reader := avroReader{limit: 1 << 20}
	batch, err := reader.open(container(t, `{"type":"record","name":"R","fields":[
		{"name":"attributes","type":[{"type":"map","values":"string"},"null"]},{"name":"data","type":"bytes"}]}`, ocf.Null, threeEntries...))
	must(t, err)
	first := batch.next()
	equal(t, "fields in another order", []any{string(first.Data), first.Attributes}, []any{"a", delivery("", *threeEntries[0].Attributes).Attributes})
	for _, schema := range []string{`"string"`, `{"type":"record","name":"R","fields":[]}`, `{"type":"record","name":"R","fields":[{"name":"data","type":"int"}]}`} {
		_, err = reader.open(container(t, schema, ocf.Null))
		mentions(t, err, "schema")
	}
}

func FuzzAvroContainer(f *testing.F) {
	for _, codec := range codecs {
		whole := container(f, entrySchema, codec, threeEntries...)
		f.Add(whole)
		f.Add(whole[:len(whole)-20])
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		const limit = 1 << 16
		batch, err := (&avroReader{limit: limit}).open(data)
		if err != nil {
			return
		}
		if batch.size() > limit {
			t.Fatalf("%d bytes were decompressed", batch.size())
		}
		for batch.left > 0 {
			batch.next()
		}
		if batch.in.damaged || batch.size() > 0 {
			t.Fatal("a container passed its check but did not decode")
		}
	})
}

func TestALoweredBatchLimitSkipsNothing(t *testing.T) {
	t.Parallel()
	f := batchFixture(t, container(t, entrySchema, ocf.Null, threeEntries...))
	f.settings[batchLimitKey] = "5"
	records, err := f.open().pollFor(patience, 8)
	mentions(t, err, batchLimitKey)
	equal(t, "records that errors.tolerance could drop", len(records), 0)
	f.await("the nack", func(s pubsubfake.Stats) bool { return s.Nacked > 0 && s.Acked == 0 })
}
