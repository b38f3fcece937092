package main

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"os"
	"time"

	"github.com/penstock-connect/penstock/connect"
)

// maxPollBytes bounds one poll, and so one line.
const maxPollBytes = 512 << 10

func linesPlugin() connect.Plugin {
	return connect.Plugin{Class: "com.example.LinesSourceConnector", New: func() connect.Source { return new(lines) }}
}

// lines makes a record of each line in a file that only grows.
type lines struct {
	path, topic string
	interval    time.Duration
}

func (s *lines) Declare(c *connect.Config) {
	c.String(&s.path, "file", "The file to follow.").Required()
	c.String(&s.topic, "topic", "The topic to write to.").Required().KafkaTopic()
	c.Millis(&s.interval, "poll.interval.ms", "How often to look for new lines.").Default("100").AtLeast(1)
}

// Plan asks for one task, since a file is read in order.
func (*lines) Plan(context.Context, connect.Env, int) ([]map[string]string, error) {
	return []map[string]string{{}}, nil
}

func (s *lines) Open(ctx context.Context, env connect.Env) (connect.SourceTask, error) {
	t := &linesTask{lines: s, partition: &connect.Partition{
		Key:    connect.Fields{{Name: "file", Value: s.path}},
		Offset: func(p connect.Position) connect.Fields { return connect.Fields{{Name: "next", Value: p.Index}} },
	}}
	stored, err := env.Offsets.Read(ctx, t.partition.Key)
	if err != nil {
		return nil, err
	}
	t.next, _ = stored[0].Get("next").(int64) // 0 the first time
	if t.file, err = os.Open(s.path); err != nil {
		return nil, connect.Retriable(err) // it may be created later
	}
	return t, nil
}

type linesTask struct {
	*lines
	file      *os.File
	partition *connect.Partition
	next      int64 // the first byte not yet polled
}

func (t *linesTask) Poll(ctx context.Context, dst []connect.Record) (int, error) {
	for {
		if n, err := t.read(dst); n > 0 || err != nil {
			return n, err
		}
		select {
		case <-ctx.Done():
			return 0, ctx.Err()
		case <-time.After(t.interval):
		}
	}
}

// read fills dst with the whole lines that are there now.
func (t *linesTask) read(dst []connect.Record) (n int, err error) {
	// Records point into data until they settle, so it is never reused.
	data, err := io.ReadAll(io.NewSectionReader(t.file, t.next, maxPollBytes))
	if err != nil {
		return 0, err
	}
	for ; n < len(dst); n++ {
		line, rest, whole := bytes.Cut(data, []byte("\n"))
		if !whole {
			break
		}
		data, t.next = rest, t.next+int64(len(line))+1
		dst[n] = connect.Record{
			Topic:    t.topic,
			Value:    connect.Bytes(line),
			Position: connect.Position{Partition: t.partition, Index: t.next},
		}
	}
	if len(data) == maxPollBytes {
		return 0, fmt.Errorf("the line at byte %d of %s is longer than %d bytes", t.next, t.path, maxPollBytes)
	}
	return n, nil
}

// Settle has nothing to do: the worker stores the position of each written record.
func (*linesTask) Settle([]connect.Outcome) {}

func (t *linesTask) Close(context.Context) error { return t.file.Close() }
