// Package deadletter lists a connector's dead letters, and replays them through its
// present config.
//
// Letters stay in their topic, which connectors may share. For each connector and
// partition, a mark in the worker's offset topic says which letters are dealt with.
// A letter is marked only after its destination has confirmed it, or after Kafka has
// confirmed a new letter in its place.
package deadletter

import (
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/penstock-connect/penstock/internal/kafka/producer"
	"github.com/penstock-connect/penstock/internal/kafka/recordbatch"
	"github.com/penstock-connect/penstock/runtime/internal/task"
)

// Letter is a dead letter. Its Headers are the record's own.
type Letter struct {
	Partition int32
	recordbatch.Record
	context []recordbatch.Header
}

// parse takes off the headers that the last failure added. They come last, and start
// with the topic. Any before them belong to a record that was a dead letter already.
func parse(partition int32, r recordbatch.Record) Letter {
	own := len(r.Headers)
	for own > 0 && strings.HasPrefix(r.Headers[own-1].Name, task.ErrorHeaderPrefix) {
		if own--; r.Headers[own].Name == task.ErrorHeaderPrefix+"topic" {
			break
		}
	}
	l := Letter{Partition: partition, Record: r, context: r.Headers[own:]}
	l.Headers = r.Headers[:own:own]
	return l
}

// Context returns an error header by its name after the prefix, or "".
func (l *Letter) Context(name string) string {
	for _, h := range l.context {
		if h.Name[len(task.ErrorHeaderPrefix):] == name {
			return string(h.Value)
		}
	}
	return ""
}

// Number returns an error header that holds a number, or -1.
func (l *Letter) Number(name string) int64 {
	n, err := strconv.ParseInt(l.Context(name), 10, 64)
	if err != nil {
		return -1
	}
	return n
}

// successor returns the letter that takes l's place after it has failed again.
func (l *Letter) successor(topic string, changes map[string]string) producer.Message {
	m := producer.Message{Topic: topic, Partition: l.Partition, Key: l.Key, Value: l.Value, Headers: slices.Clone(l.Headers)}
	if l.Context("offset") != "" && l.Timestamp >= 0 { // a sink's letter has its record's time
		m.Time = time.UnixMilli(l.Timestamp)
	}
	for _, h := range l.context {
		if value, changed := changes[h.Name[len(task.ErrorHeaderPrefix):]]; changed {
			h.Value = []byte(value)
		}
		m.Headers = append(m.Headers, h)
	}
	return m
}

func (l *Letter) size() int {
	size := len(l.Key) + len(l.Value) + 1
	for _, headers := range [][]recordbatch.Header{l.Headers, l.context} {
		for _, h := range headers {
			size += len(h.Name) + len(h.Value)
		}
	}
	return size
}

// detached returns a copy that shares no bytes with the fetch that l came in.
func (l Letter) detached() Letter {
	l.Key, l.Value = slices.Clone(l.Key), slices.Clone(l.Value)
	for _, headers := range []*[]recordbatch.Header{&l.Headers, &l.context} {
		*headers = slices.Clone(*headers)
		for i, h := range *headers {
			(*headers)[i].Value = slices.Clone(h.Value)
		}
	}
	return l
}
