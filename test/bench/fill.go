package main

import (
	"bytes"
	"cmp"
	"context"
	"log"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/penstock-connect/penstock/test/rig"
)

// input returns a topic that holds d, and fills it the first time.
func (b *bench) input(d dataset) (string, error) {
	if topic, filled := b.inputs[d]; filled {
		return topic, nil
	}
	topic := rig.Name("in")
	if err := b.kafka.CreateTopic(topic, d.partitions, nil); err != nil {
		return "", err
	}
	if err := b.fill(topic, d); err != nil {
		return "", err
	}
	b.inputs[d] = topic
	return topic, nil
}

func (b *bench) fill(topic string, d dataset) error {
	if d.tinyBatches || d.zeros > 0 {
		return b.fillByBatch(topic, d)
	}
	return b.produce(d.records, func(n int) *kgo.Record { return d.record(topic, n) }, kgo.ProducerBatchCompression(codecs[d.codec].compression))
}

// fillByBatch builds the batches itself, since a client picks its own sizes and
// leaves a batch uncompressed if that is smaller.
func (b *bench) fillByBatch(topic string, d dataset) error {
	ctx, cancel := context.WithCancel(b.ctx)
	defer cancel()
	w, err := newBatchWriter(ctx, b.near(), topic)
	if err != nil {
		return err
	}
	compressor, err := kgo.DefaultCompressor(codecs[d.codec].compression)
	if err != nil {
		return err
	}
	for first := 0; first < d.records; {
		count := min(d.batchRecords(first), (d.records-first)/d.partitions)
		for partition := range d.partitions {
			w.add(int32(partition), d.batch(first+partition, count, compressor))
		}
		if _, err := w.send(); err != nil {
			return err
		}
		first += count * d.partitions
	}
	return w.awaitReplies(0)
}

// batchRecords is the size of the batch that starts with a record.
func (d dataset) batchRecords(first int) int {
	if d.tinyBatches {
		return 2 + min(first/d.partitions%5, 1) // 2 and 3 in turn
	}
	return max(1, min(60, (d.records-d.zeros-first)/d.partitions))
}

// batch encodes a record and those that follow it in its partition. It has no producer or checksum yet.
func (d dataset) batch(first, count int, compressor kgo.Compressor) []byte {
	batch := kmsg.RecordBatch{Magic: 2, NumRecords: int32(count), LastOffsetDelta: int32(count - 1), FirstTimestamp: timeOf(first).UnixMilli()}
	var plain []byte
	for i := range count {
		n := first + i*d.partitions
		batch.MaxTimestamp = timeOf(n).UnixMilli()
		r := kmsg.Record{OffsetDelta: int32(i), TimestampDelta64: batch.MaxTimestamp - batch.FirstTimestamp, Key: keyOf(n), Value: d.value(n)}
		r.Length = int32(len(r.AppendTo(nil)) - 1) // less the one byte that a length of 0 takes
		plain = r.AppendTo(plain)
	}
	records, codec := compressor.Compress(new(bytes.Buffer), plain)
	batch.Records, batch.Attributes = records, int16(codec)
	batch.Length = int32(len(batch.AppendTo(nil)) - leaderEpochAt)
	return batch.AppendTo(nil)
}

// produce writes records in batches of up to 64 KiB.
func (b *bench) produce(count int, record func(int) *kgo.Record, options ...kgo.Opt) error {
	client, err := b.kafka.Client(append([]kgo.Opt{
		kgo.RecordPartitioner(kgo.ManualPartitioner()), kgo.ProducerBatchCompression(kgo.NoCompression()),
		kgo.ProducerBatchMaxBytes(64 << 10), kgo.ProducerLinger(20 * time.Millisecond), kgo.MaxBufferedRecords(100_000),
	}, options...)...)
	if err != nil {
		return err
	}
	defer client.Close()
	var failure error
	note := func(_ *kgo.Record, err error) { failure = cmp.Or(failure, err) } // calls are serial
	for n := range count {
		client.Produce(b.ctx, record(n), note)
	}
	if err := client.Flush(b.ctx); err != nil {
		return err
	}
	return failure
}

// drop deletes topics, to free their disk.
func (b *bench) drop(topics ...string) {
	if _, err := b.kafka.Admin.DeleteTopics(b.ctx, topics...); err != nil {
		log.Printf("cannot delete %v: %v", topics, err)
	}
}
