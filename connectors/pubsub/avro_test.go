package pubsub

import (
	"bytes"
	"compress/flate"
	"errors"
	"slices"
	"testing"

	"github.com/klauspost/compress/zstd"
	"github.com/twmb/avro"
	"github.com/twmb/avro/ocf"

	"github.com/penstock-connect/penstock/connect"
	"github.com/penstock-connect/penstock/connectors/pubsub/internal/task"
	"github.com/penstock-connect/penstock/internal/standin/pubsubfake"
)

const entrySchema = `{"type":"record","name":"Record","namespace":"com.videoplaza.avro.schema","fields":[
	{"name":"data","type":"bytes"},
	{"name":"attributes","default":null,"type":["null",{"type":"map","values":{"type":"string","avro.java.string":"String"}}]}]}`

var codecs = map[string]ocf.Codec{
	"null": nil, "deflate": ocf.DeflateCodec(flate.DefaultCompression), "snappy": ocf.SnappyCodec(),
	"zstandard": ocf.NopCloser(ocf.MustZstdCodec([]zstd.EOption{zstd.WithEncoderConcurrency(1)}, []zstd.DOption{zstd.WithDecoderConcurrency(1)})),
}

type avroEntry struct {
	Data       []byte    `avro:"data"`
	Attributes *settings `avro:"attributes"`
}

var threeEntries = []avroEntry{
	{[]byte("a"), &settings{"k": "x", "at": "5"}},
	{[]byte("b"), &settings{"k": "x"}},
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
	for codec := range codecs {
		f := batchFixture(t, container(t, entrySchema, codec, threeEntries...))
		r := f.open()
		records := slices.Concat(r.poll(2), r.poll(1))
		equal(t, codec, []string{show(records[0]), show(records[1]), show(records[2])}, []string{`x "a" 5`, `x "b" 9`, `1 "c" 9`})
		r.settleAs(connect.Written, records[:2])
		equal(t, "outstanding", r.metric(messagesMetric), 1)
		r.settleAs(connect.Written, records[2:])
		f.awaitEmpty()
	}
}

func TestUnfinishedBatchComesAgainWhole(t *testing.T) {
	t.Parallel()
	f := batchFixture(t, container(t, entrySchema, "null", threeEntries...))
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
	f := batchFixture(t, container(t, entrySchema, "null"), []byte("junk"))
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

func TestABatchOverTheLimitNamesTheSetting(t *testing.T) {
	batch := delivery("", settings{"batch.type": "avro"})
	batch.Data = container(t, entrySchema, "deflate", avroEntry{Data: make([]byte, defaultBatchLimit)})
	_, err := configured(t, VideoplazaSource(), minimal).(*videoplazaSource).unpack(batch)
	mentions(t, err, batchLimitKey)
	equal(t, "fails the task whatever errors.tolerance says", errors.Is(err, task.ErrNotTolerated), false)
}

func TestALoweredBatchLimitSkipsNothing(t *testing.T) {
	t.Parallel()
	f := batchFixture(t, container(t, entrySchema, "null", threeEntries...))
	f.settings[batchLimitKey] = "5"
	records, err := f.open().pollFor(patience, 8)
	mentions(t, err, batchLimitKey)
	equal(t, "records that errors.tolerance could drop", len(records), 0)
	f.await("the nack", func(s pubsubfake.Stats) bool { return s.Nacked > 0 && s.Acked == 0 })
}
