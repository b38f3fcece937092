package main

import (
	"bytes"
	"context"
	"errors"
	"fmt"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/penstock-connect/penstock/test/rig"
)

// checker follows an output, which must hold each record of a dataset, and no other.
type checker struct {
	dataset
	// copies is how often each record is due.
	copies int
	// inPlace also asks for the source's partitions, order, timestamps and codec.
	inPlace bool
	// partial is for a run that was cut short. Records may be missing, but with
	// inPlace only from the end of a partition.
	partial bool
	// convert gives the value that is due for a source value.
	convert func(value []byte, partition int32) []byte

	seen                []int32
	last                map[int32]int
	visited, otherCodec int
	fault               error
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
	case c.inPlace && (n%c.partitions != int(r.Partition) || !c.inOrder(n, r.Partition)):
		return errors.New("out of place")
	case c.inPlace && !r.Timestamp.Equal(timeOf(n)):
		return fmt.Errorf("its timestamp is %v, want %v", r.Timestamp, timeOf(n))
	}
	if c.inPlace && c.codec != "" && r.Attrs.CompressionType() != codecs[c.codec].id {
		c.otherCodec++
	}
	c.visited++
	c.seen[n]++
	c.last[r.Partition] = n
	return nil
}

// inOrder reports whether a record may come next. Several copies may interleave,
// but each must have brought the record before it.
func (c *checker) inOrder(n int, partition int32) bool {
	if c.copies == 1 && n < c.last[partition] {
		return false
	}
	surplus := int(c.seen[n]) >= c.copies // result reports it
	return surplus || n < c.partitions || c.seen[n-c.partitions] > c.seen[n]
}

// result gives the first fault, once every record has been visited.
func (c *checker) result() error {
	if c.fault != nil {
		return c.fault
	}
	if c.visited == 0 {
		return errors.New("the output is empty")
	}
	for n, times := range c.seen {
		if int(times) > c.copies || int(times) < c.copies && !c.partial {
			return fmt.Errorf("record %d arrived %d times, want %d", n, times, c.copies)
		}
	}
	if c.otherCodec > c.visited/100 { // a producer may leave a batch plain if it does not shrink
		return fmt.Errorf("%d of %d records are not compressed with %s, as their source is", c.otherCodec, c.visited, c.codec)
	}
	return nil
}

func (b *bench) check(topic string, c *checker) error {
	if err := b.kafka.Scan(topic, rig.ReadCommitted, c.visit); err != nil {
		return err
	}
	return c.result()
}

// checkAll checks exact copies of data in several topics, with one client that
// takes options. The topics must hold no transactions.
func (b *bench) checkAll(topics []string, data dataset, options ...kgo.Opt) error {
	client, err := b.kafka.Client(append(options, kgo.ConsumeTopics(topics...))...)
	if err != nil {
		return err
	}
	defer client.Close()
	checkers := map[string]*checker{}
	for _, topic := range topics {
		checkers[topic] = data.exactCopy()
	}
	ctx, cancel := context.WithTimeout(b.ctx, b.patience)
	defer cancel()
	if err := receive(ctx, client, b.countAll(topics), func(r *kgo.Record) { checkers[r.Topic].visit(r) }); err != nil {
		return err
	}
	for _, topic := range topics {
		if err := checkers[topic].result(); err != nil {
			return fmt.Errorf("%s: %w", topic, err)
		}
	}
	return nil
}

// countAll adds up the end offsets of those of the topics that exist by now.
func (b *bench) countAll(topics []string) (sum int) {
	ends, _ := b.kafka.Admin.ListEndOffsets(b.ctx, topics...) // what is not listed counts as empty
	for _, partitions := range ends {
		for _, end := range partitions {
			sum += int(max(end.Offset, 0))
		}
	}
	return sum
}
