package kafka

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"hash/crc32"
	"net"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/penstock-connect/penstock/internal/standin"
)

// The bits of a batch's attributes.
const (
	logAppendTime = 0x08
	transactional = 0x10
	control       = 0x20
	deleteHorizon = 0x40
)

var codecs = []kgo.CompressionCodec{kgo.NoCompression(), kgo.GzipCompression(), kgo.SnappyCompression(), kgo.Lz4Compression(), kgo.ZstdCompression()}

// scriptedLog is a partition's log, with batches that the stand-in cannot be made to write.
type scriptedLog struct {
	batches []scriptedBatch
	aborted []abortedRange
	end     int64
}

type scriptedBatch struct {
	last  int64
	bytes []byte
}

type abortedRange struct{ producer, first, marker int64 }

// encodeRecords returns the body of a batch, and the number of its codec.
func encodeRecords(codec kgo.CompressionCodec, records ...kmsg.Record) (body []byte, attributes int16) {
	for _, record := range records {
		record.Length = int32(len(record.AppendTo(nil)) - 1)
		body = record.AppendTo(body)
	}
	compressor, _ := kgo.DefaultCompressor(codec)
	if compressor == nil || len(records) == 0 {
		return body, 0
	}
	body, used := compressor.Compress(new(bytes.Buffer), body)
	return body, int16(used)
}

// add appends a batch, whose records are encoded, at the log's end.
func (l *scriptedLog) add(batch kmsg.RecordBatch) {
	batch.FirstOffset, batch.Magic, batch.Length = l.end, 2, int32(49+len(batch.Records))
	encoded := batch.AppendTo(nil)
	binary.BigEndian.PutUint32(encoded[17:], crc32.Checksum(encoded[21:], crc32.MakeTable(crc32.Castagnoli)))
	l.end += int64(batch.LastOffsetDelta) + 1
	l.batches = append(l.batches, scriptedBatch{l.end - 1, encoded})
}

// read answers as a broker does: it cuts at the limit, unless the first batch must be whole.
func (l *scriptedLog) read(answer *kmsg.FetchResponseTopicPartition, offset int64, limit int, atLeastOne bool) {
	answer.HighWatermark, answer.LastStableOffset = l.end, l.end
	first, _ := slices.BinarySearchFunc(l.batches, offset, func(b scriptedBatch, offset int64) int { return int(b.last - offset) })
	for i, batch := range l.batches[first:] {
		if i == 0 && atLeastOne {
			limit = max(limit, len(batch.bytes))
		}
		if answer.RecordBatches = append(answer.RecordBatches, batch.bytes...); len(answer.RecordBatches) >= limit {
			answer.RecordBatches = answer.RecordBatches[:limit]
			break
		}
	}
	for _, a := range l.aborted {
		if a.marker >= offset {
			answer.AbortedTransactions = append(answer.AbortedTransactions, kmsg.FetchResponseTopicPartitionAbortedTransaction{ProducerID: a.producer, FirstOffset: a.first})
		}
	}
}

// serve has the partitions of "in" answered from the logs.
func (w *world) serve(logs ...*scriptedLog) {
	producer := w.producer(kgo.ProducerBatchMaxBytes(1 << 20))
	for partition, log := range logs {
		w.send(producer, numbered("in", int32(partition), 0, int(log.end))...) // for the offsets that it lists
	}
	w.source.ControlKey(int16(kmsg.Fetch), func(request kmsg.Request) (kmsg.Response, error, bool) {
		w.source.KeepControl()
		fetch, topic, size := request.(*kmsg.FetchRequest), kmsg.FetchResponseTopic{Topic: "in"}, 0
		for _, want := range fetch.Topics[0].Partitions {
			answer := kmsg.NewFetchResponseTopicPartition()
			answer.Partition = want.Partition
			logs[want.Partition].read(&answer, want.FetchOffset, max(min(int(want.PartitionMaxBytes), int(fetch.MaxBytes)-size), 0), size == 0)
			topic.Partitions, size = append(topic.Partitions, answer), size+len(answer.RecordBatches)
		}
		response := request.ResponseKind().(*kmsg.FetchResponse)
		response.Topics = []kmsg.FetchResponseTopic{topic}
		return response, nil, size > 0 // else the stand-in holds the fetch
	})
}

// moveSourceAway replaces the source with one whose answers each take that long.
func (w *world) moveSourceAway(roundTrip time.Duration, partitions int32) {
	var err error
	w.source, err = standin.StartKafka(standin.KafkaOptions{Extra: []kfake.Opt{
		kfake.ClusterID("far"), kfake.ListenFn(func(network, address string) (net.Listener, error) {
			listener, err := net.Listen(network, address)
			return farListener{listener, roundTrip}, err
		}),
	}})
	must(w.t, err)
	w.t.Cleanup(w.source.Close)
	must(w.t, w.source.CreateTopic("in", partitions, nil))
	w.set(settings{"source.cluster.bootstrap.servers": w.source.Addr()})
}

type farListener struct {
	net.Listener
	delay time.Duration
}

func (l farListener) Accept() (net.Conn, error) {
	conn, err := l.Listener.Accept()
	return farConn{conn, l.delay}, err
}

type farConn struct {
	net.Conn
	delay time.Duration
}

func (c farConn) Write(answer []byte) (int, error) {
	time.Sleep(c.delay)
	return c.Conn.Write(answer)
}

// readIndependently has franz-go read a log from an offset on, as a read_committed consumer would.
func (w *world) readIndependently(log *kmsg.FetchResponseTopicPartition, from int64) []*kgo.Record {
	read, _ := kgo.ProcessFetchPartition(kgo.ProcessFetchPartitionOpts{Offset: from, IsolationLevel: kgo.ReadCommitted()}, log, kgo.DefaultDecompressor(), nil)
	must(w.t, read.Err)
	return read.Records
}

// summary shows all that a copy must keep of a record.
func summary(r *kgo.Record) string {
	text := fmt.Sprintf("%d at %d: %#v, %d bytes, null %v, sum %x", r.Offset, r.Timestamp.UnixMilli(), r.Key, len(r.Value), r.Value == nil, crc32.ChecksumIEEE(r.Value))
	for _, h := range r.Headers {
		text += fmt.Sprintf(", %s=%#v", h.Key, h.Value)
	}
	return text
}
