package main

import (
	"bytes"
	"context"
	"fmt"
	"slices"
	"strconv"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/penstock-connect/penstock/test/rig"
)

const valueBytes = 100

// numbered returns the i-th record of an input. Its key is its stream, and its
// value is i, repeated.
func numbered(i int64, streams int) (key string, value []byte) {
	word := fmt.Appendf(nil, "%09d ", i)
	return strconv.FormatInt(i%int64(streams), 10), bytes.Repeat(word, valueBytes/len(word))
}

// numberOf undoes numbered. It reports false for a record that numbered does not give.
func numberOf(r *kgo.Record, streams int) (int64, bool) {
	word, _, _ := bytes.Cut(r.Value, []byte(" "))
	number, err := strconv.ParseUint(string(word), 10, 30)
	key, value := numbered(int64(number), streams)
	return int64(number), err == nil && key == string(r.Key) && bytes.Equal(value, r.Value)
}

// duplicate is a record that came again.
type duplicate struct{ first, again time.Time }

// tally judges the records of one topic, given in each partition's order.
type tally struct {
	streams []stream
	arrived []int64 // by record: when its first copy came, in Unix nanoseconds
	read    int64

	duplicates         []duplicate
	reordered, damaged int64
}

type stream struct {
	next      int64 // one past its highest record
	partition int32
}

func newTally(streams int) *tally { return &tally{streams: make([]stream, streams)} }

func (t *tally) add(r *kgo.Record, now time.Time) {
	t.read++
	i, sound := numberOf(r, len(t.streams))
	if !sound {
		t.damaged++
		return
	}
	if missing := int(i) + 1 - len(t.arrived); missing > 0 {
		t.arrived = append(t.arrived, make([]int64, missing)...)
	}
	if first := t.arrived[i]; first != 0 {
		t.duplicates = append(t.duplicates, duplicate{time.Unix(0, first), now})
		return
	}
	t.arrived[i] = now.UnixNano()
	// A stream that spans partitions has no order.
	s := &t.streams[i%int64(len(t.streams))]
	if i < s.next || s.next > 0 && r.Partition != s.partition {
		t.reordered++
	}
	s.next, s.partition = max(s.next, i+1), r.Partition
}

// verdict is what became of one flow's records. A record is reordered if its
// first copy came after a later record of its stream, and damaged if it is not
// byte for byte one that was fed.
type verdict struct {
	flow                                   string
	fed, lost, doubled, reordered, damaged int64
	// mayDouble is set for a sink, which delivers at least once in either mode.
	mayDouble bool
}

func (t *tally) verdict(fed int64) verdict {
	v := verdict{fed: fed, lost: fed, doubled: int64(len(t.duplicates)), reordered: t.reordered, damaged: t.damaged}
	for i, at := range t.arrived {
		switch {
		case at == 0:
		case int64(i) < fed:
			v.lost--
		default:
			v.damaged++
		}
	}
	return v
}

func (v verdict) String() string {
	return fmt.Sprintf("%s: %d records, %d lost, %d doubled, %d reordered, %d damaged", v.flow, v.fed, v.lost, v.doubled, v.reordered, v.damaged)
}

// broken returns an error unless the mode's promise was kept.
func (v verdict) broken(m mode) error {
	if v.fed == 0 || v.lost+v.reordered+v.damaged > 0 || m == exactlyOnce && !v.mayDouble && v.doubled > 0 {
		return fmt.Errorf("%s does not hold for %v", m, v)
	}
	return nil
}

// checker keeps a tally of a topic's committed records as they arrive. The sink's
// has no client, and is told by its destination.
type checker struct {
	client *kgo.Client
	ended  chan struct{}

	mu    sync.Mutex
	tally *tally
}

func follow(kafka *rig.Kafka, topic string, streams int, options ...kgo.Opt) (*checker, error) {
	client, err := eagerClient(kafka, append(options, kgo.ConsumeTopics(topic), kgo.FetchIsolationLevel(kgo.ReadCommitted()),
		kgo.FetchMaxWait(200*time.Millisecond), kgo.FetchMinBytes(64<<10))...)
	if err != nil {
		return nil, err
	}
	c := &checker{client: client, ended: make(chan struct{}), tally: newTally(streams)}
	go c.run()
	return c, nil
}

// run leaves errors to the client, which retries. The verdict comes from a second reading.
func (c *checker) run() {
	defer close(c.ended)
	for {
		fetches := c.client.PollFetches(context.Background())
		if fetches.IsClientClosed() {
			return
		}
		now := time.Now()
		c.mu.Lock()
		fetches.EachRecord(func(r *kgo.Record) { c.tally.add(r, now) })
		c.mu.Unlock()
	}
}

func (c *checker) stop() {
	c.client.Close()
	<-c.ended
}

// reached checks that each stream has come as far as its share of the first n
// records. It overlooks holes, which are the verdict's to count.
func (c *checker) reached(n int64) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	streams := int64(len(c.tally.streams))
	for last := max(n-streams, 0); last < n; last++ {
		if next := c.tally.streams[last%streams].next; next <= last {
			return fmt.Errorf("stream %d is at record %d of %d", last%streams, next, n)
		}
	}
	return nil
}

func (c *checker) verdict(fed int64) verdict {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.tally.verdict(fed)
}

func (c *checker) hasRead(n int64) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.tally.read < n {
		return fmt.Errorf("the checker has read %d of %d records", c.tally.read, n)
	}
	return nil
}

// arrived counts the records that have come at least once.
func (c *checker) arrived() int64 {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.tally.read - c.tally.damaged - int64(len(c.tally.duplicates))
}

// arrival returns when a record first came, or the zero time.
func (c *checker) arrival(number int64) time.Time {
	c.mu.Lock()
	defer c.mu.Unlock()
	if number >= int64(len(c.tally.arrived)) {
		return time.Time{}
	}
	return time.Unix(0, c.tally.arrived[number])
}

func (c *checker) duplicates() []duplicate {
	c.mu.Lock()
	defer c.mu.Unlock()
	return slices.Clone(c.tally.duplicates)
}
