package main

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"hash/crc32"
	"log"
	"math/rand/v2"
	"strconv"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/penstock-connect/penstock/test/rig"
)

const (
	firstKey   = 1_000_000_000_000_000 // keys are 16 digits
	corpusSize = 4 << 20
)

var itoa = strconv.Itoa

// dataset is numbered records, each of which can be worked out from its number.
// They are dealt to the partitions in turn.
type dataset struct {
	records, partitions, valueSize int
	lz4                            bool
}

// corpus is random words, so that values compress about as text does.
var corpus = sync.OnceValue(func() (text []byte) {
	random := rand.New(rand.NewPCG(1, 2))
	words := make([][]byte, 1000)
	for i := range words {
		for range 3 + random.IntN(9) {
			words[i] = append(words[i], byte('a'+random.IntN(26)))
		}
	}
	for len(text) < corpusSize {
		text = append(append(text, words[random.IntN(len(words))]...), ' ')
	}
	return text
})

func keyOf(number int) []byte { return strconv.AppendInt(nil, firstKey+int64(number), 10) }

// numberOf undoes keyOf. It is negative for what is no key.
func numberOf(key []byte) int {
	n, _ := strconv.ParseInt(string(key), 10, 64)
	return int(n - firstKey)
}

func timeOf(number int) time.Time { return time.UnixMilli(1_700_000_000_000 + int64(number/100)) }

func (d dataset) value(number int) []byte {
	return corpus()[number*104_729%(corpusSize-d.valueSize):][:d.valueSize]
}

func (d dataset) record(topic string, number int) *kgo.Record {
	return &kgo.Record{Topic: topic, Partition: int32(number % d.partitions), Key: keyOf(number), Value: d.value(number), Timestamp: timeOf(number)}
}

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

// digest is what a reader that writes nothing sums over its records.
func digest(key, value []byte, offset int64) int64 {
	return int64(crc32.Update(crc32.Checksum(key, castagnoli), castagnoli, value)) * (offset + 1)
}

func (d dataset) digest() (sum int64) {
	for n := range d.records {
		sum += digest(keyOf(n), d.value(n), int64(n/d.partitions))
	}
	return sum
}

func (b *bench) sized(d dataset) dataset {
	d.records = b.scaled(d.records, d.partitions)
	return d
}

// input returns a topic that holds d, and fills it the first time.
func (b *bench) input(d dataset) (string, error) {
	if topic, filled := b.inputs[d]; filled {
		return topic, nil
	}
	topic, codec := rig.Name("in"), kgo.NoCompression()
	if d.lz4 {
		codec = kgo.Lz4Compression()
	}
	if err := b.kafka.CreateTopic(topic, d.partitions, nil); err != nil {
		return "", err
	}
	err := b.produce(d.records, func(n int) *kgo.Record { return d.record(topic, n) }, kgo.ProducerBatchCompression(codec))
	if err == nil {
		b.inputs[d] = topic
	}
	return topic, err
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

// checker follows an output, which must hold each record of a dataset, and no other.
type checker struct {
	dataset
	// copies is how often each record is due.
	copies int
	// inPlace also asks for the source's partitions, order and timestamps.
	inPlace bool
	// convert gives the value that is due for a source value.
	convert func(value []byte, partition int32) []byte

	seen  []int32
	last  map[int32]int
	fault error
}

// exactCopy checks a copy that changes nothing.
func (d dataset) exactCopy() *checker { return &checker{dataset: d, copies: 1, inPlace: true} }

func (c *checker) visit(r *kgo.Record) {
	if c.fault != nil {
		return
	}
	if c.seen == nil {
		c.seen, c.last = make([]int32, c.records), map[int32]int{}
	}
	if err := c.judge(r); err != nil {
		c.fault = fmt.Errorf("%s, partition %d, offset %d, key %q: %w", r.Topic, r.Partition, r.Offset, r.Key, err)
	}
}

func (c *checker) judge(r *kgo.Record) error {
	n := numberOf(r.Key)
	if n < 0 || n >= c.records {
		return errors.New("no such record was sent")
	}
	value := c.value(n)
	if c.convert != nil {
		value = c.convert(value, r.Partition)
	}
	switch {
	case !bytes.Equal(r.Value, value) || len(r.Headers) > 0:
		return fmt.Errorf("got %.200q with headers %v, want %.200q with none", r.Value, r.Headers, value)
	case c.inPlace && (n%c.partitions != int(r.Partition) || n < c.last[r.Partition]):
		return errors.New("out of place")
	case c.inPlace && !r.Timestamp.Equal(timeOf(n)):
		return fmt.Errorf("its timestamp is %v, want %v", r.Timestamp, timeOf(n))
	}
	c.seen[n]++
	c.last[r.Partition] = n
	return nil
}

// result gives the first fault, once every record has been visited.
func (c *checker) result() error {
	if c.fault == nil && c.seen == nil {
		return errors.New("the output is empty")
	}
	for n, times := range c.seen {
		if c.fault == nil && int(times) != c.copies {
			return fmt.Errorf("record %d arrived %d times, want %d", n, times, c.copies)
		}
	}
	return c.fault
}

func (b *bench) check(topic string, c *checker) error {
	if err := b.kafka.Scan(topic, rig.ReadCommitted, c.visit); err != nil {
		return err
	}
	return c.result()
}
