package kafka

import (
	"bytes"
	"encoding/binary"
	"errors"
	"hash/crc32"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/IBM/sarama"
	"github.com/rcrowley/go-metrics"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/penstock-connect/penstock/internal/standin"
)

// readRig is a stand-in with the topic "log", a Client and an independent producer.
type readRig struct {
	*standin.Kafka
	t      *testing.T
	client *Client
}

func newReadRig(t *testing.T, brokers int, partitions int32) readRig {
	t.Helper()
	cluster, err := standin.StartKafka(standin.KafkaOptions{Brokers: brokers})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(cluster.Close)
	client, err := NewClient(&Settings{Servers: []string{cluster.Addr()}}, nil)
	if err = errors.Join(err, cluster.CreateTopic("log", partitions, nil)); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(client.Close)
	return readRig{cluster, t, client}
}

func (r readRig) producer(options ...kgo.Opt) *kgo.Client {
	options = append(options, kgo.SeedBrokers(r.Addr()), kgo.DefaultProduceTopic("log"),
		kgo.RecordPartitioner(kgo.ManualPartitioner()), kgo.ProducerLinger(0), kgo.MetadataMinAge(10*time.Millisecond))
	client, err := kgo.NewClient(options...)
	r.must(err)
	r.t.Cleanup(client.Close)
	return client
}

func (r readRig) put(producer *kgo.Client, partition int32, value string) {
	r.t.Helper()
	r.must(producer.ProduceSync(r.t.Context(), &kgo.Record{Partition: partition, Value: []byte(value)}).FirstErr())
}

func (r readRig) must(err error) {
	r.t.Helper()
	if err != nil {
		r.t.Fatal(err)
	}
}

func (r readRig) fetch(offset int64, readCommitted bool) (FetchReply, error) {
	fetcher := r.client.NewFetcher(0)
	defer fetcher.Close()
	return fetcher.Fetch(r.t.Context(), FetchRequest{
		Wants: []Want{{TopicPartition{"log", 0}, offset, 1 << 20, -1}}, MaxBytes: 1 << 20, ReadCommitted: readCommitted,
	})
}

// answer makes the next fetch return exactly these bytes as its records.
func (r readRig) answer(records ...[]byte) {
	r.ControlKey(int16(kmsg.Fetch), func(request kmsg.Request) (kmsg.Response, error, bool) {
		partition := kmsg.NewFetchResponseTopicPartition()
		partition.HighWatermark, partition.RecordBatches = 1000, slices.Concat(records...)
		response := request.ResponseKind().(*kmsg.FetchResponse)
		response.Topics = []kmsg.FetchResponseTopic{{Topic: "log", Partitions: []kmsg.FetchResponseTopicPartition{partition}}}
		return response, nil, true
	})
}

// compactedBatch encodes a batch that spans [first, last] and still holds the given offsets.
func compactedBatch(first, last int64, kept ...int64) []byte {
	batch := kmsg.RecordBatch{FirstOffset: first, Magic: 2, LastOffsetDelta: int32(last - first), NumRecords: int32(len(kept))}
	for _, offset := range kept {
		record := kmsg.Record{OffsetDelta: int32(offset - first), Value: []byte("value")}
		record.Length = int32(len(record.AppendTo(nil)) - 1)
		batch.Records = record.AppendTo(batch.Records)
	}
	batch.Length = int32(49 + len(batch.Records))
	encoded := batch.AppendTo(nil)
	binary.BigEndian.PutUint32(encoded[17:], crc32.Checksum(encoded[21:], crc32.MakeTable(crc32.Castagnoli)))
	return encoded
}

func offsetsOf(records Records) (offsets []int64) {
	for ; records.Len() > 0; records.DropFirst() {
		offsets = append(offsets, records.First().Offset())
	}
	return offsets
}

func TestFetchOfCompactedAndPartialBatches(t *testing.T) {
	r := newReadRig(t, 1, 1)
	empty, whole := compactedBatch(10, 19), compactedBatch(20, 29, 20, 23, 25)
	cut := compactedBatch(30, 39, 30, 39)[:65]
	for name, c := range map[string]struct {
		reply      [][]byte
		from, next int64
		want       []int64
	}{
		"only emptied":             {[][]byte{empty}, 10, 20, nil},
		"emptied, then partial":    {[][]byte{empty, cut}, 10, 30, nil},
		"emptied, then a fragment": {[][]byte{empty, cut[:30]}, 10, 20, nil},
		"whole, then partial":      {[][]byte{empty, whole, cut}, 10, 30, []int64{20, 23, 25}},
		"only partial":             {[][]byte{cut}, 33, 33, nil},
		"from inside a batch":      {[][]byte{whole}, 22, 30, []int64{23, 25}},
		"past a batch's records":   {[][]byte{whole}, 26, 30, nil},
	} {
		r.answer(c.reply...)
		reply, err := r.fetch(c.from, false)
		r.must(err)
		if part := reply.Parts[0]; part.Next != c.next || !slices.Equal(offsetsOf(part.Records), c.want) {
			t.Errorf("%s: next is %d, want %d and records %v", name, part.Next, c.next, c.want)
		}
	}

	r.answer(whole, compactedBatch(30, 39, 30, 39))
	reply, err := r.fetch(20, false)
	r.must(err)
	reply.Parts[0].Records.DropFrom(24)
	if got := offsetsOf(reply.Parts[0].Records); !slices.Equal(got, []int64{20, 23}) {
		t.Errorf("DropFrom left %v", got)
	}
}

func TestFetchHidesAbortedRecordsAndMarkers(t *testing.T) {
	r := newReadRig(t, 1, 1)
	plain, transactional := r.producer(), r.producer(kgo.TransactionalID("t"))
	for _, commit := range []kgo.TransactionEndTry{kgo.TryAbort, kgo.TryCommit, kgo.TryAbort} {
		r.must(transactional.BeginTransaction())
		r.put(transactional, 0, "in a transaction")
		r.put(plain, 0, "plain")
		r.must(transactional.EndTransaction(t.Context(), commit))
	}
	for readCommitted, want := range map[bool][]int64{true: {1, 3, 4, 7}, false: {0, 1, 3, 4, 6, 7}} {
		reply, err := r.fetch(0, readCommitted)
		r.must(err)
		part := reply.Parts[0]
		if got := offsetsOf(part.Records); !slices.Equal(got, want) || part.Next != 9 || part.End != 9 {
			t.Errorf("read committed %v: got %v, next %d, end %d", readCommitted, got, part.Next, part.End)
		}
	}
	if reply, _ := r.fetch(10, true); !errors.Is(reply.Parts[0].Err, ErrOutOfRange) {
		t.Errorf("past the end: %v", reply.Parts[0].Err)
	}
}

func TestFetchRefusesDamagedAndHugeBatches(t *testing.T) {
	r := newReadRig(t, 1, 1)
	damaged := compactedBatch(0, 0, 0)
	damaged[len(damaged)-2] ^= 1
	r.answer(damaged)
	if _, err := r.fetch(0, false); !errors.Is(err, ErrUnreadable) {
		t.Errorf("a wrong checksum gave %v", err)
	}

	producer := r.producer(kgo.ProducerBatchCompression(kgo.ZstdCompression()), kgo.ProducerBatchMaxBytes(80<<20))
	r.put(producer, 0, string(bytes.Repeat([]byte{1}, maxBatchBytes+1)))
	r.put(producer, 0, string(bytes.Repeat([]byte{1}, maxBatchBytes-100)))
	if _, err := r.fetch(0, false); !errors.Is(err, ErrUnreadable) {
		t.Errorf("a batch over the limit gave %v", err)
	}
	reply, err := r.fetch(1, false)
	r.must(err)
	if reply.Parts[0].Records.Len() != 1 || reply.Memory < maxBatchBytes-100 || reply.Wire == 0 || reply.Wire > 1<<20 {
		t.Errorf("a batch under the limit gave %d records, memory %d, wire %d", reply.Parts[0].Records.Len(), reply.Memory, reply.Wire)
	}
}

func TestFetchLeavesNoMeter(t *testing.T) {
	r := newReadRig(t, 1, 1)
	fetcher := r.client.NewFetcher(0)
	_, err := fetcher.Fetch(t.Context(), FetchRequest{Wants: []Want{{TopicPartition: TopicPartition{"un.metered", 0}}}})
	r.must(err)
	fetcher.Close()
	metrics.Each(func(name string, _ any) {
		if strings.HasSuffix(name, "metered") {
			t.Errorf("%s is still registered", name)
		}
	})
}

func TestOldMessageFormats(t *testing.T) {
	stamp := time.UnixMilli(1500)
	inner := &sarama.MessageSet{Messages: []*sarama.MessageBlock{
		{Offset: 0, Msg: &sarama.Message{Timestamp: stamp}}, {Offset: 2, Msg: &sarama.Message{Timestamp: stamp}},
	}}
	part := Fetched{Next: 5}
	part.read(&sarama.FetchResponseBlock{RecordsSet: []*sarama.Records{{MsgSet: &sarama.MessageSet{Messages: []*sarama.MessageBlock{
		{Offset: 5, Msg: &sarama.Message{}}, {Offset: 9, Msg: &sarama.Message{Set: inner}},
	}}}}}, false)
	untimed := part.Records.First().Time()
	part.Records.DropFirst()
	if timed := part.Records.First().Time(); !untimed.IsZero() || !timed.Equal(stamp) {
		t.Errorf("times are %v and %v", untimed, timed)
	}
	if got := offsetsOf(part.Records); !slices.Equal(got, []int64{7, 9}) || part.Next != 10 {
		t.Errorf("got %v, next %d", got, part.Next)
	}
}
