package fetch

import (
	"bytes"
	"encoding/binary"
	"errors"
	"hash/crc32"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/klauspost/compress/s2"
	"github.com/rcrowley/go-metrics"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/penstock-connect/penstock/connect"
	"github.com/penstock-connect/penstock/internal/kafka"
	"github.com/penstock-connect/penstock/internal/kafka/kafkatest"
	"github.com/penstock-connect/penstock/internal/kafka/recordbatch"
)

// readRig adds fetches, and scripted replies, to the shared rig.
type readRig struct{ *kafkatest.Rig }

func newRig(t *testing.T, brokers int, partitions int32) readRig {
	return readRig{kafkatest.NewWithLog(t, brokers, partitions)}
}

func (r readRig) fetch(offset int64, readCommitted bool) (Reply, error) {
	fetcher := NewFetcher(r.Client, 0)
	defer fetcher.Close()
	return fetcher.Fetch(r.Context(), Request{
		Partitions: []PartitionRequest{{kafka.TopicPartition{Topic: "log", Partition: 0}, offset, 1 << 20, -1, nil}}, MaxBytes: 1 << 20, ReadCommitted: readCommitted,
	})
}

// faultAt returns the partition's own error, from a fetch that must succeed.
func (r readRig) faultAt(offset int64) error {
	r.Helper()
	reply, err := r.fetch(offset, false)
	r.Must(err)
	return reply.Partitions[0].Err
}

// answer makes the next fetch return exactly these bytes as its records.
func (r readRig) answer(records ...[]byte) { r.answerEach(slices.Concat(records...)) }

// answerEach is answer for partitions 0, 1 and so on.
func (r readRig) answerEach(logs ...[]byte) {
	r.Kafka.ControlKey(int16(kmsg.Fetch), func(request kmsg.Request) (kmsg.Response, error, bool) {
		topic := kmsg.FetchResponseTopic{Topic: "log"}
		for i, log := range logs {
			partition := kmsg.NewFetchResponseTopicPartition()
			partition.Partition, partition.HighWatermark, partition.RecordBatches = int32(i), 1000, log
			topic.Partitions = append(topic.Partitions, partition)
		}
		response := request.ResponseKind().(*kmsg.FetchResponse)
		response.Topics = []kmsg.FetchResponseTopic{topic}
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
	return withChecksum(batch.AppendTo(nil))
}

func withChecksum(encoded []byte) []byte {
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
	r := newRig(t, 1, 1)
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
		r.Must(err)
		if part := reply.Partitions[0]; part.Next != c.next || !slices.Equal(offsetsOf(part.Records), c.want) {
			t.Errorf("%s: next is %d, want %d and records %v", name, part.Next, c.next, c.want)
		}
	}

	r.answer(whole, compactedBatch(30, 39, 30, 39))
	reply, err := r.fetch(20, false)
	r.Must(err)
	reply.Partitions[0].Records.DropFrom(24)
	if got := offsetsOf(reply.Partitions[0].Records); !slices.Equal(got, []int64{20, 23}) {
		t.Errorf("DropFrom left %v", got)
	}
}

func TestFetchHidesAbortedRecordsAndMarkers(t *testing.T) {
	r := newRig(t, 1, 1)
	plain, transactional := r.Producer(), r.Producer(kgo.TransactionalID("t"))
	for _, commit := range []kgo.TransactionEndTry{kgo.TryAbort, kgo.TryCommit, kgo.TryAbort} {
		r.Must(transactional.BeginTransaction())
		r.Put(transactional, 0, "in a transaction")
		r.Put(plain, 0, "plain")
		r.Must(transactional.EndTransaction(t.Context(), commit))
	}
	for readCommitted, want := range map[bool][]int64{true: {1, 3, 4, 7}, false: {0, 1, 3, 4, 6, 7}} {
		reply, err := r.fetch(0, readCommitted)
		r.Must(err)
		part := reply.Partitions[0]
		if got := offsetsOf(part.Records); !slices.Equal(got, want) || part.Next != 9 || part.End != 9 {
			t.Errorf("read committed %v: got %v, next %d, end %d", readCommitted, got, part.Next, part.End)
		}
	}
	if reply, _ := r.fetch(10, true); !errors.Is(reply.Partitions[0].Err, ErrOutOfRange) {
		t.Errorf("past the end: %v", reply.Partitions[0].Err)
	}
}

func TestFetchRefusesDamagedAndHugeBatches(t *testing.T) {
	r := newRig(t, 1, 1)
	damaged := compactedBatch(0, 0, 0)
	damaged[len(damaged)-2] ^= 1
	r.answer(damaged)
	if err := r.faultAt(0); !errors.Is(err, ErrUnreadable) {
		t.Errorf("a wrong checksum gave %v", err)
	}

	producer := r.Producer(kgo.ProducerBatchCompression(kgo.ZstdCompression()), kgo.ProducerBatchMaxBytes(80<<20))
	r.Put(producer, 0, string(bytes.Repeat([]byte{1}, recordbatch.MaxDecompressedSize+1)))
	r.Put(producer, 0, string(bytes.Repeat([]byte{1}, recordbatch.MaxDecompressedSize-100)))
	if err := r.faultAt(0); !errors.Is(err, ErrUnreadable) {
		t.Errorf("a batch over the limit gave %v", err)
	}
	reply, err := r.fetch(1, false)
	r.Must(err)
	if reply.Partitions[0].Records.Len() != 1 || reply.Memory < recordbatch.MaxDecompressedSize-100 || reply.Wire == 0 || reply.Wire > 1<<20 {
		t.Errorf("a batch under the limit gave %d records, memory %d, wire %d", reply.Partitions[0].Records.Len(), reply.Memory, reply.Wire)
	}
}

func TestFetchLeavesNoMeter(t *testing.T) {
	r := newRig(t, 1, 1)
	fetcher := NewFetcher(r.Client, 0)
	_, err := fetcher.Fetch(t.Context(), Request{Partitions: []PartitionRequest{{TopicPartition: kafka.TopicPartition{Topic: "un.metered", Partition: 0}}}})
	r.Must(err)
	fetcher.Close()
	metrics.Each(func(name string, _ any) {
		if strings.HasSuffix(name, "metered") {
			t.Errorf("%s is still registered", name)
		}
	})
}

func TestOldMessageFormats(t *testing.T) {
	message := func(m kmsg.MessageV1) []byte {
		m.Magic = 1
		encoded := m.AppendTo(nil)
		binary.BigEndian.PutUint32(encoded[8:], uint32(len(encoded)-12))
		binary.BigEndian.PutUint32(encoded[12:], crc32.ChecksumIEEE(encoded[16:]))
		return encoded
	}
	stamp := time.UnixMilli(1500)
	inner := slices.Concat(message(kmsg.MessageV1{Offset: 0, Timestamp: 1500}), message(kmsg.MessageV1{Offset: 2, Timestamp: 1500}))
	r := newRig(t, 1, 1)
	r.answer(message(kmsg.MessageV1{Offset: 5, Timestamp: -1}), message(kmsg.MessageV1{Offset: 9, Attributes: 2, Value: s2.EncodeSnappy(nil, inner)}))
	reply, err := r.fetch(5, false)
	r.Must(err)
	part := reply.Partitions[0]
	untimed := part.Records.First().Time()
	part.Records.DropFirst()
	if timed := part.Records.First().Time(); !untimed.IsZero() || !timed.Equal(stamp) {
		t.Errorf("times are %v and %v", untimed, timed)
	}
	if got := offsetsOf(part.Records); !slices.Equal(got, []int64{7, 9}) || part.Next != 10 {
		t.Errorf("got %v, next %d", got, part.Next)
	}
}

func TestABatchThatDoesNotDecompressFailsItsPartitionAlone(t *testing.T) {
	r := newRig(t, 1, 2)
	fetcher := NewFetcher(r.Client, 0)
	defer fetcher.Close()
	for codec := range byte(4) {
		good, bad := compactedBatch(0, 1, 0, 1), compactedBatch(2, 2, 2)
		bad[22] = codec + 1
		withChecksum(bad)
		fetch := func(offset int64, log ...[]byte) (own, neighbour PartitionReply) {
			r.answerEach(slices.Concat(log...), good)
			reply, err := fetcher.Fetch(t.Context(), Request{Partitions: []PartitionRequest{
				{kafka.TopicPartition{Topic: "log", Partition: 0}, offset, 1 << 20, -1, nil}, {kafka.TopicPartition{Topic: "log", Partition: 1}, 0, 1 << 20, -1, nil},
			}})
			r.Must(err)
			return reply.Partitions[0], reply.Partitions[1]
		}
		if own, _ := fetch(0, good, bad, compactedBatch(3, 3, 3)); own.Err != nil || own.Next != 2 || !slices.Equal(offsetsOf(own.Records), []int64{0, 1}) {
			t.Errorf("before the bad batch: %+v", own)
		}
		own, neighbour := fetch(2, bad, compactedBatch(3, 3, 3))
		kafkatest.Mentions(t, own.Err, "log-0 at offset 2", "does not decompress")
		if !errors.Is(own.Err, ErrUnreadable) || connect.IsRetriable(own.Err) || own.Records.Len() > 0 || neighbour.Records.Len() != 2 {
			t.Errorf("at the bad batch: %+v, and beside it: %+v", own, neighbour)
		}
	}
}

func TestEachPartitionInTurnIsFetchedFirst(t *testing.T) {
	r := newRig(t, 1, 3)
	request := Request{MaxBytes: 1} // room for one batch only
	for partition := range int32(3) {
		r.Put(r.Producer(), partition, "value")
		request.Partitions = append(request.Partitions, PartitionRequest{kafka.TopicPartition{Topic: "log", Partition: partition}, 0, 1 << 20, -1, nil})
	}
	fetcher := NewFetcher(r.Client, 0)
	defer fetcher.Close()
	for turn := range 3 {
		reply, err := fetcher.Fetch(t.Context(), request)
		r.Must(err)
		if reply.Partitions[turn].Records.Len() != 1 {
			t.Errorf("fetch %d brought nothing of partition %[1]d", turn)
		}
	}
}

func TestDetachedRecordsShareNothingWithTheirReply(t *testing.T) {
	shared := []byte("kvh")
	records := Records{records: []recordbatch.Record{{Key: shared[:1], Value: shared[1:2], Headers: []recordbatch.Header{{Name: "n", Value: shared[2:]}}}, {Value: []byte{}}}}
	alias := records
	alias.Detach()
	clear(shared)
	first := records.First()
	if name, value := first.Header(0); string(first.Key())+string(first.Value())+name+string(value) != "kvnh" {
		t.Errorf("the first record is %+v", first.record)
	}
	if records.DropFirst(); records.First().Key() != nil || records.First().Value() == nil || records.First().Headers() != 0 {
		t.Errorf("the second record is %+v", records.First().record)
	}
}
